"""Freeing a kernel from its work-group, where it only uses the group to compute its global id or size.

Integers that depend on the group are followed through variables as polynomials. Putting `id - group * size`
for the local id, and the global size for `groups * size`, shows which of them do not depend on it after all.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TypeAlias

from anysize.compiler.frontend.c.dead_code import prune
from anysize.compiler.frontend.c.numbers import calc, convert
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import (
    Assign,
    Barrier,
    Block,
    Body,
    Const,
    Expr,
    For,
    Grid,
    If,
    Loop,
    Op,
    Stmt,
    Var,
)
from anysize.compiler.ir.types import Type, is_integer

# A product of atoms, each with its power, and a sum of such products with their coefficients.
Term: TypeAlias = frozenset[tuple[Expr, int]]
Polynomial: TypeAlias = dict[Term, int]
Known: TypeAlias = dict[str, Polynomial]

_MAX_TERMS = 32
_MAX_DEGREE = 8
_SMALL = 1 << 16


def group_count(axis: int) -> Expr:
    return build.op("div", Grid("shape", axis), Grid("group_shape", axis))


def free_from_group(body: Body) -> Body:
    """The body with no use of the group if that is possible, and else as it is."""
    if not walk.needs_group(body) or any(isinstance(stmt, Barrier) for stmt in walk.statements(body)):
        return body
    freed = prune(_rewrite(body, {}))
    return body if walk.needs_group(freed) else freed


def _rewrite(body: Body, known: Known) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        stmt = walk.with_operands(stmt, lambda expr: _simplify(expr, known))
        found = _polynomial(stmt.value, known) if isinstance(stmt, Assign) else None
        changed = {var.name for var in walk.assigned((stmt,))}
        if isinstance(stmt, If):
            stmt = If(
                stmt.condition,
                _rewrite(stmt.then, dict(known)),
                _rewrite(stmt.otherwise, dict(known)),
                stmt.at,
            )
        elif isinstance(stmt, Block):
            stmt = replace(stmt, body=_rewrite(stmt.body, dict(known)))
        _forget(known, changed)
        if isinstance(stmt, For | Loop):
            stmt = replace(stmt, body=_rewrite(stmt.body, dict(known)))
        # Constants are followed too, since `p += first` adds to an offset that starts as one.
        if found and (_uses_group(found) or not _atoms(found)) and not changed & _variables(found):
            known.update(dict.fromkeys(changed, found))
        result.append(stmt)
    return tuple(result)


def _forget(known: Known, changed: set[str]) -> None:
    for name in [name for name, value in known.items() if name in changed or changed & _variables(value)]:
        del known[name]


def _simplify(expr: Expr, known: Known) -> Expr:
    if not isinstance(expr, Op):
        return expr
    expr = build.op(expr.name, *(_simplify(arg, known) for arg in expr.args), type=expr.type)
    found = _polynomial(expr, known)
    if found and _uses_group(found) and not _uses_group(plain := _in_global_terms(found)):
        return _expression(plain, expr.type)
    return expr


def _polynomial(expr: Expr, known: Known) -> Polynomial | None:
    """`expr`, modulo the width of its type."""
    if not is_integer(expr.type) or expr.type.itemsize < 4:
        return None
    found = _expand(expr, known)
    is_small = (
        found is not None and len(found) <= _MAX_TERMS and all(_degree(t) <= _MAX_DEGREE for t in found)
    )
    return found if is_small else _atom(expr)


def _expand(expr: Expr, known: Known) -> Polynomial | None:
    match expr:
        case Const(value):
            return {frozenset(): int(value)}
        case Var(name):
            return known.get(name)
        case Op("cast", (inner,)):
            found = _polynomial(inner, known)
            is_narrowed = inner.type.itemsize >= expr.type.itemsize
            return found if found and (is_narrowed or _never_wraps(found, inner.type)) else None
        case Op("shl", (value, Const(count))) if 0 <= count < 32:
            return _expand(calc("mul", value, 1 << int(count)), known)
        case Op("add" | "sub" | "mul" as name, operands):
            left, right = (_polynomial(operand, known) or {} for operand in operands)
            return _product(left, right) if name == "mul" else _sum(left, right, 1 if name == "add" else -1)
    return None


def _never_wraps(value: Polynomial, type: Type) -> bool:
    """Whether widening it changes nothing, on a grid that the kernel's own types can count."""
    least = -_SMALL if type.kind == "i" else 0
    of_the_grid = all(isinstance(atom, Grid) or _is_of_group(atom) for atom in _atoms(value))
    return of_the_grid and all(least <= factor <= _SMALL for factor in value.values())


def _in_global_terms(value: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for term, factor in value.items():
        powers = Counter(dict(term))
        for size in [atom for atom in powers if isinstance(atom, Grid) and atom.what == "group_shape"]:
            pairs = min(powers[size], powers[group_count(size.axis)])
            powers.subtract({size: pairs, group_count(size.axis): pairs, Grid("shape", size.axis): -pairs})
        product: Polynomial = {frozenset(): factor}
        for atom in powers.elements():
            product = _product(product, _without_local_index(atom))
        total = _sum(total, product, 1)
    return total


def _without_local_index(atom: Expr) -> Polynomial:
    if not isinstance(atom, Grid) or atom.what != "local_index":
        return _atom(atom)
    first = _product(_atom(Grid("group_index", atom.axis)), _atom(Grid("group_shape", atom.axis)))
    return _sum(_atom(Grid("index", atom.axis)), first, -1)


def _expression(value: Polynomial, type: Type) -> Expr:
    total: Expr = build.const(0, type)
    # Sorted, so that one kernel always gives one text, which the program cache depends on.
    for term, factor in sorted(value.items(), key=lambda item: (item[1] < 0, sorted(map(repr, item[0])))):
        product: Expr = build.const(abs(factor), type)
        for atom in sorted(Counter(dict(term)).elements(), key=repr):
            product = build.op("mul", product, convert(atom, type))
        total = build.op("add" if factor > 0 else "sub", total, product)
    return total


def _atom(expr: Expr) -> Polynomial:
    return {frozenset([(expr, 1)]): 1}


def _atoms(value: Polynomial) -> list[Expr]:
    return [atom for term in value for atom, _ in term]


def _variables(value: Polynomial) -> set[str]:
    return walk.variables(*_atoms(value))


def _degree(term: Term) -> int:
    return sum(power for _, power in term)


def _is_of_group(atom: Expr) -> bool:
    if isinstance(atom, Op):
        return isinstance(size := atom.args[-1], Grid) and atom == group_count(size.axis)
    return isinstance(atom, Grid) and atom.what not in ("index", "shape")


def _uses_group(value: Polynomial) -> bool:
    return any(map(_is_of_group, _atoms(value)))


def _sum(left: Polynomial, right: Polynomial, sign: int) -> Polynomial:
    total = {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
    return {term: factor for term, factor in total.items() if factor}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Counter[Term] = Counter()
    for first, a in left.items():
        for second, b in right.items():
            total[frozenset((Counter(dict(first)) + Counter(dict(second))).items())] += a * b
    return {term: factor for term, factor in total.items() if factor}
