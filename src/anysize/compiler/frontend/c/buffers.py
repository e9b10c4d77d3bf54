"""Arrays as the memory that a kernel's pointer parameters point at."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize.compiler.frontend.c.ctype import CType, Numeric, Opaque, Record, Void, innermost
from anysize.compiler.frontend.c.storage import Storage
from anysize.compiler.frontend.c.values import Mismatch, describe, fits, is_alike, numbers_in, scalars_of
from anysize.compiler.ir.types import U8, is_integer


@dataclass(frozen=True, slots=True)
class LocalMemory:
    """The argument for a `__local` pointer of an OpenCL C kernel.

    Parameters
    ----------
    nbytes : int
        The number of bytes that each work-group gets for itself.

    Examples
    --------
    ```python
    source = '''
    __kernel void swap_pairs(__global int *a, __local int *pair) {
        pair[get_local_id(0)] = a[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        a[get_global_id(0)] = pair[1 - get_local_id(0)];
    }'''
    a = np.arange(4, dtype=np.int32)
    az.opencl_kernel(source, "swap_pairs")[4].with_group(2)(a, az.LocalMemory(8))
    assert a.tolist() == [1, 0, 3, 2]
    ```
    """

    nbytes: int

    def __post_init__(self) -> None:
        if not isinstance(self.nbytes, int | np.integer):
            raise TypeError(f"LocalMemory takes a whole number of bytes, not {self.nbytes!r}")
        if self.nbytes <= 0:
            raise ValueError(f"LocalMemory takes a positive number of bytes, not {self.nbytes}")


def local_units(value: Any, storage: Storage) -> int:
    if isinstance(value, LocalMemory):
        nbytes = value.nbytes
    elif type(value).__name__ == "LocalMemory":  # PyOpenCL's
        nbytes = value.size
    else:
        raise Mismatch(
            f"is a __local pointer, but was given {describe(value)}", "Pass az.LocalMemory(nbytes)."
        )
    if nbytes < storage.unit.itemsize:
        raise Mismatch(f"needs more than {nbytes} bytes for one element", "LocalMemory counts bytes.")
    return int(nbytes) // storage.unit.itemsize


class Buffer:
    """Checks the arrays given for one pointer, and views them in the unit that the program uses."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._unit = storage.unit
        self._element = innermost(storage.type)
        self._accepted: set[np.dtype] = set()

    def view(self, value: Any) -> Any:
        """An `az.Array`, such as a file, is taken in C order and is not read."""
        if not (isinstance(value, np.ndarray) or hasattr(value, "writable")):
            value = self._as_array(value)
        dtype = value.dtype
        if dtype not in self._accepted:
            self._check(value)
        if not isinstance(value, np.ndarray):
            flat = value if value.ndim == 1 else value.reshape(-1)
        elif value.flags.forc:
            flat = value if value.ndim == 1 else np.asarray(value).ravel("K")
        else:
            raise Mismatch(
                "is a pointer, but its array is not contiguous",
                "Pass np.ascontiguousarray(a), and copy it back if the kernel writes to it.",
            )
        return flat if dtype == self._unit else self._in_units(flat)

    def _as_array(self, value: Any) -> np.ndarray:
        if not isinstance(value, np.generic):
            try:
                return np.asarray(memoryview(value))
            except TypeError:
                # `__array__` may make a copy, and what the kernel wrote to that would be lost.
                if hasattr(value, "__array__") and not self._storage.is_written:
                    return np.asarray(value)
        raise Mismatch(f"is a pointer, but was given {describe(value)}", "Pass a NumPy array.")

    def _in_units(self, flat: np.ndarray) -> np.ndarray:
        unit = self._unit
        if not flat.dtype.isnative:
            if flat.dtype.names or flat.itemsize != unit.itemsize or flat.dtype.kind == "c":
                raise Mismatch("was given a byte-swapped array", 'Pass a.astype(a.dtype.newbyteorder("=")).')
            return flat.view(unit.newbyteorder())
        if flat.itemsize % unit.itemsize:
            flat = flat.view(U8)[: flat.nbytes - flat.nbytes % unit.itemsize]
        return flat.view(unit)

    def _check(self, array: np.ndarray) -> None:
        element = self._element
        if not array.dtype.hasobject and self._suits(array.dtype):
            self._accepted.add(array.dtype)
        elif not _is_packed_pixels(array, element):
            raise Mismatch(f"is a {element.name}*, but was given an array of {array.dtype}", _cure(element))

    def _suits(self, dtype: np.dtype) -> bool:
        element, given = self._element, scalars_of(dtype).values()
        # Kernels take `char*` for bytes of any meaning, and cast it.
        is_cast_bytes = element.size == 1 and any(each.itemsize > 1 for each in self._storage.usage.types)
        if isinstance(element, Void) or is_cast_bytes:
            return True
        if isinstance(element, Opaque):
            return all(each.itemsize == 2 for each in given)
        if isinstance(element, Record) and (dtype.names or dtype.kind == "V" or dtype == U8):
            return fits(dtype, element) if dtype.names else dtype == U8 or dtype.itemsize == element.size
        if (
            _is_integers(element) and is_integer(dtype) and dtype.itemsize == element.size
        ):  # uint32 for uchar4
            return True
        wanted = {each for _, each in numbers_in(element)}
        return all(is_alike(a, b) for a in given for b in wanted)


def _is_integers(element: CType) -> bool:
    return isinstance(element, Numeric) and is_integer(element.dtype)


def _is_packed_pixels(array: np.ndarray, element: CType) -> bool:
    """An image of shape (h, w, 4) in uint8, for a uint*."""
    has_channels = array.ndim > 2 and array.shape[-1] == element.size and array.strides[-1] == 1
    return array.dtype == U8 and has_channels and _is_integers(element)


def _cure(element: CType) -> str:
    if isinstance(element, Numeric):
        return (
            f"Convert it with .astype(np.{element.dtype}), or keep its bits with .view(np.{element.dtype})."
        )
    if isinstance(element, Record):
        fields = ", ".join(f"{field.type.name} {field.name} at {field.offset}" for field in element.fields)
        return (
            f"Pass a record array of {element.size} bytes an element, with {fields}; see np.dtype's align=."
        )
    return "Pass an array of float16."
