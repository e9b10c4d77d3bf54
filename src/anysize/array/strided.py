"""NumPy's views of a store that has none of its own, such as a reshape or the real parts of a file.

The store is taken to lie in memory in C order, and a view is an offset and strides in that memory. So an op takes the
same views as of a NumPy array, and adds in the same order. To read a box of a view is to read the boxes of the store
that hold it.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.compiler.ir.call import Shape
from anysize.plan.windows import memory_order, packed_strides
from anysize.runtime.storage import part_of
from anysize.runtime.store import Ranges, Store, all_of, slices_of

# A read may take this many times the bytes that it needs, rather than be split.
_MOST_WASTE = 4
# Two threads may write different bytes of one stored element, and each must read the rest first.
_PARTS_OF_ELEMENTS = threading.Lock()


class _Geometry(np.ndarray):
    """A shape, strides and an address with no memory behind them. Nothing may look at its elements."""

    def __repr__(self) -> str:
        return f"<geometry of {self.shape} {self.dtype}>"

    __str__ = __repr__


@lru_cache(maxsize=1024)
def geometry_of(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """An array in C order that serves only to take NumPy's views of."""
    strides = packed_strides(shape, tuple(range(len(shape))), dtype.itemsize)
    return as_strided(np.empty(1, dtype), shape, strides).view(_Geometry)


def offset_in(whole: np.ndarray, part: np.ndarray) -> int:
    return int(part.ctypes.data - whole.ctypes.data)


class _Piece(NamedTuple):
    """Boxes of the source that follow each other in a buffer, and where the wanted elements lie in that buffer."""

    boxes: list[Ranges]
    nbytes: int
    offset: int
    strides: Shape

    def seen_in(self, memory: np.ndarray, like: np.ndarray) -> np.ndarray:
        return np.ndarray(like.shape, like.dtype, memory, self.offset, self.strides)


class StridedView(Store):
    """`whole` is the geometry of `base`, in the dtype to convert it to, and `geometry` is a view of that."""

    base: Store
    has_views = True

    def __init__(self, base: Store, whole: np.ndarray, geometry: np.ndarray) -> None:
        super().__init__(base.name, geometry.shape, geometry.dtype, base.writable)
        self.base, self._whole, self._geometry = base, whole, geometry
        self.order = memory_order(geometry.shape, geometry.strides)
        seams = list(map(self._seams, geometry.shape, geometry.strides)) if base.grain else None
        self._grid = seams and tuple(zip(*seams, strict=True))
        self.chunks = self.grain if base.chunks else None
        is_whole = geometry.flags.c_contiguous and geometry.nbytes == whole.nbytes
        self.keeps_bytes = is_whole and whole.dtype == base.dtype

    @classmethod
    def of(cls, base: Store, dtype: Any = None) -> StridedView:
        """All of it. With a `dtype`, the elements are converted to that as they are read."""
        whole = geometry_of(base.shape, np.dtype(dtype or base.dtype).newbyteorder("="))
        return cls(base, whole, whole)

    def viewed(self, change: Callable[[Any], Any]) -> StridedView:
        """`change` must give a view, since a copy would read memory that is not there."""
        return StridedView(self.base, self._whole, change(self._geometry))

    def whole(self) -> StridedView:
        return StridedView(self.base, self._whole, self._whole)

    def same_view_of(self, memory: np.ndarray) -> np.ndarray:
        """`memory` is a copy of `whole()`, in C order."""
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)

    @property
    def strides(self) -> Shape:
        return self._geometry.strides

    @property
    def offset(self) -> int:
        """The bytes of `whole()` before its first element."""
        return offset_in(self._whole, self._geometry)

    @property
    def grain(self) -> Shape | None:
        return self._grid[0] if self._grid else None

    @property
    def grain_origin(self) -> Shape:
        return self._grid[1] if self._grid else ()

    @property
    def identity(self) -> Hashable:
        return self.base.identity, self._whole.dtype, *self._place

    def overlaps(self, other: Store) -> bool:
        """Two fields of the same records do not."""
        if (
            self._whole.dtype.names
            and isinstance(other, StridedView)
            and other._whole.dtype == self._whole.dtype
        ):
            return super().overlaps(other) and not self._bytes_of_record().isdisjoint(
                other._bytes_of_record()
            )
        return super().overlaps(other)

    def _bytes_of_record(self) -> set[int]:
        size, first = self._whole.itemsize, self._place[0]
        found = {(first + k) % size for k in range(self.dtype.itemsize)}
        for length, stride in zip(self.shape, self.strides, strict=True):
            found = {(byte + k * stride) % size for byte in found for k in range(min(length, size))}
        return found

    def close(self) -> None:
        self.base.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.base, self._whole.dtype, *self._place)

    @property
    def _place(self) -> tuple[int, Shape, Shape, np.dtype]:
        return self.offset, self.shape, self._geometry.strides, self.dtype

    def read(self, box: Ranges, out: np.ndarray) -> None:
        if out.dtype != self.dtype:  # its bytes are taken below
            self.read(box, own := np.empty(out.shape, self.dtype))
            return np.copyto(out, own)
        for part, piece in self._pieces(box, out, _MOST_WASTE):
            is_direct = piece.nbytes == part.nbytes and part.flags.c_contiguous and _is_packed(part, piece)
            memory = part.reshape(-1).view(np.uint8) if is_direct else np.empty(piece.nbytes, np.uint8)
            for stored, values in self._in_boxes(piece, memory):
                self._read_box(stored, values)
            if not is_direct:
                part[...] = piece.seen_in(memory, part)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        with _PARTS_OF_ELEMENTS if self.dtype.itemsize % self._whole.itemsize else nullcontext():
            for part, piece in self._pieces(box, np.asarray(values, self.dtype), 1):
                for stored, own in self._in_boxes(piece, self._filled(piece, part)):
                    self.base.write(stored, own)

    def _filled(self, piece: _Piece, part: np.ndarray) -> np.ndarray:
        """The bytes of the piece, with the part among them."""
        if piece.nbytes == part.nbytes and _is_packed(part, piece):
            return np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        memory = np.empty(piece.nbytes, np.uint8)
        for stored, values in self._in_boxes(piece, memory):
            self._read_box(stored, values)
        piece.seen_in(memory, part)[...] = part
        return memory

    def _read_box(self, box: Ranges, out: np.ndarray) -> None:
        stored = out if out.dtype == self.base.dtype else np.empty(out.shape, self.base.dtype)
        self.base.read(box, stored)
        if stored is not out:
            with np.errstate(over="ignore"):
                out[...] = stored

    def _in_boxes(self, piece: _Piece, memory: np.ndarray) -> Iterator[tuple[Ranges, np.ndarray]]:
        done = 0
        for box in piece.boxes:
            values: np.ndarray = np.ndarray([*map(len, box)], self._whole.dtype, memory, done)
            yield box, values
            done += values.nbytes

    def _pieces(self, box: Ranges, values: np.ndarray, waste: int) -> Iterator[tuple[np.ndarray, _Piece]]:
        """Parts of `values`, with their axes in the source's order and direction, and where each is stored."""
        if not values.size:
            return
        geometry = part_of(self._geometry, slices_of(box))
        if self._whole.itemsize % self.dtype.itemsize:  # so that no element spans two stored ones
            unit = f"V{math.gcd(self._whole.itemsize, self.dtype.itemsize)}"
            geometry, values = (each[..., np.newaxis].view(unit) for each in (geometry, values))
        forward = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in geometry.strides)
        order = np.argsort([-abs(stride) for stride in geometry.strides], kind="stable")
        waiting = [[part_of(each, forward).transpose(order).squeeze() for each in (geometry, values)]]
        while waiting:
            geometry, part = waiting.pop()
            start = offset_in(self._whole, geometry)
            choices = _stretch(self._whole, start, geometry), _box(self._whole, start, geometry)
            piece = min(filter(None, choices), key=lambda each: each.nbytes)
            count = math.prod(n for n, stride in zip(part.shape, geometry.strides, strict=True) if stride)
            if piece.nbytes <= waste * count * self._whole.itemsize:
                yield part, piece
            else:
                half = len(part) // 2
                waiting += [[geometry[s].squeeze(), part[s].squeeze()] for s in (np.s_[half:], np.s_[:half])]

    def _seams(self, length: int, stride: int) -> tuple[int, int]:
        """Along an axis of the view: the elements from one chunk to the next, and the first one's place in its own."""
        step, whole = abs(stride), self._whole
        origins = self.base.grain_origin or (0,) * whole.ndim
        for side, origin, n, pitch in zip(
            self.base.grain or (), origins, whole.shape, whole.strides, strict=False
        ):
            if min(side, n) > 1 and pitch < length * step and step < n * pitch:
                count = -(-side * pitch // step)
                start = self.offset % (n * pitch) + origin * pitch
                return (
                    (length, 0) if count >= length else (count, start % (side * pitch) // step * (stride > 0))
                )
        return 1, 0


def _rebuilt(
    base: Store, stored: np.dtype, offset: int, shape: Shape, strides: Shape, dtype: np.dtype
) -> Store:
    whole = geometry_of(base.shape, stored)
    start = whole.reshape(-1).view(np.uint8)[offset : offset + dtype.itemsize].view(dtype)
    return StridedView(base, whole, as_strided(start, shape, strides, subok=True))


def _is_packed(part: np.ndarray, piece: _Piece) -> bool:
    return not piece.offset and piece.strides == packed_strides(
        part.shape, tuple(range(part.ndim)), part.itemsize
    )


def _stretch(whole: np.ndarray, start: int, part: np.ndarray) -> _Piece:
    """All elements in C order from the part's first to its last."""
    first, offset = divmod(start, whole.itemsize)
    last = (start + sum((n - 1) * s for n, s in zip(part.shape, part.strides, strict=True))) // whole.itemsize
    boxes = _boxes_between(whole.shape, first, last + 1)
    return _Piece(boxes, (last + 1 - first) * whole.itemsize, offset, part.strides)


def _boxes_between(shape: Shape, start: int, stop: int) -> list[Ranges]:
    """The rest of the first row, the whole rows, and the start of the last row; and so on within those two."""
    if not shape or start == stop:
        return [()] * (stop - start)
    pitch = math.prod(shape[1:])
    top, bottom = -(-start // pitch), stop // pitch

    def within(row: int) -> list[Ranges]:
        low, high = max(start - row * pitch, 0), min(stop - row * pitch, pitch)
        return [(range(row, row + 1), *box) for box in _boxes_between(shape[1:], low, high)]

    if top > bottom:
        return within(bottom)
    rows = [(range(top, bottom), *all_of(shape[1:]))] if top < bottom else []
    return within(top - 1) + rows + within(bottom)


def _box(whole: np.ndarray, start: int, part: np.ndarray) -> _Piece | None:
    """The least box around the part. If that runs past the end of a row, the box has whole rows, and so on."""
    strides, counts = np.array(part.strides, int), np.array(part.shape, int) - 1
    for axis in reversed(range(whole.ndim)):
        # The bytes of this axis and those after it count as one axis.
        pitch = whole.strides[axis]
        lengths = np.array([*whole.shape[:axis], whole.shape[axis] * pitch])
        pitches = np.array([*whole.strides[:axis], 1])
        corner, steps = start // pitches % lengths, strides[:, np.newaxis] // pitches % lengths
        stops = corner + counts @ steps + 1
        if (stops <= lengths).all():
            first, stop = corner[-1] // pitch, -(-stops[-1] // pitch)
            sides = [*(stops - corner)[:-1].tolist(), int(stop - first) * pitch]
            box = (*map(range, corner[:-1], stops[:-1]), range(first, stop), *all_of(whole.shape[axis + 1 :]))
            packed = packed_strides(tuple(sides), tuple(range(len(sides))))
            return _Piece([box], math.prod(sides), int(corner[-1] % pitch), tuple((steps @ packed).tolist()))
    return None
