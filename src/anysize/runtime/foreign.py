"""Other libraries' arrays that are reached by slicing, such as an HDF5 dataset or a netCDF4 variable."""

import contextlib
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize.errors import KernelError
from anysize.runtime.store import Ranges, Store, all_of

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


@dataclass(eq=False, slots=True)
class Decoded:
    """An array whose slices are not what it stores: they are unpacked, or have masks. `dtype` is theirs."""

    source: Any
    dtype: np.dtype
    # A launch also reads the gaps between the elements that it writes. Missing elements there do no harm.
    is_only_written: bool = False

    shape = property(lambda self: tuple(self.source.shape))
    ndim = property(lambda self: len(self.shape))
    chunks = property(lambda self: getattr(self.source, "chunks", None))
    writable = property(lambda self: hasattr(self.source, "__setitem__"))

    def __getitem__(self, index: Any) -> Any:
        with _lock_for(self.source):
            return self.source[index]

    def __setitem__(self, index: Any, values: Any) -> None:
        with _lock_for(self.source):
            self.source[index] = values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        Sliceable(self).read(all_of(self.shape), values)
        return np.asarray(values, dtype)


def as_sliced(value: Any) -> Any:
    """A foreign array as its slices show it. Anything else stays as it is."""
    library = library_of(value)
    if library in _TRUTHFUL or isinstance(value, np.ndarray | np.generic) or not can_be_sliced(value):
        return value
    with contextlib.suppress(Exception), _lock_for(value):  # the launch's own read will raise it again
        first = value[tuple(slice(0, min(n, 1)) for n in value.shape)]
        dtype = (value.dtype if first is np.ma.masked else np.asarray(first).dtype).newbyteorder("=")
        if library == "netCDF4" or np.ma.isMaskedArray(first) or dtype != value.dtype.newbyteorder("="):
            return Decoded(value, dtype)
    return value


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
    return has_elements and hasattr(value, "__getitem__")


def _index(box: Ranges) -> tuple[slice, ...]:
    """Some libraries take no step at all."""
    return tuple([slice(each.start, each.stop, None if each.step == 1 else each.step) for each in box])


def _lock_for(source: Any) -> contextlib.AbstractContextManager:
    """Nothing says that it may be used from several threads at once."""
    while hasattr(source, "source") and library_of(source) == "anysize":
        source = source.source
    # xarray has a lock for NetCDF, but one that a plain variable beside it does not take.
    is_lazy_xarray = library_of(source) == "xarray" and source.chunks is None
    return NETCDF_LOCK if library_of(source) == "netCDF4" or is_lazy_xarray else threading.Lock()


class Sliceable(Store):
    """The store of anything with `shape`, `dtype` and slicing. It is read a slice at a time."""

    def __init__(self, source: Any) -> None:
        self._source, self._lock = source, _lock_for(source)
        self._keeps_missing = isinstance(source, Decoded) and source.is_only_written
        self._has_met_missing = False
        super().__init__(
            self.name, tuple(source.shape), np.dtype(source.dtype), hasattr(source, "__setitem__")
        )
        chunks = getattr(source, "chunks", None)
        self.chunks = (
            chunks if isinstance(chunks, tuple) and all(isinstance(n, int) for n in chunks) else None
        )

    def read(self, box: Ranges, out: np.ndarray) -> None:
        with self._lock:
            part = self._source[_index(box)]
        if np.ma.is_masked(part):
            if not self._keeps_missing:
                raise BadSlice(
                    f"{self._name} has missing elements, which a kernel would take for numbers.\n"
                    "Open its file with az.open, and pass .valid too; or pass array[:].filled(value)."
                )
            self._has_met_missing = True
        values = np.asarray(part)
        with np.errstate(all="ignore"):
            out[...] = values
        if values.dtype.newbyteorder("=") != self.dtype and not np.array_equal(out, values, equal_nan=True):
            raise BadSlice(
                f"{self._name} has the dtype {self.dtype}, which cannot hold a slice of {values.dtype} that it gave.\n"
                "Read it with np.asarray() first, or give it the dtype of its slices."
            )

    def write(self, box: Ranges, values: np.ndarray) -> None:
        with self._lock:
            if self._has_met_missing:  # what is still as it was read stays missing
                old = self._source[_index(box)]
                under = np.asarray(old)
                is_unchanged = (values == under) | ((values != values) & (under != under))
                values = np.ma.array(values, mask=np.ma.getmaskarray(old) & is_unchanged)
            self._source[_index(box)] = values

    @property
    def _name(self) -> str:
        source = self._source.source if isinstance(self._source, Decoded) else self._source
        return f"a {library_of(source)} {type(source).__name__} of the shape {tuple(source.shape)}"
