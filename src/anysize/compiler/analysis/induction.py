"""What an integer variable holds at the top of a loop: guessed from a trial walk, then proven by induction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from anysize.compiler.analysis.algebra import unknown
from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.ranges import NOTHING, Range, exactly, type_range
from anysize.compiler.analysis.terms import Atom, Term
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Assign, Body, Const, Op, Var
from anysize.compiler.ir.types import Type, is_integer

# In the trial a variable stays this close to its first value, so that stepping it does not seem to wrap.
_TRIAL_REACH = 2**20
_MAX_CHOICES = 6


def carried_variables(body: Body) -> list[Var]:
    """The integers that the body reads before it assigns them."""
    read: set[str] = set()
    carried: dict[Var, bool] = {}
    for stmt in walk.statements(body):
        read |= walk.variables(*walk.operands(stmt))
        if (var := walk.target(stmt)) and is_integer(var.type):
            carried.setdefault(var, var.name in read)
    return [var for var, is_carried in carried.items() if is_carried]


def last_trips(body: Body, variables: Mapping[str, Term]) -> list[int]:
    """Guesses at the number of the last trip, for a loop that counts a known number down by one."""
    for stmt in body:
        if (
            isinstance(stmt, Assign)
            and isinstance(change := stmt.value, Op)
            and isinstance(change.args[-1], Const)
        ):
            first = variables.get(stmt.target.name)
            is_decrement = (change.name, change.args[-1].value) in (("sub", 1), ("add", -1))
            if is_decrement and is_integer(change.type) and first and not first.parts and first.const > 0:
                return [first.const, first.const - 1]
    return []


@dataclass(frozen=True, slots=True)
class Guess:
    """ "trial": nothing yet. "moves": each trip adds something in `bounds`. "stays": it stays in `bounds`."""

    kind: Literal["trial", "moves", "stays"]
    type: Type
    first: Term
    start: Range
    bounds: Range = NOTHING
    failures: int = 0

    def at_top(self, trip: Atom) -> Term:
        if self.kind == "trial":
            near = self.start.plus(Range(-_TRIAL_REACH, _TRIAL_REACH))
            return unknown(near.meet(type_range(self.type)))
        if self.kind == "stays":
            return unknown(self.bounds)
        if self.bounds.single:
            return self.first.plus(trip.term, self.bounds.low)
        low, high, _ = self.bounds.hull(exactly(0))
        return self.first.plus(unknown(Range(low * trip.bounds.high, high * trip.bounds.high)))

    def revised(self, top: Term, bottom: Term | None, facts: Facts) -> "Guess | None":
        """A better guess, or None if the walk from `top` to `bottom` proves this one."""
        end = type_range(self.type) if bottom is None else facts.range(bottom).meet(type_range(self.type))
        change = None if bottom is None else _change(bottom.minus(top), facts, _MAX_CHOICES)
        if self.kind == "trial":
            adds = bottom is not None and change and _adds_to(bottom, top, _MAX_CHOICES)
            return self._next("moves", change) if adds and change else self._next("stays", self.start)
        if self.kind == "moves":
            return None if change and change.within(self.bounds) else self._next("stays", self.start)
        if end.within(self.bounds):
            return None
        return self._next("stays", self._wider(end), self.failures + 1)

    def resumed(self, earlier: "Guess | None") -> "Guess":
        """In place of a trial: what was proven when the loop was last met, but for bounds that came from outside it."""
        if earlier is None:
            return self
        if earlier.kind == "moves":
            is_own = earlier.bounds.single or earlier.bounds.within(Range(-1, 1))
            return self._next("moves", earlier.bounds) if is_own else self
        (low, high, _), limits = earlier.bounds, type_range(self.type)
        has_fallen = low < earlier.start.low and low in (0, limits.low)
        has_risen = high > earlier.start.high and high == limits.high
        if not (has_fallen or has_risen):
            return self._next("stays", self.start)
        low = min(low, self.start.low) if has_fallen else self.start.low
        return self._next("stays", Range(low, high if has_risen else self.start.high))

    def _next(self, kind: Literal["moves", "stays"], bounds: Range, failures: int = 0) -> "Guess":
        return Guess(kind, self.type, self.first, self.start, bounds, failures)

    def _wider(self, end: Range) -> Range:
        low, high, _ = self.bounds
        limits = type_range(self.type)
        if end.low < low:
            low = 0 if end.low >= 0 else end.low if self.failures < 1 else limits.low
        if end.high > high:
            high = end.high if self.failures < 1 else limits.high
        return Range(low, high)


def _first_choice(term: Term) -> Atom | None:
    return next((atom for atom, _ in reversed(term.parts) if atom.op == "choice"), None)


def _change(difference: Term, facts: Facts, budget: int) -> Range:
    """The range of a difference, looking inside choices: `n + 1 if c else n`, less `n`, is 0 or 1."""
    result = facts.range(difference)
    if (atom := _first_choice(difference)) and budget > 0:
        options = NOTHING
        for option in atom.args:
            inner = _change(difference.replacing(atom, option), facts, budget - len(atom.args) + 1)
            options = options.hull(inner)
        result = result.meet(options)
    return result


def _adds_to(bottom: Term, top: Term, budget: int) -> bool:
    if bottom.weight(top.parts[0][0]) == 1:
        return True
    atom = _first_choice(bottom)
    if atom is None or budget <= 0:
        return False
    return all(_adds_to(bottom.replacing(atom, arg), top, budget - len(atom.args) + 1) for arg in atom.args)
