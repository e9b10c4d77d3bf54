"""What is known on one path through the kernel, from the branches taken and the checks passed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from anysize.compiler.analysis.ranges import INF, TRUTH, Range, exactly
from anysize.compiler.analysis.terms import Atom, Parts, Term
from anysize.symbolic.numbers import gcd

# Only the latest relations are kept: each costs time in every later query.
_MAX_RELATIONS = 12
# Narrowing follows definitions, and `or` tries both sides; this bounds the work for one condition.
_NARROWING_STEPS = 400
_NO_OFFSET = Range(0, 0)


@dataclass(frozen=True, slots=True, eq=False)
class Facts:
    atoms: dict[Atom, Range] = field(default_factory=dict)
    # Ranges of sums of several atoms, with weights that share no factor and start positive.
    relations: dict[Parts, Range] = field(default_factory=dict)

    def of_atom(self, atom: Atom) -> Range:
        return self.atoms.get(atom, atom.bounds)

    def range(self, term: Term) -> Range:
        if not term.parts:
            return exactly(term.const)
        result = sum_range(term, self.of_atom)
        for rest, offset in self.restatements(term):
            result = result.meet(sum_range(rest, self.of_atom).plus(offset))
        return result.meet(self._by_dividend(term)) if self.relations and len(term.parts) > 1 else result

    def _by_dividend(self, term: Term) -> Range:
        """What is known of `3 * x + k` bounds `x + k // 3`, which is its quotient."""
        for atom, weight in term.parts:
            is_quotient = atom.op == "floordiv" and atom.type.kind != "f" and not atom.args[1].parts
            if is_quotient and weight == 1 and (size := atom.args[1].const) > 0:
                low, high, _ = self.range(atom.args[0].plus(term.minus(atom.term), size))
                return Range(low - size + 1, high).divided(size)
        return Range(-INF, INF, True)

    def restatements(self, term: Term) -> list[tuple[Term, Range]]:
        """Pairs (rest, offset) such that `term - rest` lies in `offset`: other routes to bounds on the term.

        Knowing `j - i <= -1`, the term `j` is `i` plus something at most -1.
        """
        found = []
        for parts, known in self.relations.items():
            factors = {w // weight for atom, weight in parts if (w := term.weight(atom)) and not w % weight}
            found += [(term.plus(Term(parts, 0), -factor), known.times(factor)) for factor in sorted(factors)]
        if len(term.parts) == 1 and not found:
            return found
        return found + [
            (simpler, offset.plus(more))
            for rest, offset in [(term, _NO_OFFSET), *found]
            for simpler, more in _without_extremes(rest)
        ]

    def narrow(self, term: Term, allowed: Range) -> Facts | None:
        """These facts and also that `term` lies in `allowed`, or None if that cannot be."""
        return _Narrowing().term(self, term, allowed)

    def assume(self, truth: Term, holds: bool) -> Facts | None:
        return self.narrow(truth, exactly(int(holds)))


def sum_range(term: Term, of_atom: Callable[[Atom], Range]) -> Range:
    """The term's range if its atoms varied independently."""
    if atom := term.atom:
        return of_atom(atom)
    low = high = term.const
    for atom, weight in term.parts:
        least, most, _ = of_atom(atom)
        if weight < 0:
            least, most = most, least
        low += least * weight
        high += most * weight
    return Range(low, high)


def _without_extremes(term: Term) -> list[tuple[Term, Range]]:
    """Bounds from putting an operand for each min and max, where that cancels: `min(i + 4, n) - i <= 4`."""
    extremes = [(atom, weight) for atom, weight in term.parts if atom.op in ("min", "max")]
    if len(term.parts) < 2 or not 0 < len(extremes) <= 3:
        return []
    found = []
    for upper in (True, False):
        usable = [atom for atom, weight in extremes if ((atom.op == "min") == (weight > 0)) == upper]
        for operands in itertools.product(*(atom.args for atom in usable)):
            rest = term
            for atom, operand in zip(usable, operands, strict=True):
                rest = rest.replacing(atom, operand)
            if len(rest.parts) < len(term.parts) + sum(len(operand.parts) - 1 for operand in operands):
                found.append((rest, Range(-INF, 0) if upper else Range(0, INF)))
    return found


def either(paths: Iterable[Facts | None]) -> Facts | None:
    """What holds whichever of the paths was taken."""
    result = None
    for facts in paths:
        if facts is None or facts is result:
            continue
        result = facts if result is None else _common(result, facts)
    return result


def _common(a: Facts, b: Facts) -> Facts:
    return Facts(
        {atom: known.hull(b.atoms[atom]) for atom, known in a.atoms.items() if atom in b.atoms},
        {sum_: known.hull(b.relations[sum_]) for sum_, known in a.relations.items() if sum_ in b.relations},
    )


def _both(a: Facts, b: Facts) -> Facts | None:
    atoms = a.atoms | {atom: known.meet(a.of_atom(atom)) for atom, known in b.atoms.items()}
    relations = a.relations | {sum_: r.meet(a.relations.get(sum_, r)) for sum_, r in b.relations.items()}
    if any(known.empty for known in (*atoms.values(), *relations.values())):
        return None
    return Facts(atoms, relations)


class _Narrowing:
    """Adds one fact, and what follows from it through the definitions of the atoms."""

    def __init__(self) -> None:
        self._steps_left = _NARROWING_STEPS

    def term(self, facts: Facts | None, term: Term, allowed: Range) -> Facts | None:
        if facts is None:
            return None
        known = facts.range(term)
        if known.meet(allowed).empty:
            return None
        self._steps_left -= 1
        if known.within(allowed) or self._steps_left < 0:
            return facts
        if atom := term.atom:
            return self._atom(facts, atom, allowed)
        if len(term.parts) > 1:
            facts = _with_relation(facts, term, allowed)
        for atom, weight in term.parts:
            others = sum_range(term.plus(atom.term, -weight), facts.of_atom)
            facts = self._atom(facts, atom, allowed.plus(others.times(-1)).divided(weight))
            if facts is None:
                break
        return facts

    def _atom(self, facts: Facts, atom: Atom, allowed: Range) -> Facts | None:
        known = facts.of_atom(atom)
        narrowed = known.meet(allowed)
        if narrowed.empty:
            return None
        if narrowed == known:
            return facts
        facts = Facts(facts.atoms | {atom: narrowed}, facts.relations)
        if atom.bounds == TRUTH and atom.type.kind != "f":
            return self._truth(facts, atom, bool(narrowed.low))
        if atom.op in ("floordiv", "mod") and not atom.args[1].parts and atom.args[1].const > 0:
            return self._division(facts, atom, narrowed)
        return facts

    def _truth(self, facts: Facts, atom: Atom, holds: bool) -> Facts | None:
        args, value = atom.args, exactly(int(holds))
        match atom.op:
            case "le0":
                return self.term(facts, args[0], Range(-INF, 0) if holds else Range(1, INF))
            case "eq0" if holds:
                return self.term(facts, args[0], exactly(0))
            case "eq0":
                known = facts.range(args[0])
                return self.term(facts, args[0], Range(known.low or 1, known.high or -1))
            case "and" | "or" if all(facts.range(arg).within(TRUTH) for arg in args):
                if holds == (atom.op == "and"):
                    return self.term(self.term(facts, args[0], value), args[1], value)
                return either(self.term(facts, arg, value) for arg in args)
            case "choice":
                return either(
                    self.term(_both(facts, path), arg, value)
                    for arg, path in zip(args, atom.paths, strict=True)
                )
            case "float_lt" | "float_le":
                return self._float_order(facts, args[0], args[1], holds)
        return facts

    def _float_order(self, facts: Facts, a: Term, b: Term, holds: bool) -> Facts | None:
        left, right = facts.range(a), facts.range(b)
        if holds:
            return self.term(self.term(facts, a, Range(-INF, right.high)), b, Range(left.low, INF))
        # A NaN fails every comparison, so failing says nothing about an operand whose partner may be NaN.
        narrowed = facts if right.nan else self.term(facts, a, Range(right.low, INF, True))
        return narrowed if left.nan else self.term(narrowed, b, Range(-INF, left.high, True))

    def _division(self, facts: Facts, atom: Atom, value: Range) -> Facts | None:
        if atom.type.kind == "f":
            return facts
        dividend, size = atom.args[0], atom.args[1].const
        if atom.op == "floordiv":
            return self.term(facts, dividend, Range(value.low * size, value.high * size + size - 1))
        # `(unsigned) (x - 1) < w` rules out the period that x = 0 falls in.
        known = facts.range(dividend)
        first = -((value.high - known.low) // size)
        last = (known.high - value.low) // size
        return self.term(facts, dividend, Range(first * size + value.low, last * size + value.high))


def _with_relation(facts: Facts, term: Term, allowed: Range) -> Facts:
    factor = gcd(*(weight for _, weight in term.parts)) * (1 if term.parts[0][1] > 0 else -1)
    parts = tuple((atom, weight // factor) for atom, weight in term.parts)
    allowed = allowed.plus(exactly(-term.const)).divided(factor)
    relations = dict(facts.relations)
    relations[parts] = allowed.meet(relations.pop(parts, allowed))
    return Facts(facts.atoms, dict(list(relations.items())[-_MAX_RELATIONS:]))
