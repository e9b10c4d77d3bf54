"""Two passes in one launch: a work item or a group takes a patch, and keeps what lies between them at hand."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.filters.passes import Pass, extended, loaded, moved

_LEAST_ROWS = 32
_PATCHES_PER_CORE = 4


@dataclass(frozen=True, slots=True)
class Patch:
    """The results that one work item gives, or on a GPU one group."""

    down: Pass
    across: Pass
    rows: int
    columns: int

    @property
    def axes(self) -> tuple[int, int]:
        return self.down.axis, self.across.axis

    @property
    def reach(self) -> int:
        """How many elements a work item may read."""
        return (self.rows + self.down.size) * (self.columns + self.across.size)

    def grid(self, shape: tuple[int, ...]) -> Any:
        height, length = shape[self.down.axis], shape[self.across.axis]
        return placed(shape, self.axes, -(-height // self.rows), -(-length // self.columns))

    def launcher(self, kernel: Any, shape: tuple[int, ...]) -> Any:
        """Each patch is a group of one. As plain work items, they would get a second copy of the kernel
        for the array's interior, which doubles the time to build it and gains nothing.
        """
        return kernel[self.grid(shape)].with_group((1,) * len(shape))


def even_share(length: int, most: int, step: int) -> int:
    """A multiple of `step`, up to `most`, that cuts `length` into few and nearly equal parts."""
    parts = -(-length // (most // step * step))
    return -(-length // (parts * step)) * step


def patch_rows(shape: tuple[int, ...], down: Pass, across: Pass, columns: int, step: int, most: int) -> int:
    """A multiple of `step` near `most`, unless that would leave cores with nothing to do."""
    height, length = shape[down.axis], shape[across.axis]
    side_by_side = math.prod(shape) // (height * length) * -(-length // columns)
    shared = height * side_by_side // (_PATCHES_PER_CORE * az.device().compute_units)
    return even_share(height, max(min(most, shared), step, _LEAST_ROWS), step)


@az.func
def placed(item: Any, axes: Any, y: Any, x: Any) -> Any:
    return moved(moved(item, axes[0], y), axes[1], x)


def row_reader(visit: Callable[..., None], axes: tuple[int, int], mode: str, kind: str, work: type) -> Any:
    """A kernel function that calls `visit(x, value, context)` for the elements of a row, from `corner` on."""

    def read(reading: Any, corner: Any, start: Any, stop: Any, context: Any) -> None:
        source, _, scale, cval = reading
        for x in range(start, stop):
            value = extended(source, moved(corner, axes[1], x), mode, kind, work, scale, cval)
            visit(x - corner[axes[1]], value, context)

    def read_row(reading: Any, corner: Any, context: Any) -> None:
        """`reading` is the source, the number of elements, their scale, and cval."""
        # Apart from the margins, the part inside the array needs no test of each index, and is vectorised.
        left, right, length = corner[axes[1]], corner[axes[1]] + reading[1], reading[0][0].shape[axes[1]]
        read(reading, corner, left, min(0, right), context)
        if reading[0][1] is not None and 0 <= corner[axes[0]] < reading[0][0].shape[axes[0]]:
            # LLVM moves the folding of one array's row out of the loop, and not that of a mask's too.
            for x in range(max(left, 0), min(right, length)):
                value = loaded(reading[0], moved(corner, axes[1], x), None, kind, work, reading[2])
                visit(x - left, value, context)
        else:
            read(reading, corner, max(left, 0), min(right, length), context)
        read(reading, corner, max(left, length), right, context)

    return read_row


def new_planes(shape: Any, work: Any) -> Any:
    """In a kernel: a private array for each of `parts`. A complex one would keep loops from being vectorised."""
    if np.issubdtype(work, np.complexfloating):
        real = np.float32 if np.dtype(work) == np.complex64 else np.float64
        return az.private_array(shape, real), az.private_array(shape, real)
    return (az.private_array(shape, work),)


@az.func
def parts(value: Any, planes: Any) -> Any:
    """A value, or a sum and its weight."""
    return (value.real, value.imag) if len(planes) == 2 else (value,)


@az.func
def joined(planes: Any, index: Any) -> Any:
    return complex(planes[0][index], planes[1][index]) if len(planes) == 2 else planes[0][index]


@az.func
def put(planes: Any, index: Any, value: Any) -> None:
    for plane, part in zip(planes, parts(value, planes)):  # noqa: B905
        plane[index] = part


@az.func
def pad(row: Any, left: Any, width: Any, length: Any, cval: Any) -> None:
    """As in SciPy, the second pass finds `cval` anew beyond the array. `row` begins at the column `left`."""
    for x in range(min(-left, width)):
        row[x] = cval
    for x in range(max(length - left, 0), width):
        row[x] = cval
