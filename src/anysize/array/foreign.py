"""Other libraries' arrays, as NumPy arrays in the same memory or else as `az.Array`."""

from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.launch.write_locks import is_locked
from anysize.runtime.foreign import Sliceable, can_be_sliced, library_of, unmasked
from anysize.runtime.gpu_arrays import BadTensor, is_on_gpu, store_on_gpu


def as_argument(value: Any, label: str) -> Any:
    """Any array that can be sliced becomes one of the two kinds. Other values stay as they are."""
    if library_of(value) == "xarray" and getattr(getattr(value, "variable", value), "_in_memory", False):
        value = value.data
    value = _from_tensor(unmasked(value, label))
    return Array(Sliceable(value)) if _is_foreign(value) else value


def without_tensor(value: Any) -> Any:
    """For an op: a tensor as an array, and a packed array with its true dtype. Anything else stays as it is."""
    value = _from_tensor(value)
    if _is_foreign(value) and library_of(value) != "dask":
        store = Sliceable(value)
        return value if store.dtype == value.dtype.newbyteorder("=") else Array(store)
    return value


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, np.ndarray | Array) and can_be_sliced(value)


def _from_tensor(value: Any) -> Any:
    """For a tensor of PyTorch, JAX or the like, a NumPy array in the same memory. On a GPU, an `az.Array`."""
    if isinstance(value, np.ndarray | Array) or not hasattr(type(value), "__dlpack__"):
        return value
    name = f"{type(value).__module__.partition('.')[0]} {type(value).__name__}"
    if is_on_gpu(value):
        return Array(store_on_gpu(value))
    try:
        array = np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise BadTensor(f"this {name} cannot be shared through DLPack: {error}") from None
    if hasattr(value, "at"):  # JAX's way to update arrays that never change
        array.flags.writeable = False
    elif not array.flags.writeable and hasattr(value, "__array__"):
        # DLPack before version 1 could not say that memory may be written, so NumPy takes it that it may not.
        own = np.asarray(value)
        return own if own.ctypes.data == array.ctypes.data else array
    return array


def is_read_only(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return not (array.flags.writeable or is_locked(array))
    return not getattr(array, "writable", True)
