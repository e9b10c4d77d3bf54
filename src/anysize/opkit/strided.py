"""NumPy's views of an array that can only be sliced, such as a file or an HDF5 dataset.

The array is taken to lie in memory in C order, and a view is an offset and strides in that memory. So an op takes
the same views as of a NumPy array, and adds in the same order. A launch that reads a tile of a view reads the boxes
of the array that hold it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anysize.array.strided import StridedView, geometry_of, offset_in
from anysize.launch import run_recorded
from anysize.runtime.host import require_memory
from anysize.runtime.storage import store_of
from anysize.runtime.store import Store, Stored, all_of


class Strided(Stored):
    """A view of `source`. With a `dtype`, the elements are converted to it as they are read."""

    def __init__(self, source: Any, dtype: Any = None) -> None:
        self.source, dtype = source, np.dtype(dtype or source.dtype).newbyteorder("=")
        self._whole = self._geometry = geometry_of(tuple(map(int, source.shape)), dtype)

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

    def __setitem__(self, index: Any, values: Any) -> None:
        run_recorded()
        part = self[index]
        part._part().write(all_of(part.shape), np.broadcast_to(np.asarray(values, self.dtype), part.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        run_recorded()
        require_memory(self.nbytes, f"an array of {self.shape}")
        values = np.empty(self.shape, self.dtype)
        self._part().read(all_of(self.shape), values)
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
        return np.ndarray(
            self.shape, self.dtype, memory, offset_in(self._whole, self._geometry), self.strides
        )

    def chunks_walked(self, axes: Sequence[int]) -> tuple[int, int]:
        """If these axes are walked as one, the last fastest: how many chunks are in use at once, and their bytes."""
        chunks = self._part().grain or (1,) * self.ndim
        outer = next((k for k, axis in enumerate(axes) if chunks[axis] > 1), len(axes))
        count = math.prod(-(-self.shape[axis] // chunks[axis]) for axis in axes[outer + 1 :])
        return count, count * math.prod(chunks) * self.itemsize

    def _viewed(self, change: Callable[[Any], Any]) -> Strided:
        """`change` must give a view, since a copy would read memory that is not there."""
        view = object.__new__(Strided)
        view.source, view._whole, view._geometry = self.source, self._whole, change(self._geometry)
        return view

    def _part(self) -> Store:
        return StridedView(store_of(self.source), self._whole, self._geometry)
