"""What a device can do and prefers. All that lies above the runtime asks this, and never the driver."""

from dataclasses import dataclass

from anysize.compiler.codegen.program import Dialect
from anysize.compiler.ir.call import Shape


@dataclass(frozen=True, slots=True)
class Capabilities:
    dialect: Dialect  # what its compiler offers
    max_group: int  # the hardware's own, which `Device.limited` does not lower
    max_group_along: Shape  # in OpenCL's order of dimensions
    local_bytes: int
    streams: int  # how many queues may run at once
    has_watchdog: bool  # whether the system may kill a long kernel, to keep a display alive
    # Whether it computes in the very memory that a buffer wraps, however buffers overlap. PoCL and Intel's CPU do.
    computes_in_place: bool
    cache_bytes: int  # of the last cache before its memory
