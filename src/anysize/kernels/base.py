"""What a kernel offers its user, whichever language it is written in."""

import math
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from anysize.array.readers import PENDING, may_be_read
from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.ir.nodes import Program
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import outline_of
from anysize.errors import KernelError
from anysize.fusion.block import fuse
from anysize.job.interpreted import WithoutDevice
from anysize.job.memory_maps import in_one_mapping, is_on_heap
from anysize.job.request import Request
from anysize.job.resident import without_resident_arrays
from anysize.kernels.arguments import bind_unusual, cluster, is_streamed_expression
from anysize.kernels.results import results_of
from anysize.launch.deferral import OPEN, current_scope, lock_views, run_recorded, run_writers_of
from anysize.launch.dispatch import job_of, launch, local_placement, placement_for, plan
from anysize.launch.like_launches import PLAIN, key_of, record_again, remember
from anysize.launch.reduce import reduce
from anysize.launch.repeats import Repeats
from anysize.launch.tuning import tune
from anysize.launch.write_locks import past_lock
from anysize.plan.tiles import ItemTooLarge
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import CHOICE, current
from anysize.runtime.devices import Device, select

_MAX_ITEMS = 2**62
_INT = frozenset({int})

# The indices along each axis. It is empty for a grid that counts from zero.
Origin = tuple[range, ...]


class BadShape(KernelError, ValueError, TypeError):
    """A grid or a group that is not a few whole numbers."""


def checked_shape(value: Any, what: str, least: int) -> Shape:
    if type(value) is int and least <= value <= _MAX_ITEMS:
        return (value,)
    is_plain = type(value) is tuple and 0 < len(value) <= MAX_RANK and _INT.issuperset(map(type, value))
    if is_plain and min(value) >= least and math.prod(value) <= _MAX_ITEMS:
        return value  # type: ignore[no-any-return]
    sizes = value if isinstance(value, tuple | list) else (value,)
    try:
        shape = tuple([operator.index(size) for size in sizes if not isinstance(size, bool)])
    except TypeError:
        shape = ()
    if not 0 < len(shape) == len(sizes) <= MAX_RANK or min(shape) < least or math.prod(shape) > _MAX_ITEMS:
        raise BadShape(
            f"{value!r} is not a {what}: give a whole number from {least}, or a tuple of 1 to {MAX_RANK} of them, "
            "with at most 2**62 work items in all"
        )
    return shape


def checked_ranges(axes: tuple[Any, ...]) -> Origin:
    """The indices of a grid such as `f[1 : h - 1, w]`."""

    def indices(axis: Any) -> range:
        if not isinstance(axis, slice | range):
            return range(*checked_shape(axis, "grid", 0))
        try:
            found = range(axis.start or 0, axis.stop, 1 if axis.step is None else axis.step)
        except (TypeError, ValueError):
            found = range(0, -1)
        if (found.stop < 0 <= found.start and found.step > 0) or max(
            abs(found.start), abs(found.stop)
        ) > _MAX_ITEMS:
            raise BadShape(
                f"{axis!r} is not an axis of a grid, which has no end to count from: "
                "give its first index and the one after its last, as in f[1 : n - 1]"
            )
        return found

    return tuple(map(indices, axes))


class Kernel(ABC):
    # Set for OpenCL C, whose dimension 0 is the one that varies fastest.
    _first_axis_fastest: ClassVar[bool] = False

    @abstractmethod
    def _bind(self, grid: Shape, args: tuple, kwargs: dict[str, Any], device: Device, reducing: bool) -> Call:
        """The program for these arguments. While nothing has changed, it is the same object each time."""

    def _spread(self, args: tuple, kwargs: dict[str, Any], origin: Origin) -> "tuple[Kernel, tuple] | None":
        """A kernel that takes only numbers, arrays and constants, with its arguments. None if this is one."""
        return None

    def _takes(self, name: str, args: tuple) -> bool:
        """Whether it has a parameter of this name, to which these positional arguments give no value."""
        return False

    def _store_numbers(self, places: tuple, numbers: tuple) -> None:
        """For `.reduce(out=)`, which only a kernel that can return a value gets to."""
        raise NotImplementedError

    @cached_property
    def _repeats(self) -> Repeats:
        return Repeats()

    def __getitem__(self, grid: int | tuple[int, ...]) -> "Launch":
        shape = checked_shape(grid, "grid", 0)
        return Launch(self, shape[::-1] if self._first_axis_fastest else shape, None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise BadShape("a kernel needs a grid to run on: write f[array.shape](...) or f[n](...)")

    # Without this, Python would iterate over a kernel by subscripting it for ever.
    __iter__ = None


class Launch:
    """A kernel with its grid. Calling it runs the kernel once for each index, and returns a report."""

    __slots__ = ("_grid", "_group", "_kernel", "_origin")

    def __init__(self, kernel: Kernel, grid: Shape, group: Shape | None, origin: Origin = ()) -> None:
        self._kernel, self._grid, self._group, self._origin = kernel, grid, group, origin

    def _spread(self, args: tuple, kwargs: dict[str, Any]) -> "tuple[Launch, tuple] | None":
        found = self._kernel._spread(args, kwargs, self._origin)
        return found and (Launch(found[0], self._grid, self._group), found[1])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Report:
        if spread := self._spread(args, kwargs):
            return spread[0](*spread[1])
        started = time.perf_counter()
        (device, chosen), choice = current(), CHOICE.get()
        # What waits to read an array must be seen to before this writes it, which the quick ways would not do.
        is_awaited = PENDING and may_be_read((*args, *kwargs.values()))
        if is_awaited and any(map(is_streamed_expression, (*args, *kwargs.values()))) and not current_scope():
            with fuse() as run:
                self(*args, **kwargs)
            return run.report
        if scope := current_scope() if OPEN else None:
            values = (*args, *kwargs.values()) if kwargs else args
            like = key_of([scope, self._kernel, self._grid, self._group, device, id(choice), *kwargs], values)
            if not is_awaited and (report := record_again(scope, like, values)):
                return report
        progress = choice.progress
        if not (OPEN or is_awaited) and PLAIN.issuperset(
            map(type, (*args, *kwargs.values()) if kwargs else args)
        ):
            call = self._completed(self._kernel._bind(self._grid, args, kwargs, device, False))
        elif kwargs or progress or OPEN or is_awaited:
            call = self._call(args, kwargs, device)
        else:
            key: list[object] = [self._grid, self._group, device]
            return self._kernel._repeats.launch(
                key,
                args,
                lambda: Request(self._call(args, kwargs, device), device, chosen, None, started),
                started,
            )
        report = launch(Request(call, device, chosen, progress, started))
        if scope:
            lock_views(values)
            if 0 not in self._grid and scope.block.launches:  # a cluster has run it already
                is_direct = call.scalars_of and not kwargs and call.scalars_of(args) is not None
                by_binding = partial(self._scalars_by_binding, call.program, tuple(kwargs), device)
                remember(scope, like, values, report, (is_direct and call.scalars_of) or by_binding)
        return report

    def _scalars_by_binding(
        self, program: Program, names: tuple[str, ...], device: Device, values: tuple
    ) -> Sequence[Number] | None:
        """None if the values need another program. The last are those of the keyword arguments with these names."""
        count = len(values) - len(names)
        call = bind_unusual(
            lambda args, kwargs: self._kernel._bind(self._grid, args, kwargs, device, False),
            values[:count],
            dict(zip(names, values[count:], strict=True)),
        )
        return call.scalars if call.program is program else None

    def lazy(self, /, *args: Any, **kwargs: Any) -> Any:
        """A Dask array for each `az.temporary` among the arguments; a tuple of them if there are several."""
        if spread := self._spread(args, kwargs):
            return spread[0].lazy(*spread[1])
        return cluster().lazy(self._request, args, kwargs)

    def with_group(self, group: int | tuple[int, ...]) -> "Launch":
        """The same launch in work-groups of exactly this shape."""
        shape = checked_shape(group, "group", 1)
        return type(self)(
            self._kernel, self._grid, shape[::-1] if self._kernel._first_axis_fastest else shape, self._origin
        )

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """What the launch would do, without running it."""
        request = self._request(args, kwargs)
        return plan(request)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The OpenCL C that the launch would run; under the interpreter, that for the best device."""
        device, chosen = current()
        device = select("") if device.kind == "python" else device
        call = self._call(args, kwargs, device)
        request = Request(replace(call, grid=tuple(n or 1 for n in call.grid)), device, chosen)
        return job_of(request).step.stage.source.text

    def reduce(self, operation: str | tuple[str, ...], /, *args: Any, **kwargs: Any) -> Any:
        """Run the kernel and combine what its items return, by "sum", "prod", "min", "max", "argmin" or "argmax".

        A kernel that returns a tuple takes one operation, or a tuple of them. With `out=`, the result is left in that
        array and nothing waits for it. The order depends on the grid alone, so every device gives the same bits.
        """
        device, chosen = current()
        out = None if self._kernel._takes("out", args) else kwargs.pop("out", None)
        request = Request(self._call(args, kwargs, device, reducing=True), device, chosen)
        results = results_of(request.call.program, operation)
        places = None if out is None else results.places_in(out)
        columns = reduce(request.call, results.operations, device, chosen, placement_for(request).partials)
        if places is None:
            return results.on_host(columns)
        self._kernel._store_numbers(places, results.numbers(columns))
        return out

    def tune(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Time the legal groups, and keep the best for later launches and processes. No array is changed."""
        if spread := self._spread(args, kwargs):
            return spread[0].tune(*spread[1])
        request = self._request(args, kwargs)
        if not isinstance(local_placement(request), WithoutDevice):
            run_recorded()
            trial = Request(without_resident_arrays(request.call), request.device, request.is_chosen)
            with suppress(ItemTooLarge):  # its passes are other programs, which keep their own groups
                tune(trial.call, local_placement(trial).job_for(trial))
            self._kernel._repeats.forget()
        return plan(request)

    def _request(self, args: tuple, kwargs: dict[str, Any]) -> Request:
        device, chosen = current()
        return Request(self._call(args, kwargs, device), device, chosen)

    def _call(self, args: tuple, kwargs: dict[str, Any], device: Device, reducing: bool = False) -> Call:
        if spread := self._spread(args, kwargs):
            return spread[0]._call(spread[1], {}, device, reducing)
        bind, grid = self._kernel._bind, self._grid
        if OPEN:  # the host is about to look at the masks
            run_writers_of(map(np.ma.getmask, filter(np.ma.isMaskedArray, (*args, *kwargs.values()))))
        call = bind_unusual(lambda args, kwargs: bind(grid, args, kwargs, device, reducing), args, kwargs)
        if OPEN and call.captured and run_writers_of(call.captured()):  # they are compiled in as they are now
            return self._call(args, kwargs, device, reducing)
        if OPEN:
            written = outline_of(call.program).written
            call.arrays = [past_lock(each) if k in written else each for k, each in enumerate(call.arrays)]
        return self._completed(call)

    def _completed(self, call: Call) -> Call:
        if not all(map(is_on_heap, call.arrays)):
            call.arrays = in_one_mapping(call.arrays)
        if self._group:
            if call.groups and not call.program.isolated and self._group not in call.groups:
                raise KernelError(
                    f"'{call.program.name}' has reqd_work_group_size{call.groups[0][::-1]}, "
                    f"so it cannot run in groups of {self._group[::-1]}"
                )
            call.groups = (self._group,)
        return call
