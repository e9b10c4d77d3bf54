"""The kinds of array that operations take, and the one place where they allocate another.

Besides NumPy's there are resident arrays, the temporaries of a fused block, files and anything else that can be
sliced, which `Strided` gives views. A placeholder, such as that of a Dask array,
makes its own arrays with a method `_new(shape, dtype)`.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.launch import (
    NETCDF_LOCK,
    is_fusing,
    is_read_only,
    lock_views,
    may_overlap,
    run_recorded,
    run_writers_of,
    without_tensor,
)
from anysize.opkit.strided import Strided
from anysize.runtime.foreign import library_of
from anysize.runtime.resident.view import is_resident

__all__ = [
    "NETCDF_LOCK",
    "is_fusing",
    "is_read_only",
    "lock_views",
    "may_overlap",
    "run_recorded",
    "run_writers_of",
    "without_tensor",
]

Allocator = Callable[[Any, Sequence[int], Any], Any]  # (like, shape, dtype) -> array


def is_array(value: Any) -> bool:
    """Whether a launch would read it a tile at a time."""
    has_elements = isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "shape")
    return has_elements and hasattr(value, "__getitem__") and not isinstance(value, np.generic)


def is_off_host(value: Any) -> bool:
    """Whether it has NumPy's views, and elements that only kernels should touch."""
    return is_resident(value) or is_placeholder(value)


def is_placeholder(value: Any) -> bool:
    return hasattr(type(value), "_is_deferred")


def is_dask(value: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(value, sys.modules["dask.array"].Array)


def is_labelled(value: Any) -> bool:
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def has_views(value: Any) -> bool:
    """Whether it is one of our own arrays, and needs no `Strided` to have NumPy's views."""
    return is_off_host(value) or isinstance(value, Strided)


def is_bare(value: Any) -> bool:
    """The same, with no names for its axes and no missing elements. A resident copy of a file has the file's."""
    return value._shown is None if is_resident(value) else has_views(value)


def with_views(value: Any) -> Any:
    """Any array, as one that has NumPy's views. Nothing is read of one that is not in memory."""
    if type(value) is np.ndarray or has_views(value):
        return value
    refuse_masked_chunk(value)
    value = without_tensor(value)
    is_in_memory = hasattr(type(value), "__array_interface__") or library_of(value) == "pandas"
    is_streamed = is_array(value) and not (is_in_memory or is_dask(value) or value.dtype.hasobject)
    return Strided(value) if is_streamed else np.asarray(value)


def refuse_masked_chunk(value: Any) -> None:
    """An op is given every mask apart, unless it turns up only when a task runs."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise TypeError(
            "a chunk has masked elements, and its Dask array does not say so: "
            "give that a masked meta, as in .map_blocks(f, meta=np.ma.empty(0, dtype))"
        )


def with_an_axis(array: Any) -> Any:
    """No grid is without one."""
    return array if array.shape else array[np.newaxis]


def viewed(array: Any, view: Callable[[Any], Any]) -> Any:
    """The view that a NumPy function would give, of any array that has views."""
    return array._viewed(view) if is_resident(array) else view(array)


def broadcast(array: Any, shape: Sequence[int]) -> Any:
    return viewed(array, lambda each: np.broadcast_to(each, shape))


def new_result(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array for the caller, of the kind that it gave."""
    return new_working(like, shape, dtype) if is_off_host(like) else np.empty(shape, dtype)


def new_working(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array that only kernels touch. It stays on the device, or lies in a scratch file if memory is short."""
    return (like._new if is_placeholder(like) else az.empty)(tuple(shape), dtype)


def new_zeros(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A working array that starts cleared."""
    return (like._new if is_placeholder(like) else az.zeros)(tuple(shape), dtype)


def new_temporary(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """Within `az.fuse`: an array that is never held whole."""
    return (like._new if is_placeholder(like) else az.temporary)(tuple(shape), dtype)


def laid_out_like(allocate: Allocator, like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A new array whose axes lie in memory in the order of those of `like`."""
    strides = getattr(like, "strides", None) or [0] * len(shape)
    long = [axis for axis, length in enumerate(shape) if length > 1]
    order = sorted(long, key=lambda axis: -abs(strides[axis]))
    if order == long:
        return allocate(like, shape, dtype)
    order += [axis for axis in range(len(shape)) if axis not in long]
    return allocate(like, [shape[axis] for axis in order], dtype).transpose(*map(int, np.argsort(order)))


def on_host(array: Any) -> np.ndarray:
    """The elements, for the host to read. This waits for the device, and in a fused block runs the launches so far."""
    run_recorded()
    return np.asarray(array)


def handed_back(array: Any, like: Any) -> Any:
    """A working array as a result, in memory unless `like` is not."""
    return on_host(array) if is_off_host(array) and not is_off_host(like) else array


def scalar_or_array(result: Any) -> Any:
    """As NumPy's functions do, give a scalar for a result with no axes."""
    return result if result.shape or is_placeholder(result) else on_host(result)[()]
