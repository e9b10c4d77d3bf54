"""Lowering statements, and inlining calls."""

from dataclasses import dataclass, field
from itertools import pairwise

from anysize.compiler.frontend.c import syntax
from anysize.compiler.frontend.c.ctype import Void, slots
from anysize.compiler.frontend.c.emitter import Emitter, ends_in_exit
from anysize.compiler.frontend.c.expressions import Expressions
from anysize.compiler.frontend.c.limits import unrunnable
from anysize.compiler.frontend.c.loops import emit_loop, leave_unless
from anysize.compiler.frontend.c.memory import Place
from anysize.compiler.frontend.c.numbers import calc, negation
from anysize.compiler.frontend.c.storage import Facts, Pointer, Value
from anysize.compiler.frontend.c.syntax import Statement
from anysize.compiler.ir.build import FALSE, TRUE, const, op
from anysize.compiler.ir.nodes import Assign, Body, Const, Expr, If, Loop, Stmt, Var
from anysize.compiler.ir.types import BOOL, I32
from anysize.errors import KernelError, refusal


@dataclass(frozen=True, slots=True)
class _Jump:
    """How a `goto` gets to its label: it leaves a block, having said where to resume if it goes back."""

    block: str
    resume: tuple[Var, Expr] | None = None


@dataclass(slots=True)
class _Frame:
    """Where the jumps of one inlined function lead."""

    returns: str
    result: Place | None = None
    breaks: list[str] = field(default_factory=list)
    continues: list[str] = field(default_factory=list)
    gotos: dict[str, _Jump] = field(default_factory=dict)


class Lowering(Expressions):
    def __init__(self, out: Emitter, facts: Facts) -> None:
        super().__init__(out, facts)
        self._frame = _Frame(out.name("kernel"))

    def kernel(self, function: syntax.Function, arguments: list[Value]) -> Body:
        self._bind(function, arguments)
        self.run(function.body)
        return self.out.block(self._frame.returns, self.out.body)

    def inline(self, call: syntax.Call, function: syntax.Function, arguments: list[Value]) -> Value:
        out = self.out
        if any(outer.function is function for outer in self.calls):
            raise unrunnable(
                out.at, f"'{function.name}' calls itself, which OpenCL C forbids", "Write it as a loop."
            )
        if len(arguments) != len(function.parameters):
            raise out.refuse(f"'{function.name}' takes {len(function.parameters)} arguments")
        frame = _Frame(out.name(function.name))
        if not isinstance(call.type, Void):
            frame.result = Place.of(self.scratch(call, function.name).start, call.type)
        outer = self.calls, self._frame
        self.calls, self._frame = (*self.calls, call), frame
        self._bind(function, arguments)
        value = self._function_body(function.body, frame)
        self.calls, self._frame = outer
        return value

    def _bind(self, function: syntax.Function, arguments: list[Value]) -> None:
        for parameter, value in zip(function.parameters, arguments, strict=True):
            offsets = (slot.offset for slot in slots(parameter.type))
            self.memory.initialise(self.storage(parameter), dict(zip(offsets, value, strict=True)))

    def _function_body(self, body: list[Statement], frame: _Frame) -> Value:
        match body:
            case [*before, syntax.Return(value=syntax.Expression() as last)] if not _has_jumps(before):
                # With one way out, the value stays an expression, which analysis and constants see through.
                self.run(before)
                return self.value(last)
        with self.out.aside() as lowered:
            self.run(body)
        self.out.extend(self.out.block(frame.returns, lowered))
        return self.memory.read(frame.result) if frame.result else ()

    def run(self, body: list[Statement]) -> None:
        if any(isinstance(statement, syntax.Label) for statement in body):
            self._labelled(body)
            return
        for statement in body:
            outer = self.out.enter(statement.at)
            self._statement(statement)
            self.out.leave(outer)

    def _lowered(self, body: list[Statement]) -> list[Stmt]:
        with self.out.aside() as lowered:
            self.run(body)
        return lowered

    def _statement(self, statement: Statement) -> None:
        out, frame = self.out, self._frame
        match statement:
            case syntax.Evaluate():
                self.discard(statement.expression)
            case syntax.Declare(variable=variable):
                if variable.initial and not variable.is_static:
                    self.memory.initialise(self.storage(variable), self.pieces(variable.initial))
            case syntax.Compound():
                self.run(statement.body)
            case syntax.Branch():
                self._branch(statement)
            case syntax.Repeat():
                self._repeat(statement)
            case syntax.Switch():
                self._switch(statement)
            case syntax.Break():
                out.emit(out.exit(frame.breaks[-1]))
            case syntax.Continue():
                out.emit(out.exit(frame.continues[-1]))
            case syntax.Return():
                value = self.value(statement.value) if statement.value else ()
                if frame.result and value:
                    self.memory.write(frame.result, value)
                out.emit(out.exit(frame.returns))
            case syntax.Goto() if statement.label in frame.gotos:
                jump = frame.gotos[statement.label]
                if jump.resume:
                    out.assign(*jump.resume)
                out.emit(out.exit(jump.block))
            case syntax.Goto():
                raise _jump_inwards(statement)
            case _:
                raise AssertionError(statement)

    def _branch(self, branch: syntax.Branch) -> None:
        condition = self.condition(branch.condition)
        if isinstance(condition, Const):
            self.run(branch.then if condition.value else branch.otherwise)
        else:
            self.out.branch(condition, self._lowered(branch.then), self._lowered(branch.otherwise))

    def _repeat(self, loop: syntax.Repeat) -> None:
        out, frame = self.out, self._frame
        end, again = out.name("break"), out.name("continue")
        frame.breaks.append(end)
        frame.continues.append(again)
        with out.aside() as body:
            out.extend(out.block(again, self._lowered(loop.body)))
            if loop.step:
                self.discard(loop.step)
        frame.breaks.pop()
        frame.continues.pop()
        with out.aside() as test:
            condition = self.condition(loop.condition) if loop.condition else TRUE
        if loop.tests_first:
            emit_loop(out, end, test, condition, tuple(body))
            return
        with out.aside() as once:
            out.extend([*body, *test, *leave_unless(out, condition, end)])
        # `do { ... } while (0)` in a macro is no loop at all.
        out.extend(out.block(end, once if condition == FALSE else [Loop(tuple(once), out.at)]))

    def _switch(self, switch: syntax.Switch) -> None:
        """A flat run of `If`s, however many cases there are. One that falls through sets a flag."""
        out = self.out
        (subject,) = self.memory.hold(self.value(switch.subject), "switch")
        assert not isinstance(subject, Pointer)
        cases = [each for each in switch.body if isinstance(each, syntax.Case)]
        for inner in _nested(switch.body, into_switches=False):
            if isinstance(inner, syntax.Case) and inner not in cases:
                raise _jump_inwards(inner)
        end, falling = out.name("break"), Var(out.name("falling"), BOOL)
        self._frame.breaks.append(end)
        with out.aside() as lowered:
            out.assign(falling, FALSE)
            may_fall = False
            for marks, statements in _sections(switch.body):
                entered = out.small(
                    op("or", self._matches(subject, marks, cases), falling if may_fall else FALSE)
                )
                body = [] if entered == FALSE else self._lowered(statements)
                may_fall = entered != FALSE and not ends_in_exit(body)
                out.branch(entered, [*body, Assign(falling, TRUE, out.at)] if may_fall else body)
        self._frame.breaks.pop()
        out.extend(out.block(end, lowered))

    def _matches(self, subject: Expr, marks: list[syntax.Case], every: list[syntax.Case]) -> Expr:
        is_default = any(mark.values is None for mark in marks)
        found: Expr = FALSE
        for case in [each for each in every if each not in marks] if is_default else marks:
            first, last = case.values or (0, 0)
            within = op("and", calc("ge", subject, first), calc("le", subject, last))
            found = self.out.small(op("or", found, calc("eq", subject, first) if first == last else within))
        return negation(found) if is_default else found

    def _labelled(self, body: list[Statement]) -> None:
        """Each label ends a block that starts where `body` does. A jump back goes round a loop, and then
        forwards again."""
        out, gotos = self.out, self._frame.gotos
        labels = {i: each.name for i, each in enumerate(body) if isinstance(each, syntax.Label)}
        blocks = {name: out.name(name) for name in labels.values()}
        again, resume = out.name("again"), Var(out.name("resume"), I32)
        revisited = {i: name for i, name in labels.items() if name in _goto_labels(body[i:])}
        gotos.update({name: _Jump(block) for name, block in blocks.items()})
        lowered: list[Stmt] = [
            If(calc("eq", resume, i + 1), (out.exit(blocks[name]),), (), out.at)
            for i, name in revisited.items()
        ]
        outer = out.enter(out.at)
        for start, stop in pairwise([-1, *labels, len(body)]):
            if start in labels:
                out.enter(body[start].at)
                lowered = list(out.block(blocks[labels[start]], lowered))
                gotos[labels[start]] = _Jump(again, (resume, const(start + 1, I32)))
            lowered += self._lowered(body[start + 1 : stop])
        for name in labels.values():
            del gotos[name]
            out.leave(outer)
        out.leave(outer)
        if revisited:
            done = out.name("done")
            out.assign(resume, const(0, I32))
            with out.aside() as turn:
                out.extend([*lowered, out.exit(done)])
            lowered = list(out.block(done, [Loop(out.block(again, turn), out.at)]))
        out.extend(lowered)


def _sections(body: list[Statement]) -> list[tuple[list[syntax.Case], list[Statement]]]:
    sections: list[tuple[list[syntax.Case], list[Statement]]] = [([], [])]
    for statement in body:
        if not isinstance(statement, syntax.Case):
            sections[-1][1].append(statement)
        elif sections[-1][1]:
            sections.append(([statement], []))
        else:
            sections[-1][0].append(statement)
    return sections


def _nested(body: list[Statement], into_switches: bool = True) -> list[Statement]:
    found, pending = [], list(body)
    while pending:
        found.append(statement := pending.pop())
        if isinstance(statement, syntax.Branch):
            pending += [*statement.then, *statement.otherwise]
        elif isinstance(statement, syntax.Compound | syntax.Repeat):
            pending += statement.body
        elif isinstance(statement, syntax.Switch):
            pending += statement.body if into_switches else []
    return found


def _has_jumps(body: list[Statement]) -> bool:
    return any(isinstance(each, syntax.Return | syntax.Goto) for each in _nested(body))


def _jump_inwards(statement: Statement) -> KernelError:
    return refusal(
        statement.at,
        "this jumps into the middle of another statement",
        "Move the label out to the block that holds the jump, or to one around it.",
    )


def _goto_labels(body: list[Statement]) -> set[str]:
    return {each.label for each in _nested(body) if isinstance(each, syntax.Goto)}
