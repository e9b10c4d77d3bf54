"""Line buffers, for a CPU: each work item takes a patch, and sweeps along rows that it keeps in its cache.

The input is converted and extended once, as it is read. After that a tap is one position in private memory, so one
program serves windows of every shape, and no element of a border is slower than the others.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

import anysize.public as az
from anysize.ops.filters.access import Access, operands
from anysize.ops.filters.copying import apart
from anysize.ops.filters.line_plan import Layout, Lines
from anysize.ops.filters.passes import moved

# A last step may read this many elements past the end of a row, if it makes no use of them.
_OVERRUN = 128


class Stencil(Hashable, Protocol):
    """What is compiled in of a filter. An element is a tuple, such as a value and its weight.

    The methods are kernel functions. Their `taps` starts with a function that `tap` calls, and their `results`
    with one that `give` calls.

    A filter of several steps has two more members. `combine(taps, x, step, table)` gives an element of the result of
    a step before the last, and `pads` tells whether each step finds a constant anew beyond the array.
    """

    @property
    def mode(self) -> str: ...

    @property
    def planes(self) -> int:
        """The length of an element."""

    def sample(self, source: Any, position: Any, mode: str | None, scale: Any) -> Any:
        """An element of the input."""

    def last_step(self, taps: Any, count: Any, step: Any, table: Any, results: Any) -> None:
        """Give `count` results that lie side by side."""

    def store(self, target: Any, position: Any, value: Any, divisor: Any) -> None: ...


def element_type(work: type) -> type:
    """That of each plane."""
    if np.issubdtype(work, np.complexfloating):
        return np.finfo(work).dtype.type
    return np.uint8 if work is np.bool_ else work


@az.func
def tap(taps: Any, number: Any, x: Any) -> Any:
    """`taps[1]` is their count."""
    return taps[0](taps, number, x)


@az.func
def give(results: Any, row: Any, x: Any, value: Any) -> None:
    """`results[1]` is the count of rows."""
    results[0](results, row, x, value)


def run_lines(
    source: Any,
    target: Any,
    original: Any,
    stencil: Stencil,
    lines: Lines,
    table: np.ndarray,
    cvals: np.ndarray,
    scaling: tuple[Any, Any] = (None, None),
    is_strict: bool = False,
    kept: type | None = None,
) -> None:
    """`cvals` has the element beyond the array, in a row for each step.

    Its type is that of the rings, unless the input is `kept` in a narrower one.
    """
    grid = list(target.shape)
    for axis, side in zip(lines.layout.axes[:4], (*lines.patch, lines.layout.axes.channels), strict=True):
        if axis is not None:
            grid[axis] = -(-grid[axis] // side)
    sizes = *lines.patch, *lines.start, *lines.reach, lines.pitch, lines.stacked
    with apart(source, target, lines.layout.axes.along) as source:
        access, arrays = operands(source, target, original, is_strict)
        # As plain work items, patches would get a second copy of the kernel for the interior, to no gain.
        launch = _kernel(access, stencil, lines.layout, kept)[tuple(grid)].with_group((1,) * len(grid))
        launch(*arrays, lines.steps, lines.taps, table, cvals, *scaling, *sizes)


@az.func
def _in_memory(taps: Any, number: Any, x: Any) -> Any:
    _, _, memory, starts, size = taps
    return tuple(plane[(starts[number] & size - 1) + x] for plane in memory)


@az.func
def _put(planes: Any, position: Any, element: Any) -> None:
    for number, plane in enumerate(planes):
        plane[position] = element[number]


@az.func
def within(value: Any, most: Any) -> Any:
    """Changes no number of a table, but shows the compiler what it can be."""
    return min(max(value, 0), most)


@lru_cache(maxsize=128)
def _kernel(access: Access, stencil: Any, layout: Layout, kept: type | None) -> Any:
    (down, across, along, channel, channels), mode = layout.axes, stencil.mode
    longest, most_taps = layout.longest_row, layout.most_taps
    last_size = layout.memory if layout.steps > 1 else layout.ring

    def new_planes(size: int, dtype: Any) -> Any:
        return tuple(az.private_array(size, dtype) for _ in range(stencil.planes))

    def at(position: Any, axis: int | None) -> Any:
        return 0 if axis is None else position[axis]

    def length(array: Any, axis: int | None) -> Any:
        return 1 if axis is None else array.shape[axis]

    def placed(position: Any, axis: int | None, place: Any) -> Any:
        return position if axis is None else moved(position, axis, place)

    def in_row(row: Any, left: Any, x: Any) -> Any:
        """`x` counts channels."""
        if channel is None:
            return moved(row, along, left + x)
        return moved(moved(row, along, left + x // channels), channel, x % channels)

    def is_outside(array: Any, row: Any) -> Any:
        return not (0 <= at(row, down) < length(array, down) and 0 <= at(row, across) < length(array, across))

    def read_row(source: Any, row: Any, left: Any, right: Any, scale: Any, memory: Any, start: Any) -> None:
        """Only the margins need each index folded. A constant is left to `pad`."""
        end = source[0].shape[along]
        if mode == "constant" and is_outside(source[0], row):
            return
        for x in range(max(left, 0) * channels, min(right, end) * channels):
            element = stencil.sample(source, in_row(row, 0, x), None if mode == "constant" else mode, scale)
            _put(memory, start + (x - left * channels), element)
        for side in range(0 if mode == "constant" else (left < 0) + (right > end)):
            begin, stop = (left, min(right, 0)) if side == 0 and left < 0 else (max(left, end), right)
            for x in range(begin * channels, stop * channels):
                element = stencil.sample(source, in_row(row, 0, x), mode, scale)
                _put(memory, start + within(x - left * channels, longest), element)

    def pad(array: Any, row: Any, left: Any, count: Any, cval: Any, memory: Any, start: Any) -> None:
        before = count if is_outside(array, row) else min(-left * channels, count)
        for x in range(before):
            _put(memory, start + x, cval)
        for x in range(max((array.shape[along] - left) * channels, 0), count):
            _put(memory, start + x, cval)

    def find_taps(number: Any, turn: Any, y: Any, rings: Any, size: int, frame: Any) -> Any:
        """Where each tap of a step lies at this turn, for one row of its slab."""
        _, _, steps, pitch, slab, table, starts = frame
        count, depth = within(steps[number, 0], table.shape[2]), max(steps[number, 1], 1)
        newest = turn % depth
        for k in range(count):
            slot = newest - (table[number, 1, k] & 0xFFFF)
            starts[k] = table[number, 0, k] + (slot + depth if slot < 0 else slot) * slab + y * pitch
        return _in_memory, count, rings, starts, size

    def run_step(
        number: Any, turn: Any, rings: Any, size: int, memory: Any, line: Any, frame: Any, given: Any
    ) -> None:
        """A step that reads the memory which it writes goes through a `line`, so that its trips are independent."""
        (item, corner, origin, array), (height, width), steps, pitch, slab, _, _ = frame
        _, _, ring, depth, used_z, used_y, used_x = steps[number]
        count, (table, cvals) = within((width - used_x) * channels, longest), given
        for y in range(height - used_y if turn >= used_z else 0):
            found = find_taps(number, turn, y, rings, size, frame)
            start = (ring + turn % max(depth, 1) * slab + y * pitch) & layout.memory - 1
            for x in range(count):
                element = stencil.combine(found, x, number, table)
                _put(memory if line is None else line, start + x if line is None else x, element)
            if line is not None:
                for x in range(count):
                    _put(memory, start + x, tuple(each[x] for each in line))
            if stencil.pads:  # each pass uses up its axis's whole margin
                z = (corner[0] - used_z if used_z else origin[0]) + turn
                row = placed(placed(item, down, z), across, (corner[1] if used_y else origin[1]) + y)
                pad(array, row, corner[2] if used_x else origin[2], count, cvals[number + 1], memory, start)

    def to_target(results: Any, row: Any, x: Any, value: Any) -> None:
        _, _, target, corner, left, bottom, divisor = results
        if at(corner, down) + row < bottom:
            position = in_row(placed(corner, down, at(corner, down) + row), left, x)
            stencil.store(target, position, value, divisor)

    @az.kernel
    def lines(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        steps: Any,
        taps: Any,
        table: Any,
        cvals: Any,
        scale: Any,
        divisor: Any,
        slabs: int,
        rows: int,
        columns: int,
        start_z: int,
        start_y: int,
        start_x: int,
        reach_z: int,
        reach_y: int,
        reach_x: int,
        pitch: int,
        stacked: int,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        item, slab, last = (*az.group_index(),), (rows + reach_y) * pitch, len(steps) - 1
        top, front, left = at(item, down) * slabs, at(item, across) * rows, item[along] * columns
        bottom, height = min(top + slabs, length(results, down)), min(rows, length(results, across) - front)
        width = min(columns, results.shape[along] - left)
        origin, extent = (top + start_z, front + start_y, left + start_x), (height + reach_y, width + reach_x)
        ring = memory = new_planes(layout.ring + longest + _OVERRUN, cvals.dtype if kept is None else kept)
        if layout.steps > 1:
            memory = new_planes(layout.memory + longest, cvals.dtype)
        line = new_planes(longest, cvals.dtype) if layout.steps > 2 else None
        starts = az.private_array(most_taps, np.int32)
        frame = (item, (top, front, left), origin, values), extent, steps, pitch, slab, taps, starts
        for turn in range(slabs + reach_z):
            z = top + turn - reach_z - (stacked - 1)
            if z >= bottom:
                break
            for y in range(extent[0]):
                row = placed(placed(item, down, origin[0] + turn), across, origin[1] + y)
                start = (turn % max(steps[0, 1], 1) * slab + y * pitch) & layout.ring - 1
                read_row(source, row, origin[2], origin[2] + extent[1], scale, ring, start)
                if mode == "constant":
                    pad(values, row, origin[2], extent[1] * channels, cvals[0], ring, start)
            if layout.steps > 1:
                run_step(0, turn, ring, layout.ring, memory, None, frame, (table, cvals))
            if layout.steps > 2:
                for number in range(1, last):
                    run_step(number, turn, memory, layout.memory, memory, line, frame, (table, cvals))
            if z < top or (z - top) % stacked:
                continue
            for y in range(height):
                found = find_taps(last, turn, y, memory, last_size, frame)
                corner = placed(placed(item, down, z), across, front + y)
                place = to_target, stacked, target, corner, left, bottom, divisor
                stencil.last_step(found, width * channels, last, table, place)

    return lines
