"""The functions that make resident arrays."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anysize.array.array import Array, uploaded
from anysize.array.foreign import as_argument, without_tensor
from anysize.array.operators import above
from anysize.array.resident import Resident
from anysize.compiler.ir.call import Shape
from anysize.launch import deferral
from anysize.report.reports import Plan
from anysize.runtime.allocator import SMALL_BYTES
from anysize.runtime.foreign import library_of
from anysize.runtime.resident import pending
from anysize.runtime.storage import HostArray

_SLOW_TO_SLICE = ("dask", "pandas", "scipy")


def asarray(a: Any, dtype: DTypeLike | None = None, *, copy: bool = True) -> Array:
    """Copy an array to the device, where it stays between launches.

    Launches on such resident arrays return before they have run. One that has room neither on the GPU nor within
    `host_memory` is kept in a scratch file: see `az.using`.

    Parameters
    ----------
    a : array_like
        Anything that NumPy takes, a tensor, or an `az.Array`, whose axes and missing elements are kept.
    dtype : dtype, optional
        The type to convert the elements to. By default they keep theirs.
    copy : bool
        If false, the result uses a NumPy array's own memory, which you promise to change only through anysize.
        It is not resident, so launches on it wait, and a GPU is sent its elements each time.

    Examples
    --------
    ```python
    print(az.asarray([1, 2, 3], np.float32).numpy())  # [1. 2. 3.]
    ```
    """
    if not copy:
        return _borrowed(a, dtype)
    if not isinstance(a, Array):
        is_plain = type(a) is np.ndarray
        deferral.run_writers_of([a := a if is_plain else without_tensor(a)])
        if is_plain or not _is_read_in_parts(a := as_argument(a, "the array")):
            values = np.asarray(a, dtype)
            return uploaded(np.asarray(values, _checked_dtype(values.dtype)))
    return Array._copied_as(a, _checked_dtype(a.dtype if dtype is None else dtype))


def empty(shape: int | Shape, dtype: DTypeLike = np.float64) -> Array:
    """Make a resident array without setting its elements.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis. The array may be larger than the device's memory, and than the host's.
    dtype : dtype, default float64
        A number's type, or a record of them.

    Examples
    --------
    ```python
    print(az.empty((480, 640), np.uint8).nbytes)  # 307200
    ```
    """
    return Array(Resident.new(checked_shape(shape), _checked_dtype(dtype), "any"))


def zeros(shape: int | Shape, dtype: DTypeLike = np.float64) -> Array:
    """Make a resident array of zeros.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis. The array may be larger than the device's memory, and than the host's.
    dtype : dtype, default float64
        A number's type, or a record of them.

    Examples
    --------
    ```python
    print(az.zeros(3, np.int32).numpy())  # [0 0 0]
    ```
    """
    return Array(Resident.new(checked_shape(shape), _checked_dtype(dtype), "zero"))


def temporary(shape: int | Shape, dtype: DTypeLike = np.float64) -> Array:
    """Make an array that passes results between the launches of one `with az.fuse():` block.

    Where the launches can be fused, only a tile of it exists at a time. It belongs to the block that it is made in, or
    else first used in, and using it later raises `az.Error`. It also stands for a result of `f[grid].lazy(...)`.

    Parameters
    ----------
    shape : int or tuple of int
        The length of each axis.
    dtype : dtype, default float64
        A number's type, or a record of them.

    Examples
    --------
    ```python
    picture, edges = np.ones((64, 64), np.float32), np.empty((64, 64), np.float32)
    with az.fuse():
        smooth = az.temporary(picture.shape, np.float32)
        az.ops.gaussian_filter(picture, 2, output=smooth)
        az.ops.sobel_magnitude(smooth, output=edges)
    ```
    """
    array = Array._temporary(checked_shape(shape), _checked_dtype(dtype))
    if deferral.is_fusing():
        array._resident()
    return array


def explain(array: Array) -> Plan:
    """Say which kernels, tiles and bytes it would take to compute an expression. Nothing is run.

    Parameters
    ----------
    array : Array
        An expression.

    Examples
    --------
    ```python
    a = az.zeros(1000)
    print(az.explain(np.sqrt(a[1:] - a[:-1])).tiles)  # 1
    ```
    """
    if not isinstance(array, Array):
        raise TypeError(
            f"az.explain takes an az.Array, not {type(array).__name__}. For a kernel, use f[grid].plan(...)"
        )
    return above("expression.explaining").plan_of(array)  # type: ignore[no-any-return]


def synchronize() -> None:
    """Wait for every launch so far, and raise the error of one that failed.

    Reading an array waits by itself, so this is needed only to time launches, or inside a fused block before NumPy
    looks at an output.
    """
    deferral.run_recorded()
    pending.settle()


def _borrowed(a: Any, dtype: DTypeLike | None) -> Array:
    a = above("kernels.arguments").taken(a, "the array")
    if not isinstance(a, Array):
        a = Array(HostArray(np.asarray(a, copy=False)))
    if _checked_dtype(a.dtype if dtype is None else dtype) != a.dtype:
        raise ValueError(f"an array of {a.dtype} cannot become one of {np.dtype(dtype)} without a copy")
    return a  # type: ignore[no-any-return]


def _is_read_in_parts(a: Any) -> bool:
    """For a large array of another library's, such as an HDF5 dataset."""
    is_quick = isinstance(a, Array) and library_of(getattr(a._store, "source", None)) not in _SLOW_TO_SLICE
    return is_quick and a.dtype.kind in "biufc" and a.nbytes > SMALL_BYTES


def checked_shape(shape: Any) -> Shape:
    sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if min(sizes, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed, and the shape is {sizes}")
    return sizes


def _checked_dtype(dtype: DTypeLike) -> np.dtype:
    checked = np.dtype(dtype)
    if checked.kind not in "biufcV" or checked.hasobject or not checked.itemsize or checked.shape:
        raise TypeError(
            f"a device cannot hold an array of {checked}: use a number's dtype, or a record of them"
        )
    return checked.newbyteorder("=")
