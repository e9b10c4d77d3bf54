"""Reading and writing arrays: bounds checks, boundary modes and updates in place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from anysize.compiler.frontend.python import arithmetic, operators
from anysize.compiler.frontend.python.conversions import (
    coerce,
    convert,
    from_half,
    integer,
    is_negative,
    numeric,
    pinned_value,
    scalar,
    stored_element,
    stored_type,
    to_half,
)
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import (
    HALF,
    NO_RESIDUE,
    AnyArray,
    Complex,
    Kind,
    Numeric,
    Scalar,
    Tuple,
    Value,
    Vector,
    View,
    assemble,
    join,
    kind_of,
    number,
    parts,
    widened,
)
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Array, Const, Expr, If, Load, Store, Update, Var
from anysize.compiler.ir.types import BOOL, I64, U64, is_float

ZERO, ONE = build.const(0), build.const(1)

MODES = {
    "reflect": "reflect", "grid-mirror": "reflect", "mirror": "mirror", "nearest": "nearest",
    "wrap": "wrap", "grid-wrap": "wrap", "constant": "constant", "grid-constant": "constant",
}  # fmt: skip


def table(emit: Emitter, data: np.ndarray, name: str, weak: bool = False) -> View:
    """An array that is compiled into the program."""
    data = np.asarray(data, data.dtype.newbyteorder("="))
    is_complex = data.dtype.kind == "c"
    key = data.dtype, data.shape, data.tobytes()
    if key not in emit.tables:
        shape = tuple(build.const(n) for n in data.shape + (2,) * is_complex)
        type = stored_element(data.dtype)
        emit.tables[key] = Array(emit.array_name(name), type, len(shape), "constant", shape, key[2])
    return View(emit.tables[key], name, complex=is_complex, weak=weak, half=data.dtype == HALF)


def indices(emit: Emitter, view: View, index: Value) -> list[Expr]:
    """The integers of a subscript, not yet checked."""
    items = (
        index.items if isinstance(index, Tuple) else index.lanes if isinstance(index, Vector) else (index,)
    )
    if len(items) > len(view.shape):
        raise wrong_rank(emit, view, len(items))
    return [one_index(emit, item) for item in items]


def one_index(emit: Emitter, item: Value) -> Expr:
    if isinstance(item, Scalar) and item.type == BOOL:
        raise emit.refuse(
            "NumPy takes a bool index as a mask, which a kernel cannot", "Convert it with int()."
        )
    return emit.pin(integer(emit, item, "an index"))


def spelled(array: AnyArray) -> str:
    """How a message names an array."""
    if not isinstance(array, View):
        return "the array"
    return f"{'a slice of ' * bool(array.axes)}'{array.name}'"


def _first_axis(view: View) -> str:
    return f"axis {0 if view.axes else len(view.prefix)} of {spelled(view)}"


def wrong_rank(emit: Emitter, array: AnyArray, count: int) -> Exception:
    rank, is_part = len(array.shape), isinstance(array, View) and bool(array.prefix)
    return emit.refuse(
        f"{spelled(array)} has {rank} dimension{'s' * (rank != 1)}{' left' * is_part}, "
        f"but is given {count} {'index' if count == 1 else 'indices'}",
        "Give one index for each dimension, or pass an array of another shape.",
    )


def checked(emit: Emitter, index: Expr, length: Expr, what: str) -> Expr:
    """A Python index as one that counts from the start."""
    inside = build.all_of(build.op("ge", index, build.op("neg", length)), build.op("lt", index, length))
    emit.check(inside, IndexError, f"index {{}} is out of range for {what}, of length {{}}", index, length)
    return build.op("from_end", index, length)


def narrow(emit: Emitter, view: View, index: Value) -> View:
    """`view[index]` as a view, even when no axis is left."""
    for position in indices(emit, view, index):
        view = row(view, checked(emit, position, view.shape[0], _first_axis(view)))
    return view


def row(view: View, position: Expr) -> View:
    """`view[position]`, for a position that is known to be in range."""
    if view.axes:
        return replace(
            view, prefix=view.axes[0].advanced(view.prefix, position), axes=view.axes[1:] or None, was=None
        )
    return replace(view, prefix=(*view.prefix, position), was=None)


def read(emit: Emitter, view: View) -> Value:
    """The element if no axis is left, else the view itself."""
    return view if view.shape else load(emit, view)


def _addresses(place: View) -> list[tuple[Expr, ...]]:
    return [(*place.prefix, ZERO), (*place.prefix, ONE)] if place.complex else [place.prefix]


def load(emit: Emitter, place: View) -> Numeric:
    if place.half:
        return from_half(emit, _load(emit, place.array, place.prefix))
    scalars = [replace(widened(_load(emit, place.array, at)), weak=place.weak) for at in _addresses(place)]
    return Complex(*scalars) if place.complex else scalars[0]


def _load(emit: Emitter, array: Array, index: tuple[Expr, ...]) -> Expr:
    known = tuple(int(i.value) for i in index if isinstance(i, Const))
    if array.space == "constant" and len(known) == len(index):
        shape = [int(n.value) for n in array.shape if isinstance(n, Const)]
        if all(0 <= i < n for i, n in zip(known, shape, strict=True)):
            return Const(np.frombuffer(array.values, array.type).reshape(shape)[known].item(), array.type)
    target = emit.temporary(array.type)
    emit.add(Load(target, array, index, emit.at))
    return target


def _before_write(emit: Emitter, view: View) -> None:
    if view.array.space == "constant":
        raise emit.refuse(
            f"'{view.name}' is a constant of the kernel, and cannot be changed",
            "Pass it as an argument, or change a .copy() of it.",
        )
    emit.writes[view.array] += 1
    if emit.has_copies:
        emit.before_write(view)


def require_length(emit: Emitter, view: View, length: int) -> None:
    message = f"{_first_axis(view)} has length {{}}, but {length} values are needed"
    emit.check(build.op("eq", view.shape[0], build.const(length)), ValueError, message, view.shape[0])


def store(emit: Emitter, place: View, value: Value) -> None:
    """Write one element."""
    _before_write(emit, place)
    for address, part in zip(_addresses(place), _components(emit, place, value), strict=True):
        emit.add(Store(place.array, address, _stored(emit, place, part), emit.at))


def _stored(emit: Emitter, place: View, value: Scalar) -> Expr:
    return to_half(emit, value) if place.half else convert(emit, value, place.array.type)


def _components(emit: Emitter, place: View, value: Value) -> Sequence[Scalar]:
    if place.complex and isinstance(value, Complex):
        return parts(value)
    return (scalar(emit, value), number(0)) if place.complex else (scalar(emit, value),)


def update(emit: Emitter, place: View, change: Callable[[Var], Expr], atomic: bool) -> Scalar:
    """Replace a real element by `change` of it, and give its old value."""
    _before_write(emit, place)
    old = emit.temporary(place.array.type)
    with emit.whole_trees():
        value = change(old)
    emit.add(Update(old, place.array, place.prefix, value, atomic, emit.at))
    return widened(old)


def augment(emit: Emitter, place: View, symbol: str, operand: Value) -> None:
    """`place op= operand`, for one element."""
    operand = pinned_value(emit, operand)
    if not place.complex:

        def change(old: Var) -> Expr:
            value = from_half(emit, old) if place.half else replace(widened(old), weak=place.weak)
            return _stored(emit, place, scalar(emit, operators.binary(emit, symbol, value, operand)))

        update(emit, place, change, atomic=False)
    elif symbol in ("+", "-"):
        for address, part in zip(_addresses(place), _components(emit, place, operand), strict=True):
            augment(emit, replace(place, prefix=address, complex=False), symbol, part)
    else:
        store(emit, place, operators.binary(emit, symbol, load(emit, place), operand))


def load_extended(emit: Emitter, view: View, index: Value, mode: str, cval: Value) -> Numeric:
    """`az.at`: an element of the array as SciPy's `mode` extends it."""
    positions = indices(emit, view, index)
    if len(positions) != len(view.shape):
        raise wrong_rank(emit, view, len(positions))
    if mode == "constant":
        return _load_or(emit, view, positions, numeric(emit, cval))
    for position, length in zip(positions, view.shape, strict=True):
        message = f"{_first_axis(view)} is empty, so az.at has no element to give"
        emit.check(build.op("gt", length, ZERO), IndexError, message)
        if mode == "nearest":
            inside = build.op("max", ZERO, build.op("min", position, build.op("sub", length, ONE)))
        else:
            inside = build.op("mod" if mode == "wrap" else mode, position, length)
        view = row(view, inside)
    return load(emit, view)


def _load_or(emit: Emitter, view: View, positions: Sequence[Expr], cval: Numeric) -> Numeric:
    bounds = zip(positions, view.shape, strict=True)
    inside = build.all_of(*(build.all_of(build.op("ge", i, ZERO), build.op("lt", i, n)) for i, n in bounds))
    with emit.nested() as loading:
        loaded = load(emit, reduce(row, positions, view))
    kind = _kind_with_cval(emit, loaded, cval)
    targets = [emit.temporary(stored_type(emit, kind)) for _ in range(1 + kind.complex)]
    has_residue = kind.weak and parts(coerce(emit, loaded, kind))[0].residue != NO_RESIDUE
    residue = emit.temporary(I64) if has_residue else NO_RESIDUE

    def keep(value: Numeric) -> None:
        for target, part in zip(targets, parts(coerce(emit, value, kind)), strict=True):
            emit.assign(target, convert(emit, part, target.type))
            if isinstance(residue, Var):
                emit.assign(residue, part.residue)

    with emit.nested() as then:
        emit.add(*loading)
        keep(loaded)
    with emit.nested() as otherwise:
        keep(cval)
    emit.add(If(inside, tuple(then), tuple(otherwise), emit.at))
    return assemble(kind, [Scalar(target, kind.weak, residue=residue) for target in targets])


def _kind_with_cval(emit: Emitter, loaded: Numeric, cval: Numeric) -> Kind:
    if not isinstance(cval, Complex):
        cval = scalar(emit, cval)
    kind = join(kind_of(loaded), kind_of(cval))
    assert kind is not None
    if kind.weak and not kind_of(loaded).weak:
        return replace(emit.default_kind, complex=kind.complex)
    if isinstance(cval, Scalar) and isinstance(loaded, Scalar) and not is_float(kind.type):
        if loaded.type == U64:
            fits = build.op("not", is_negative(emit, cval))
        else:
            fits = arithmetic.compare(emit, "<=", cval, number(2**63 - 1)) if cval.type == U64 else build.TRUE
            kind = Kind(I64) if kind.type == U64 else kind
        fits = build.FALSE if cval.oversized else fits
        emit.check(fits, OverflowError, f"cval does not fit the {kind.type} that az.at gives; pass a float")
    return kind
