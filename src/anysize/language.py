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
    "atomic_exchange", "atomic_cas", "vload", "vstore", "random_uniform", "random_normal",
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
    """Mark a helper that kernels call. It stays an ordinary function, and unmarked ones work as well."""
    return function


def index() -> Any:
    """This work item's place in the whole grid: an int on a 1-D grid, else a tuple."""
    raise _kernel_only("index")


def grid_shape() -> Any:
    """The grid of the launch: an int on a 1-D grid, else a tuple."""
    raise _kernel_only("grid_shape")


def at(array: Any, index: Any, mode: str = "reflect", cval: Any = 0) -> Any:
    """`array[index]`, with the array extended past its ends as `scipy.ndimage` does for `mode`."""
    raise _kernel_only("at")


def saturate(value: Any, dtype: Any) -> Any:
    """`value` rounded to the nearest integer, ties to even, and clamped to the range of `dtype`."""
    raise _kernel_only("saturate")


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    raise _kernel_only("fma")


def local_index() -> Any:
    """This work item's place in its group: an int on a 1-D grid, else a tuple."""
    raise _kernel_only("local_index")


def group_index() -> Any:
    """This group's place among all the groups of the grid: an int on a 1-D grid, else a tuple."""
    raise _kernel_only("group_index")


def group_shape() -> Any:
    """The size of a group: an int on a 1-D grid, else a tuple."""
    raise _kernel_only("group_shape")


def barrier() -> None:
    """Wait for every item of the group. Afterwards each sees what the others have written."""
    raise _kernel_only("barrier")


def local_array(shape: Any, dtype: Any) -> Any:
    """An array that the items of a group share. It starts unset: write an element before reading it."""
    raise _kernel_only("local_array")


def private_array(shape: Any, dtype: Any) -> Any:
    """An array of zeros for this work item alone."""
    raise _kernel_only("private_array")


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to `array[index]` in one step, and return the old element."""
    raise _kernel_only("atomic_add")


def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    """Subtract `value` from `array[index]` in one step, and return the old element."""
    raise _kernel_only("atomic_sub")


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower `array[index]` to `value` in one step, and return the old element."""
    raise _kernel_only("atomic_min")


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise `array[index]` to `value` in one step, and return the old element."""
    raise _kernel_only("atomic_max")


def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """`array[index] &= value` in one step; returns the old element."""
    raise _kernel_only("atomic_and")


def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """`array[index] |= value` in one step; returns the old element."""
    raise _kernel_only("atomic_or")


def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """`array[index] ^= value` in one step; returns the old element."""
    raise _kernel_only("atomic_xor")


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace `array[index]` by `value` in one step, and return the old element."""
    raise _kernel_only("atomic_exchange")


def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Replace `array[index]` by `value` if it equals `expected`, in one step; returns the old element."""
    raise _kernel_only("atomic_cas")


def vload(length: int, array: Any, index: Any) -> Any:
    """The vector `array[length * index : length * (index + 1)]`. As in OpenCL, `index` counts vectors."""
    raise _kernel_only("vload")


def vstore(vector: Any, array: Any, index: Any) -> None:
    """Store a vector where `vload` would read it."""
    raise _kernel_only("vstore")


def random_uniform(seed: Any, index: Any, draw: Any = 0, dtype: Any = None) -> Any:
    """A float in [0, 1) that depends on the three integers alone. Without `dtype` it is the default float."""
    raise _kernel_only("random_uniform")


def random_normal(seed: Any, index: Any, draw: Any = 0, dtype: Any = None) -> Any:
    """A standard normal float that depends on the three integers alone."""
    raise _kernel_only("random_normal")


def read(image: Any, index: Any) -> Any:
    """The colour of a pixel, as a vector of red, green, blue and alpha: floats, or an integer image's ints."""
    raise _kernel_only("read")


def write(image: Any, index: Any, value: Any) -> None:
    """Set a pixel to a colour, which is rounded and saturated to the image's type."""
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
    """The colour at a point, where pixels have their centres at whole numbers.

    `filter` is "linear" or "nearest". `mode` extends the image as in `at`; under "constant" its border is
    `cval`, or else OpenCL's. `hardware=True` uses the device's sampler, whose precision is its own.
    """
    raise _kernel_only("sample")


@dataclass(frozen=True, slots=True)
class VectorType:
    """A short vector such as `az.float4`. In a kernel, call it with its lanes or with one value for all."""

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
