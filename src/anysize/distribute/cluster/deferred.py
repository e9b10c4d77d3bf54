"""A store that launches fill lazily: each leaves it a Dask array of what it would then hold.

It has NumPy's views, with the strides of an array in C order, so an op launches on it as it would in memory.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from numpy.lib.stride_tricks import as_strided

from anysize.array.selection import spelled_out
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.types import Number
from anysize.distribute.cluster.chunking import automatic_chunks, in_multiples
from anysize.errors import KernelError
from anysize.plan.windows import packed_strides
from anysize.runtime.store import Ranges, Store, slices_of

Change: TypeAlias = Callable[[Any], Any]

_ALL = slice(None)


class UnknownChunks(KernelError, ValueError):
    pass


def refuse_unknown_chunks(array: Any) -> None:
    if any(map(math.isnan, array.shape)):
        raise UnknownChunks(
            "a Dask array has chunks of unknown size, so its elements have no indices.\n"
            "Call its .compute_chunk_sizes() first."
        )


class Deferred(Store):
    name = Path("a Dask array")
    has_views = True
    # For an output that is stored in chunks of its own.
    required_chunks: tuple[tuple[int, ...], ...] | None = None

    def __init__(self, shape: Sequence[int], dtype: Any, fill: Number = 0) -> None:
        super().__init__(self.name, tuple(map(int, shape)), np.dtype(dtype), writable=True)
        self._strides = packed_strides(self.shape, tuple(range(self.ndim)), self.itemsize)
        self._fill: Number | None = fill
        self._contents: Any = None

    @classmethod
    def of(cls, array: Any) -> Deferred:
        """One that starts as this Dask array."""
        refuse_unknown_chunks(array)
        if np.ma.isMaskedArray(array._meta):
            raise TypeError("a masked array's mask would be ignored: pass dask.array.ma.filled(a, value)")
        deferred = cls(array.shape, array.dtype)
        deferred.contents = array.astype(deferred.dtype)
        return deferred

    def new(self, shape: Shape, dtype: Any) -> Store:
        return type(self.root)(shape, dtype)  # type: ignore[call-arg,arg-type]

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    strides = property(lambda self: self._strides)
    real = property(lambda self: self._component(0))
    imag = property(lambda self: self._component(1))

    @property
    def fill(self) -> Number | None:
        """The value of every element, until something is written."""
        return self._fill

    @property
    def contents(self) -> Any:
        if self._fill is None:
            return self._contents
        return da.full(
            self.shape, self._fill, dtype=self.dtype, chunks=automatic_chunks(self.shape, self.dtype)
        )

    @contents.setter
    def contents(self, array: Any) -> None:
        self._contents, self._fill = array, None

    @property
    def chunk_shape(self) -> Shape | None:
        """That of the largest chunk, once it has contents."""
        return tuple(self.contents.chunksize) if self.fill is None else None

    def viewed(self, change: Change) -> Store:
        return change(self)  # type: ignore[no-any-return]

    def read(self, box: Ranges, out: np.ndarray) -> None:
        raise TypeError("this would compute a Dask array: call its .compute() first")

    def write(self, box: Ranges, values: np.ndarray) -> None:
        self[slices_of(box)].contents = da.asarray(values)

    def overlaps(self, other: Store) -> bool:
        """A launch reads the contents that there were before it, so nothing that it writes can change them."""
        return other is self

    def __array_function__(self, function: Any, _types: object, args: tuple, kwargs: dict[str, Any]) -> Any:
        if function is np.broadcast_to:
            return _View(self, lambda array: np.broadcast_to(array, *args[1:], **kwargs), _read_only)
        # NumPy's own, which for the functions that give views calls the methods here.
        return function.__wrapped__(*args, **kwargs)

    def __getitem__(self, index: Any) -> Deferred:
        parts = _spelled_out(index, self.shape)
        slices = tuple(slice(p, p + 1) if isinstance(p, int) else p for p in parts if p is not None)
        part = _View(self, lambda array: array[(*slices, ...)], lambda array: self._with(slices, array))
        ranked = tuple(0 if isinstance(p, int) else p and _ALL for p in parts)
        restored = tuple(None if isinstance(p, int) else _ALL if p else 0 for p in parts)
        return _View(part, lambda array: array[(*ranked, ...)], lambda array: array[restored])

    def transpose(self, *axes: Any) -> Deferred:
        order = np.empty(range(self.ndim)).transpose(*axes).shape
        back = tuple(np.argsort(order).tolist())
        return _View(self, lambda array: array.transpose(order), lambda array: array.transpose(back))

    def reshape(self, *shape: Any, copy: bool | None = None) -> Deferred:
        """A view where NumPy's would be one, and otherwise a copy."""
        new = np.broadcast_to(False, self.shape).reshape(*shape).shape
        with contextlib.suppress(ValueError):
            return _View(
                self, lambda array: _reshaped(array, new), lambda array: _reshaped(array, self.shape)
            )
        return type(self.root).of(_reshaped(self.contents, new))  # type: ignore[attr-defined,no-any-return]

    def view(self, dtype: Any) -> Deferred:
        return _View(self, lambda array: _viewed(array, dtype), lambda array: _viewed(array, self.dtype))

    def _component(self, number: int) -> Deferred:
        return self[..., np.newaxis].view(np.finfo(self.dtype).dtype)[..., number]

    def _with(self, slices: tuple[slice, ...], values: Any) -> Any:
        """The contents, with `values` in one part."""
        if values.shape == self.shape and all(part.step in (None, 1) for part in slices):
            return values
        # A constant is one number until it is computed, so it is cut up for nothing.
        old = (
            self.contents
            if self.fill is None
            else da.full(self.shape, self.fill, dtype=self.dtype, chunks=-1)
        )
        if any(part.step not in (None, 1) for part in slices):
            changed = old.copy()
            changed[slices] = values
            return changed
        for axis in reversed(range(self.ndim)):
            start, stop, _ = slices[axis].indices(self.shape[axis])
            before, after = (
                old[(*slices[:axis], part)] for part in (slice(start), slice(max(start, stop), None))
            )
            alike = {other: sizes for other, sizes in enumerate(values.chunks) if other != axis}
            pieces = [piece.rechunk(alike) for piece in (before, values, after) if piece.shape[axis]]
            values = da.concatenate(pieces, axis) if pieces else values
        return values


class _View(Deferred):
    """`forward` gives it from its base, both of NumPy arrays and of Dask's. `backward` gives the base."""

    base: Deferred

    def __init__(self, base: Deferred, forward: Change, backward: Change) -> None:
        # This has no memory behind it, and nothing may look at its elements.
        geometry = forward(as_strided(np.empty(1, base.dtype), base.shape, base.strides))
        super().__init__(geometry.shape, geometry.dtype)
        self._strides = geometry.strides
        self.base, self._forward, self._backward = base, forward, backward

    @property
    def fill(self) -> Number | None:
        fill = self.base.fill
        if fill is None or self.dtype == self.base.dtype:
            return fill
        return None if any(np.array(fill, self.base.dtype).tobytes()) else 0

    @property
    def contents(self) -> Any:
        return self._forward(self.base.contents)

    @contents.setter
    def contents(self, array: Any) -> None:
        self.base.contents = self._backward(array)


def _read_only(_array: Any) -> Any:
    raise ValueError("a broadcast array is read-only")


def _spelled_out(index: Any, shape: Shape) -> list[int | slice | None]:
    """A basic index, with a part for every axis and no negative integer."""
    np.broadcast_to(False, shape)[index]  # raises NumPy's errors
    lengths = iter(shape)
    parts = [(part, part is None or next(lengths)) for part in spelled_out(index, len(shape))]
    return [part if part is None or isinstance(part, slice) else int(part) % n for part, n in parts]


def _reshaped(array: Any, shape: Shape) -> Any:
    if isinstance(array, np.ndarray):
        return array.reshape(shape, copy=False)
    if not array.size:
        return da.empty(shape, dtype=array.dtype)
    # Dask would rechunk the neighbours of an axis of length 1.
    long = array[tuple(0 if n == 1 else _ALL for n in array.shape)]
    try:
        long = long.reshape([n for n in shape if n != 1])
    except NotImplementedError:  # Dask either joins axes or splits them
        long = long.reshape(-1).reshape([n for n in shape if n != 1])
    return long[tuple(None if n == 1 else _ALL for n in shape)]


def _viewed(array: Any, dtype: Any) -> Any:
    """The bytes of the last axis as another type."""
    if isinstance(array, da.Array) and (step := np.dtype(dtype).itemsize // array.dtype.itemsize) > 1:
        array = array.rechunk({array.ndim - 1: in_multiples(array.chunks[-1], step)})
    return array.view(dtype)
