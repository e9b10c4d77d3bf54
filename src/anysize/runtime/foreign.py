"""Other libraries' arrays that are reached by slicing, such as an HDF5 dataset or a netCDF4 variable."""

import contextlib
import os
import sys
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from anysize.errors import Error, KernelError
from anysize.runtime.store import Ranges, Store

# The NetCDF library is not thread-safe, even on different files, and netCDF4 lets go of the GIL to call it.
NETCDF_LOCK = threading.RLock()
# These give slices of the dtype that they state. To ask one for a slice may cost a download.
_TRUTHFUL = frozenset({"anysize", "dask", "h5py", "numpy", "pandas", "xarray", "zarr"})


class BadSlice(KernelError, ValueError):
    pass


class MaskedArgument(KernelError, TypeError):
    pass


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module, since no instance can exist before that."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def refuse_query_planning() -> None:
    """Under that setting, `dask.array.Array` is another class, which cannot be made from a graph of tasks."""
    if "_array_expr" in getattr(sys.modules.get("dask.array"), "Array", object).__module__:
        raise Error(
            "anysize cannot use Dask's arrays under its setting array.query-planning.\n"
            'Call dask.config.set({"array.query-planning": False}) before dask.array is imported.'
        )


def _regular_chunks(source: Any) -> tuple[int, ...] | None:
    with contextlib.suppress(NotImplementedError):  # Zarr's, for a rectilinear grid
        chunks = getattr(source, "chunks", None)
        if isinstance(chunks, tuple) and all(isinstance(n, int) for n in chunks):
            return chunks
    return None


def unmasked(value: Any, label: str) -> Any:
    """The data of a masked array, in which nothing may be masked. Anything else stays as it is."""
    if not np.ma.isMaskedArray(value):
        return value
    if np.ma.flatten_mask(value.mask).any() if value.dtype.names else np.ma.is_masked(value):
        raise MaskedArgument(
            f"{label} has masked elements, which a device would take for numbers.\n"
            "Pass array.filled(value), or array.data with np.ma.getmaskarray(array) beside it."
        )
    return value.data


def can_be_sliced(value: Any) -> bool:
    has_elements = isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "shape")
    return has_elements and hasattr(value, "__getitem__") and not isinstance(value, np.generic)


def _index(box: Ranges) -> tuple[slice, ...]:
    """Some libraries take no step at all."""
    return tuple([slice(each.start, each.stop, None if each.step == 1 else each.step) for each in box])


class Sliceable(Store):
    """The store of anything with `shape`, `dtype` and slicing. Its dtype is the slices', which may be unpacked."""

    # A launch also reads the gaps between the elements that it writes. Missing elements there do no harm.
    is_only_written = False
    _has_met_missing = False

    def __init__(self, source: Any, dtype: np.dtype | None = None) -> None:
        self.source, self._lock = source, _lock_for(source)
        name = Path(f"a {library_of(source)} {type(source).__name__} of the shape {tuple(source.shape)}")
        shape = tuple(map(int, source.shape))
        super().__init__(name, shape, dtype or self._sliced_dtype(), hasattr(source, "__setitem__"))
        self.is_lossy |= library_of(source) == "netCDF4" or self.dtype != source.dtype.newbyteorder("=")
        self.chunks = _regular_chunks(source)
        if library_of(source) == "dask":
            refuse_query_planning()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=_lock_for(state["source"]))

    @property
    def identity(self) -> Hashable:
        source = self.source
        if (zarr := self.shared_zarr()) is not None:
            root = getattr(zarr.store, "root", None)
            place = os.path.realpath(root / zarr.path) if isinstance(root, Path) else str(zarr.store_path)
            return place, self.shape, self.dtype
        return (
            type(self).__name__,
            self.dtype,
            source.id if is_instance(source, "h5py", "Dataset") else id(source),
        )

    def shared_zarr(self) -> Any:
        return self.source if is_instance(self.source, "zarr", "Array") else None

    def read(self, box: Ranges, out: np.ndarray) -> None:
        with self._lock:
            part = self._slice(_index(box))
        if np.ma.isMaskedArray(part) and np.ma.is_masked(part):
            if not self.is_only_written:
                raise BadSlice(
                    f"{self.name} has missing elements, which a kernel would take for numbers.\n"
                    "Open its file with az.open, and pass .valid too; or pass array[:].filled(value)."
                )
            self._has_met_missing = True
        values = np.asarray(part)
        with np.errstate(all="ignore"):
            out[...] = values
        if values.dtype.newbyteorder("=") != self.dtype and not np.array_equal(out, values, equal_nan=True):
            raise BadSlice(
                f"{self.name} has the dtype {self.dtype}, which cannot hold a slice of {values.dtype} that it gave.\n"
                "Read it with np.asarray() first, or give it the dtype of its slices."
            )

    def write(self, box: Ranges, values: np.ndarray) -> None:
        with self._lock:
            if self._has_met_missing:  # what is still as it was read stays missing
                old = self.source[_index(box)]
                under = np.asarray(old)
                is_unchanged = (values == under) | ((values != values) & (under != under))
                values = np.ma.array(values, mask=np.ma.getmaskarray(old) & is_unchanged)
            self.source[_index(box)] = values

    def _slice(self, index: tuple[slice, ...]) -> Any:
        return self.source[index]

    def _sliced_dtype(self) -> np.dtype:
        source = self.source
        if library_of(source) not in _TRUTHFUL:
            with contextlib.suppress(Exception), self._lock:  # the launch's own read will raise it again
                first = source[tuple(slice(0, min(n, 1)) for n in source.shape)]
                self.is_lossy = np.ma.isMaskedArray(first)
                if first is not np.ma.masked:
                    return np.asarray(first).dtype
        return np.dtype(source.dtype)  # type: ignore[no-any-return]


def _lock_for(source: Any) -> contextlib.AbstractContextManager:
    """Nothing says that it may be used from several threads at once."""
    # xarray has a lock for NetCDF, but one that a plain variable beside it does not take.
    is_lazy_xarray = library_of(source) == "xarray" and source.chunks is None
    return NETCDF_LOCK if library_of(source) == "netCDF4" or is_lazy_xarray else threading.Lock()
