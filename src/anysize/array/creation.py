"""Arrays that stay on the device, and blocks of launches that run as one."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anysize.array.resident import ResidentArray, checked_dtype, resident_copy
from anysize.array.temporary import Temporary
from anysize.compiler.ir.call import Shape
from anysize.launch import deferral
from anysize.launch.arguments import as_argument, without_tensor
from anysize.runtime.resident import pending


def asarray(a: Any, dtype: DTypeLike | None = None) -> ResidentArray:
    """A copy of `a` that stays on the device. Launches on such arrays return before they have run."""
    deferral.run_writers_of([a := without_tensor(a)])
    return resident_copy(as_argument(a, "the array"), dtype)


def empty(shape: int | Shape, dtype: DTypeLike = np.float64) -> ResidentArray:
    """An array on the device, with any contents."""
    return ResidentArray._allocated(_checked_shape(shape), checked_dtype(dtype), "any")


def zeros(shape: int | Shape, dtype: DTypeLike = np.float64) -> ResidentArray:
    """An array of zeros on the device."""
    return ResidentArray._allocated(_checked_shape(shape), checked_dtype(dtype), "zero")


def temporary(shape: int | Shape, dtype: DTypeLike = np.float64) -> Temporary:
    """An array for the launches of one `with az.fuse():` block, or for a result of `f[grid].lazy(...)`."""
    return Temporary(_checked_shape(shape), checked_dtype(dtype))


def synchronize() -> None:
    """Wait for every launch so far, and raise the error of one that failed."""
    deferral.run_recorded()
    pending.settle()


def _checked_shape(shape: Any) -> Shape:
    sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if min(sizes, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed, and the shape is {sizes}")
    return sizes
