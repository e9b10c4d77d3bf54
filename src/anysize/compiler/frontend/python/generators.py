"""Generator expressions, and `sum` and its like over them. The fourth layer of `calls.Translator`."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from anysize.compiler.frontend.python import arithmetic, operators, sequences
from anysize.compiler.frontend.python.arrays import elements
from anysize.compiler.frontend.python.conversions import pinned_value, select, truth
from anysize.compiler.frontend.python.emitter import NotConstantError, Restart
from anysize.compiler.frontend.python.expressions import Thunk
from anysize.compiler.frontend.python.flow import MAX_UNROLL
from anysize.compiler.frontend.python.statements import Statements
from anysize.compiler.frontend.python.values import Range, Scalar, Tuple, Value, number
from anysize.compiler.frontend.python.variables import Scope, assigned_names
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const

Comprehension = ast.GeneratorExp | ast.ListComp

# The hidden variables of a reduction that loops at run time.
_TOTAL, _STARTED = "total.", "started."


class Generators(Statements):
    def comprehend(self, node: Comprehension) -> Tuple:
        items: list[Value] = []
        with self._inner_scope(node):
            self._unrolled(node.generators, lambda: items.append(self.evaluate(node.elt)))
        operators.require_short(self.emit, len(items))
        return Tuple(tuple(items))

    def reduce(self, name: str, node: ast.expr, start: Value | None) -> Value:
        """`sum`, `prod`, `min`, `max`, `any` or `all` of an iterable. `start` is None for `min` and `max`."""
        if node in self.emit.findings.looped:
            return self._reduce_at_run_time(name, node, start)
        total = start

        def include(item: Thunk) -> None:
            nonlocal total
            total = item() if total is None else self._combine(name, total, item)

        if isinstance(node, Comprehension):
            with self._inner_scope(node):
                self._unrolled(node.generators, partial(include, partial(self.evaluate, node.elt)), node)
        else:
            for item in self._items(self.looped_over(node), node):
                include(partial(_itself, item))
        if total is None:
            raise self.emit.refuse(f"{name}() of nothing has no value", "Give it at least one item.")
        return total

    def _combine(self, name: str, total: Value, item: Thunk) -> Value:
        emit = self.emit
        if name in ("any", "all"):
            return (self.or_else if name == "any" else self.and_then)(
                total, lambda: Scalar(truth(emit, item()))
            )
        if name in ("min", "max"):
            return operators.lanewise(emit, partial(arithmetic.extreme, emit, name), total, item())
        return elements.binary(emit, "+" if name == "sum" else "*", total, item())

    @contextmanager
    def _inner_scope(self, node: ast.expr) -> Iterator[Scope]:
        outer = self.scope
        self.scope = Scope(self.emit, outer.key_for(node), outer.function, set(), outer)
        yield self.scope
        self.scope = outer

    def _items(self, iterable: Value, reduction: ast.expr | None) -> Sequence[Value]:
        is_long = (
            isinstance(iterable, Range) and sequences.range_length(iterable.constant or range(0)) > MAX_UNROLL
        )
        items = None if reduction and is_long else sequences.known_items(self.emit, iterable)
        if items is None and reduction:
            raise self._needs_a_loop(reduction)
        return sequences.items_of(self.emit, iterable) if items is None else items

    def _needs_a_loop(self, reduction: ast.expr) -> Restart:
        self.emit.findings.looped.add(reduction)
        return Restart()

    def _unrolled(
        self,
        clauses: Sequence[ast.comprehension],
        body: Callable[[], None],
        reduction: ast.expr | None = None,
    ) -> None:
        if not clauses:
            body()
            return
        for item in self._items(self.looped_over(clauses[0].iter), reduction):
            self._bind(clauses[0].target, item)
            if all(self._passes(test, reduction) for test in clauses[0].ifs):
                self._unrolled(clauses[1:], body, reduction)

    def _passes(self, test: ast.expr, reduction: ast.expr | None) -> bool:
        condition = self.condition(test)
        if isinstance(condition, Const):
            return bool(condition.value)
        if reduction:
            raise self._needs_a_loop(reduction)
        self.point_at(test)
        problem = "the length of a tuple cannot depend on a condition that is known only at run time"
        raise self.emit.refuse(problem, "Use a for statement with an if inside.", NotConstantError)

    def _bind(self, target: ast.expr, value: Value) -> None:
        """Name a value without storing it: earlier items of the tuple being built still mention theirs."""
        self.emit.spend()
        if isinstance(target, ast.Name):
            self.scope.names.add(target.id)
            self.scope.bindings[target.id] = pinned_value(self.emit, value)
        elif isinstance(target, ast.Tuple | ast.List):
            for inner, item in self.unpacked(target.elts, value):
                self._bind(inner, item)
        else:
            raise self.emit.refuse("a generator cannot assign to this", "Use a plain name after `for`.")

    def _reduce_at_run_time(self, name: str, node: ast.expr, start: Value | None) -> Value:
        emit = self.emit
        with self._inner_scope(node) as scope, self.landing("decided") as decided:
            # False joins every type without changing it.
            scope.assign(_TOTAL, number(False) if start is None else start)
            scope.assign(_STARTED, number(start is not None))

            def include(item: Value) -> None:
                if name in ("any", "all"):
                    is_decisive = truth(emit, item) if name == "any" else emit.op("not", truth(emit, item))
                    self.branch(is_decisive, decide)
                    return
                item = pinned_value(emit, item)
                total = self._combine(name, self.usable(scope.bindings[_TOTAL]), lambda: item)
                if start is None:
                    total = select(emit, truth(emit, scope.bindings[_STARTED]), total, item)
                scope.assign(_TOTAL, total)
                scope.assign(_STARTED, number(True))

            def decide() -> None:
                scope.assign(_TOTAL, number(name == "any"))
                self.jump(decided)

            if isinstance(node, Comprehension):
                self._nested_loops(node.generators, lambda: include(self.evaluate(node.elt)))
            else:
                self.loop_over(node, self.looped_over(node), {_TOTAL, _STARTED}, include, lambda: None)
        if start is None:
            emit.check(truth(emit, scope.bindings[_STARTED]), ValueError, f"{name}() of an empty sequence")
        return self.usable(scope.bindings[_TOTAL])

    def _nested_loops(self, clauses: Sequence[ast.comprehension], body: Callable[[], None]) -> None:
        if not clauses:
            body()
            return
        clause = clauses[0]

        def filtered(tests: Sequence[ast.expr]) -> None:
            if tests:
                self.branch(self.condition(tests[0]), partial(filtered, tests[1:]))
            else:
                self._nested_loops(clauses[1:], body)

        def turn(item: Value) -> None:
            self.scope.names |= assigned_names([clause.target])
            self.assign(clause.target, item)
            filtered(clause.ifs)

        names = {_TOTAL, _STARTED} | assigned_names(inner.target for inner in clauses)
        self.loop_over(clause, self.looped_over(clause.iter), names, turn, lambda: None)


def _itself(value: Value) -> Value:
    return value


STARTS: dict[str, Value | None] = {
    "sum": number(0),
    "prod": number(1),
    "min": None,
    "max": None,
    "any": Scalar(build.FALSE),
    "all": Scalar(build.TRUE),
}
