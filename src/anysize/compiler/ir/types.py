"""The scalar types of the IR. They are NumPy's dtypes, in native byte order."""

import ctypes
from typing import TypeAlias

import numpy as np

Type: TypeAlias = np.dtype
Number: TypeAlias = bool | int | float

BOOL: Type = np.dtype(np.bool_)
I8: Type = np.dtype(np.int8)
I16: Type = np.dtype(np.int16)
I32: Type = np.dtype(np.int32)
I64: Type = np.dtype(np.int64)
U8: Type = np.dtype(np.uint8)
U16: Type = np.dtype(np.uint16)
U32: Type = np.dtype(np.uint32)
U64: Type = np.dtype(np.uint64)
F32: Type = np.dtype(np.float32)
F64: Type = np.dtype(np.float64)

INTEGERS = (I8, I16, I32, I64, U8, U16, U32, U64)
FLOATS = (F32, F64)
TYPES = (BOOL, *INTEGERS, *FLOATS)

LIMITS: dict[Type, tuple[int, int]] = {t: (int(np.iinfo(t).min), int(np.iinfo(t).max)) for t in INTEGERS}
LIMITS[BOOL] = (0, 1)


def is_float(type: Type) -> bool:
    return type.kind == "f"


def is_integer(type: Type) -> bool:
    return type.kind in "iu"


def unsigned(type: Type) -> Type:
    """The unsigned integer type of the same size."""
    return np.dtype(f"u{type.itemsize}")


def convert(value: Number, type: Type) -> Number:
    """`value` as the IR's cast gives it: integers wrap; floats truncate and saturate, and NaN gives 0."""
    if type.kind == "b":
        return bool(value)
    if type.kind == "f":
        return _to_float32(value) if type.itemsize == 4 else float(value)
    low, high = LIMITS[type]
    if isinstance(value, float):
        return 0 if value != value else int(min(max(value, low), high))
    return (value - low) % (high - low + 1) + low


def _to_float32(value: Number) -> float:
    if isinstance(value, int) and abs(value) > 2**53 and -(2**63) <= value < 2**64:
        # Going through a float64 would round twice.
        return float(np.float32(np.int64(value) if value < 0 else np.uint64(value)))
    return ctypes.c_float(value).value
