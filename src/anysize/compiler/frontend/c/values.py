"""Python values as the scalars, vectors and structs that a kernel takes by value."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from anysize.compiler.frontend.c.ctype import ArrayOf, CType, Numeric, PointerTo, Record, slots
from anysize.compiler.ir.types import LIMITS, U64, Number, convert, is_float, is_integer


class Mismatch(Exception):
    """A value does not suit a type. The arguments are the problem and the cure."""


def converter(type: CType) -> Callable[[Any], Sequence[Number]]:
    """A function from a value to one number for each slot of `type`."""
    if isinstance(type, Numeric) and type.lanes == 1:
        return _scalar_converter(type)
    layout = [(offset, (U64 if dtype is None else dtype).char) for offset, dtype in slots(type)]

    def take_apart(value: Any) -> list[Number]:
        contents = _packed(value, type)
        return [struct.unpack_from(code, contents, offset)[0] for offset, code in layout]

    return take_apart


def _scalar_converter(type: Numeric) -> Callable[[Any], Sequence[Number]]:
    """With a short cut for the usual case, since it runs at every launch."""
    own = type.dtype.type
    low, high = LIMITS[type.dtype] if is_integer(type.dtype) else (1, 0)

    def convert_one(value: Any) -> Sequence[Number]:
        if value.__class__ is int and low <= value <= high:
            return (value,)
        return (value.item() if value.__class__ is own else _number(value, type),)

    return convert_one


def _number(value: Any, type: Numeric) -> Number:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if not isinstance(value, int | float):
        raise Mismatch(f"is of type {type.name}, but was given {describe(value)}", "Pass a number.")
    if is_float(type.dtype):
        if isinstance(value, float) and not math.isfinite(value):
            return value
        if abs(value) < 2**1024 and math.isfinite(rounded := convert(value, type.dtype)):
            return rounded
    elif isinstance(value, float):
        raise Mismatch(f"is of type {type.name}, but was given the float {value}", "Pass an int.")
    elif LIMITS[type.dtype][0] <= value <= LIMITS[type.dtype][1]:
        return int(value)
    raise Mismatch(f"is of type {type.name}, which cannot hold {value}", "Give the parameter a wider type.")


def _packed(value: Any, type: CType) -> bytes:
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = value.reshape(-1)[0]
    match type:
        case Numeric(dtype, 1):
            return np.array(_number(value, type), dtype).tobytes()
        case Numeric(dtype, lanes):
            # PyOpenCL's vectors of three have a fourth lane.
            items = _items(value, type, (3, 4) if lanes == 3 else (lanes,))[:lanes]
            return b"".join(_packed(item, Numeric(dtype)) for item in items).ljust(type.size, b"\0")
        case ArrayOf(element, count):
            return b"".join(_packed(item, element) for item in _items(value, type, (count,)))
        case Record():
            return _packed_record(value, type)
        case PointerTo():
            return _packed(0 if value is None else value, Numeric(U64))
    raise Mismatch(f"holds a {type.name}, which cannot be passed by value", "Pass it through a pointer.")


def _packed_record(value: Any, type: Record) -> bytes:
    is_raw = isinstance(value, np.void) and (
        not value.dtype.names or type.is_union or fits(value.dtype, type)
    )
    if (is_raw or isinstance(value, bytes)) and len(raw := bytes(value)) == type.size:
        return raw
    fields = type.fields[:1] if type.is_union else type.fields
    names = value.dtype.names if isinstance(value, np.void) else value if isinstance(value, Mapping) else None
    if names and set(names) == {field.name for field in fields}:
        value = [value[field.name] for field in fields]
    contents = bytearray(type.size)
    for field, item in zip(fields, _items(value, type, (len(fields),)), strict=True):
        contents[field.offset : field.offset + field.type.size] = _packed(item, field.type)
    return bytes(contents)


def _items(value: Any, type: CType, counts: tuple[int, ...]) -> list[Any]:
    if isinstance(value, complex | np.complexfloating):
        value = value.real, value.imag
    has_items = (isinstance(value, np.ndarray) and value.ndim) or (
        isinstance(value, np.void) and value.dtype.names
    )
    if (has_items or isinstance(value, tuple | list)) and len(value) in counts:
        return [value[i] for i in range(len(value))]
    raise Mismatch(
        f"needs a {type.name}, but was given {describe(value)}",
        f"Pass a tuple or a NumPy record of {counts[0]} values.",
    )


def describe(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def scalars_of(dtype: np.dtype, start: int = 0) -> dict[int, np.dtype]:
    """The plain numbers in one element of a NumPy array, by their offsets."""
    if dtype.fields:
        parts = [(field[0], field[1]) for field in dtype.fields.values()]
    elif dtype.subdtype:
        parts = [(dtype.base, at) for at in range(0, dtype.itemsize, dtype.base.itemsize)]
    elif dtype.kind == "c":
        half = np.dtype(f"{dtype.byteorder}f{dtype.itemsize // 2}")
        parts = [(half, 0), (half, half.itemsize)]
    else:
        return {start: dtype}
    return {at: each for part, offset in parts for at, each in scalars_of(part, start + offset).items()}


def is_alike(given: np.dtype, wanted: np.dtype) -> bool:
    """Whether the bits of one type mean what they should as the other. Signedness is let pass."""
    return given.itemsize == wanted.itemsize and given.kind in ("f" if is_float(wanted) else "biuS")


def fits(dtype: np.dtype, type: CType) -> bool:
    """Whether a record's elements have each number that `type` has, where it has it."""
    given = scalars_of(dtype)
    return dtype.itemsize == type.size and all(
        at in given and given[at].isnative and is_alike(given[at], wanted) for at, wanted in numbers_in(type)
    )


def numbers_in(type: CType, start: int = 0) -> list[tuple[int, np.dtype]]:
    """The slots of a type whose meaning is certain: not those of unions, pointers and halves."""
    match type:
        case Numeric():
            return [(start + lane * type.dtype.itemsize, type.dtype) for lane in range(type.lanes)]
        case ArrayOf(element, count):
            return [each for i in range(count) for each in numbers_in(element, start + i * element.size)]
        case Record(is_union=False):
            return [each for field in type.fields for each in numbers_in(field.type, start + field.offset)]
    return []
