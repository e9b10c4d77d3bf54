"""The types of OpenCL C, and how each lies in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import gcd
from typing import NamedTuple, TypeAlias

import numpy as np

from anysize.compiler.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Type

NAMES: dict[Type, str] = {
    BOOL: "bool",
    I8: "char",
    U8: "uchar",
    I16: "short",
    U16: "ushort",
    I32: "int",
    U32: "uint",
    I64: "long",
    U64: "ulong",
    F32: "float",
    F64: "double",
}


@dataclass(frozen=True, slots=True)
class Void:
    name = "void"
    size = 1  # for arithmetic on a void*


@dataclass(frozen=True, slots=True)
class Numeric:
    """A scalar, or a vector if it has several lanes."""

    dtype: Type
    lanes: int = 1

    @property
    def name(self) -> str:
        return NAMES[self.dtype] + (str(self.lanes) if self.lanes > 1 else "")

    @property
    def size(self) -> int:
        return self.dtype.itemsize * (4 if self.lanes == 3 else self.lanes)


@dataclass(frozen=True, slots=True)
class PointerTo:
    target: CType
    size = 8

    @property
    def name(self) -> str:
        return f"{self.target.name}*"


@dataclass(frozen=True, slots=True)
class ArrayOf:
    element: CType
    count: int

    @property
    def name(self) -> str:
        return f"{self.element.name}[{self.count}]"

    @property
    def size(self) -> int:
        return self.element.size * self.count


class Field(NamedTuple):
    name: str  # empty for an anonymous struct or union
    offset: int
    type: CType


@dataclass(slots=True, eq=False)
class Record:
    """A struct or a union. The fields are filled in afterwards, since one may point back at the record."""

    name: str
    size: int
    is_union: bool
    fields: list[Field] = field(default_factory=list, repr=False)

    def find(self, name: str) -> Field | None:
        for member in self.fields:
            if member.name == name:
                return member
            if not member.name and isinstance(member.type, Record) and (inner := member.type.find(name)):
                return Field(name, member.offset + inner.offset, inner.type)
        return None


@dataclass(frozen=True, slots=True)
class Opaque:
    """A type that a kernel may point at or declare, but not compute with: half, a pipe, a queue."""

    name: str
    size: int = 0

    @property
    def is_half(self) -> bool:
        return self.name.startswith("half")


CType: TypeAlias = Void | Numeric | PointerTo | ArrayOf | Record | Opaque


class Slot(NamedTuple):
    """One scalar of a value: where it starts, in bytes, and its type, which is None for a pointer."""

    offset: int
    dtype: Type | None

    @property
    def size(self) -> int:
        return PointerTo.size if self.dtype is None else self.dtype.itemsize


def slots(type: CType, start: int = 0) -> list[Slot]:
    """The scalars that a value is taken apart into, in the order of their offsets."""
    match type:
        case Numeric(dtype, lanes):
            return [Slot(start + lane * dtype.itemsize, dtype) for lane in range(lanes)]
        case PointerTo():
            return [Slot(start, None)]
        case ArrayOf(element, count):
            inner = slots(element, start)
            return [Slot(at + i * element.size, dtype) for i in range(count) for at, dtype in inner]
        case Record(is_union=False):
            return [slot for member in type.fields for slot in slots(member.type, start + member.offset)]
        case Record() | Opaque():
            # Pieces so small that a write to any member replaces whole ones.
            size = grain(type)
            return [Slot(start + at, np.dtype(f"u{size}")) for at in range(0, type.size, size)]
    return []


def grain(type: CType) -> int:
    """The most bytes that divide the size and the offset of every scalar in the type."""
    match type:
        case Numeric(dtype):
            return dtype.itemsize
        case ArrayOf(element):
            return grain(element)
        case Record():
            return gcd(8, type.size, *(gcd(member.offset, grain(member.type)) for member in type.fields))
    return 2 if isinstance(type, Opaque) else type.size


def innermost(type: CType) -> CType:
    while isinstance(type, ArrayOf):
        type = type.element
    return type
