"""The names that users write inside kernels.

The compiler recognises these functions by identity and never runs them, so each has only its signature,
its documentation and an error for whoever calls it from ordinary Python.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy import (
    bool_,
    complex64,
    complex128,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from anysize.errors import KernelError

__all__ = [  # noqa: RUF022 (grouped by topic)
    "index", "grid_shape", "at", "saturate", "fma", "func",
    "local_index", "group_index", "group_shape", "barrier", "local_array", "private_array",
    "atomic_add", "atomic_sub", "atomic_min", "atomic_max", "atomic_and", "atomic_or", "atomic_xor",
    "atomic_exchange", "atomic_cas", "atomic_load", "vload", "vstore", "random_uniform", "random_normal",
    "read", "write", "sample",
    "bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float32", "float64", "complex64", "complex128",
    "char2", "char3", "char4", "char8", "char16", "uchar2", "uchar3", "uchar4", "uchar8", "uchar16",
    "short2", "short3", "short4", "short8", "short16", "ushort2", "ushort3", "ushort4", "ushort8", "ushort16",
    "int2", "int3", "int4", "int8v", "int16v", "uint2", "uint3", "uint4", "uint8v", "uint16v",
    "long2", "long3", "long4", "long8", "long16", "ulong2", "ulong3", "ulong4", "ulong8", "ulong16",
    "float2", "float3", "float4", "float8", "float16", "double2", "double3", "double4", "double8", "double16",
]  # fmt: skip

VECTOR_LENGTHS = (2, 3, 4, 8, 16)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _kernel_only(name: str) -> KernelError:
    return KernelError(
        f"az.{name}() works only inside a kernel. Decorate the function with @az.kernel and launch it, "
        "as in f[grid](...). To step through it, launch it under az.using('python')."
    )


def func(function: _Function) -> _Function:
    """Mark a function as a helper that kernels call.

    The mark is for the reader: the helper stays an ordinary function, and kernels may call unmarked ones too.
    Calls are inlined, so a helper cannot call itself.

    Parameters
    ----------
    function : callable
        A function written in the kernel language. It may take and return numbers, tuples and arrays.

    Examples
    --------
    ```python
    @az.func
    def square(x):
        return x * x

    @az.kernel
    def squares(out):
        i = az.index()
        out[i] = square(i)

    out = np.zeros(4, np.int32)
    squares[4](out)
    assert out.tolist() == [0, 1, 4, 9]
    ```
    """
    return function


def index() -> Any:
    """Give this work item's place in the whole grid, however the launch is cut into tiles.

    Returns
    -------
    int or tuple of int
        An int on a grid of one axis, and otherwise a tuple with one int for each axis.

    Examples
    --------
    ```python
    @az.kernel
    def number(out):
        y, x = az.index()
        out[y, x] = 10 * y + x

    out = np.zeros((2, 2), np.int32)
    number[out.shape](out)
    assert out.tolist() == [[0, 1], [10, 11]]
    ```
    """
    raise _kernel_only("index")


def grid_shape() -> Any:
    """Give the grid of the launch, as it was asked for.

    Returns
    -------
    int or tuple of int
        An int on a grid of one axis, and otherwise a tuple with one int for each axis.

    Examples
    --------
    ```python
    @az.kernel
    def ramp(out):
        i = az.index()
        out[i] = i / az.grid_shape()

    out = np.zeros(4)
    ramp[4](out)
    assert out.tolist() == [0, 0.25, 0.5, 0.75]
    ```
    """
    raise _kernel_only("grid_shape")


def at(array: Any, index: Any, mode: str = "reflect", cval: Any = 0) -> Any:
    """Read an element of an array that is extended past its ends, as in `scipy.ndimage`.

    Parameters
    ----------
    array : array
        The array to read.
    index : int or tuple of int
        One int for each axis. A negative one lies before the start, and does not count from the end.
    mode : str
        How the array is extended: "reflect", "constant", "nearest", "mirror" or "wrap".
    cval : number
        The value outside the array when `mode` is "constant".

    Returns
    -------
    number
        The element.

    Examples
    --------
    ```python
    @az.kernel
    def shift(a, out):
        i = az.index()
        out[i] = az.at(a, i - 1, mode="wrap")

    out = np.zeros(3, np.int64)
    shift[3](np.array([1, 2, 3]), out)
    assert out.tolist() == [3, 1, 2]
    ```
    """
    raise _kernel_only("at")


def saturate(value: Any, dtype: Any) -> Any:
    """Round a number to the nearest integer, and clamp it to the range of a type.

    Ties go to the even integer, and NaN gives 0. A plain cast such as `az.uint8(x)` would wrap an integer
    instead.

    Parameters
    ----------
    value : number
        The number to convert.
    dtype : dtype
        The type of the result, such as `az.uint8`.

    Returns
    -------
    number
        The nearest value that the type holds.

    Examples
    --------
    ```python
    @az.kernel
    def to_bytes(a, out):
        i = az.index()
        out[i] = az.saturate(a[i], az.uint8)

    out = np.zeros(3, np.uint8)
    to_bytes[3](np.array([-4.0, 2.5, 300.0]), out)
    assert out.tolist() == [0, 2, 255]
    ```
    """
    raise _kernel_only("saturate")


def fma(a: Any, b: Any, c: Any) -> Any:
    """Compute `a * b + c` with one rounding.

    Without `fastmath`, this is the only way in which a kernel fuses a multiplication with an addition.

    Parameters
    ----------
    a, b : float
        The factors.
    c : float
        What is added to their exact product.

    Returns
    -------
    float
        The rounded sum.

    Examples
    --------
    ```python
    @az.kernel
    def product_error(a, out):
        i = az.index()
        out[i] = az.fma(a[i], a[i], -(a[i] * a[i]))

    out = np.zeros(1)
    product_error[1](np.array([1 + 2.0**-30]), out)
    assert out[0] == 2.0**-60
    ```
    """
    raise _kernel_only("fma")


def local_index() -> Any:
    """Give this work item's place in its work-group.

    The kernel must be given a work-group, as by `@az.kernel(group=64)`.

    Returns
    -------
    int or tuple of int
        An int on a grid of one axis, and otherwise a tuple with one int for each axis.

    Examples
    --------
    ```python
    @az.kernel(group=2)
    def show(out):
        out[az.index()] = az.local_index()

    out = np.zeros(4, np.int32)
    show[4](out)
    assert out.tolist() == [0, 1, 0, 1]
    ```
    """
    raise _kernel_only("local_index")


def group_index() -> Any:
    """Give this work-group's place among all the groups of the grid.

    The kernel must be given a work-group, as by `@az.kernel(group=64)`.

    Returns
    -------
    int or tuple of int
        An int on a grid of one axis, and otherwise a tuple with one int for each axis.

    Examples
    --------
    ```python
    @az.kernel(group=2)
    def show(out):
        out[az.index()] = az.group_index()

    out = np.zeros(4, np.int32)
    show[4](out)
    assert out.tolist() == [0, 0, 1, 1]
    ```
    """
    raise _kernel_only("group_index")


def group_shape() -> Any:
    """Give the size of a work-group.

    The kernel must be given a work-group, as by `@az.kernel(group=64)`.

    Returns
    -------
    int or tuple of int
        An int on a grid of one axis, and otherwise a tuple with one int for each axis.

    Examples
    --------
    ```python
    @az.kernel(group=2)
    def show(out):
        out[az.index()] = az.group_shape()

    out = np.zeros(4, np.int32)
    show[4](out)
    assert out.tolist() == [2, 2, 2, 2]
    ```
    """
    raise _kernel_only("group_shape")


def barrier() -> None:
    """Wait until every item of the work-group has come here.

    Afterwards each item sees what the others have written. A barrier that only some items may reach is refused.
    The kernel must be given a work-group, as by `@az.kernel(group=64)`.

    Examples
    --------
    ```python
    @az.kernel(group=4)
    def reverse_groups(a, out):
        i, k = az.index(), az.local_index()
        shared = az.local_array(4, a.dtype)
        shared[k] = a[i]
        az.barrier()
        out[i] = shared[3 - k]

    out = np.zeros(8, np.int64)
    reverse_groups[8](np.arange(8), out)
    assert out.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]
    ```
    """
    raise _kernel_only("barrier")


def local_array(shape: Any, dtype: Any) -> Any:
    """Make an array that the items of one work-group share.

    It starts unset, so write an element before reading it, with `az.barrier()` between one item's write and
    another's read. The kernel must be given a work-group, as by `@az.kernel(group=64)`.

    Parameters
    ----------
    shape : int or tuple of int
        It may be computed from constants, scalar arguments and shapes.
    dtype : dtype
        The type of the elements.

    Returns
    -------
    array
        The group's array.

    Examples
    --------
    ```python
    @az.kernel(group=4)
    def block_sums(a, out):
        part = az.local_array(az.group_shape(), a.dtype)
        part[az.local_index()] = a[az.index()]
        az.barrier()
        if az.local_index() == 0:
            out[az.group_index()] = sum(part)

    out = np.zeros(2, np.int64)
    block_sums[8](np.arange(8), out)
    assert out.tolist() == [6, 22]
    ```
    """
    raise _kernel_only("local_array")


def private_array(shape: Any, dtype: Any) -> Any:
    """Make an array of zeros for this work item alone. It serves where Python would use a list.

    Parameters
    ----------
    shape : int or tuple of int
        It may be computed from constants, scalar arguments and shapes.
    dtype : dtype
        The type of the elements.

    Returns
    -------
    array
        The item's array.

    Examples
    --------
    ```python
    @az.kernel
    def commonest_count(digits, out):
        y = az.index()
        counts = az.private_array(10, az.int32)
        for digit in digits[y]:
            counts[digit] += 1
        out[y] = max(counts)

    out = np.zeros(2, np.int32)
    commonest_count[2](np.array([[7, 7, 1], [1, 2, 3]]), out)
    assert out.tolist() == [2, 1]
    ```
    """
    raise _kernel_only("private_array")


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add to an element, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to update.
    value : number
        What is added.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_add(result, 0, a[az.index()])

    result = np.array([0])
    combine[3](np.array([1, 2, 3]), result)
    assert result[0] == 6
    ```
    """
    raise _kernel_only("atomic_add")


def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    """Subtract from an element, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to update.
    value : number
        What is subtracted.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_sub(result, 0, a[az.index()])

    result = np.array([10])
    combine[3](np.array([1, 2, 3]), result)
    assert result[0] == 4
    ```
    """
    raise _kernel_only("atomic_sub")


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower an element to a value, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to update.
    value : number
        It replaces the element if it is less.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_min(result, 0, a[az.index()])

    result = np.array([10])
    combine[3](np.array([4, 2, 3]), result)
    assert result[0] == 2
    ```
    """
    raise _kernel_only("atomic_min")


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise an element to a value, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to update.
    value : number
        It replaces the element if it is greater.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_max(result, 0, a[az.index()])

    result = np.array([0])
    combine[3](np.array([4, 2, 3]), result)
    assert result[0] == 4
    ```
    """
    raise _kernel_only("atomic_max")


def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Apply `&=` to an element, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers.
    index : int or tuple of int
        The element to update.
    value : number
        The bits to keep.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_and(result, 0, a[az.index()])

    result = np.array([7])
    combine[3](np.array([6, 3, 7]), result)
    assert result[0] == 2
    ```
    """
    raise _kernel_only("atomic_and")


def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Apply `|=` to an element, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers.
    index : int or tuple of int
        The element to update.
    value : number
        The bits to set.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_or(result, 0, a[az.index()])

    result = np.array([0])
    combine[3](np.array([1, 4, 1]), result)
    assert result[0] == 5
    ```
    """
    raise _kernel_only("atomic_or")


def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Apply `^=` to an element, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers.
    index : int or tuple of int
        The element to update.
    value : number
        The bits to flip.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def combine(a, result):
        az.atomic_xor(result, 0, a[az.index()])

    result = np.array([0])
    combine[3](np.array([1, 4, 1]), result)
    assert result[0] == 4
    ```
    """
    raise _kernel_only("atomic_xor")


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace an element, in one step that no other work item can interrupt.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to update.
    value : number
        The new element.

    Returns
    -------
    number
        The element as it was just before this update.

    Examples
    --------
    ```python
    @az.kernel
    def first_to_come(taken, is_first):
        is_first[az.index()] = az.atomic_exchange(taken, 0, 1) == 0

    is_first = np.zeros(5, bool)
    first_to_come[5](np.array([0]), is_first)
    assert is_first.sum() == 1
    ```
    """
    raise _kernel_only("atomic_exchange")


def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Compare and swap: replace an element if it has the expected value, in one step.

    Parameters
    ----------
    array : array
        An argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to update.
    expected : number
        The value that the element must have.
    value : number
        The new element.

    Returns
    -------
    number
        The element as it was. It equals `expected` if the swap was made.

    Examples
    --------
    ```python
    @az.kernel
    def claim(owner, won):
        i = az.index()
        won[i] = az.atomic_cas(owner, 0, -1, i) == -1

    owner, won = np.array([-1]), np.zeros(5, bool)
    claim[5](owner, won)
    assert won.sum() == 1 and won[owner[0]]
    ```
    """
    raise _kernel_only("atomic_cas")


def atomic_load(array: Any, index: Any) -> Any:
    """Read an element as it is at this moment, where a plain read gives it as it was when the launch began.

    Parameters
    ----------
    array : array
        A writable argument or a local array of 32- or 64-bit integers or floats.
    index : int or tuple of int
        The element to read.

    Returns
    -------
    number
        The element, with the atomic updates that this item and others have made so far.

    Examples
    --------
    ```python
    @az.kernel
    def count_and_look(count, seen):
        az.atomic_add(count, 0, 1)
        seen[az.index()] = az.atomic_load(count, 0)

    seen = np.zeros(5, int)
    count_and_look[5](np.array([0]), seen)
    assert seen.min() >= 1 and seen.max() == 5
    ```
    """
    raise _kernel_only("atomic_load")


def vload(length: int, array: Any, index: Any) -> Any:
    """Read neighbouring elements as a vector: `array[length * index : length * (index + 1)]`.

    Parameters
    ----------
    length : int
        The number of lanes: 2, 3, 4, 8 or 16.
    array : array
        The array to read.
    index : int or tuple of int
        As in OpenCL, it counts vectors and not elements. In a tuple, only the last int does.

    Returns
    -------
    vector
        A vector such as `az.float4`.

    Examples
    --------
    ```python
    @az.kernel
    def pair_sums(a, out):
        i = az.index()
        pair = az.vload(2, a, i)
        out[i] = pair.x + pair.y

    out = np.zeros(2)
    pair_sums[2](np.arange(4.0), out)
    assert out.tolist() == [1, 5]
    ```
    """
    raise _kernel_only("vload")


def vstore(vector: Any, array: Any, index: Any) -> None:
    """Write a vector to the neighbouring elements that `az.vload` would read.

    Parameters
    ----------
    vector : vector
        A vector such as `az.float4`.
    array : array
        The array to write.
    index : int or tuple of int
        As in OpenCL, it counts vectors and not elements. In a tuple, only the last int does.

    Examples
    --------
    ```python
    @az.kernel
    def pairs(out):
        i = az.index()
        az.vstore(az.int2(i, -i), out, i)

    out = np.zeros(6, np.int32)
    pairs[3](out)
    assert out.tolist() == [0, 0, 1, -1, 2, -2]
    ```
    """
    raise _kernel_only("vstore")


def random_uniform(seed: Any, index: Any, draw: Any = 0, dtype: Any = None) -> Any:
    """Give a random float that is uniform in [0, 1).

    The generator is Philox4x32-10. `seed`, `index` and `draw` alone decide the number, so no tiling changes it.

    Parameters
    ----------
    seed : int
        It chooses the sequence.
    index : int or tuple of int
        Usually `az.index()`, which gives each work item numbers of its own.
    draw : int
        Give each number that one item needs a draw of its own.
    dtype : dtype, optional
        `az.float32` or `az.float64`. By default it is the kernel's default float.

    Returns
    -------
    float
        The number.

    Examples
    --------
    ```python
    @az.kernel
    def noise(out, seed):
        i = az.index()
        out[i] = az.random_uniform(seed, i)

    out = np.zeros(500)
    noise[out.size](out, 42)
    assert 0.45 < out.mean() < 0.55
    ```
    """
    raise _kernel_only("random_uniform")


def random_normal(seed: Any, index: Any, draw: Any = 0, dtype: Any = None) -> Any:
    """Give a random float from the normal distribution with mean 0 and standard deviation 1.

    The generator is Philox4x32-10. `seed`, `index` and `draw` alone decide the number, so no tiling changes it.
    It is independent of what `random_uniform` gives for the same three.

    Parameters
    ----------
    seed : int
        It chooses the sequence.
    index : int or tuple of int
        Usually `az.index()`, which gives each work item numbers of its own.
    draw : int
        Give each number that one item needs a draw of its own.
    dtype : dtype, optional
        `az.float32` or `az.float64`. By default it is the kernel's default float.

    Returns
    -------
    float
        The number.

    Examples
    --------
    ```python
    @az.kernel
    def noise(out, seed):
        i = az.index()
        out[i] = az.random_normal(seed, i)

    out = np.zeros(500)
    noise[out.size](out, 42)
    assert 0.9 < out.std() < 1.1
    ```
    """
    raise _kernel_only("random_normal")


def read(image: Any, index: Any) -> Any:
    """Read the colour of one pixel of an image.

    Parameters
    ----------
    image : az.Image
        The image.
    index : int or tuple of int
        The pixel, such as `(y, x)`. A negative int counts from the end.

    Returns
    -------
    vector
        Red, green, blue and alpha: floats, or ints for an image of integers. A channel that the image lacks is
        0, or 1 for alpha.

    Examples
    --------
    ```python
    @az.kernel
    def reds(image, out):
        p = az.index()
        out[p] = az.read(image, p).x

    image, out = az.Image(np.full((2, 2, 4), 255, np.uint8)), np.zeros((2, 2))
    reds[image.shape](image, out)
    assert (out == 1).all()
    ```
    """
    raise _kernel_only("read")


def write(image: Any, index: Any, value: Any) -> None:
    """Set one pixel of an image to a colour, which is rounded and saturated to the image's type.

    Parameters
    ----------
    image : az.Image
        The image.
    index : int or tuple of int
        The pixel, such as `(y, x)`. A negative int counts from the end.
    value : vector, tuple or number
        Red, green, blue and alpha, or one number for all four.

    Examples
    --------
    ```python
    @az.kernel
    def paint(image):
        az.write(image, az.index(), (1.0, 0.2, 0.0, 1.0))

    image = az.Image(np.zeros((2, 2, 4), np.uint8))
    paint[image.shape](image)
    assert image.numpy()[0, 0].tolist() == [255, 51, 0, 255]
    ```
    """
    raise _kernel_only("write")


def sample(
    image: Any,
    index: Any,
    filter: str = "linear",
    mode: str = "nearest",
    hardware: bool = False,
    *,
    cval: Any = None,
) -> Any:
    """Give the colour of an image at a point that may lie between its pixels, or outside them.

    Parameters
    ----------
    image : az.Image
        The image.
    index : float or tuple of float
        The point, such as `(y, x)`. Pixels have their centres at whole numbers.
    filter : str
        "linear" blends the pixels around the point, and "nearest" takes one.
    mode : str
        How the image is extended past its edges, as in `az.at`.
    hardware : bool
        Use the device's own sampler where it has one. Its precision differs from device to device.
    cval : number or tuple, optional
        The colour outside the image when `mode` is "constant". By default it is OpenCL's border, which is
        black.

    Returns
    -------
    vector
        Red, green, blue and alpha.

    Examples
    --------
    ```python
    @az.kernel
    def between(image, out):
        out[0] = az.sample(image, (0.0, 0.25)).x

    image = az.Image(np.array([[0, 8]], np.float32), order="R", type="float")
    out = np.zeros(1)
    between[1](image, out)
    assert out[0] == 2
    ```
    """
    raise _kernel_only("sample")


@dataclass(frozen=True, slots=True)
class VectorType:
    """The type of a short vector, such as `az.float4`.

    In a kernel, call it with one value for each lane, or with one value for all. Operators apply lane by lane,
    and lanes are read as `v[k]`, `v.x` or `v.zyx`.

    Examples
    --------
    ```python
    @az.kernel
    def scaled(out):
        v = az.float4(1, 2, 3, 4) * 2
        out[0] = v.x + v.w

    out = np.zeros(1)
    scaled[1](out)
    assert out[0] == 10
    ```
    """

    name: str
    element: np.dtype
    length: int

    def __call__(self, *lanes: Any) -> Any:
        raise _kernel_only(self.name)

    def __repr__(self) -> str:
        return f"az.{self.name}"


def _vectors(stem: str, element: type) -> list[VectorType]:
    # OpenCL's int8 and int16 are vectors, but NumPy's scalars have those names here.
    suffix = "v" if stem in ("int", "uint") else ""
    return [VectorType(f"{stem}{n}{suffix * (n >= 8)}", np.dtype(element), n) for n in VECTOR_LENGTHS]


char2, char3, char4, char8, char16 = _vectors("char", int8)
uchar2, uchar3, uchar4, uchar8, uchar16 = _vectors("uchar", uint8)
short2, short3, short4, short8, short16 = _vectors("short", int16)
ushort2, ushort3, ushort4, ushort8, ushort16 = _vectors("ushort", uint16)
int2, int3, int4, int8v, int16v = _vectors("int", int32)
uint2, uint3, uint4, uint8v, uint16v = _vectors("uint", uint32)
long2, long3, long4, long8, long16 = _vectors("long", int64)
ulong2, ulong3, ulong4, ulong8, ulong16 = _vectors("ulong", uint64)
float2, float3, float4, float8, float16 = _vectors("float", float32)
double2, double3, double4, double8, double16 = _vectors("double", float64)
