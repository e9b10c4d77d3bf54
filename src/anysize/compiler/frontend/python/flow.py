"""Branches, loops and jumps, whatever syntax asks for them. The second layer of `calls.Translator`."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from anysize.compiler.frontend.python import sequences
from anysize.compiler.frontend.python.captures import Captures
from anysize.compiler.frontend.python.emitter import Emitter, NotConstantError, Restart
from anysize.compiler.frontend.python.expressions import Expressions
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    AnyArray,
    Range,
    Scalar,
    SmallArray,
    Stream,
    Tuple,
    Unusable,
    Value,
    View,
)
from anysize.compiler.frontend.python.variables import Bindings, Scope, same_form
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Block, Body, Const, Exit, Expr, For, If, Loop
from anysize.compiler.ir.types import I64

# A constant range up to this long is unrolled if its body cannot be translated otherwise.
MAX_UNROLL = 256

Action = Callable[[], None]


@dataclass
class Landing:
    """The end of a stretch of code, and the points that jump to it."""

    label: str
    arrivals: list[Bindings | None] = field(default_factory=list)


@dataclass
class OpenLoop:
    leave: Landing
    next_turn: Landing


class Flow(Expressions):
    def __init__(self, emit: Emitter, captures: Captures, scope: Scope) -> None:
        super().__init__(emit, captures, scope)
        self.loops: list[OpenLoop] = []

    @contextmanager
    def landing(self, stem: str) -> Iterator[Landing]:
        """A `Block` around what is emitted meanwhile, if any of it jumps to the end."""
        emit, start = self.emit, len(self.emit.body)
        landing, at = Landing(emit.fresh(stem)), emit.at
        yield landing
        if landing.arrivals:
            self.scope.resume(self.scope.snapshot(), *landing.arrivals)
            body = _without_last_exit(tuple(emit.body[start:]), landing.label)
            jumps = any(isinstance(s, Exit) and s.label == landing.label for s in walk.statements(body))
            emit.body[start:] = [Block(landing.label, body, at)] if jumps else body

    def jump(self, landing: Landing) -> None:
        self.emit.add(Exit(landing.label, self.emit.at))
        landing.arrivals.append(self.scope.snapshot())
        self.scope.reachable = False

    def branch(self, condition: Expr, then: Action, otherwise: Action = lambda: None) -> None:
        if isinstance(condition, Const):
            (then if condition.value else otherwise)()
            return
        emit, scope, at = self.emit, self.scope, self.emit.at
        before = scope.snapshot()
        with emit.nested() as first:
            then()
        after_first = scope.snapshot()
        scope.resume(before)
        with emit.nested() as second:
            otherwise()
        scope.resume(after_first, scope.snapshot())
        emit.add(If(condition, tuple(first), tuple(second), at))

    def loop_while(self, node: ast.While, names: set[str], body: Action, otherwise: Action) -> None:
        emit, at = self.emit, self.emit.at
        with self.landing("break") as leave:
            with self.landing("done") as done:
                finish = partial(self.jump, done if node.orelse else leave)

                def turn() -> None:
                    self.branch(emit.op("not", self.condition(node.test)), finish)
                    self._turn(leave, body)

                emit.add(Loop(self._repeated(node, names, turn, can_unroll=False), at))
                self.scope.reachable = False
            otherwise()

    def loop_over(
        self,
        node: ast.AST,
        iterable: Value,
        names: set[str],
        body: Callable[[Value], None],
        otherwise: Action,
    ) -> None:
        """Run `body`, which may assign `names`, for each item."""
        with self.landing("break") as leave:
            items = self._items_to_unroll(node, self.scope.detach(iterable, names))
            if items is None:
                self._counted(node, iterable, names, lambda item: self._turn(leave, partial(body, item)))
            for item in items or ():
                self._turn(leave, partial(body, item))
            otherwise()

    def _items_to_unroll(self, node: ast.AST, iterable: Value) -> Iterable[Value] | None:
        emit = self.emit
        if type(iterable) is Tuple:
            return iterable.items
        length = _constant_length(iterable)
        if length is not None and (length == 0 or node in emit.findings.unrolled) and length <= MAX_UNROLL:
            # Each item is read only when its turn comes, since an earlier turn may write it.
            item = sequences.stream(emit, iterable).item
            return (item(Const(k, I64)) for k in range(length) if self.scope.reachable)
        if isinstance(iterable, Range) or (length or 0) > MAX_UNROLL:
            return None
        return sequences.known_items(emit, iterable)

    def _turn(self, leave: Landing, body: Action) -> None:
        if self.scope.reachable:
            with self.landing("continue") as next_turn:
                self.loops.append(OpenLoop(leave, next_turn))
                body()
                self.loops.pop()

    def _counted(
        self, node: ast.AST, iterable: Value, names: set[str], turn: Callable[[Value], None]
    ) -> None:
        emit, at = self.emit, self.emit.at
        counter, length = emit.temporary(I64), _constant_length(iterable)
        item: Callable[[Expr], Value] = Scalar
        if not isinstance(iterable, Range):
            source = sequences.stream(emit, iterable)
            iterable, item = Range(ZERO, source.length, ONE), source.item
        before = self.scope.snapshot()
        can_unroll = length is not None and length <= MAX_UNROLL
        body = self._repeated(node, names, lambda: turn(item(counter)), can_unroll)
        emit.add(For(counter, iterable.start, iterable.stop, iterable.step, body, at))
        self.scope.resume(None if length else before, self.scope.snapshot())

    def _repeated(self, node: ast.AST, names: set[str], turn: Action, can_unroll: bool) -> Body:
        """Translate a loop's body once, in a way that is right for every turn."""
        scope, findings = self.scope, self.emit.findings
        key = scope.key_for(node)
        scope.forget(key, names)
        for (loop, name), spoilt in findings.unstable.items():
            if loop == key:
                scope.bindings[name] = spoilt
        usable: Bindings = {n: v for n, v in scope.bindings.items() if not isinstance(v, Unusable)}
        first = {n: v for n, v in usable.items() if n in names}
        try:
            with self.emit.nested() as body:
                turn()
        except NotConstantError as error:
            if not can_unroll:
                raise
            findings.unrolled.add(node)
            raise Restart from error
        if scope.reachable and (spoilt_names := self._spoilt(usable, names)):
            # Unrolling is for tuples and whole arrays. Vectors can be copied, however many turns there are.
            if can_unroll and not all(_is_about_vectors(usable[n], scope.bindings[n]) for n in spoilt_names):
                findings.unrolled.add(node)
            else:
                findings.unstable.update(((key, name), each) for name, each in spoilt_names.items())
            raise Restart
        for name in sorted(first) if scope.reachable else ():
            scope.carry(key, (name,), first[name], scope.bindings[name])
        return tuple(body)

    def _spoilt(self, at_top: Bindings, names: set[str]) -> dict[str, Unusable]:
        """The variables that the next turn could not use as this one did."""
        found = {}
        for name, top in at_top.items():
            end = self.scope.bindings[name]
            if isinstance(end, Unusable) and (end.is_outdated or (end.remedy and name in names)):
                found[name] = end
            elif name in names and not same_form(top, end):
                found[name] = Unusable(
                    f"'{name}' changes from one turn of the loop to the next in more than its numbers",
                    "Only numbers, and arrays of one shape, can be chosen at run time. "
                    "Keep each other array or tuple in its own variable.",
                    self.scope.buffers.remedy((name,), [top, end]),
                )
        return found


def _is_about_vectors(top: Value, end: Value) -> bool:
    """Whether they differ only in arrays that the kernel has computed, and which have one shape."""
    if isinstance(end, Unusable):
        return end.is_outdated or end.remedy is not None
    if isinstance(top, Tuple) and isinstance(end, Tuple) and len(top.items) == len(end.items):
        return all(
            same_form(*pair) or _is_about_vectors(*pair) for pair in zip(top.items, end.items, strict=True)
        )
    arrays = [each for each in (top, end) if isinstance(each, AnyArray)]
    fixed = {tuple(n for n in each.shape) for each in arrays if all(isinstance(n, Const) for n in each.shape)}
    return len(fixed) < 2 and any(not isinstance(each, View) or each.array.is_value for each in arrays)


def _constant_length(iterable: Value) -> int | None:
    match iterable:
        case Range() if (known := iterable.constant) is not None:
            return sequences.range_length(known)
        case View(shape=(Const(length), *_)) | SmallArray(shape=(Const(length), *_)) | Stream(Const(length)):
            return int(length)
    return None


def _without_last_exit(body: Body, label: str) -> Body:
    """Drop the jumps to the end of `body` that are at its end already."""
    match body[-1:]:
        case (Exit(target),) if target == label:
            return body[:-1]
        case (If() as last,):
            then, otherwise = (_without_last_exit(branch, label) for branch in (last.then, last.otherwise))
            return (*body[:-1], replace(last, then=then, otherwise=otherwise))
    return body
