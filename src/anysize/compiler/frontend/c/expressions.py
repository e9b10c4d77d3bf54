"""Lowering expressions: each gives its value as scalars, and emits the statements that must come first."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from anysize.compiler.frontend.c import library, numbers, pointers, syntax
from anysize.compiler.frontend.c.ctype import CType, Numeric, Opaque, PointerTo, Slot, Void, slots
from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.memory import Memory, Place
from anysize.compiler.frontend.c.numbers import calc, choose, convert, lane_mask, negation, top_bit, truth
from anysize.compiler.frontend.c.storage import Facts, Leaf, Pointer, Storage, Value
from anysize.compiler.frontend.c.syntax import Expression, Space
from anysize.compiler.ir.build import cast, const, op
from anysize.compiler.ir.nodes import Const, Expr, Var
from anysize.compiler.ir.types import BOOL, I8, I32, I64, Type


class Expressions(ABC):
    def __init__(self, out: Emitter, facts: Facts) -> None:
        self.out = out
        self.facts = facts
        self.memory = Memory(out, facts)
        # The calls that are being inlined, outermost first. With a node, they name one object.
        self.calls: tuple[syntax.Call, ...] = ()
        self._ready: set[syntax.Variable] = set()

    @abstractmethod
    def inline(self, call: syntax.Call, function: syntax.Function, arguments: list[Value]) -> Value: ...

    @abstractmethod
    def run(self, body: list[syntax.Statement]) -> None: ...

    def storage(self, variable: syntax.Variable) -> Storage:
        key = variable if variable.is_static else (self.calls, variable)
        storage = self.facts.storage(key, variable.name or "unnamed", variable.type, variable.space)
        if variable.is_static and variable not in self._ready:
            self._ready.add(variable)
            if variable.space != "local":
                self._initialise_static(variable, storage)
        return storage

    def _initialise_static(self, variable: syntax.Variable, storage: Storage) -> None:
        with self.out.aside() as needed:
            self.memory.initialise(storage, self.pieces(variable.initial) if variable.initial else {})
        if needed:
            raise self.out.refuse(
                f"the initialiser of '{variable.name}' is not a constant that can be computed here",
                "Write its values as literals.",
            )

    def scratch(self, node: Expression, name: str, space: Space = "private") -> Storage:
        """The nameless object that holds the value of `node`."""
        return self.facts.storage((self.calls, node, name), name, node.type, space)

    def pieces(self, node: Expression) -> dict[int, Leaf]:
        """The scalars that an initialiser sets, by their offsets."""
        if isinstance(node, syntax.Text):
            return {i: const(byte, I8) for i, byte in enumerate(node.value[: node.type.size])}
        if not isinstance(node, syntax.Braces):
            return {slot.offset: leaf for slot, leaf in zip(slots(node.type), self.value(node), strict=True)}
        found: dict[int, Leaf] = {}
        marks: dict[int, int] = {}
        for start, entry in node.entries:
            for offset, leaf in self.pieces(entry).items():
                found[start + offset], marks[start + offset] = leaf, len(self.out.body)
        for offset in sorted(marks, key=marks.__getitem__, reverse=True):
            (found[offset],) = self._as_it_was((found[offset],), marks[offset])
        return found

    def value(self, node: Expression) -> Value:
        outer = self.out.enter(node.at)
        self._require_usable(node.type)
        value = tuple(pointers.each_part(leaf, self.out.small) for leaf in self._value(node))
        self.out.leave(outer)
        return value

    def values(self, nodes: Sequence[Expression]) -> list[Value]:
        """Left to right, each as it was before the next was evaluated."""
        marked = [(self.value(node), len(self.out.body)) for node in nodes]
        return [self._as_it_was(value, mark) for value, mark in reversed(marked)][::-1]

    def condition(self, node: Expression) -> Expr:
        return _is_true(self.value(node)[0])

    def discard(self, node: Expression) -> None:
        outer = self.out.enter(node.at)
        match node:
            case syntax.Assignment():
                self._assignment(node, is_used=False)
            case syntax.Increment():
                self._increment(node, is_used=False)
            case syntax.Binary(operator=","):
                for part in _comma_parts(node):
                    self.discard(part)
            case _:
                self.value(node)
        self.out.leave(outer)

    def _require_usable(self, type: CType) -> None:
        if isinstance(type, Opaque):
            raise library.unsupported_type(self.out.at, type)

    def _as_it_was(self, value: Value, mark: int) -> Value:
        if mark == len(self.out.body):
            return value
        return tuple(pointers.each_part(leaf, lambda part: self.out.as_it_was(part, mark)) for leaf in value)

    def _value(self, node: Expression) -> Value:
        match node:
            case syntax.Constant():
                return (const(node.value, _dtype(node.type)),)
            case syntax.Swizzle() if not _is_lvalue(node):
                lanes = (*self.value(node.vector), const(0, _dtype(node.type)))
                return tuple(lanes[lane] for lane in node.lanes)
            case syntax.Name() | syntax.Dereference() | syntax.Member() | syntax.Swizzle():
                return self.memory.read(self._place(node))
            case syntax.Braces() | syntax.Text():
                return self.memory.gather(self.pieces(node), slots(node.type))
            case syntax.AddressOf():
                return (self._address(node.operand),)
            case syntax.Cast():
                return self._cast(self.value(node.operand), node.operand.type, node.type)
            case syntax.Reinterpret():
                return self.memory.gather(self.pieces(node.operand), slots(node.type))
            case syntax.Unary():
                return tuple(_unary(node, leaf) for leaf in self.value(node.operand))
            case syntax.Binary():
                return self._chain(node)
            case syntax.Assignment():
                return self._assignment(node, is_used=True)
            case syntax.Increment():
                return self._increment(node, is_used=True)
            case syntax.Conditional():
                return self._conditional(node)
            case syntax.Call():
                return self._call(node)
            case syntax.StatementValue(body=[*before, syntax.Evaluate() as last]):
                self.run(before)
                return self._cast(self.value(last.expression), last.expression.type, node.type)
            case syntax.StatementValue():
                self.run(node.body)
                return ()
        raise AssertionError(node)

    def _address(self, node: Expression) -> Pointer:
        match node:
            case syntax.Name():
                return self.storage(node.variable).start
            case syntax.Dereference():
                (pointer,) = self.value(node.pointer)
                assert isinstance(pointer, Pointer)
                return pointer
            case syntax.Member():
                return self._address(node.record).plus(const(node.offset), 1)
            case syntax.Swizzle() if node.lanes == tuple(range(node.lanes[0], node.lanes[-1] + 1)):
                return self._address(node.vector).plus(const(node.lanes[0]), _dtype(node.type).itemsize)
        storage = self.scratch(node, "literal")
        self.memory.initialise(storage, self.pieces(node))
        return storage.start

    def _place(self, node: Expression) -> Place:
        self._require_usable(node.type)
        if not isinstance(node, syntax.Swizzle):
            return Place.of(self._address(node), node.type)
        whole, dtype = self._place(node.vector), _dtype(node.type)
        # `.hi` and `.odd` of a vector of three name a fourth lane, which is its padding.
        lanes = [*whole.slots, Slot(whole.slots[-1].offset + dtype.itemsize, dtype)]
        return Place(whole.pointer, [lanes[lane] for lane in node.lanes])

    def _cast(self, value: Value, source: CType, target: CType) -> Value:
        match source, target, value:
            case _, Void(), _:
                return ()
            case PointerTo(), Numeric(dtype), (Pointer() as pointer,):
                number = _is_true(pointer) if dtype == BOOL else pointers.to_integer(pointer, self.facts)
                return (convert(number, dtype),)
            case Numeric(), PointerTo(), _:
                return (pointers.from_integer(_numbers(value)[0], self.facts),)
            case Numeric(_, 1), Numeric(dtype, lanes), _:
                lane = convert(_numbers(value)[0], dtype)
                return (lane,) if lanes == 1 else (self.out.hold(lane),) * lanes
            case Numeric(), Numeric(), _:  # between vectors, only the bits can be kept
                offsets = (slot.offset for slot in slots(source))
                return self.memory.gather(dict(zip(offsets, value, strict=True)), slots(target))
        if source == target or (isinstance(source, PointerTo) and isinstance(target, PointerTo)):
            return value
        raise self.out.refuse(
            f"cannot convert a {source.name} to a {target.name}", "Set its members instead."
        )

    def _chain(self, node: syntax.Binary) -> Value:
        # `a + b + c + ...` leans left, and may be far longer than recursion allows.
        chain = [node]
        while isinstance(left := chain[-1].left, syntax.Binary):
            chain.append(left)
        value = self.value(chain[-1].left)
        for link in reversed(chain):
            self.out.at = link.at
            self._require_usable(link.type)
            value = tuple(pointers.each_part(leaf, self.out.small) for leaf in self._binary(link, value))
        return value

    def _binary(self, node: syntax.Binary, left: Value) -> Value:
        if node.operator == ",":
            return self.value(node.right)
        if node.operator in ("&&", "||") and _lanes(node.type) == 1:
            return (cast(self._short_circuit(node, _is_true(left[0])), _dtype(node.type)),)
        mark = len(self.out.body)
        right = self.value(node.right)
        left = self._as_it_was(left, mark)
        if isinstance(node.left.type, PointerTo) or isinstance(node.right.type, PointerTo):
            return (self._on_pointers(node, left[0], right[0]),)
        return _lanewise(node.operator, left, right, node.type)

    def _on_pointers(self, node: syntax.Binary, left: Leaf, right: Leaf) -> Leaf:
        if node.operator in numbers.COMPARISONS:
            first, second = (
                leaf if isinstance(leaf, Pointer) else pointers.from_integer(leaf, self.facts)
                for leaf in (left, right)
            )
            return cast(pointers.compare(node.operator, first, second), _dtype(node.type))
        if isinstance(left, Pointer) and isinstance(right, Pointer):
            return pointers.difference(left, right, _stride(node.left.type))
        pointer, count = (left, right) if isinstance(left, Pointer) else (right, left)
        return _moved(pointer, node.type, node.operator, count)

    def _short_circuit(self, node: syntax.Binary, left: Expr) -> Expr:
        out, is_and = self.out, node.operator == "&&"
        if isinstance(left, Const):
            return self.condition(node.right) if left.value == is_and else left
        with out.aside() as needed:
            right = self.condition(node.right)
        if out.is_pure(needed):
            out.extend(needed)
            return op("and" if is_and else "or", left, right)
        result = Var(out.name("test"), BOOL)
        with out.aside() as evaluated:
            out.extend(needed)
            out.assign(result, right)
        with out.aside() as skipped:
            out.assign(result, const(not is_and, BOOL))
        out.branch(left, *((evaluated, skipped) if is_and else (skipped, evaluated)))
        return result

    def _conditional(self, node: syntax.Conditional) -> Value:
        out = self.out
        if _lanes(node.condition.type) > 1 and node.then:
            masks, then, otherwise = map(_numbers, self.values([node.condition, node.then, node.otherwise]))
            return tuple(map(choose, map(top_bit, masks), then, otherwise))
        tested = self.value(node.condition) if node.then else self.memory.hold(self.value(node.condition))
        condition = _is_true(tested[0])

        def arm(chosen: Expression | None) -> Value:
            value = self.value(chosen) if chosen else tested
            return self._cast(value, (chosen or node.condition).type, node.type)

        if isinstance(condition, Const):
            return arm(node.then if condition.value else node.otherwise)
        with out.aside() as first:
            if_true = arm(node.then)
        with out.aside() as second:
            if_false = arm(node.otherwise)
        if out.is_pure(first + second):
            out.extend(first + second)
            condition = out.hold(condition) if len(if_true) > 1 else condition
            return tuple(_either(condition, a, b) for a, b in zip(if_true, if_false, strict=True))
        result = Place.of(self.scratch(node, "choice").start, node.type)
        for body, value in ((first, if_true), (second, if_false)):
            with out.aside() as finish:
                self.memory.write(result, value)
            body += finish
        out.branch(condition, first, second)
        return self.memory.read(result)

    def _assignment(self, node: syntax.Assignment, is_used: bool) -> Value:
        value = self.value(node.value)  # the right side first, as clang has it
        mark = len(self.out.body)
        place = self._place(node.target)
        value = self._as_it_was(value, mark)
        if node.operator:
            place = self._held(place)
            value = self._combined(node, self.memory.read(place), value)
        else:
            value = self._cast(value, node.value.type, node.type)
        value = self.memory.hold(value) if is_used else value
        self.memory.write(place, value)
        return value

    def _combined(self, node: syntax.Assignment, old: Value, operand: Value) -> Value:
        if isinstance(old[0], Pointer):
            return (_moved(old[0], node.type, node.operator, operand[0]),)
        if isinstance(operand[0], Pointer):
            raise self.out.refuse("this adds a pointer to an integer variable", "Cast the pointer to size_t.")
        # clang has already converted the right side to the type that the operator works in.
        own, lanes = _dtype(node.type), _lanes(node.type)
        working = own if node.operator in numbers.SHIFTS else _dtype(node.value.type)
        working = I32 if lanes == 1 and working.itemsize < 4 else working
        left, right = (tuple(convert(each, working) for each in _numbers(side)) for side in (old, operand))
        results = _numbers(_lanewise(node.operator, left, right, Numeric(working, lanes)))
        return tuple(convert(result, own) for result in results)

    def _increment(self, node: syntax.Increment, is_used: bool) -> Value:
        place = self._held(self._place(node.operand))
        old = self.memory.read(place)
        kept = self.memory.hold(old) if is_used else ()
        self.memory.write(place, tuple(_stepped(leaf, node) for leaf in old))
        return kept if node.is_postfix else tuple(_stepped(leaf, node) for leaf in kept)

    def _held(self, place: Place) -> Place:
        return replace(
            place, pointer=replace(place.pointer, offset=self.out.hold(place.pointer.offset, "offset"))
        )

    def _call(self, node: syntax.Call) -> Value:
        if node.function is not None:
            return self.inline(node, node.function, self.values(node.arguments))
        library.require_known(node)
        return library.call(self.memory, node, self.values(node.arguments))


def _dtype(type: CType) -> Type:
    assert isinstance(type, Numeric), type
    return type.dtype


def _lanes(type: CType) -> int:
    return type.lanes if isinstance(type, Numeric) else 1


def _stride(type: CType) -> int:
    assert isinstance(type, PointerTo), type
    return type.target.size


def _numbers(value: Value) -> list[Expr]:
    found = [leaf for leaf in value if not isinstance(leaf, Pointer)]
    assert len(found) == len(value), value
    return found


def _comma_parts(node: Expression) -> list[Expression]:
    parts = []
    while isinstance(node, syntax.Binary) and node.operator == ",":
        parts.append(node.right)
        node = node.left
    return [node, *reversed(parts)]


def _is_lvalue(node: Expression) -> bool:
    while isinstance(node, syntax.Swizzle):
        node = node.vector
    return isinstance(node, syntax.Name | syntax.Dereference | syntax.Member)


def _is_true(leaf: Leaf) -> Expr:
    return pointers.is_not_null(leaf) if isinstance(leaf, Pointer) else truth(leaf)


def _as_result(condition: Expr, type: CType) -> Expr:
    return cast(condition, _dtype(type)) if _lanes(type) == 1 else lane_mask(condition, _dtype(type))


def _unary(node: syntax.Unary, leaf: Leaf) -> Expr:
    if node.operator == "!":
        return _as_result(negation(_is_true(leaf)), node.type)
    return op("neg" if node.operator == "-" else "not", *_numbers((leaf,)))


def _lanewise(operator: str, left: Value, right: Value, type: CType) -> Value:
    lanes = _lanes(type)
    results: list[Expr] = []
    for a, b in zip(*(_numbers(side * (lanes // len(side))) for side in (left, right)), strict=True):
        if operator in ("&&", "||"):
            result = op("and" if operator == "&&" else "or", truth(a), truth(b))
        else:
            result = numbers.operate(operator, a, b)
        results.append(_as_result(result, type) if result.type == BOOL else result)
    return tuple(results)


def _moved(pointer: Leaf, type: CType, operator: str, count: Leaf) -> Pointer:
    assert isinstance(pointer, Pointer) and not isinstance(count, Pointer)
    return pointer.plus(convert(count, I64), _stride(type) * (-1 if operator == "-" else 1))


def _stepped(leaf: Leaf, node: syntax.Increment) -> Leaf:
    if isinstance(leaf, Pointer):
        return leaf.plus(const(node.by), _stride(node.type))
    number = convert(leaf, I32) if leaf.type.itemsize < 4 else leaf
    return convert(calc("add" if node.by > 0 else "sub", number, 1), leaf.type)


def _either(condition: Expr, first: Leaf, second: Leaf) -> Leaf:
    if isinstance(first, Pointer) and isinstance(second, Pointer):
        return pointers.either(condition, first, second)
    return choose(condition, *_numbers((first, second)))
