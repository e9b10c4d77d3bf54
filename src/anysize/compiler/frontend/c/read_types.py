"""libclang's types as ours."""

import re
from typing import Any

from anysize.compiler.frontend.c import libclang
from anysize.compiler.frontend.c.ctype import ArrayOf, CType, Field, Numeric, Opaque, PointerTo, Record, Void
from anysize.compiler.frontend.c.syntax import Space
from anysize.compiler.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64

# By the numbers of CXTypeKind, since the bindings lack names for some.
_SCALARS = {3: BOOL, 4: U8, 5: U8, 8: U16, 9: U32, 10: U64, 13: I8, 14: I8, 16: I16, 17: I32, 18: I64}
_SCALARS |= {21: F32, 22: F64}
_VOID, _HALF, _POINTER, _RECORD, _ENUM, _ARRAY, _UNSIZED_ARRAY = 2, 31, 101, 105, 106, 112, 114
_EVENT, _VECTOR, _ATOMIC = 158, 176, 177
# `long long` has 128 bits in clang's OpenCL C, but kernels write it, and `1LL`, to mean 64.
_SCALARS |= {11: U64, 19: I64}
_SPACES: dict[int, Space] = {1: "global", 2: "local", 3: "constant"}
_HANDLE = re.compile(r"(?:const |volatile |__\w+ )*(sampler_t|image[123]d(?:_array|_buffer)?(?:_depth)?_t)")


def space_of(type: Any) -> Space:
    return _SPACES.get(type.get_canonical().get_address_space(), "private")


def handle_of(type: Any) -> str:
    """ "image2d_t", "sampler_t" and so on. Empty for any other type."""
    found = _HANDLE.fullmatch(type.get_canonical().spelling)
    return found[1] if found else ""


class TypeReader:
    def __init__(self) -> None:
        self._known: dict[int, CType] = {}
        self._records: dict[int, Record] = {}

    def read(self, type: Any) -> CType:
        key = type.data[0]
        if key not in self._known:
            self._known[key] = self._convert(type.get_canonical())
        return self._known[key]

    def _convert(self, type: Any) -> CType:
        code = type._kind_id
        if code in _SCALARS:
            return Numeric(_SCALARS[code])
        if code == _VOID:
            return Void()
        if code == _EVENT:  # copies finish at once, so an event carries nothing
            return Numeric(U64)
        if handle_of(type):  # which image, or a sampler's flags
            return Numeric(U32)
        if code == _ENUM:
            return self.read(type.get_declaration().enum_type)
        if code == _ATOMIC:
            return self.read(libclang.atomic_value_type(type))
        if code == _POINTER:
            return PointerTo(self.read(type.get_pointee()))
        if code in (_ARRAY, _UNSIZED_ARRAY):
            return ArrayOf(self.read(type.element_type), max(type.get_array_size(), 0))
        if code == _RECORD:
            return self._record(type)
        if code == _VECTOR and isinstance(element := self.read(type.element_type), Numeric):
            return Numeric(element.dtype, type.element_count)
        name = " ".join(word for word in type.spelling.split() if not word.startswith(("__", "const")))
        return Opaque("half", type.get_size()) if code in (_HALF, _VECTOR) else Opaque(name)

    def _record(self, type: Any) -> Record:
        declaration = type.get_declaration()
        key = libclang.identity(declaration)
        if key not in self._records:
            is_union = libclang.kind(declaration) == "UNION_DECL"
            record = self._records[key] = Record(declaration.spelling, max(type.get_size(), 0), is_union)
            record.fields += [self._field(member) for member in type.get_fields()]
        return self._records[key]

    def _field(self, member: Any) -> Field:
        is_anonymous = libclang.is_anonymous_member(member.type.get_declaration())
        name = "" if is_anonymous else member.spelling
        return Field(name, member.get_field_offsetof() // 8, self.read(member.type))
