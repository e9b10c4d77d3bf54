"""Address maps: how an index into the whole array finds its element in a tile's buffers.

This module holds both halves, the expression that reads a tile's numbers and the Python that fills them in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from anysize.compiler.analysis.narrow import low_bits
from anysize.compiler.codegen.symbols import fixed_shape
from anysize.compiler.ir import build
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import TILE_SCALAR, Access, Array, Expr, Texture, Var
from anysize.compiler.ir.types import I32, I64, U32
from anysize.plan.patches import VECTOR_BYTES
from anysize.plan.schedule import MAX_CHANNELS
from anysize.plan.tiles import Tiling
from anysize.plan.windows import Layout, Window, packed_strides

_ZERO = build.const(0)
_NEVER = 2**62
# A little under 2**31, since the inactive lanes of a vector may lie outside a window.
_MOST_NARROW = 2**31 - 2**24


@dataclass(frozen=True, slots=True)
class AddressMap:
    """What the generated code may assume of one array's window in every tile."""

    name: str  # of its pointer in C
    strides: tuple[int | None, ...]  # None where it is not built into the code
    pieces: tuple[int, ...]  # the most pieces along each axis
    segments: int
    wide: bool  # whether 32 bits are too few to tell its elements apart
    # If its rows are contiguous in one buffer: how many elements from index 0 of each can move as one vector.
    vector: int
    texture: Texture | None = None  # set if the kernel is also given the window as an image
    collides: bool = False  # whether the items of a strip may meet in plain updates of it

    @property
    def pointers(self) -> list[str]:
        return [self.name] if self.segments == 1 else [f"{self.name}_{k}" for k in range(self.segments)]

    def fields(self, window: Window, itemsize: int, segment_bytes: int) -> dict[str, int]:
        values = {
            f"{self.name}_offset": window.offset,
            f"{self.name}_last": max(window.nbytes // itemsize - 1, 0),
            f"{self.name}_shift": max(segment_bytes // itemsize, 1).bit_length() - 1,
        }
        for axis, count in enumerate(self.pieces):
            values[f"{self.name}_stride{axis}"] = window.strides[axis]
            pieces = window.region[axis] if window.region and not window.direct else ()
            values[f"{self.name}_origin{axis}"] = pieces[0][0] if pieces else 0
            for k in range(1, count):
                split, gap = (
                    (pieces[k][0], pieces[k][0] - pieces[k - 1][1]) if k < len(pieces) else (_NEVER, 0)
                )
                values[f"{self.name}_split{axis}_{k}"], values[f"{self.name}_gap{axis}_{k}"] = split, gap
        return values


def address_map(name: str, number: int, layout: Layout, tiling: Tiling, staged: bool) -> AddressMap:
    """Small strides are built in, so that loads vectorise: the least, and a pixel's of a few channels.

    Only a `staged` device has buffers of its own making, which are certain to be aligned.
    """
    windows = [w for tile in tiling.extremes if (w := tile.windows[number]).region is not None]
    innermost = [axis for axis in reversed(layout.order) if layout.shape[axis] > 1][:2]
    strides: list[int | None] = []
    for axis, length in enumerate(layout.shape):
        values = {window.strides[axis] for window in windows}
        stride = values.pop() if len(values) == 1 else None
        small = stride is not None and abs(stride) <= MAX_CHANNELS
        fixed = axis in (innermost or layout.order[-1:]) or (stride == 0 and length > 1)
        strides.append(int(stride) if stride is not None and small and fixed else None)
    copies = [window.region for window in windows if window.region and not window.direct]
    pieces = tuple(max((len(region[axis]) for region in copies), default=1) for axis in range(len(strides)))
    wide = any(window.nbytes > _MOST_NARROW * layout.itemsize for window in windows)
    wide |= any(
        count > 1 and length > _MOST_NARROW for count, length in zip(pieces, layout.shape, strict=True)
    )
    segments, rows = tiling.segments[number], [axis for axis, stride in enumerate(strides) if stride == 1]
    is_plain = staged and segments == len(rows) == 1 and pieces[rows[0]] == 1
    vector = VECTOR_BYTES // layout.itemsize if is_plain else 1
    while vector > 1 and not all(_is_aligned(window, rows[0], layout.shape, vector) for window in windows):
        vector //= 2
    return AddressMap(name, tuple(strides), pieces, segments, wide, vector, layout.texture)


def _is_aligned(window: Window, along: int, shape: Shape, vector: int) -> bool:
    others = (stride for axis, stride in enumerate(window.strides) if axis != along and shape[axis] > 1)
    return not any(number % vector for number in (window.offset, *others))


def position(access: Access, maps: Mapping[str, AddressMap]) -> Expr:
    """The element's place among its window's elements, or among its array's if that is not global."""
    array = access.array
    terms: list[Expr] = []
    strides: Sequence[int | None]
    if array.space == "global":
        strides, pieces, terms = (
            maps[array.name].strides,
            maps[array.name].pieces,
            [tile_number(array, "offset")],
        )
    else:
        strides, pieces = (
            packed_strides(tuple(fixed_shape(array)), tuple(range(array.rank))),
            (1,) * array.rank,
        )
    for axis, (index, stride, count) in enumerate(zip(access.index, strides, pieces, strict=True)):
        place = without_gaps(array, axis, index, count)
        if stride != 0:
            factor = build.const(stride) if stride else tile_number(array, f"stride{axis}")
            terms.append(place if stride == 1 else build.op("mul_exact", place, factor))
    return reduce(partial(build.op, "add_exact"), terms) if terms else _ZERO


def without_gaps(array: Array, axis: int, index: Expr, pieces: int) -> Expr:
    """The index, less the gaps between those of a window's pieces that come before it."""
    place = index
    for k in range(1, pieces):
        is_past = build.op("ge", index, tile_number(array, f"split{axis}_{k}"))
        gap = build.op("select", is_past, tile_number(array, f"gap{axis}_{k}"), _ZERO)
        place = build.op("sub_exact", place, gap)
    return place


def tile_number(array: Array, what: str) -> Var:
    return Var(f"{TILE_SCALAR}{array.name} {what}", I64)


def in_32_bits(position: Expr) -> Expr:
    """The same position in a window that is not wide. Its constant stands apart, where a GPU adds it for nothing."""
    weights = linear_form(position)
    constant = weights.pop(None) if 0 < abs(weights.get(None, 0)) < 2**31 - _MOST_NARROW else 0
    total: Expr = build.const(0, U32)
    for part, weight in weights.items():
        term = build.const(1, U32) if part is None else low_bits(part, U32)
        total = build.op("add", total, build.op("mul", term, build.const(weight, U32)))
    return build.op("add_exact", build.cast(build.cast(total, I32), I64), build.const(constant))
