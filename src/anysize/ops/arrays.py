"""The kinds of array that operations take, and the one place where they allocate another.

Besides NumPy's there are resident arrays, the temporaries of a fused block, files and anything else that can be
sliced. A kind that makes its own arrays, as the placeholders for Dask's do, has a method `_new(shape, dtype)`.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

Allocator = Callable[[Any, Sequence[int], Any], Any]  # (like, shape, dtype) -> array


def is_array(value: Any) -> bool:
    """Whether a launch would read it a tile at a time."""
    has_elements = isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "shape")
    return has_elements and hasattr(value, "__getitem__") and not isinstance(value, np.generic)


def is_off_host(value: Any) -> bool:
    """Whether it has NumPy's views, and elements that only kernels should touch."""
    return hasattr(value, "_new")


def is_read_only(array: Any) -> bool:
    return not (array.flags.writeable if isinstance(array, np.ndarray) else getattr(array, "writable", True))


def with_views(value: Any) -> Any:
    return value if is_off_host(value) else np.asarray(value)


def with_an_axis(array: Any) -> Any:
    """No grid is without one."""
    return array if array.shape else array[np.newaxis]


def viewed(array: Any, view: Callable[[Any], Any]) -> Any:
    """The view that a NumPy function would give, of any array that has views."""
    return array._viewed(view) if hasattr(array, "_viewed") else view(array)


def broadcast(array: Any, shape: Sequence[int]) -> Any:
    return viewed(array, lambda each: np.broadcast_to(each, shape))


def may_overlap(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b))


def new_result(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array for the caller, of the kind that it gave."""
    return like._new(tuple(shape), dtype) if hasattr(like, "_new") else np.empty(shape, dtype)


def new_working(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array that only kernels touch, so it stays on the device."""
    return new_result(like, shape, dtype)


def new_temporary(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """Within `fused`: an array that is never held whole."""
    return new_result(like, shape, dtype)


def fused() -> AbstractContextManager:
    return nullcontext()


def laid_out_like(allocate: Allocator, like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A new array whose axes lie in memory in the order of those of `like`."""
    strides = getattr(like, "strides", None) or [0] * len(shape)
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    if order == sorted(order) or sum(length > 1 for length in shape) < 2:
        return allocate(like, shape, dtype)
    return allocate(like, [shape[axis] for axis in order], dtype).transpose(*map(int, np.argsort(order)))


def on_host(array: Any) -> np.ndarray:
    """The elements, for the host to read. This waits for the device."""
    return np.asarray(array)


def handed_back(array: Any, like: Any) -> Any:
    """A working array as a result."""
    return array if is_off_host(like) else on_host(array)


def scalar_or_array(result: Any) -> Any:
    """As NumPy's functions do, give a scalar for a result with no axes."""
    return result if result.shape or hasattr(result, "_new") else on_host(result)[()]
