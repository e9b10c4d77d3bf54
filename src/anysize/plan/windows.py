"""Where the part of an array that one tile touches lies in device memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from anysize.compiler.analysis.footprint import Region, Touch, lengths
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Texture

# Atomics on 8- and 16-bit elements work on the 32-bit word around them.
_WORD = 4


class Pages(NamedTuple):
    """A resident array's memory: `nbytes` in all, in buffers of `piece` bytes."""

    owner: int  # the same for all views of it
    piece: int
    nbytes: int
    snapshot: int = 0  # numbers a copy of the pieces, made on the GPU before the launch

    @property
    def is_split(self) -> bool:
        return self.piece < self.nbytes


@dataclass(frozen=True)
class Layout:
    """How an array lies in its storage."""

    shape: Shape
    strides: Shape  # in bytes
    itemsize: int
    mappable: bool  # whether the device may use that memory as it is
    # Arrays whose memory interleaves or overlaps have the same family, and addresses that can be compared.
    family: int | None = None
    address: int = 0
    # For an array that is not in memory: the blocks in which it is stored, and its first element's place in one.
    chunks: Shape | None = None
    chunk_origin: Shape = ()
    cached_bytes: int = 0  # how much of its decoded chunks it keeps
    # Each tile works on a copy of its own, even of the same region: a fused job's intermediate results.
    private: bool = False
    # For an array that is on the GPU already. `address` is then counted from the start of its first piece.
    pages: Pages | None = None
    # Set if each window is also copied into an image, for the device's sampler.
    texture: Texture | None = None

    @cached_property
    def order(self) -> Shape:
        """The axes from the slowest in memory to the fastest."""
        return memory_order(self.shape, self.strides)

    @cached_property
    def element_strides(self) -> Shape:
        return tuple(stride // self.itemsize for stride in self.strides)


def memory_order(shape: Shape, strides: Shape) -> Shape:
    # The stride of an axis of length 1 is arbitrary, and a broadcast axis has no place in memory.
    placed = [axis for axis, n in enumerate(shape) if n > 1 and strides[axis]]
    by_stride = iter(sorted(placed, key=lambda axis: -abs(strides[axis])))
    return tuple(next(by_stride) if axis in placed else axis for axis in range(len(shape)))


def packed_strides(shape: Shape, order: Shape, unit: int = 1) -> Shape:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = unit
        unit *= shape[axis]
    return tuple(strides)


class Window(NamedTuple):
    """A buffer that holds `region`. Element `i` is at `offset + sum(strides * i)`, once the gaps between
    the pieces of a packed window have been taken out of `i`."""

    region: Region | None
    written: Region | None
    upload: bool  # whether the buffer must start with the array's contents
    direct: bool  # the buffer is the array's own memory, from `start` bytes past its first element
    nbytes: int
    strides: Shape  # in elements
    offset: int
    start: int = 0


def packed(layout: Layout, touch: Touch) -> Window:
    """A copy of just the region, in the array's own order so that copying it is quick."""
    if touch.region is None:
        return Window(None, None, False, False, 0, (0,) * len(layout.shape), 0)
    region = touch.region
    if 0 in layout.strides and touch.written is None:
        region = tuple(pieces if s else ((0, 1),) for pieces, s in zip(region, layout.strides, strict=True))
    shape = lengths(region)
    strides = packed_strides(shape, layout.order)
    count = strides[layout.order[0]] * shape[layout.order[0]] if shape else 1
    if region is not touch.region:
        strides = tuple(ours if theirs else 0 for ours, theirs in zip(strides, layout.strides, strict=True))
    offset = -sum([pieces[0][0] * stride for pieces, stride in zip(region, strides, strict=True)])
    nbytes = -(-count * layout.itemsize // _WORD) * _WORD
    return Window(region, touch.written, touch.needs_contents, False, nbytes, strides, offset)


def direct(layout: Layout, touch: Touch) -> Window | None:
    """The stretch of the array's own memory that spans the region."""
    if touch.region is None or not layout.mappable:
        return None
    start = end = 0
    for pieces, stride in zip(touch.region, layout.strides, strict=True):
        first, last = pieces[0][0] * stride, (pieces[-1][1] - 1) * stride
        start, end = (start + first, end + last) if stride > 0 else (start + last, end + first)
    size = layout.itemsize
    end += size
    if pages := layout.pages:  # whole pieces
        start -= (layout.address + start) % pages.piece
        end = min(end + -(layout.address + end) % pages.piece, pages.nbytes - layout.address)
    strides = layout.element_strides
    return Window(touch.region, touch.written, False, True, end - start, strides, -start // size, start)


def place(
    layouts: Sequence[Layout], touches: Sequence[Touch], largest: Sequence[int], memory: int
) -> tuple[Window, ...]:
    """One window for each array: its own memory where that fits the limits, and otherwise a copy."""
    spans = [direct(layout, touch) for layout, touch in zip(layouts, touches, strict=True)]
    if [layout for layout in layouts if layout.family is not None]:
        _share_overlapping(layouts, spans)
    windows = [
        span if span and (span.nbytes <= limit or layout.pages) else packed(layout, touch)
        for span, layout, touch, limit in zip(spans, layouts, touches, largest, strict=True)
    ]
    if total_bytes(layouts, windows) > memory:
        copies = [packed(layout, touch) for layout, touch in zip(layouts, touches, strict=True)]
        for k in sorted(range(len(windows)), key=lambda k: copies[k].nbytes - windows[k].nbytes):
            if (
                copies[k].nbytes < windows[k].nbytes
                and not layouts[k].pages
                and total_bytes(layouts, windows) > memory
            ):
                windows[k] = copies[k]
    return tuple(windows)


def total_bytes(layouts: Sequence[Layout], windows: Sequence[Window]) -> int:
    total = 0
    shared = set()
    for layout, window in zip(layouts, windows, strict=True):
        if window.direct and layout.family is not None:
            shared.add((layout.family, layout.address + window.start, window.nbytes))
        elif not layout.pages:  # whose pieces were set aside before planning
            total += window.nbytes
    return total + sum([nbytes for _, _, nbytes in shared]) if shared else total


def _share_overlapping(layouts: Sequence[Layout], spans: list[Window | None]) -> None:
    """OpenCL forbids two buffers over the same host memory, so spans that overlap grow into one."""
    extents = sorted(
        (layout.family, layout.address + span.start, span.nbytes, k)
        for k, (layout, span) in enumerate(zip(layouts, spans, strict=True))
        if span and layout.family is not None
    )
    runs: list[tuple[int, int, int, list[int]]] = []
    for family, start, nbytes, k in extents:
        if runs and runs[-1][0] == family and start < runs[-1][2]:
            runs[-1] = family, runs[-1][1], max(runs[-1][2], start + nbytes), [*runs[-1][3], k]
        else:
            runs.append((family, start, start + nbytes, [k]))
    for _, start, end, members in runs:
        for k in members:
            span, own_start = spans[k], start - layouts[k].address
            offset, misaligned = divmod(-own_start, layouts[k].itemsize)
            assert span
            spans[k] = (
                None if misaligned else span._replace(nbytes=end - start, offset=offset, start=own_start)
            )
