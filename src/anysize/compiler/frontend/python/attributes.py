"""Objects from outside the kernel as values, and what `value.name` means for each kind of value."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import cached_property, reduce
from operator import getitem
from types import FunctionType

import numpy as np

from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.frontend.python import arithmetic, memory, sequences, structures
from anysize.compiler.frontend.python.arrays import elements, records, slicing
from anysize.compiler.frontend.python.captures import MISSING, Captures, is_too_large
from anysize.compiler.frontend.python.conversions import ELEMENT_TYPES, coerce, dtype_of, scalar
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    HALF,
    AnyArray,
    Bound,
    Complex,
    Keywords,
    Kind,
    Range,
    Records,
    Scalar,
    Static,
    Tuple,
    Value,
    Vector,
    describe,
    kind_of,
    number,
    widened,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const
from anysize.compiler.ir.types import F32
from anysize.language import VECTOR_LENGTHS

_METHODS: dict[str, Callable[..., object]] = {
    "conjugate": np.conjugate,
    "conj": np.conjugate,
    "bit_count": np.bitwise_count,
    "view": np.generic.view,
    "astype": np.ndarray.astype,
    "item": np.asarray,
}
_ARRAY_METHODS = {
    name: getattr(np, name)
    for name in [
        "sum",
        "prod",
        "min",
        "max",
        "any",
        "all",
        "mean",
        "var",
        "std",
        "argmin",
        "argmax",
        "argsort",
        "cumsum",
        "dot",
        "trace",
        "clip",
        "round",
        "conj",
        "conjugate",
        "reshape",
        "ravel",
        "transpose",
        "diagonal",
        "searchsorted",
    ]
} | {name: getattr(np.ndarray, name) for name in ("copy", "astype", "fill", "sort", "flatten")}
# What to write for the methods of Taichi's vectors and matrices.
_IN_NUMPY = {
    "norm": "np.linalg.norm({0})", "norm_sqr": "np.dot({0}, {0})", "normalized": "{0} / np.linalg.norm({0})",
    "cross": "np.cross({0}, b)", "outer_product": "np.outer({0}, b)", "determinant": "np.linalg.det({0})",
    "inverse": "np.linalg.inv({0})", "cast": "{0}.astype(type)",
}  # fmt: skip


def captured(emit: Emitter, thing: object, name: str) -> Value:
    if is_too_large(thing):
        raise sequences.too_large(emit, name)
    return _value_of(emit, thing, name)


def _value_of(emit: Emitter, thing: object, name: str) -> Value:
    if isinstance(thing, np.ndarray | np.void) and thing.dtype.names:
        data = np.asarray(thing)
        return records.of_fields(
            name,
            data.dtype,
            data.ndim,
            lambda label, path, *_: memory.table(emit, reduce(getitem, path, data), label),
        )
    if isinstance(thing, np.ndarray | np.generic) and not isinstance(thing, str):
        dtype = thing.dtype.newbyteorder("=")
        if dtype not in ELEMENT_TYPES or isinstance(thing, np.ma.MaskedArray):
            what = "a masked array" if isinstance(thing, np.ma.MaskedArray) else f"of type {dtype}"
            raise emit.refuse(f"'{name}' is {what}, which a kernel cannot hold", "Convert it with .astype().")
        if thing.ndim or dtype.kind == "c":
            return memory.read(emit, memory.table(emit, np.asarray(thing), name))
        return widened(Const(thing.item(), F32 if dtype == HALF else dtype))
    if isinstance(thing, bool | int | float):
        return number(thing)
    if isinstance(thing, complex):
        return Complex(number(thing.real), number(thing.imag))
    if isinstance(thing, list):
        return Tuple(tuple(_value_of(emit, item, name) for item in thing))
    if isinstance(thing, tuple) or _is_plain_data(thing):
        return structures.of_kind(
            type(thing), [_value_of(emit, item, name) for item in structures.parts_of(thing)]
        )
    if isinstance(thing, range) and max(map(abs, (thing.start, thing.stop, thing.step))) < 2**63:
        return Range(build.const(thing.start), build.const(thing.stop), build.const(thing.step))
    return Static(thing)


def _is_plain_data(thing: object) -> bool:
    """Whether it is a number, or a structure of numbers with nothing that only the host could work out."""
    if not structures.is_structure(thing):
        return isinstance(thing, int | float | complex | np.number | np.bool_)
    members = (each for kind in type(thing).__mro__ for each in vars(kind).values())
    has_more = not isinstance(thing, tuple) and (
        any(isinstance(each, property | cached_property) for each in members)
        or not set(getattr(thing, "__dict__", ())) <= set(structures.fields_of(type(thing)) or ())
    )
    return not has_more and all(map(_is_plain_data, structures.parts_of(thing)))


def method(captures: Captures, owner: Tuple, name: str) -> Bound | None:
    """A method or a property that the class of a named tuple or a dataclass defines."""
    if owner.kind is None:
        return None
    captures.attribute(owner.kind, name)
    found = inspect.getattr_static(owner.kind, name, None)
    if isinstance(found, property) and found.fget:
        return Bound(found.fget, owner, is_property=True)
    if name == "_replace" and found:
        return Bound(dataclasses.replace, owner)
    return Bound(found, owner) if isinstance(found, FunctionType) else None


def component(emit: Emitter, array: AnyArray, name: str) -> Scalar:
    """The index that `v.x` stands for."""
    if name not in ("x", "y", "z", "w") or len(array.shape) != 1:
        cure = (
            "A kernel's arrays have NumPy's usual attributes and methods, and a vector has .x, .y, .z and .w."
        )
        if name in _IN_NUMPY:
            cure = f"Write {_IN_NUMPY[name].format(getattr(array, 'name', 'a'))}."
        raise emit.refuse(f"{describe(array)} has no attribute '{name}'", cure)
    return number("xyzw".index(name))


def attribute(emit: Emitter, captures: Captures, owner: Value, name: str) -> Value:
    cure = "Work it out before the launch, and pass the result."
    match owner:
        case Static(Keywords()):
            if name == "get":
                return Bound(dict.get, owner)
            cure = 'Read a keyword by its name, as in kwargs["axis"] or kwargs.get("axis").'
        case Static(thing):
            if (found := captures.attribute(thing, name)) is not MISSING:
                return captured(emit, found, name)
            cure = "Check the spelling."
        case _ if isinstance(owner, AnyArray):
            return _of_array(emit, owner, name) or slicing.subscript(
                emit, owner, component(emit, owner, name)
            )
        case Pixels() if name == "shape":
            return Tuple(tuple(map(Scalar, owner.shape)))
        case Pixels():
            cure = "In a kernel an image has .shape. Use az.read, az.write and az.sample for its pixels."
        case Records():
            return records.attribute(emit, owner, name)
        case Tuple(items, fields) if name in fields:
            return items[fields.index(name)]
        case Tuple(_, fields, kind) if kind:
            if bound := method(captures, owner, name):
                return bound
            if (found := captures.attribute(kind, name)) is not MISSING:
                return captured(emit, found, name)
            cure = f"Its fields are {', '.join(fields)}."
        case Vector(lanes):
            if chosen := swizzle(name, len(lanes)):
                return lanes[chosen[0]] if len(chosen) == 1 else Vector(tuple(lanes[k] for k in chosen))
            if name in _ARRAY_METHODS and name not in ("copy", "fill", "sort"):
                return Bound(_ARRAY_METHODS[name], owner)
            cure = "Name lanes as in .x, .zyx, .s0, .s3a, .lo, .hi, .even or .odd."
        case Scalar() | Complex() if name in ("real", "imag"):
            return _part(emit, owner, name)
        case Scalar() | Complex() if name == "dtype":
            return Static(dtype_of(emit, kind_of(owner)))
        case Scalar() | Complex() if name in _METHODS:
            return Bound(_METHODS[name], owner)
        case Scalar() | Complex():
            cure = f"A number has .real, .imag, .dtype, and the methods {', '.join(_METHODS)}."
        case Tuple():
            cure = "Write np.array() around it, for NumPy's attributes and methods."
    raise emit.refuse(f"{describe(owner)} has no attribute '{name}'", cure)


def _of_array(emit: Emitter, view: AnyArray, name: str) -> Value | None:
    extents = tuple(Scalar(emit.assumed.known(extent)) for extent in view.shape)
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
        case "T":
            return slicing.transposed(emit, view, range(len(extents))[::-1])
        case "real" | "imag":
            return elements.elementwise(emit, lambda item: _part(emit, item, name), view)
    return Bound(_ARRAY_METHODS[name], view) if name in _ARRAY_METHODS else None


def _part(emit: Emitter, value: Scalar | Complex, name: str) -> Scalar:
    if isinstance(value, Complex):
        return value.real if name == "real" else value.imag
    kind = kind_of(value)
    return value if name == "real" else scalar(emit, coerce(emit, number(0), Kind(kind.type, kind.weak)))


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
