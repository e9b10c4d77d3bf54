"""The low 32 bits of an integer as a weighted sum, which no wrapping and no change of width can upset."""

from collections import Counter
from itertools import product
from typing import TypeAlias

from anysize.compiler.ir.nodes import Const, Expr, Op
from anysize.compiler.ir.types import is_integer

Product: TypeAlias = frozenset[tuple[Expr, int]]  # each factor, with its power

ONE: Product = frozenset()
_MOST_PRODUCTS = 32


def _keeps_32_bits(op: Op) -> bool:
    return all(is_integer(each.type) and each.type.itemsize >= 4 for each in (op, *op.args))


def linear_factors(op: Op) -> tuple[int, ...] | None:
    """What multiplies each operand, if the result's low 32 bits are such a sum. A constant factor itself gets 0."""
    if not _keeps_32_bits(op):
        return None
    match op.name.removesuffix("_exact"), op.args:
        case "cast" | "bitcast", _:
            return (1,)
        case "neg", _:
            return (-1,)
        case "add", _:
            return 1, 1
        case "sub", _:
            return 1, -1
        case "mul", (_, Const(value=factor)):
            return int(factor), 0
        case "mul", (Const(value=factor), _):
            return 0, int(factor)
        case "shl", (_, Const(value=count)) if 0 <= count < 32:
            return 1 << int(count), 0
    return None


def linear_form(expr: Expr) -> dict[Expr | None, int]:
    """The weight of each part that is not linear, and of None, which stands for 1."""
    weights: dict[Expr | None, int] = {}
    pending = [(expr, 1)]
    while pending:
        part, weight = pending.pop()
        if isinstance(part, Const):
            weights[None] = weights.get(None, 0) + weight * int(part.value)
        elif isinstance(part, Op) and (factors := linear_factors(part)):
            pending += [(arg, weight * factor) for arg, factor in zip(part.args, factors, strict=True)]
        else:
            weights[part] = weights.get(part, 0) + weight
    return {part: weight for part, weight in weights.items() if weight}


def expanded_form(expr: Expr) -> dict[Product, int]:
    """`linear_form` with its products multiplied out, so that `(y + 1) * w + x` equals `y * w + x + w`."""
    weights = Counter[Product]()
    for part, weight in linear_form(expr).items():
        for factors, own in _expanded_part(part):
            weights[factors] += weight * own
    signed = ((factors, (weight + 2**31) % 2**32 - 2**31) for factors, weight in weights.items())
    return {factors: weight for factors, weight in signed if weight}


def _expanded_part(part: Expr | None) -> list[tuple[Product, int]]:
    if part is None:
        return [(ONE, 1)]
    if isinstance(part, Op) and part.name.removesuffix("_exact") == "mul" and _keeps_32_bits(part):
        left, right = map(expanded_form, part.args)
        if len(left) * len(right) <= _MOST_PRODUCTS:
            return [(_times(a, b), left[a] * right[b]) for a, b in product(left, right)]
    return [(frozenset({(part, 1)}), 1)]


def _times(a: Product, b: Product) -> Product:
    return frozenset((Counter(dict(a)) + Counter(dict(b))).items())


def factors_of(form: dict[Product, int]) -> set[Expr]:
    return {factor for factors in form for factor, _ in factors}


def rows_away(form: dict[Product, int], row: Expr) -> int | None:
    """The `d` of `row + d`, and of `(row + d) * pitch + column`. None unless the form has one term in `row`."""
    match [factors for factors in form if (row, 1) in factors]:
        case [factors]:
            return round(form.get(factors - {(row, 1)}, 0) / form[factors])
    return None
