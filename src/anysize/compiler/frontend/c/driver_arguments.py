"""The arguments of a kernel that is not translated, as the driver takes them."""

import struct
from typing import Any

import numpy as np

from anysize.compiler.frontend.c import syntax
from anysize.compiler.frontend.c.buffers import Buffer, local_units
from anysize.compiler.frontend.c.ctype import CType, Opaque, PointerTo, slots
from anysize.compiler.frontend.c.signature import ArgumentError
from anysize.compiler.frontend.c.source import Declaration
from anysize.compiler.frontend.c.storage import Storage
from anysize.compiler.frontend.c.values import Mismatch, converter
from anysize.compiler.ir.types import U64


def takes_plain_arguments(declaration: Declaration) -> bool:
    """Whether it has no image, sampler, pipe or queue, which would need an object of the driver's."""
    types = (parameter.type for parameter in declaration.function.parameters)
    has_handle = any(parameter.handle for parameter in declaration.function.parameters)
    return not has_handle and not any(isinstance(type, Opaque) and not type.is_half for type in types)


def plain_arguments(declaration: Declaration, args: tuple[Any, ...]) -> list[np.ndarray | bytes | int | None]:
    """A flat array for a pointer, or None; a count of bytes for local memory; and the bytes of any other value."""
    plain = []
    for position, (parameter, value) in enumerate(zip(declaration.function.parameters, args, strict=True)):
        try:
            plain.append(_plain(parameter, value, may_write(declaration, position)))
        except Mismatch as mismatch:
            problem, cure = mismatch.args
            raise ArgumentError(parameter.at.describe(f"'{parameter.name}' {problem}", cure)) from None
    return plain


def may_write(declaration: Declaration, position: int) -> bool:
    is_global = declaration.function.parameters[position].points_into == "global"
    return is_global and position not in declaration.constant


def _plain(parameter: syntax.Variable, value: Any, is_written: bool) -> np.ndarray | bytes | int | None:
    type = parameter.type
    if isinstance(type, Opaque):
        return _halves(value, type.size // 2)
    if not isinstance(type, PointerTo):
        return _packed(value, type)
    storage = Storage(parameter.name, 0, type.target, parameter.points_into, True, is_written)
    storage.unit = storage.natural_unit
    if parameter.points_into == "local":
        return local_units(value, storage) * storage.unit.itemsize
    storage.usage.types.add(U64)  # nothing is known of the body, so it may cast a char* to anything
    return None if value is None else np.asarray(Buffer(storage).view(value))


def _packed(value: Any, type: CType) -> bytes:
    contents = bytearray(type.size)
    for (offset, dtype), number in zip(slots(type), converter(type)(value), strict=True):
        struct.pack_into((U64 if dtype is None else dtype).char, contents, offset, number)
    return bytes(contents)


def _halves(value: Any, lanes: int) -> bytes:
    given = np.asarray(value)
    if given.dtype.kind not in "iuf" or given.size not in ((3, 4) if lanes == 4 else (lanes,)):
        raise Mismatch(
            f"takes {lanes} of type half, but was given {value!r}", "Pass a number, or a tuple of them."
        )
    return given.astype(np.float16).tobytes().ljust(2 * lanes, b"\0")
