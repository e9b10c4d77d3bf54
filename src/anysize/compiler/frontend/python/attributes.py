"""Objects from outside the kernel as values, and what `value.name` means for each kind of value."""

from functools import reduce

import numpy as np

from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.frontend.python import arithmetic, memory, sequences
from anysize.compiler.frontend.python.captures import MISSING, Captures, is_too_large
from anysize.compiler.frontend.python.conversions import COMPLEX_TYPES, coerce
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    Bound,
    Complex,
    Kind,
    Range,
    Scalar,
    Static,
    Tuple,
    Value,
    Vector,
    View,
    describe,
    kind_of,
    number,
    widened,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const
from anysize.compiler.ir.types import TYPES
from anysize.language import VECTOR_LENGTHS

_METHODS = {"conjugate": np.conjugate, "conj": np.conjugate, "bit_count": np.bitwise_count}


def captured(emit: Emitter, thing: object, name: str) -> Value:
    if is_too_large(thing):
        raise sequences.too_large(emit, name)
    return _value_of(emit, thing, name)


def _value_of(emit: Emitter, thing: object, name: str) -> Value:
    if isinstance(thing, np.ndarray | np.generic) and not isinstance(thing, str):
        dtype = thing.dtype.newbyteorder("=")
        if dtype not in (*TYPES, *COMPLEX_TYPES) or isinstance(thing, np.ma.MaskedArray):
            what = "a masked array" if isinstance(thing, np.ma.MaskedArray) else f"of type {dtype}"
            raise emit.refuse(f"'{name}' is {what}, which a kernel cannot hold", "Convert it with .astype().")
        if thing.ndim or dtype.kind == "c":
            return memory.read(emit, memory.table(emit, np.asarray(thing), name))
        return widened(Const(thing.item(), dtype))
    if isinstance(thing, bool | int | float):
        return number(thing)
    if isinstance(thing, complex):
        return Complex(number(thing.real), number(thing.imag))
    if isinstance(thing, tuple | list):
        return Tuple(tuple(_value_of(emit, item, name) for item in thing), getattr(thing, "_fields", ()))
    if isinstance(thing, range) and max(map(abs, (thing.start, thing.stop, thing.step))) < 2**63:
        return Range(build.const(thing.start), build.const(thing.stop), build.const(thing.step))
    return Static(thing)


def attribute(emit: Emitter, captures: Captures, owner: Value, name: str) -> Value:
    cure = "A kernel has no such attribute or method."
    match owner:
        case Static(thing):
            if (found := captures.attribute(thing, name)) is not MISSING:
                return captured(emit, found, name)
            cure = "Check the spelling."
        case View():
            if (value := _of_array(emit, owner, name)) is not None:
                return value
            cure = "In a kernel an array has .shape, .ndim, .size and .dtype. Loop over its elements."
        case Pixels() if name == "shape":
            return Tuple(tuple(map(Scalar, owner.shape)))
        case Pixels():
            cure = "In a kernel an image has .shape. Use az.read, az.write and az.sample for its pixels."
        case Tuple(items, fields) if name in fields:
            return items[fields.index(name)]
        case Vector(lanes):
            if chosen := swizzle(name, len(lanes)):
                return lanes[chosen[0]] if len(chosen) == 1 else Vector(tuple(lanes[k] for k in chosen))
            cure = "Name lanes as in .x, .zyx, .s0, .s3a, .lo, .hi, .even or .odd."
        case Scalar() | Complex() if name in ("real", "imag"):
            if isinstance(owner, Scalar):
                kind = kind_of(owner)
                return owner if name == "real" else coerce(emit, number(0), Kind(kind.type, kind.weak))
            return owner.real if name == "real" else owner.imag
        case Scalar() | Complex() if name in _METHODS:
            return Bound(_METHODS[name], owner)
    raise emit.refuse(f"{describe(owner)} has no attribute '{name}'", cure)


def _of_array(emit: Emitter, view: View, name: str) -> Value | None:
    extents = tuple(Scalar(extent) for extent in view.shape)
    match name:
        case "shape":
            return Tuple(extents)
        case "ndim":
            return number(len(extents))
        case "size":
            return reduce(lambda a, b: arithmetic.binary(emit, "*", a, b), extents, number(1))
        case "dtype":
            return Static(view.dtype)
        case "itemsize":
            return number(view.dtype.itemsize)
    return None


def swizzle(name: str, length: int) -> list[int]:
    """The lanes that an OpenCL selector names. Empty if it is not one."""
    every = list(range(length))
    halves = {"lo": every[: length // 2], "hi": every[length // 2 :], "even": every[::2], "odd": every[1::2]}
    if name in halves:
        return halves[name] if length != 3 else []
    if name[0] == "s":
        chosen = ["0123456789abcdef".find(letter) for letter in name[1:].lower()]
    else:
        chosen = [("xyzw" if name[0] in "xyzw" else "rgba").find(letter) for letter in name]
    valid = len(chosen) in (1, *VECTOR_LENGTHS) and all(0 <= lane < length for lane in chosen)
    return chosen if valid else []
