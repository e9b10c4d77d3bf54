"""Whether two accesses can meet at one element, and how their work items must then be related.

Equal indices give linear equations in the differences between the two accesses' atoms. Narrowing each
difference in turn solves those that kernels really have: from `w * dy + dx = 0` and `|dx| < w`, both are 0.
"""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.findings import Site
from anysize.compiler.analysis.ranges import Range, exactly
from anysize.compiler.analysis.terms import Atom, Term
from anysize.symbolic.numbers import gcd

_SAME = Range(0, 0)
_ROUNDS = 8


@dataclass(frozen=True, slots=True)
class _Equation:
    """The weighted differences, plus something in `rest`, sum to zero."""

    weights: dict[Hashable, int]
    rest: Range

    def plus(self, other: "_Equation", factor: int) -> "_Equation":
        keys = self.weights | other.weights
        weights = {key: self.weights.get(key, 0) + factor * other.weights.get(key, 0) for key in keys}
        rest = self.rest.plus(other.rest.times(factor))
        return _Equation({key: weight for key, weight in weights.items() if weight}, rest)


def meet_in_other_items(a: Site, b: Site, items: Sequence[Atom], uniform: Sequence[Atom] = ()) -> bool:
    """Whether they may touch one element from work items that differ in any of the coordinates `items`.

    The `uniform` atoms have one value for all the items.
    """
    differences = _solve(a, b, items, same=uniform)
    return differences is not None and any(differences[atom] != _SAME for atom in items)


def follows_in_same_item(read: Site, write: Site, items: Sequence[Atom]) -> bool:
    """Whether an item may read an element after it has itself written it."""
    loops = [trip for trip in write.trips if trip in read.trips]
    if write.order > read.order and not loops:
        return False
    differences = _solve(read, write, items, same=items)
    if differences is None:
        return False
    return write.order <= read.order or any(differences.get(trip) != _SAME for trip in loops)


def uniform_loads(sites: Sequence[Site]) -> list[Atom]:
    """The values of the loads that have a constant index, in an array that nothing writes."""
    written = {site.stmt.array for site in sites if site.writes}
    fixed = (s for s in sites if s.stmt.array not in written and not any(term.parts for term in s.index))
    return [atom for site in fixed if (atom := site.value.atom)]


def need_other_contents(a: Site, b: Site, loads: Sequence[Site]) -> bool:
    """Whether no starting value of an element lets both reach it: one fills an empty cell, one empties a full one."""
    ours, theirs = ([load.value for load in loads if load.index == site.index] for site in (a, b))
    return any(
        _rules_out(a.facts, x, b.facts.range(y)) or _rules_out(b.facts, y, a.facts.range(x))
        for x, y in itertools.product(ours, theirs)
    )


def _rules_out(facts: Facts, term: Term, values: Range) -> bool:
    # No range shows that a number is not 0.
    unequal = (atom.args[0] for atom, known in facts.atoms.items() if atom.op == "eq0" and not known.high)
    return facts.range(term).meet(values).empty or (values.single and term.shifted(-values.low) in unequal)


def _solve(a: Site, b: Site, items: Sequence[Atom], same: Sequence[Atom]) -> dict[Hashable, Range] | None:
    """The range of each atom's value at `a` less its value at `b`, or None if they never meet."""
    system = _System(a, b)
    for atom in items:
        system.add_unknown(atom)
    for ours, theirs in zip(a.index, b.index, strict=True):
        system.add_equal(ours, theirs)
    for atom in a.facts.atoms.keys() & b.facts.atoms.keys():
        system.add_unknown(atom)
    if not all(system.narrow(atom, _SAME) for atom in same if atom in system.differences):
        return None
    return system.differences if system.solve() else None


class _System:
    def __init__(self, a: Site, b: Site) -> None:
        self._a, self._b = a.facts, b.facts
        self._equations: list[_Equation] = []
        self._atoms: list[Atom] = []
        # Equations of the axes so far, each with an unknown of weight 1 or -1 that the later ones lack.
        self._pivots: list[tuple[Hashable, _Equation]] = []
        self.differences: dict[Hashable, Range] = {}

    def add_unknown(self, atom: Atom) -> None:
        if atom in self.differences or atom.type.kind == "f":
            return
        self._atoms.append(atom)
        self.differences[atom] = self._a.of_atom(atom).plus(self._b.of_atom(atom).times(-1))
        if atom.op in ("mod", "floordiv") and not atom.args[1].parts and atom.args[1].const > 0:
            self._add_division(atom)

    def add_equal(self, ours: Term, theirs: Term) -> None:
        shared = Term(tuple(part for part in ours.parts if theirs.weight(part[0]) == part[1]), 0)
        rest = self._a.range(ours.minus(shared)).plus(self._b.range(theirs.minus(shared)).times(-1))
        self._add(dict(shared.parts), rest)
        self._add_reduced(self._equations[-1])
        # Two indices whose ranges lie apart never meet, whatever their atoms.
        self._add({}, self._a.range(ours).plus(self._b.range(theirs).times(-1)))
        unshared = [weight for term in (ours, theirs) for _, weight in term.parts]
        if unshared and (ours.const - theirs.const) % gcd(*unshared):
            self._add({}, exactly(1))

    def _add_reduced(self, given: _Equation) -> None:
        """Gaussian elimination, for skewed indices: `a[y, x - y]` meets where `y` does and `x` does."""
        reduced = given
        for key, pivot in self._pivots:
            if key in reduced.weights:
                reduced = reduced.plus(pivot, -reduced.weights[key] * pivot.weights[key])
        if reduced is not given:
            self._equations.append(reduced)
        if units := [key for key, weight in reduced.weights.items() if weight in (1, -1)]:
            self._pivots.append((units[0], reduced))

    def _add(self, weights: dict, rest: Range) -> None:
        self._equations.append(_Equation(weights, rest))
        for key in weights:
            if isinstance(key, Atom):
                self.add_unknown(key)

    def _add_division(self, atom: Atom) -> None:
        """dividend = size * quotient + remainder: what tells red from black in `(x + y) % 2`."""
        dividend, size = atom.args[0], atom.args[1].const
        quotient, remainder = ("floordiv", *atom.args), ("mod", *atom.args)
        if quotient not in self.differences:
            self.differences[quotient] = Range(-math.inf, math.inf)
            self.differences[remainder] = Range(1 - size, size - 1)
            self._add({**dict(dividend.parts), quotient: -size, remainder: -1}, _SAME)
        self._add({atom: 1, (atom.op, *atom.args): -1}, _SAME)

    def narrow(self, key: Hashable, allowed: Range) -> bool:
        self.differences[key] = self.differences[key].meet(allowed)
        return not self.differences[key].empty

    def solve(self) -> bool:
        for _ in range(_ROUNDS):
            before = dict(self.differences)
            if not (self._equate_pure_atoms() and all(map(self._use, self._equations))):
                return False
            if before == self.differences:
                break
        return True

    def _equate_pure_atoms(self) -> bool:
        """What depends only on coordinates that are the same in both is the same in both."""
        same = 0
        for atom in self._atoms:
            if atom.op == "item" and self.differences[atom] == _SAME:
                same |= atom.sources
        return all(self.narrow(atom, _SAME) for atom in self._atoms if atom.pure and not atom.sources & ~same)

    def _use(self, equation: _Equation) -> bool:
        if not equation.weights:
            return bool(equation.rest.low <= 0 <= equation.rest.high)
        for key, weight in equation.weights.items():
            others = equation.rest
            for other, factor in equation.weights.items():
                if other != key:
                    others = others.plus(self.differences[other].times(factor))
            if not self.narrow(key, others.times(-1).divided(weight)):
                return False
        return True
