"""What operations ask of the current device, to choose between kernels."""

from typing import Any

import anysize.public as az
from anysize.job.groups import cpu_private_bytes
from anysize.runtime.allocator import fits_in_memory
from anysize.runtime.host import host_memory_limit


def is_gpu() -> bool:
    """Whether it wants many short work items, as does Mesa's imitation of a GPU."""
    device = az.device()
    return device.kind != "python" and (device.kind != "cpu" or device._capabilities.dialect.cuts_loops)


def divides_exactly() -> bool:
    """Whether a float32 quotient is correctly rounded."""
    device = az.device()
    return device.kind == "python" or device._capabilities.dialect.exact_division


def private_bytes() -> int:
    """What the private arrays of a CPU's work item may take."""
    return cpu_private_bytes()


def local_bytes() -> int:
    """What the local arrays of a GPU's group may take."""
    return az.device()._capabilities.local_bytes


def largest_window() -> int:
    """The bytes of one array that a tile may hold, beside the other arrays and the next tile."""
    device = az.device()
    return min(device.max_alloc, device.memory // 4, host_memory_limit() // 4)


def can_hold(nbytes: int) -> bool:
    """Whether further working arrays of so many bytes would stay where the device computes, and not be copied there."""
    device = az.device()
    return nbytes <= device.memory // 2 and fits_in_memory(nbytes, device.memory if device.staged else 0)


def has_room_for(item_bytes: int) -> bool:
    """Whether what one work item reads fits with room to spare, so that a tile can hold several."""
    return 4 * item_bytes <= largest_window()


def teams(rank: int, most: int) -> list[Any]:
    """Groups for a kernel whose items share one piece of work, however many of them the device allows.

    The grid counts the pieces, and has a last axis of 1, which is rounded up to the group.
    """
    return [(*(1,) * (rank - 1), size) for size in (256, 64, 16, 4, 1) if size <= most]
