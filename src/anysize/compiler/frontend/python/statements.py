"""Translating statements. This is the third layer of `calls.Translator`."""

import ast
from collections.abc import Sequence
from functools import partial

from anysize.compiler.frontend.python import attributes, memory, messages, operators, sequences, syntax
from anysize.compiler.frontend.python.arrays import assignment, buffers, records, slicing
from anysize.compiler.frontend.python.captures import Captures
from anysize.compiler.frontend.python.conversions import constant_text, integer, pinned_value, scalar, select
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.flow import Flow, Landing
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Records,
    Scalar,
    Static,
    Tuple,
    Value,
    Vector,
    View,
    describe,
)
from anysize.compiler.frontend.python.variables import RESULT, Scope, assigned_names
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Expr, Store, Update


class Statements(Flow):
    def __init__(self, emit: Emitter, captures: Captures, scope: Scope) -> None:
        super().__init__(emit, captures, scope)
        self._returns: list[Landing] = []
        emit.before_write = self._before_write

    def _before_write(self, place: View) -> None:
        scopes = [self.scope]
        while caller := scopes[-1].caller:
            scopes.append(caller)
        buffers.before_write(self.emit, place, [scope.bindings for scope in scopes])

    def function_body(self, definition: ast.FunctionDef | ast.Lambda) -> Value:
        """Translate a function whose parameters are bound, and give what it returns."""
        if isinstance(definition, ast.Lambda):
            return self.evaluate(definition.body, discarded=True)
        *leading, last = definition.body
        with self.landing("return") as end:
            self._returns.append(end)
            self.block(leading)
            if self.scope.reachable and isinstance(last, ast.Return) and last.value and not end.arrivals:
                self._returns.pop()
                return self.evaluate(last.value, discarded=True)
            self.block([last])
            if self.scope.reachable:
                self.scope.assign(RESULT, NONE)
            self._returns.pop()
        return self.scope.bindings.get(RESULT, NONE)

    def block(self, nodes: Sequence[ast.stmt]) -> None:
        outer = self.emit.node
        for node in nodes:
            if self.scope.reachable:
                self.point_at(node)
                self.emit.spend()
                self._statement(node)
        self.emit.node = outer

    def assign(self, target: ast.expr, value: Value) -> None:
        outer = self.emit.node
        self.point_at(target)
        match target:
            case ast.Name(name):
                self.scope.assign(name, value)
            case ast.Tuple(targets) | ast.List(targets):
                value = self.scope.detach(value, assigned_names([target], lanes=True))
                pairs = self.unpacked(targets, value)
                items = self.scope.buffers.released(
                    Tuple(tuple(item for _, item in pairs)), assigned_names([target])
                )
                for (inner, _), item in zip(pairs, slicing.items_of(items), strict=True):
                    self.assign(inner, item)
            case ast.Subscript() | ast.Attribute():
                self._assign_part(target, self.evaluate(target.value), value)
            case _:
                raise syntax.unsupported(self.emit, target)
        self.emit.node = outer

    def unpacked(self, targets: Sequence[ast.expr], value: Value) -> list[tuple[ast.expr, Value]]:
        star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is None:
            return list(zip(targets, sequences.unpack(self.emit, value, len(targets)), strict=True))
        found = Tuple(tuple(sequences.index_items(self.emit, value)))
        items = list(sequences.unpack(self.emit, found, max(len(found.items), len(targets) - 1)))
        gathered = slice(star, star + len(items) - len(targets) + 1)
        items[gathered] = [Tuple(tuple(items[gathered]))]
        plain = [target.value if isinstance(target, ast.Starred) else target for target in targets]
        return list(zip(plain, items, strict=True))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                self.evaluate(value, discarded=True)
            case ast.Assign(targets, value):
                self._assignment(targets, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assignment([target], value)
            case ast.AugAssign(target, op, value):
                self._augment(target, syntax.SYMBOLS[type(op)], value)
            case ast.If(test, then, otherwise):
                self.branch(self.condition(test), partial(self.block, then), partial(self.block, otherwise))
            case ast.For():
                self._for(node)
            case ast.While(_, body, otherwise):
                names = assigned_names(body, lanes=True)
                self.loop_while(node, names, partial(self.block, body), partial(self.block, otherwise))
            case ast.Break():
                self.jump(self.loops[-1].leave)
            case ast.Continue():
                self.jump(self.loops[-1].next_turn)
            case ast.Return(result):
                self.scope.assign(RESULT, self.evaluate(result, discarded=True) if result else NONE)
                self.jump(self._returns[-1])
            case ast.Assert(test, message):
                self._assert(test, message)
            case ast.FunctionDef(name, decorator_list=[]):
                self.scope.assign(name, self.nested_function(node))
            case ast.Raise():
                self._raise(node)
            case _:
                raise syntax.unsupported(self.emit, node)

    def _assignment(self, targets: Sequence[ast.expr], node: ast.expr) -> None:
        self.emit.name_for_array = targets[0].id if isinstance(targets[0], ast.Name) else ""
        value = self.iterable(node) if not isinstance(targets[0], ast.Name) else self.evaluate(node)
        if len(targets) > 1:
            value = self.scope.detach(pinned_value(self.emit, value), assigned_names(targets, lanes=True))
        for target in targets:
            self.assign(target, value)
            if isinstance(value, AnyArray) and isinstance(
                target, ast.Name
            ):  # `a = b = np.zeros(3)` is one array
                value = self.scope.bindings[target.id]

    def _assign_part(self, target: ast.Subscript | ast.Attribute, owner: Value, value: Value) -> None:
        emit = self.emit
        if isinstance(owner, Records):
            records.assign(emit, self._part_of(owner, target), value)
        elif isinstance(owner, AnyArray):
            assignment.assign_part(emit, owner, self._index_of(owner, target), value)
        elif isinstance(owner, Vector) and isinstance(target.value, ast.Name):
            if target.value.id not in self.scope.names:
                raise emit.refuse("only a local vector can be changed", "Copy it to a variable first.")
            self.scope.assign(target.value.id, Vector(self._with_lanes(owner, target, value)))
        else:
            name = f"'{target.value.id}' is" if isinstance(target.value, ast.Name) else "this is"
            cure = "Assign to a variable or to an element of an array argument."
            if isinstance(owner, Tuple):
                cure = "Make it an array, with np.array()."
            if isinstance(owner, Tuple) and owner.kind and isinstance(target, ast.Attribute):
                old, field = ast.unparse(target.value), f"{target.attr}=..."
                call = f"{old}._replace(" if issubclass(owner.kind, tuple) else f"dataclasses.replace({old}, "
                cure = f"Write {old} = {call}{field})."
            raise emit.refuse(f"{name} {describe(owner)}, which a kernel cannot change", cure)

    def _part_of(self, owner: Records, target: ast.Subscript | ast.Attribute) -> Records | View:
        index = self.index(target.slice) if isinstance(target, ast.Subscript) else Static(target.attr)
        return records.part(self.emit, owner, index)

    def _index_of(self, owner: AnyArray, target: ast.Subscript | ast.Attribute) -> Value:
        if isinstance(target, ast.Subscript):
            return self.index(target.slice)
        return attributes.component(self.emit, owner, target.attr)

    def _with_lanes(
        self, vector: Vector, target: ast.Subscript | ast.Attribute, value: Value
    ) -> tuple[Scalar, ...]:
        emit, lanes = self.emit, list(vector.lanes)
        if isinstance(target, ast.Subscript):
            index = emit.pin(integer(emit, self.evaluate(target.slice), "an index"))
            chosen = memory.checked(emit, index, build.const(len(lanes)), "a vector")
            new = pinned_value(emit, scalar(emit, value))
            tests = (emit.op("eq", chosen, build.const(k)) for k in range(len(lanes)))
            return tuple(
                scalar(emit, select(emit, hit, new, old)) for hit, old in zip(tests, lanes, strict=True)
            )
        attributes.attribute(emit, self.captures, vector, target.attr)  # refuses a bad selector
        positions = attributes.swizzle(target.attr, len(lanes))
        items = [value] if len(positions) == 1 else sequences.unpack(emit, value, len(positions))
        for position, item in zip(positions, items, strict=True):
            lanes[position] = scalar(emit, item)
        return tuple(lanes)

    def _augment(self, target: ast.expr, symbol: str, operand: ast.expr) -> None:
        emit = self.emit
        owner = self.evaluate(target.value) if isinstance(target, ast.Subscript | ast.Attribute) else None
        if isinstance(owner, AnyArray) and isinstance(target, ast.Subscript | ast.Attribute):
            index = self._index_of(owner, target)
            if slicing.index_array(index):
                assignment.assign_part(emit, owner, index, self.evaluate(operand), symbol)
            else:
                self._augment_in_place(
                    slicing.part(emit, assignment.in_memory(emit, owner), index), symbol, operand
                )
        elif isinstance(owner, Records) and isinstance(target, ast.Subscript | ast.Attribute):
            if not isinstance(place := self._part_of(owner, target), View):
                raise emit.refuse(f"{symbol}= does not work on a whole record", "Update each of its fields.")
            self._augment_in_place(place, symbol, operand)
        elif isinstance(old := self.evaluate(target), AnyArray):
            self._augment_in_place(old, symbol, operand)
        else:
            self.assign(target, self.binary(target, symbol, old, self.evaluate(operand)))

    def _augment_in_place(self, array: AnyArray, symbol: str, operand: ast.expr) -> None:
        emit, place = self.emit, assignment.in_memory(self.emit, array)
        if symbol == "@":
            assignment.assign(emit, place, self.binary(operand, symbol, place, self.evaluate(operand)))
            return
        with emit.nested() as computing:
            value = self.evaluate(operand)
        writes = (s for s in walk.statements(tuple(computing)) if isinstance(s, Store | Update))
        if not place.shape and any(write.array == place.array for write in writes):
            # Python reads the element before the operand has its effect on the array.
            old = memory.load(emit, place)
            emit.body.extend(computing)
            memory.store(emit, place, operators.binary(emit, symbol, old, value))
        else:
            emit.body.extend(computing)
            assignment.assign(emit, place, value, symbol)

    def _for(self, node: ast.For) -> None:
        def turn(item: Value) -> None:
            self.assign(node.target, item)
            self.block(node.body)

        names = assigned_names([node.target, *node.body], lanes=True)
        iterable = self.scope.buffers.released(self.looped_over(node.iter), assigned_names(node.body))
        self.loop_over(node, iterable, names, turn, partial(self.block, node.orelse))

    def looped_over(self, node: ast.expr) -> Value:
        value = self.iterable(node)
        if isinstance(value, Scalar) and not sequences.is_of_grid(value):
            self.point_at(node)
            raise self.emit.refuse(f"{describe(value)} has no items to loop over", "Write range() around it.")
        return sequences.as_sequence(value)

    def _raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        named = call.func if call else node.exc
        value = self.evaluate(named) if named else NONE
        error = value.value if isinstance(value, Static) else None
        is_error = isinstance(error, type) and issubclass(error, Exception) and _takes_a_message(error)
        if not is_error or node.cause or (call and (call.keywords or len(call.args) > 1)):
            raise self.emit.refuse(
                "a kernel cannot raise this", 'Write raise ValueError("a constant message").'
            )
        assert isinstance(error, type)
        message, values = self._message(call.args[0] if call and call.args else None, "raised by the kernel")
        self.emit.check(build.FALSE, error, message, *values)
        self.scope.reachable = False

    def _assert(self, test: ast.expr, node: ast.expr | None) -> None:
        emit, condition = self.emit, self.condition(test)
        with emit.nested() as failing:
            message, values = self._message(node, "assertion failed")
            emit.check(build.FALSE, AssertionError, message, *values)
        if len(failing) == 1:
            emit.check(condition, AssertionError, message, *values)
        else:  # the message's values are computed only on failure
            self.branch(condition, lambda: None, lambda: emit.add(*failing))

    def _message(self, node: ast.expr | None, default: str) -> tuple[str, list[Expr]]:
        """A template for a `Check`, and its values."""
        if isinstance(node, ast.JoinedStr):
            return messages.template(self.emit, self.pieces(node))
        return messages.escaped(
            constant_text(self.emit, self.evaluate(node), "the message") if node else default
        ), []

    def pieces(self, node: ast.JoinedStr) -> list[tuple[Value, str]]:
        """Each value of an f-string, with its format."""
        return [self._piece(part) for part in node.values]

    def _piece(self, node: ast.expr) -> tuple[Value, str]:
        if not isinstance(node, ast.FormattedValue):
            return self.evaluate(node), ""
        pieces = node.format_spec.values if isinstance(node.format_spec, ast.JoinedStr) else []
        spec = "".join(constant_text(self.emit, self.evaluate(piece), "a format") for piece in pieces)
        return self.evaluate(node.value), spec


def _takes_a_message(error: type[Exception]) -> bool:
    try:
        error("")
    except Exception:
        return False
    return True
