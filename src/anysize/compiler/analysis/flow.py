"""Abstract interpretation of a kernel, for all the work items of a box at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import assert_never

import numpy as np

from anysize.compiler.analysis.algebra import choice, unknown
from anysize.compiler.analysis.facts import Facts, either
from anysize.compiler.analysis.findings import Element, Findings, Notes, Setting, Site
from anysize.compiler.analysis.induction import Guess, carried_variables, last_trips
from anysize.compiler.analysis.narrow import narrow_variables
from anysize.compiler.analysis.precision import narrow_floats
from anysize.compiler.analysis.ranges import INF, Range, hulls, type_range
from anysize.compiler.analysis.terms import Atom, Term
from anysize.compiler.analysis.values import Evaluator, Value
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Barrier,
    Block,
    Body,
    Breakpoint,
    Check,
    Exit,
    Expr,
    Fence,
    For,
    If,
    Load,
    Loop,
    Print,
    Program,
    Stmt,
    Store,
    Update,
)
from anysize.compiler.ir.simplify import drop_dead_code, drop_unread_arrays

# No work item lives to run a `while` loop more often: at one trip a nanosecond this is three days.
_MOST_TRIPS = 2**48
# Guessing walks nested loops again and again. After this many statements, loops are walked once.
_PATIENCE = 30_000
# Well before that, a loop that is met again resumes from its last guesses, so its walks no longer multiply with depth.
_FRESH_GUESSES = 1_000


def analyse(program: Program, setting: Setting, box: Box) -> Findings:
    """Walk the program for the items in `box`, which must not be empty."""
    return _Walker(program, setting, box).run(program.body)


@dataclass(slots=True)
class State:
    """One path. A variable that is absent may hold anything. None in place of a state is no path."""

    variables: dict[str, Term]
    facts: Facts
    stored: frozenset[Element]

    def branch(self, facts: Facts | None) -> "State | None":
        return State(dict(self.variables), facts, self.stored) if facts else None


class _Walker:
    def __init__(self, program: Program, setting: Setting, box: Box) -> None:
        self._program, self._notes = program, Notes()
        self._evaluator = Evaluator(program, setting, box, self._notes)
        self._types = {var.name: var.type for var in walk.assigned(program.body)}
        self._exits: dict[str, list[State]] = {}
        self._trips: tuple[Atom, ...] = ()
        self._full_loops: set[Atom] = set()
        self._proven: dict[tuple[int, str], Guess] = {}  # by the identity of a loop's body, and a variable
        self._walked = self._phase = 0

    def run(self, body: Body) -> Findings:
        body, end = self._nested(body, State(self._evaluator.parameters(), Facts(), frozenset()))
        live, held = drop_unread_arrays(drop_dead_code(body)), hulls(self._notes.held)
        wide = narrow_variables(live, held)
        program, notes = self._program, self._notes

        def narrowed(exact_division: bool) -> Body:
            narrow = narrow_floats(live, program, notes, exact_division)
            return wide if narrow is live else narrow_variables(narrow, held)

        return Findings(
            wide,
            self._notes,
            self._evaluator.items,
            end.stored if end else frozenset(),
            frozenset(self._full_loops),
            self._evaluator.algebra.slack,
            narrowed,
        )

    def _nested(self, body: Body, state: State | None) -> tuple[Body, State | None]:
        out: list[Stmt] = []
        for stmt in body:
            if state is None:
                break
            self._walked += 1
            state = self._statement(stmt, state, out)
        return tuple(out), state

    def _value(self, expr: Expr, state: State, stmt: Stmt) -> Value:
        return self._evaluator.value(expr, state.variables, state.facts, stmt.at)

    def _statement(self, stmt: Stmt, state: State, out: list[Stmt]) -> State | None:
        match stmt:
            case Assign():
                value = self._value(stmt.value, state, stmt)
                state.variables[stmt.target.name] = value.term
                self._notes.held.append((stmt.target, value.range))
                out.append(Assign(stmt.target, value.expr, stmt.at))
            case Load() | Store() | Update():
                out.append(self._access(stmt, state))
            case Check():
                return self._check(stmt, state, out)
            case If():
                return self._branch(stmt, state, out)
            case For():
                return self._counted_loop(stmt, state, out)
            case Loop():
                out.append(Loop(self._open_loop(stmt.body, state), stmt.at))
                return None
            case Block():
                self._exits[stmt.label] = []
                body, end = self._nested(stmt.body, state)
                out.append(replace(stmt, body=body))
                return self._join([end, *self._exits.pop(stmt.label)])
            case Exit():
                self._exits[stmt.label].append(state)
                out.append(stmt)
                return None
            case Barrier():
                self._phase += 1
                self._notes.synchronised += self._trips
                out.append(stmt)
            case Print():
                out.append(walk.with_operands(stmt, lambda expr: self._value(expr, state, stmt).expr))
            case Fence():
                out.append(stmt)
            case Breakpoint():
                pass
            case _:
                assert_never(stmt)
        return state

    def _access(self, stmt: Access, state: State) -> Access:
        index = [self._value(expr, state, stmt) for expr in stmt.index]
        terms, exprs = tuple(value.term for value in index), tuple(value.expr for value in index)
        result: Access
        if isinstance(stmt, Store):
            state.stored |= {(stmt.array.name, terms)}
            stored = self._value(stmt.value, state, stmt)
            value, result = stored.term, replace(stmt, index=exprs, value=stored.expr)
        else:
            value, result = self._fetch(stmt, exprs, state)
        if stmt.array.space == "global":
            site = Site(stmt, terms, value, state.facts, self._walked, self._phase, self._trips)
            self._notes.sites.append(site)
        return result

    def _fetch(self, stmt: Load | Update, index: tuple[Expr, ...], state: State) -> tuple[Term, Access]:
        var = stmt.target if isinstance(stmt, Load) else stmt.old
        state.variables[var.name] = value = unknown(_contents(stmt.array), var.type)
        if isinstance(stmt, Load):
            return value, Load(var, stmt.array, index, stmt.at)
        return value, replace(stmt, index=index, value=self._value(stmt.value, state, stmt).expr)

    def _check(self, stmt: Check, state: State, out: list[Stmt]) -> State | None:
        condition = self._value(stmt.condition, state, stmt)
        if condition.range.low:
            return state
        values = tuple(self._value(expr, state, stmt).expr for expr in stmt.values)
        out.append(replace(stmt, condition=condition.expr, values=values))
        facts = state.facts.assume(condition.term, True)
        if facts is None:
            # The code after a check that always fails is never reached, but C must not fall into it.
            return None
        state.facts = facts
        return state

    def _branch(self, stmt: If, state: State, out: list[Stmt]) -> State | None:
        condition = self._value(stmt.condition, state, stmt)
        taken, skipped = (state.facts.assume(condition.term, holds) for holds in (True, False))
        if not (taken and skipped):
            body, end = self._nested(stmt.then if taken else stmt.otherwise, state)
            out.extend(body)
            return end
        then, after_then = self._nested(stmt.then, state.branch(taken))
        otherwise, after_otherwise = self._nested(stmt.otherwise, state.branch(skipped))
        out.append(If(condition.expr, then, otherwise, stmt.at))
        return self._join([after_then, after_otherwise])

    def _join(self, paths: list[State | None]) -> State | None:
        states = [state for state in paths if state]
        if len(states) < 2:
            return states[0] if states else None
        variables = {}
        for name, term in states[0].variables.items():
            terms = [state.variables.get(name) for state in states]
            if all(other is term for other in terms):
                variables[name] = term
            elif None not in terms:
                options = [(state.variables[name], state.facts) for state in states]
                variables[name] = choice(options, self._types[name])
        facts = either(state.facts for state in states)
        assert facts
        return State(variables, facts, frozenset.intersection(*(state.stored for state in states)))

    def _counted_loop(self, loop: For, state: State, out: list[Stmt]) -> State | None:
        start, stop, step = (self._value(expr, state, loop) for expr in (loop.start, loop.stop, loop.step))
        sign = 1 if step.range.low > 0 else -1 if step.range.high < 0 else 0
        trip, counter, count = _counter(start, stop, step, sign, state.facts)
        if count.high <= 0:
            return state
        facts = state.facts.narrow(counter, start.range.hull(stop.range))
        if facts and sign:
            facts = facts.narrow(stop.term.minus(counter).times(sign), Range(1, INF))
        inside = state.branch(facts)
        if inside is None:
            return state
        inside.variables[loop.counter.name] = counter
        exits_before = sum(map(len, self._exits.values()))
        body, end = self._iterate(loop.body, inside, trip)
        if count.single and not step.term.parts and exits_before == sum(map(len, self._exits.values())):
            self._full_loops.add(trip)
        reach = (
            start.range.hull(stop.range)
            .hull(step.range)
            .hull(stop.range.plus(step.range).plus(Range(-sign, -sign)))
        )
        self._notes.held.append((loop.counter, reach))
        self._notes.counts.append((loop.counter, count))
        direction = sign if reach.within(type_range(loop.counter.type)) else 0
        out.append(For(loop.counter, start.expr, stop.expr, step.expr, body, loop.at, direction))
        return end if count.low > 0 else self._join([state, end])

    def _open_loop(self, body: Body, entry: State) -> Body:
        """`while (n--)` ends only by meeting zero, which no range shows unless a last trip is guessed first."""
        for last in last_trips(body, entry.variables) if self._walked < _PATIENCE else ():
            undo, trip = self._undoer(), Atom("trip", Range(0, last))
            result, end = self._iterate(body, entry, trip)
            if end is None or end.facts.of_atom(trip).high < last:
                return result
            undo()
        return self._iterate(body, entry, Atom("trip", Range(0, _MOST_TRIPS)))[0]

    def _undoer(self) -> Callable[[], None]:
        """What forgets everything that is noted from now on."""
        mark, exits = self._notes.mark(), {label: len(states) for label, states in self._exits.items()}

        def undo() -> None:
            self._notes.undo(mark)
            for label, count in exits.items():
                del self._exits[label][count:]

        return undo

    def _iterate(self, body: Body, entry: State, trip: Atom) -> tuple[Body, State | None]:
        """The body as it is on any trip, and the state at its end."""
        guesses = {
            var.name: Guess("trial", var.type, first, entry.facts.range(first).meet(type_range(var.type)))
            for var in carried_variables(body)
            if (first := entry.variables.get(var.name))
        }
        if self._walked > _FRESH_GUESSES:
            guesses = {name: g.resumed(self._proven.get((id(body), name))) for name, g in guesses.items()}
        changing = {var.name for var in walk.assigned(body)}
        fixed = {name: term for name, term in entry.variables.items() if name not in changing}
        undo = self._undoer()
        outer, self._trips = self._trips, (*self._trips, trip)
        while True:
            if self._walked > _PATIENCE:
                guesses = {}
            tops = {name: guess.at_top(trip) for name, guess in guesses.items()}
            facts = entry.facts
            for name, top in tops.items():
                facts = facts.narrow(top, type_range(guesses[name].type)) or facts
            result, end = self._nested(body, State(fixed | tops, facts, entry.stored))
            revised = _revisions(guesses, tops, end)
            if not revised:
                most = trip.bounds.high if end is None else end.facts.of_atom(trip).high
                self._notes.trips.append((self._trips, most + 1))
                self._trips = outer
                self._proven |= {(id(body), name): guess for name, guess in guesses.items()}
                return result, end
            guesses |= revised
            undo()


def _revisions(guesses: dict[str, Guess], tops: dict[str, Term], end: State | None) -> dict[str, Guess]:
    if end is None:
        # No second trip starts. That is proof enough, since every guess admits the first trip's values.
        return {}
    revised = {name: g.revised(tops[name], end.variables.get(name), end.facts) for name, g in guesses.items()}
    return {name: guess for name, guess in revised.items() if guess}


def _counter(start: Value, stop: Value, step: Value, sign: int, facts: Facts) -> tuple[Atom, Term, Range]:
    """A loop's trip number, its counter, and the range of its count of trips."""
    distance = facts.range(stop.term.minus(start.term))
    if sign:
        low, high, _ = distance.times(sign)
        least_step, most_step, _ = step.range.times(sign)
        count = Range(-(-low // most_step), -(-high // least_step))
    else:
        count = Range(0, max(-distance.low, distance.high))
    trip = Atom("trip", Range(0, count.high - 1))
    if not step.term.parts:
        return trip, start.term.plus(trip.term, step.term.const), count
    return (
        trip,
        start.term.plus(unknown(distance.hull(Range(0, 0)) if not sign else Range(0, high - 1).times(sign))),
        count,
    )


@lru_cache(maxsize=256)
def _contents(array: Array) -> Range:
    """The values that a load from the array can give."""
    table = np.frombuffer(array.values, array.type)
    if array.space != "constant" or not table.size or not np.isfinite(table).all():
        return type_range(array.type)
    return Range(table.min().item() + 0, table.max().item() + 0)
