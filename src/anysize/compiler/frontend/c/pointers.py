"""Operations on pointers that touch no memory."""

from collections.abc import Callable
from dataclasses import replace
from math import gcd

from anysize.compiler.frontend.c.numbers import COMPARISONS, calc, choose, convert
from anysize.compiler.frontend.c.storage import NULL, ZERO, Facts, Leaf, Pointer, merged
from anysize.compiler.ir.build import FALSE, TRUE, op
from anysize.compiler.ir.nodes import Const, Expr
from anysize.compiler.ir.types import I32, I64, U64

# As an integer, a pointer is its object's number times 2⁴⁴, plus its offset, which may be negative.
_OBJECT_BITS = 44


def each_part(leaf: Leaf, change: Callable[[Expr], Expr]) -> Leaf:
    if isinstance(leaf, Pointer):
        return replace(leaf, tag=change(leaf.tag), offset=change(leaf.offset))
    return change(leaf)


def is_not_null(pointer: Pointer) -> Expr:
    if None not in pointer.targets:
        return TRUE
    return FALSE if pointer.targets == (None,) else calc("ne", pointer.tag, 0)


def compare(operator: str, left: Pointer, right: Pointer) -> Expr:
    if operator in ("==", "!=") and NULL in (left, right):
        found = is_not_null(right if left == NULL else left)
        return found if operator == "!=" else op("not", found)
    if left.tag != right.tag:
        return op(COMPARISONS[operator], _address(left), _address(right))
    unit = gcd(left.grain, right.grain) or 1
    return op(COMPARISONS[operator], left.position(unit), right.position(unit))


def difference(left: Pointer, right: Pointer, size: int) -> Expr:
    unit = gcd(left.grain, right.grain, size) or 1
    return calc("div", op("sub", left.position(unit), right.position(unit)), size // unit)


def either(condition: Expr, first: Pointer, second: Pointer) -> Pointer:
    targets, tag = merged(first.targets, second.targets), choose(condition, first.tag, second.tag)
    unit = gcd(first.grain, second.grain)
    offset = choose(condition, first.position(unit), second.position(unit)) if unit else ZERO
    return Pointer(targets, tag).plus(offset, unit)


def to_integer(pointer: Pointer, facts: Facts) -> Expr:
    facts.note_exposed(pointer)
    return convert(_address(pointer), U64)


def from_integer(address: Expr, facts: Facts) -> Pointer:
    if isinstance(address, Const) and not address.value:
        return NULL
    address = convert(address, I64)
    tag = calc("shr", calc("add", address, 1 << _OBJECT_BITS - 1), _OBJECT_BITS)
    offset = op("sub", address, calc("shl", tag, _OBJECT_BITS))
    return Pointer(facts.exposed, convert(tag, I32)).plus(offset, 1)


def _address(pointer: Pointer) -> Expr:
    return op("add", calc("shl", convert(pointer.tag, I64), _OBJECT_BITS), pointer.position(1))
