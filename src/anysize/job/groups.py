"""What limits a work-group on a device, and the errors for one that the user fixed."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from anysize.compiler.codegen.program import arrays_in
from anysize.compiler.codegen.symbols import fixed_shape
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Body
from anysize.errors import DeviceError
from anysize.plan.schedule import GroupLimit
from anysize.runtime.devices import Device
from anysize.sizes import format_size

_Result = TypeVar("_Result")

_MOST_CPU_PRIVATE = 2 * 2**20
# Half of what NVIDIA's GPUs give a thread.
_GPU_PRIVATE = 256 * 2**10


class GroupRefused(DeviceError):
    """The device cannot run the kernel in groups of this shape; another shape may do."""


def with_first_legal(groups: Sequence[Shape | None], action: Callable[[Shape | None], _Result]) -> _Result:
    """If the device refuses them all, the last one's error stands."""
    *preferred, last = groups
    for group in preferred:
        with suppress(GroupRefused):
            return action(group)
    return action(last)


def refuse_group(device: Device, group: Shape, reason: str) -> GroupRefused:
    return GroupRefused(
        f"{device.name} cannot run the kernel in groups of {group}: {reason}.\n"
        "Use a smaller group, or give several for the first legal one to win: group=[(16, 16), (4, 4)]."
    )


def scratch_bytes(body: Body, space: str) -> int:
    return sum(math.prod(fixed_shape(array)) * array.type.itemsize for array in arrays_in(body, space))


def cpu_private_bytes() -> int:
    """A CPU driver keeps a whole group's private arrays on one thread's stack, and crashes if they overflow it."""
    # Where `ulimit -s` is unlimited, glibc gives a thread 2 MiB.
    stack = 2 * 2**20
    if sys.platform == "linux":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
        stack = stack if limit == resource.RLIM_INFINITY else limit
    return min(stack // 4, _MOST_CPU_PRIVATE)


def limits_before_building(device: Device, body: Body, group: Shape | None) -> list[GroupLimit]:
    """Raises if no group at all will do, before the driver can fail less clearly, or crash."""
    reported = device._capabilities
    local, private = scratch_bytes(body, "local"), scratch_bytes(body, "private")
    most_local = reported.local_bytes
    if group and local > most_local:
        reason = f"its local arrays take {format_size(local)}, and the device has {format_size(most_local)}"
        raise refuse_group(device, group, reason)
    room = cpu_private_bytes() if device.kind == "cpu" else _GPU_PRIVATE
    if private > room:
        raise DeviceError(
            f"the kernel's private arrays take {format_size(private)} for each work item, and {device.name} "
            f"allows {format_size(room)}.\nPass a scratch array with a row for each work item instead."
        )
    limits = [GroupLimit(reported.max_group, "the device's CL_DEVICE_MAX_WORK_GROUP_SIZE")]
    if device.max_group < reported.max_group:
        limits.append(GroupLimit(device.max_group, "the built kernel's limit, lowered by max_group"))
    if private and device.kind == "cpu":
        reason = f"each item has {format_size(private)} of private arrays, and a group may have {format_size(room)}"
        limits.append(GroupLimit(room // private, reason))
    return limits


def with_built_limit(limits: Sequence[GroupLimit], size: int) -> list[GroupLimit]:
    return [*limits, GroupLimit(size, "the built kernel's CL_KERNEL_WORK_GROUP_SIZE")]
