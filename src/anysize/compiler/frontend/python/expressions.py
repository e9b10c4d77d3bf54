"""Translating expressions. This is the first layer of `calls.Translator`."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.frontend.python import attributes, operators, sequences, syntax
from anysize.compiler.frontend.python.arrays import buffers, elements, folds, records, slicing
from anysize.compiler.frontend.python.captures import MISSING, Captures
from anysize.compiler.frontend.python.conversions import (
    constant_integer,
    constant_text,
    convert,
    pinned_value,
    select,
    truth,
    unify,
)
from anysize.compiler.frontend.python.emitter import Emitter, LimitError, NotConstantError
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Bound,
    Keywords,
    Records,
    Scalar,
    Slice,
    Static,
    Tuple,
    Unusable,
    Value,
    Vector,
    constant_of,
    describe,
)
from anysize.compiler.frontend.python.variables import Scope
from anysize.compiler.ir.nodes import Assign, Const, Expr, If
from anysize.compiler.ir.types import Type

MAX_DEPTH = 200

Thunk = Callable[[], Value]


class Expressions(ABC):
    def __init__(self, emit: Emitter, captures: Captures, scope: Scope) -> None:
        self.emit = emit
        self.captures = captures
        self.scope = scope
        # Inside one of our own functions, errors go on pointing at the user's call.
        self.in_library = False
        self._depth = 0
        self._captured: dict[int, tuple[object, Value]] = {}

    @abstractmethod
    def call(self, node: ast.Call) -> Value: ...

    @abstractmethod
    def comprehend(self, node: ast.GeneratorExp | ast.ListComp) -> Tuple: ...

    @abstractmethod
    def nested_function(self, node: ast.Lambda | ast.FunctionDef) -> Value: ...

    @abstractmethod
    def invoke(
        self, node: ast.expr, callee: Value, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value: ...

    def point_at(self, node: ast.stmt | ast.expr) -> None:
        if not self.in_library:
            self.emit.node = node

    def evaluate(self, node: ast.expr, *, discarded: bool = False) -> Value:
        outer = self.emit.node
        self.point_at(node)
        self.emit.spend()
        self._depth += 1
        if self._depth > MAX_DEPTH:
            problem = f"this expression nests deeper than the limit of {MAX_DEPTH}"
            raise self.emit.refuse(problem, "Split it over several statements.", LimitError)
        value = self._evaluate(node) if discarded else self.usable(self._evaluate(node))
        self._depth -= 1
        self.emit.node = outer
        return value

    def usable(self, value: Value) -> Value:
        if isinstance(value, Unusable):
            if value.remedy:
                value.remedy()
            raise self.emit.refuse(value.problem, value.cure)
        return value

    def iterable(self, node: ast.expr) -> Value:
        """`evaluate`, where the value is used up at once, so that a list or a generator can be a tuple."""
        if isinstance(node, ast.List):
            return Tuple(self.each(node.elts, as_iterables=True))
        if isinstance(node, ast.Tuple) and any(isinstance(item, ast.List) for item in node.elts):
            return Tuple(self.each(node.elts, as_iterables=True))
        return (
            self.comprehend(node)
            if isinstance(node, ast.GeneratorExp | ast.ListComp)
            else self.evaluate(node)
        )

    def each(self, nodes: Sequence[ast.expr], *, as_iterables: bool = False) -> tuple[Value, ...]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values.extend(sequences.index_items(self.emit, self.iterable(node.value)))
                operators.require_short(self.emit, len(values))
            else:
                values.append(self.iterable(node) if as_iterables else self.evaluate(node))
        return tuple(values)

    def condition(self, node: ast.expr) -> Expr:
        """The truth of an expression. The operands of `and` and `or` need no common type here."""
        if isinstance(node, ast.BoolOp):
            tests = [partial(self._condition_as_value, operand) for operand in node.values]
            return truth(self.emit, self.short_circuit(isinstance(node.op, ast.And), tests))
        value, outer = self.evaluate(node), self.emit.node
        self.point_at(node)
        result = truth(self.emit, value)
        self.emit.node = outer
        return result

    def short_circuit(self, is_and: bool, operands: Sequence[Thunk]) -> Value:
        result = operands[0]()
        for operand in operands[1:]:
            result = self.and_then(result, operand) if is_and else self.or_else(result, operand)
        return result

    def and_then(self, first: Value, second: Thunk) -> Value:
        return self.choose(truth(self.emit, first), second, lambda: first)

    def or_else(self, first: Value, second: Thunk) -> Value:
        return self.choose(truth(self.emit, first), lambda: first, second)

    def choose(self, condition: Expr, if_true: Thunk, if_false: Thunk) -> Value:
        """Evaluate one of two expressions. If neither touches memory or can fail, both may run."""
        emit = self.emit
        if isinstance(condition, Const):
            return if_true() if condition.value else if_false()
        with emit.nested() as then:
            a = if_true()
        with emit.nested() as otherwise:
            b = if_false()
        if buffers.needs_copies((a, b)):
            with emit.nested() as loading:
                a = buffers.copied(emit, a)
            with emit.nested() as other_loading:
                b = buffers.copied(emit, b)
            then += loading
            otherwise += other_loading
        if all(isinstance(stmt, Assign) for stmt in then + otherwise):
            emit.body.extend(then + otherwise)
            return select(emit, condition, a, b)

        def keep(x: Scalar, y: Scalar, type: Type) -> Scalar:
            target = emit.temporary(type)
            for body, value in ((then, x), (otherwise, y)):
                body.append(Assign(target, convert(emit, value, type), emit.at))
            return Scalar(target, x.weak)

        result = unify(emit, a, b, keep)
        emit.add(If(condition, tuple(then), tuple(otherwise), emit.at))
        return result

    def capture(self, thing: object, name: str) -> Value:
        if id(thing) not in self._captured:
            self._captured[id(thing)] = thing, attributes.captured(self.emit, thing, name)
        return self._captured[id(thing)][1]

    def subscript(self, owner: Value, index: ast.expr, name: str) -> Value:
        emit = self.emit
        if isinstance(owner, AnyArray):
            return slicing.subscript(emit, owner, self.index(index))
        if isinstance(owner, Records):
            return records.subscript(emit, owner, self.index(index))
        if isinstance(owner, Pixels):
            raise emit.refuse(f"{name} is an image, and cannot be indexed", "Use az.read and az.write.")
        if isinstance(owner, Static) and type(owner.value) is dict:
            return self._look_up(owner.value, self.evaluate(index), name)
        if isinstance(owner, Static) and isinstance(owner.value, Keywords):
            key = constant_text(emit, self.evaluate(index), "a keyword")
            missing = Unusable(f"{name} has no key {key!r}", "Pass it in the call.")
            return owner.value.values.get(key, missing)
        if isinstance(owner, Static):
            cure = "Pass an array, or use a tuple of constants."
            raise emit.refuse(f"{name} is {describe(owner)}, and cannot be indexed", cure)
        if isinstance(owner, Scalar) and not sequences.is_of_grid(owner):
            raise emit.refuse(f"{name} is {describe(owner)}, and cannot be indexed", "Pass an array for it.")
        items = sequences.index_items(emit, owner)
        if isinstance(owner, Tuple) and isinstance(index, ast.Constant) and index.value in owner.fields:
            return items[owner.fields.index(index.value)]
        if isinstance(index, ast.Slice):
            chosen = tuple(items[self._slice(index)])
            return Vector(chosen) if isinstance(owner, Vector) and len(chosen) > 1 else Tuple(chosen)  # type: ignore[arg-type]
        return sequences.item_at(emit, items, self.evaluate(index), name)

    def index(self, node: ast.expr) -> Value:
        """The subscript of an array, in which a list is an array of indices."""
        if isinstance(node, ast.Tuple) and not any(isinstance(item, ast.Starred) for item in node.elts):
            return Tuple(tuple(map(self.index, node.elts)))
        return (
            elements.as_array(self.emit, self.iterable(node))
            if isinstance(node, ast.List)
            else self.evaluate(node)
        )

    def binary(self, node: ast.expr, symbol: str, a: Value, b: Value) -> Value:
        for owner, other, prefix in ((a, b, "__"), (b, a, "__r")):
            name = f"{prefix}{syntax.METHODS[symbol]}__"
            if isinstance(owner, Tuple) and (method := attributes.method(self.captures, owner, name)):
                return self.invoke(node, method, [other], {})
        return (
            folds.matrix_product(self.emit, a, b)
            if symbol == "@"
            else elements.binary(self.emit, symbol, a, b)
        )

    def _attribute(self, node: ast.Attribute, owner: Value) -> Value:
        value = attributes.attribute(self.emit, self.captures, owner, node.attr)
        return self.invoke(node, value, [], {}) if isinstance(value, Bound) and value.is_property else value

    def _unary(self, node: ast.expr, symbol: str, value: Value) -> Value:
        if (
            symbol == "-"
            and isinstance(value, Tuple)
            and (method := attributes.method(self.captures, value, "__neg__"))
        ):
            return self.invoke(node, method, [], {})
        if symbol == "~" and isinstance(value, AnyArray):  # on an array it has NumPy's meaning alone
            return self.invoke(node, Static(np.invert), [value], {})
        return elements.elementwise(self.emit, partial(operators.unary, self.emit, symbol), value)

    def _evaluate(self, node: ast.expr) -> Value:
        emit = self.emit
        match node:
            case ast.Constant(constant):
                return attributes.captured(emit, constant, "the constant")
            case ast.Name(name):
                return self._name(name)
            case ast.Tuple(items):
                return Tuple(self.each(items))
            case ast.Attribute(owner):
                return self._attribute(node, self.evaluate(owner))
            case ast.Slice(start, stop, step):
                return Slice(*(self.evaluate(part) if part else NONE for part in (start, stop, step)))
            case ast.Lambda():
                return self.nested_function(node)
            case ast.Subscript(owner, index):
                return self.subscript(self.iterable(owner), index, _spelling(owner))
            case ast.BinOp(left, op, right):
                return self.binary(node, syntax.SYMBOLS[type(op)], self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(ast.Not(), operand):
                return Scalar(emit.op("not", self.condition(operand)))
            case ast.UnaryOp(op, operand):
                return self._unary(node, syntax.SYMBOLS[type(op)], self.evaluate(operand))
            case ast.BoolOp(op, operands):
                thunks = [partial(self.evaluate, operand) for operand in operands]
                return self.short_circuit(isinstance(op, ast.And), thunks)
            case ast.Compare():
                return self._compare(self.evaluate(node.left), node.ops, node.comparators)
            case ast.IfExp(test, if_true, if_false):
                condition = self.condition(test)
                return self.choose(
                    condition, partial(self.evaluate, if_true), partial(self.evaluate, if_false)
                )
            case ast.Call():
                return self.call(node)
        raise syntax.unsupported(emit, node)

    def _condition_as_value(self, node: ast.expr) -> Value:
        return Scalar(self.condition(node))

    def _name(self, name: str) -> Value:
        if (local := self.scope.lookup(name)) is not None:
            return local
        thing = self.captures.name(self.scope.function, name)
        if thing is MISSING:
            raise self.emit.refuse(f"'{name}' is not defined", "Define or import it before the launch.")
        return self.capture(thing, name)

    def _compare(self, left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr]) -> Value:
        is_search = isinstance(ops[0], ast.In | ast.NotIn)
        if is_search and isinstance(rest[0], ast.Set):
            right: Value = Tuple(self.each(rest[0].elts))
        else:
            right = self.iterable(rest[0]) if is_search else self.evaluate(rest[0])
        if len(ops) == 1:
            return self._compared(syntax.SYMBOLS[type(ops[0])], left, right)
        right = pinned_value(self.emit, right)
        first = self._compared(syntax.SYMBOLS[type(ops[0])], left, right)
        return self.and_then(first, lambda: self._compare(right, ops[1:], rest[1:]))

    def _compared(self, symbol: str, a: Value, b: Value) -> Value:
        emit = self.emit
        if symbol not in ("in", "not in") or not isinstance(b, AnyArray):
            return elements.compare(emit, symbol, a, b)
        equal = elements.as_array(emit, elements.compare(emit, "==" if symbol == "in" else "!=", a, b))
        return folds.reduced(emit, "any" if symbol == "in" else "all", equal, range(len(equal.shape)))

    def _slice(self, node: ast.Slice) -> slice:
        start, stop, step = (
            part and constant_integer(self.emit, self.evaluate(part), "a bound of a slice")
            for part in (node.lower, node.upper, node.step)
        )
        if step == 0:
            raise self.emit.refuse("the step of a slice cannot be zero", "Leave it out, for a step of 1.")
        return slice(start, stop, step)

    def _look_up(self, mapping: dict[object, object], key: Value, name: str) -> Value:
        known = key.value if isinstance(key, Static) and key.value.__hash__ is not None else constant_of(key)
        if known is None and key != Static(None):
            problem = f"a key of the dict {name} must be a constant"
            raise self.emit.refuse(problem, "For a look-up at run time, use a tuple.", NotConstantError)
        found = self.captures.item(mapping, known)
        if found is MISSING:
            raise self.emit.refuse(f"{name} has no key {known!r}", "Add it before the launch.")
        return self.capture(found, str(known))


def _spelling(node: ast.expr) -> str:
    """How a message names the thing that is indexed."""
    if isinstance(node, ast.Name | ast.Attribute):
        return f"'{node.id if isinstance(node, ast.Name) else node.attr}'"
    return _spelling(node.value) if isinstance(node, ast.Subscript) else "this value"
