"""Symbolic values. A term is a constant plus a weighted sum of atoms, in unbounded integers.

An atom is whatever is not linear: an index of the grid, a loop's trip number, a loaded value, or an
operation on other terms. A float is a lone atom or a constant. A truth value is a term that is 0 or 1.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from anysize.compiler.analysis.ranges import Range
from anysize.compiler.ir.types import I64, Type
from anysize.errors import Location

if TYPE_CHECKING:
    from anysize.compiler.analysis.facts import Facts

# `Atom.sources` has bit `axis` for an axis along which tiles are cut, and this one for an index in a group.
LOCAL_BIT = 8
TILE_SOURCES = (1 << LOCAL_BIT) - 1

_serials = itertools.count()


@dataclass(eq=False, slots=True)
class Atom:
    """`op` is a built-in's name, or one of:

    "item" (one coordinate of the work item), "trip" (how many times a loop has run), "unknown",
    "choice" (one of `args`, each with the facts of the path that gives it), and the truth values
    "le0", "eq0" (of an integer), "float_lt" and "float_le".
    """

    op: str
    bounds: Range  # holds wherever the atom has been computed
    args: tuple[Term, ...] = ()
    type: Type = I64
    sources: int = 0  # the item's coordinates that it depends on
    pure: bool = False  # whether those coordinates alone fix its value
    loose: bool = False  # whether it comes from a float without known bounds, so that its own say little
    paths: tuple[Facts, ...] = ()
    overflow: Location | None = None  # where a signed integer overflowed to give it
    # For an "unknown" that is a quotient of floats whose divisor may be zero: the two, in case data shows otherwise.
    quotient: tuple[Term, ...] = ()
    depth: int = 0
    serial: int = field(default_factory=_serials.__next__)

    @property
    def term(self) -> Term:
        return Term(((self, 1),), 0)

    def __repr__(self) -> str:
        return f"{self.op}#{self.serial}{list(self.args) or ''}"


Parts = tuple[tuple[Atom, int], ...]


class Term(NamedTuple):
    parts: Parts  # in the order of the atoms' serials, with no zero weight
    const: Any

    @property
    def atom(self) -> Atom | None:
        """The atom, if the term is one and nothing else."""
        if len(self.parts) == 1 and self.parts[0][1] == 1 and not self.const:
            return self.parts[0][0]
        return None

    @property
    def sources(self) -> int:
        mask = 0
        for atom, _ in self.parts:
            mask |= atom.sources
        return mask

    @property
    def overflow(self) -> Location | None:
        return next((atom.overflow for atom, _ in self.parts if atom.overflow), None)

    def weight(self, atom: Atom) -> int:
        return next((weight for own, weight in self.parts if own is atom), 0)

    def shifted(self, amount: int) -> Term:
        return Term(self.parts, self.const + amount)

    def times(self, factor: int) -> Term:
        if not factor:
            return ZERO
        return Term(tuple((atom, weight * factor) for atom, weight in self.parts), self.const * factor)

    def plus(self, other: Term, factor: int = 1) -> Term:
        const = self.const + other.const * factor
        if not other.parts:
            return Term(self.parts, const)
        weights = dict(self.parts)
        for atom, weight in other.parts:
            weights[atom] = weights.get(atom, 0) + weight * factor
        return Term(tuple(sorted((part for part in weights.items() if part[1]), key=_serial)), const)

    def minus(self, other: Term) -> Term:
        return self.plus(other, -1)

    def replacing(self, atom: Atom, value: Term) -> Term:
        weight = self.weight(atom)
        return self.plus(atom.term, -weight).plus(value, weight)


def _serial(part: tuple[Atom, int]) -> int:
    return part[0].serial


def constant(value: Any) -> Term:
    return Term((), value)


ZERO = constant(0)
ONE = constant(1)
