"""Address maps: how an index into the whole array finds its element in a tile's buffers.

This module holds both halves, the C that reads a tile's numbers and the Python that fills them in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anysize.plan.schedule import MAX_CHANNELS
from anysize.plan.tiles import Tiling
from anysize.plan.windows import Layout, Window

_NEVER = 2**62


@dataclass(frozen=True, slots=True)
class AddressMap:
    """What the generated code may assume of one array's window in every tile."""

    name: str  # of its pointer in C
    strides: tuple[int | None, ...]  # None where it is not built into the code
    pieces: tuple[int, ...]  # the most pieces along each axis
    segments: int

    @property
    def pointers(self) -> list[str]:
        return [self.name] if self.segments == 1 else [f"{self.name}_{k}" for k in range(self.segments)]

    def address(self, index: Sequence[str], field: Callable[[str], str]) -> str:
        """C for the element's position among the window's elements. `field` names one of the tile's numbers."""
        terms = [field(f"{self.name}_offset")]
        for axis, (at, stride, count) in enumerate(zip(index, self.strides, self.pieces, strict=True)):
            gaps = "".join(
                f" - ({at} >= {field(f'{self.name}_split{axis}_{k}')} ? {field(f'{self.name}_gap{axis}_{k}')} : 0)"
                for k in range(1, count)
            )
            place = f"({at}{gaps})" if gaps else at
            if stride != 0:
                terms.append(
                    place if stride == 1 else f"{place} * {stride or field(f'{self.name}_stride{axis}')}"
                )
        return " + ".join(terms)

    def fields(self, window: Window, itemsize: int, segment_bytes: int) -> dict[str, int]:
        values = {
            f"{self.name}_offset": window.offset,
            f"{self.name}_last": max(window.nbytes // itemsize - 1, 0),
            f"{self.name}_shift": max(segment_bytes // itemsize, 1).bit_length() - 1,
        }
        for axis, count in enumerate(self.pieces):
            values[f"{self.name}_stride{axis}"] = window.strides[axis]
            pieces = window.region[axis] if window.region and not window.direct else ()
            for k in range(1, count):
                split, gap = (
                    (pieces[k][0], pieces[k][0] - pieces[k - 1][1]) if k < len(pieces) else (_NEVER, 0)
                )
                values[f"{self.name}_split{axis}_{k}"], values[f"{self.name}_gap{axis}_{k}"] = split, gap
        return values


def address_map(name: str, number: int, layout: Layout, tiling: Tiling, channels: bool) -> AddressMap:
    """Small strides are built in, so that loads vectorise: the least, and with `channels` the next too."""
    windows = [w for tile in tiling.tiles if (w := tile.windows[number]).region is not None]
    innermost = [axis for axis in reversed(layout.order) if layout.shape[axis] > 1][: 1 + channels]
    strides: list[int | None] = []
    for axis, length in enumerate(layout.shape):
        values = {window.strides[axis] for window in windows}
        stride = values.pop() if len(values) == 1 else None
        small = stride is not None and abs(stride) <= MAX_CHANNELS
        fixed = axis in (innermost or layout.order[-1:]) or (stride == 0 and length > 1)
        strides.append(stride if small and fixed else None)
    copies = [window.region for window in windows if window.region and not window.direct]
    pieces = tuple(max((len(region[axis]) for region in copies), default=1) for axis in range(len(strides)))
    return AddressMap(name, tuple(strides), pieces, tiling.segments[number])
