"""The launch of a kernel that only the driver can read. Nothing is known of its footprints, so it runs whole."""

import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.readers import before_writing
from anysize.compiler.ir.call import Shape
from anysize.errors import DeviceError, KernelError, TooLargeError
from anysize.job.groups import refuse_group
from anysize.job.memory_maps import in_one_mapping
from anysize.job.overlap import changes_elsewhere
from anysize.kernels.arguments import taken
from anysize.launch.deferral import refuse_overtaking
from anysize.report.reports import Plan, Report
from anysize.runtime.devices import Device
from anysize.runtime.host import require_memory
from anysize.runtime.opencl.as_written import Argument, Memory, run_as_written
from anysize.runtime.opencl.programs import Built
from anysize.runtime.resident.view import is_resident
from anysize.sizes import format_size

_USUAL_GROUP = 256


@dataclass(frozen=True, slots=True)
class Untranslated:
    """A kernel as one device's driver has built it."""

    name: str
    device: Device
    built: Built
    reason: str  # why it is not translated
    origin: str  # what the driver built it from
    parameters: Sequence[str]
    pointers: Collection[int]  # their positions
    written: Collection[int]  # those of the pointers that it may write through
    # Checks the arguments, and gives a flat array for each pointer.
    bind: Callable[[tuple[Any, ...]], Sequence[np.ndarray | bytes | int | None]]


class WholeLaunch:
    """Raises on creation if the launch cannot run. Shapes are in C's order."""

    def __init__(self, kernel: Untranslated, grid: Shape, group: Shape | None, args: tuple[Any, ...]) -> None:
        self._kernel, self._grid = kernel, grid
        self._group = _checked_group(kernel, grid, group) if group else _own_group(kernel, grid)
        for value in args:
            if isinstance(value, Array) and value._is_pending:
                value._resident()
        by_id = {id(value): taken(value, f"argument {k}") for k, value in enumerate(args, 1)}
        self._args = tuple(in_one_mapping([by_id[id(value)] for value in args]))
        _check_files_apart(kernel, self._args)
        self._stand_ins = _stand_ins(kernel, self._args)
        plain = kernel.bind(tuple(map(self._on_host, self._args)))
        self._arguments = _with_shared_memory(kernel, plain)
        self._memories = list(dict.fromkeys(each for each in self._arguments if isinstance(each, Memory)))
        _check_room(kernel, {memory.name: memory.array.nbytes for memory in self._memories})
        _check_local_memory(kernel, sum(each for each in plain if isinstance(each, int)))

    @property
    def plan(self) -> Plan:
        kernel, memories = self._kernel, [] if 0 in self._grid else self._memories
        sizes = [memory.array.nbytes for memory in memories]
        written = sum(memory.array.nbytes for memory in memories if memory.is_written)
        lines = [
            f"runs the driver's own build of {kernel.origin}, whole and with no bounds checks, "
            f"since anysize cannot translate it: {kernel.reason}",
            *(
                f"{each.name}: {format_size(each.array.nbytes)}, copied in{' and out' * each.is_written}"
                for each in memories
            ),
        ]
        figures = sum(sizes), max(sizes, default=0), sum(sizes), written
        return Plan(kernel.device.name, "whole", int(0 not in self._grid), self._group, *figures, lines.copy)

    def run(self, started: float) -> Report:
        if 0 not in self._grid:
            given = [value._usable() if is_resident(value) else value for value in self._args]
            for k in self._kernel.written:
                before_writing(given[k], getattr(self._args[k], "_allocation", None))
            refuse_overtaking(given, self._kernel.written)
            self._fetch()
            run_as_written(self._kernel.device, self._kernel.built, self._grid, self._group, self._arguments)
            for key, value in {id(self._args[k]): self._args[k] for k in self._kernel.written}.items():
                if key in self._stand_ins:
                    _write_back(value, self._stand_ins[key])
        plan = self.plan
        figures = {field.name: getattr(plan, field.name) for field in fields(plan)}
        return Report(**figures, seconds=time.perf_counter() - started)

    def _on_host(self, value: Any) -> Any:
        return value._usable() if is_resident(value) else self._stand_ins.get(id(value), value)

    def _fetch(self) -> None:
        """Bring the contents of every array to the host."""
        for key, value in {id(value): value for value in self._args}.items():
            if key in self._stand_ins:
                self._stand_ins[key][...] = value.numpy()
        for position, value in enumerate(self._args):
            if is_resident(value):
                with value._allocation.on_host(position in self._kernel.written):
                    pass


def _is_stored(value: Any) -> bool:
    return isinstance(value, Array) and not is_resident(value)


def _stand_ins(kernel: Untranslated, args: tuple[Any, ...]) -> dict[int, np.ndarray]:
    """An array, not yet filled, for each pointer's that is kept elsewhere, such as in a file; by its id."""
    names = {id(args[k]): (kernel.parameters[k], args[k]) for k in kernel.pointers}
    stored = {name: value for name, value in names.values() if _is_stored(value)}
    if stored:
        sizes = {name: math.prod(value.shape) * value.dtype.itemsize for name, value in stored.items()}
        _check_room(kernel, sizes)
        require_memory(sum(sizes.values()), f"a whole copy of {', '.join(stored)}")
    return {id(value): np.empty(value.shape, value.dtype) for value in stored.values()}


def _write_back(stored: Any, result: np.ndarray) -> None:
    # Many kernels do not mark their inputs const, and an input may be a file that is open only for reading.
    if not np.array_equal(np.ascontiguousarray(stored[...]).view(np.uint8), result.view(np.uint8)):
        stored[...] = result


def _with_shared_memory(kernel: Untranslated, plain: Sequence[Any]) -> list[Argument]:
    """One buffer for pointers to the very same bytes, so that each sees what the other writes."""
    arguments: list[Argument] = []
    memories: dict[tuple[int, int], Memory] = {}
    for position, (name, value) in enumerate(zip(kernel.parameters, plain, strict=True)):
        if isinstance(value, np.ndarray):
            value = memories.setdefault((value.ctypes.data, value.nbytes), Memory(name, value, False))
            value.is_written |= position in kernel.written
        arguments.append(value)
    for memory in filter(lambda each: each.is_written, memories.values()):
        for other in memories.values():
            if other is not memory and np.may_share_memory(memory.array, other.array):
                raise _overlapping(kernel, memory.name, other.name)
    return arguments


def _check_files_apart(kernel: Untranslated, args: tuple[Any, ...]) -> None:
    for j, k in itertools.product(kernel.written, kernel.pointers):
        is_array = all(isinstance(args[n], np.ndarray) or _is_stored(args[n]) for n in (j, k))
        if is_array and args[j] is not args[k] and changes_elsewhere(args[j], args[k]):
            raise _overlapping(kernel, kernel.parameters[j], kernel.parameters[k])


def _overlapping(kernel: Untranslated, written: str, other: str) -> KernelError:
    return KernelError(
        f"'{written}' and '{other}' overlap in part, which cannot be arranged for "
        f"'{kernel.name}', since anysize cannot translate it: {kernel.reason}\nPass a copy of one."
    )


def _check_room(kernel: Untranslated, sizes: Mapping[str, int]) -> None:
    device = kernel.device
    max_alloc, memory = device._budget.stated
    largest = max(sizes, key=sizes.__getitem__, default="")
    if sizes.get(largest, 0) > max_alloc:
        problem = (
            f"'{largest}' takes {format_size(sizes[largest])}, and a buffer holds {format_size(max_alloc)}"
        )
    elif (total := sum(sizes.values())) > memory:
        problem = f"its arrays take {format_size(total)}, and there is room for {format_size(memory)}"
    else:
        return
    raise TooLargeError(
        f"'{kernel.name}' does not fit {device.name}: {problem}.\n"
        f"It cannot be cut into tiles, since anysize cannot translate it: {kernel.reason}\n"
        "Write that part in plain OpenCL C 1.2, or use a device with more memory."
    )


def _check_local_memory(kernel: Untranslated, in_arguments: int) -> None:
    """PoCL would abort the process, or write past the end."""
    needed, room = kernel.built.local_bytes + in_arguments, kernel.device._capabilities.local_bytes
    if needed > room:
        raise DeviceError(
            f"'{kernel.name}' takes {format_size(needed)} of local memory, "
            f"and {kernel.device.name} has {format_size(room)}"
        )


def _group_limits(kernel: Untranslated) -> tuple[int, Shape]:
    return min(kernel.device.max_group, kernel.built.max_group), kernel.device._capabilities.max_group_along


def _checked_group(kernel: Untranslated, grid: Shape, group: Shape) -> Shape:
    if len(group) != len(grid) or any(n % size for n, size in zip(grid, group, strict=True)):
        raise KernelError(
            f"groups of {group} do not divide the grid {grid}\nRound the grid up to whole groups."
        )
    most, along = _group_limits(kernel)
    if math.prod(group) > most or any(size > limit for size, limit in zip(group, along, strict=False)):
        raise refuse_group(
            kernel.device, group, f"the built kernel allows {most} items, and {along} along each axis"
        )
    return group


def _own_group(kernel: Untranslated, grid: Shape) -> Shape:
    """It must divide the grid: the kernel has no guard of ours, so the grid cannot be padded."""
    most, along = _group_limits(kernel)
    room, group = min(most, _USUAL_GROUP), []
    for n, limit in zip(grid, along, strict=False):
        group.append(max(size for size in range(1, min(room, limit) + 1) if n % size == 0))
        room //= group[-1]
    return tuple(group)
