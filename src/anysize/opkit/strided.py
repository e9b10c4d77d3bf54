"""NumPy's views of an array that can only be sliced, such as a file or an HDF5 dataset.

The array is taken to lie in memory in C order, and a view is an offset and strides in that memory. So an op takes
the same views as of a NumPy array, and adds in the same order. A launch that reads a tile of a view reads the boxes
of the array that hold it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.compiler.ir.call import Shape
from anysize.launch import run_recorded
from anysize.plan.windows import memory_order, packed_strides
from anysize.runtime.host import host_memory_limit, require_memory
from anysize.runtime.storage import Slices, part_of, storage_of

# A read may take this many times the bytes that it needs, rather than be split.
_MOST_WASTE = 4
# The share of `host_memory` that a row of chunks may take. A tile that held less of it would decode them again.
_ROW_SHARE = 8


class _Geometry(np.ndarray):
    """A shape, strides and an address with no memory behind them. Nothing may look at its elements."""

    def __repr__(self) -> str:
        return f"<geometry of {self.shape} {self.dtype}>"

    __str__ = __repr__


class Strided:
    """A view of `source`. With a `dtype`, the elements are converted to it as they are read."""

    def __init__(self, source: Any, dtype: Any = None) -> None:
        self.source, dtype = source, np.dtype(dtype or source.dtype).newbyteorder("=")
        shape = tuple(map(int, source.shape))
        strides = packed_strides(shape, tuple(range(len(shape))), dtype.itemsize)
        self._whole = self._geometry = as_strided(np.empty(1, dtype), shape, strides).view(_Geometry)

    shape = property(lambda self: self._geometry.shape)
    dtype = property(lambda self: self._geometry.dtype)
    strides = property(lambda self: self._geometry.strides)
    ndim = property(lambda self: self._geometry.ndim)
    size = property(lambda self: self._geometry.size)
    itemsize = property(lambda self: self._geometry.itemsize)
    nbytes = property(lambda self: self._geometry.nbytes)
    T = property(lambda self: self.transpose())
    real = property(lambda self: self._viewed(np.real))
    imag = property(lambda self: self._viewed(np.imag))
    # A launch packs its tiles in this order of the axes, which is the source's.
    _order = property(lambda self: memory_order(self.shape, self.strides))

    @property
    def writable(self) -> bool:
        return bool(getattr(self.source, "writable", hasattr(self.source, "__setitem__")))

    def __len__(self) -> int:
        return len(self._geometry)

    def __getitem__(self, index: Any) -> Strided:
        parts = index if isinstance(index, tuple) else (index,)
        if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
            raise IndexError(f"a view takes integers, slices, None and ... as indices, not {index!r}")
        return self._viewed(lambda view: view[parts if ... in parts else (*parts, ...)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        run_recorded()
        require_memory(self.nbytes, f"an array of {self.shape}")
        values = np.empty(self.shape, self.dtype)
        self._storage.read((), values)
        return np.asarray(values, dtype)

    def __array_function__(self, function: Any, _types: object, args: tuple, kwargs: dict[str, Any]) -> Any:
        if function is np.broadcast_to:
            return self._viewed(lambda view: np.broadcast_to(view, args[1], subok=True))
        # NumPy's own, which for the functions that give views calls the methods here.
        return function.__wrapped__(*args, **kwargs)

    def transpose(self, *axes: Any) -> Strided:
        return self._viewed(lambda view: view.transpose(*axes))

    def reshape(self, *shape: Any) -> Strided:
        """Raises ValueError where NumPy would make a copy."""
        return self._viewed(lambda view: view.reshape(*shape, copy=False))

    def view(self, dtype: Any) -> Strided:
        return self._viewed(lambda view: view.view(dtype))

    def whole(self) -> Strided:
        return self._viewed(lambda _: self._whole)

    def same_view_of(self, memory: np.ndarray) -> np.ndarray:
        """`memory` is a copy of `whole()`, in C order."""
        return np.ndarray(self.shape, self.dtype, memory, self._offset(self._geometry), self.strides)

    def merges_cheaply(self, axes: Sequence[int]) -> bool:
        """Whether walking these axes as one, the last fastest, would decode each chunk about once."""
        chunks = self._storage.chunks or (1,) * self.ndim
        outer = next((k for k, axis in enumerate(axes) if chunks[axis] > 1), len(axes))
        row = math.prod(self.shape[axis] if axis in axes[outer + 1 :] else n for axis, n in enumerate(chunks))
        return row == math.prod(chunks) or row * self.itemsize <= host_memory_limit() // _ROW_SHARE

    def _viewed(self, change: Callable[[Any], Any]) -> Strided:
        """`change` must give a view, since a copy would read memory that is not there."""
        view = object.__new__(Strided)
        view.source, view._whole, view._geometry = self.source, self._whole, change(self._geometry)
        return view

    def _offset(self, part: np.ndarray) -> int:
        return int(part.ctypes.data - self._whole.ctypes.data)

    @property
    def _storage(self) -> _ViewStorage:
        return _ViewStorage(self)


class _Piece(NamedTuple):
    """Boxes of the source that follow each other in a buffer, and where the wanted elements lie in that buffer."""

    boxes: list[Slices]
    nbytes: int
    offset: int
    strides: Shape


class _ViewStorage:
    """A view as the executor sees it."""

    location = None

    def __init__(self, view: Strided) -> None:
        self._view, self._whole, self._source = view, view._whole, storage_of(view.source)
        self.dtype = view.dtype
        self.cached_bytes = getattr(self._source, "cached_bytes", 0)
        grid = [self._seams(n, stride) for n, stride in zip(view.shape, view.strides, strict=True)]
        self.chunks = tuple(side for side, _ in grid) if self._source.chunks else None
        self.chunk_origin = tuple(origin for _, origin in grid) if self._source.chunks else ()

    def read(self, box: Slices, out: np.ndarray) -> None:
        for part, piece in self._pieces(box, out, _MOST_WASTE):
            is_direct = piece.nbytes == part.nbytes and part.flags.c_contiguous and _is_packed(part, piece)
            memory = part.reshape(-1).view(np.uint8) if is_direct else np.empty(piece.nbytes, np.uint8)
            for stored, values in self._in_boxes(piece, memory):
                self._read_box(stored, values)
            if not is_direct:
                part[...] = np.ndarray(part.shape, part.dtype, memory, piece.offset, piece.strides)

    def write(self, box: Slices, values: np.ndarray) -> None:
        assert self.dtype.itemsize == self._whole.itemsize, "only whole elements can be written"
        for part, piece in self._pieces(box, values, 1):
            for stored, own in self._in_boxes(piece, np.ascontiguousarray(part).reshape(-1).view(np.uint8)):
                self._source.write(stored, own)

    def _read_box(self, box: Slices, out: np.ndarray) -> None:
        stored = out if out.dtype == self._source.dtype else np.empty(out.shape, self._source.dtype)
        self._source.read(box, stored)
        if stored is not out:
            with np.errstate(over="ignore"):
                out[...] = stored

    def _in_boxes(self, piece: _Piece, memory: np.ndarray) -> Iterator[tuple[Slices, np.ndarray]]:
        done = 0
        for box in piece.boxes:
            values: np.ndarray = np.ndarray([s.stop - s.start for s in box], self._whole.dtype, memory, done)
            yield box, values
            done += values.nbytes

    def _pieces(self, box: Slices, values: np.ndarray, waste: int) -> Iterator[tuple[np.ndarray, _Piece]]:
        """Parts of `values`, with their axes in the source's order and direction, and where each is stored."""
        if not values.size:
            return
        geometry = part_of(self._view._geometry, box)
        forward = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in geometry.strides)
        order = np.argsort([-abs(stride) for stride in geometry.strides], kind="stable")
        waiting = [[part_of(each, forward).transpose(order).squeeze() for each in (geometry, values)]]
        while waiting:
            geometry, part = waiting.pop()
            start = self._view._offset(geometry)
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
        origins = getattr(self._source, "chunk_origin", ()) or (0,) * whole.ndim
        for side, origin, n, pitch in zip(
            self._source.chunks or (), origins, whole.shape, whole.strides, strict=False
        ):
            if min(side, n) > 1 and pitch < length * step and step < n * pitch:
                count = -(-side * pitch // step)
                start = self._view._offset(self._view._geometry) % (n * pitch) + origin * pitch
                return (
                    (length, 0) if count >= length else (count, start % (side * pitch) // step * (stride > 0))
                )
        return 1, 0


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


def _boxes_between(shape: Shape, start: int, stop: int) -> list[Slices]:
    """The rest of the first row, the whole rows, and the start of the last row; and so on within those two."""
    if not shape or start == stop:
        return [()] * (stop - start)
    pitch = math.prod(shape[1:])
    top, bottom = -(-start // pitch), stop // pitch

    def within(row: int) -> list[Slices]:
        low, high = max(start - row * pitch, 0), min(stop - row * pitch, pitch)
        return [(slice(row, row + 1), *box) for box in _boxes_between(shape[1:], low, high)]

    if top > bottom:
        return within(bottom)
    rows = [(slice(top, bottom), *(slice(0, n) for n in shape[1:]))] if top < bottom else []
    return within(top - 1) + rows + within(bottom)


def _box(whole: np.ndarray, start: int, part: np.ndarray) -> _Piece | None:
    """The least box around the part, unless one of its axes runs past the end of a row."""
    lengths = np.array([*whole.shape, whole.itemsize])  # the bytes of an element are one more axis
    pitches = np.array([*whole.strides, 1])
    corner = start // pitches % lengths
    steps = np.array(part.strides, int)[:, np.newaxis] // pitches % lengths
    sides = (np.array(part.shape, int) - 1) @ steps + 1
    if (corner + sides > lengths).any():
        return None
    sides[-1] = whole.itemsize
    packed = packed_strides(tuple(sides.tolist()), tuple(range(len(sides))))
    box = tuple(map(slice, corner[:-1].tolist(), (corner + sides)[:-1].tolist()))
    return _Piece([box], int(sides.prod()), int(corner[-1]), tuple((steps @ packed).tolist()))
