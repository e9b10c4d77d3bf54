"""Reading and writing through pointers, whether the object is kept in variables or in an array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anysize.compiler.frontend.c import pointers
from anysize.compiler.frontend.c.arrays import Arrays
from anysize.compiler.frontend.c.ctype import CType, Slot, slots
from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.numbers import extract
from anysize.compiler.frontend.c.storage import (
    NULL,
    ZERO,
    Facts,
    Leaf,
    Pointer,
    PointerVariable,
    Storage,
    Value,
    number_of,
)
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import FALSE, const, op
from anysize.compiler.ir.nodes import Const, Expr, Op, Var
from anysize.compiler.ir.types import I32, I64, U64, Type

_WIDEST = 8  # bytes in a scalar


@dataclass(frozen=True, slots=True)
class Place:
    """An lvalue: these slots, at their offsets from a pointer."""

    pointer: Pointer
    slots: Sequence[Slot]

    @staticmethod
    def of(pointer: Pointer, type: CType) -> "Place":
        return Place(pointer, slots(type))


class Memory:
    def __init__(self, out: Emitter, facts: Facts) -> None:
        self.out = out
        self.facts = facts
        self.arrays = Arrays(out)

    def hold(self, value: Value, hint: str = "t") -> Value:
        return tuple(pointers.each_part(leaf, lambda part: self.out.hold(part, hint)) for leaf in value)

    def initialise(self, storage: Storage, pieces: dict[int, Leaf]) -> None:
        """Give a new object these scalars, by offset, and zero elsewhere."""
        storage.initial = None
        if not storage.is_written:
            pieces = storage.initial = dict(
                zip(pieces, self.hold(tuple(pieces.values()), storage.name), strict=True)
            )
        if not storage.in_memory:
            if storage.is_written:
                everything = list(storage.slots.values())
                self._assign(storage, everything, self.gather(pieces, everything))
            return
        numbers = [(offset, self._number(leaf)) for offset, leaf in pieces.items()]
        if not storage.is_written and all(_is_constant(value) for _, value in numbers):
            self.arrays.define_table(storage, numbers)
            return
        if sum(value.type.itemsize for _, value in numbers) < storage.type.size:
            self.arrays.clear(storage)
        self.arrays.store(storage, storage.start, numbers)

    def gather(self, pieces: dict[int, Leaf], wanted: Sequence[Slot], start: int = 0) -> Value:
        """The slots of memory that holds `pieces` at their offsets, and zero elsewhere."""
        return tuple(self._pick(pieces.get, Slot(start + offset, dtype)) for offset, dtype in wanted)

    def read(self, place: Place) -> Value:
        pointer = place.pointer
        if storage := _only_target(pointer):
            return self._read(storage, pointer, place.slots)
        plain = [Slot(offset, U64 if dtype is None else dtype) for offset, dtype in place.slots]
        results = [self.out.temporary(U64 if dtype is None else dtype) for _, dtype in plain]

        def read_one(storage: Storage) -> None:
            for result, leaf in zip(results, self._read(storage, pointer, plain), strict=True):
                self.out.assign(result, self._number(leaf))

        self._for_each_target(pointer, read_one)
        return tuple(map(self._as_slot, results, place.slots))

    def write(self, place: Place, value: Value) -> None:
        pointer = place.pointer
        if storage := _only_target(pointer):
            self._write(storage, pointer, place.slots, value)
        else:
            self._for_each_target(pointer, lambda storage: self._write(storage, pointer, place.slots, value))

    def update(self, pointer: Pointer, type: Type, change: Callable[[Expr], Expr]) -> Expr:
        """Apply `change` atomically, and give the old value."""
        old = self.out.temporary(type, "old")

        def update_one(storage: Storage) -> None:
            if storage.space == "private":
                slot = [Slot(0, type)]
                self.out.assign(old, self._number(self._read(storage, pointer, slot)[0]))
                self._write(storage, pointer, slot, (change(old),))
            else:
                self._note_write(storage)
                self.out.assign(old, self.arrays.update(storage, pointer, type, change))

        self._for_each_target(pointer, update_one)
        return old

    def _for_each_target(self, pointer: Pointer, act: Callable[[Storage], None]) -> None:
        out = self.out
        tag = out.hold(pointer.tag, "tag")
        targets = [target for target in pointer.targets if target]
        is_valid: Expr = FALSE
        for target in targets:
            is_valid = out.small(op("or", is_valid, op("eq", tag, number_of(target))))
        if None in pointer.targets or not targets:
            out.check(is_valid, IndexError, "this pointer is null, or was never set")
        with out.aside() as chain:
            if targets:
                act(targets[-1])
        for target in reversed(targets[:-1]):
            with out.aside() as body:
                act(target)
            with out.aside() as longer:
                out.branch(op("eq", tag, number_of(target)), body, chain)
            chain = longer
        out.extend(chain)

    def _read(self, storage: Storage, pointer: Pointer, wanted: Sequence[Slot]) -> Value:
        if _is_fixed(storage, pointer, wanted):
            if storage.initial is not None and not storage.is_written:
                return self.gather(storage.initial, wanted, pointer.displacement)
            if not storage.in_memory:
                moved = (Slot(pointer.displacement + offset, dtype) for offset, dtype in wanted)
                return tuple(self._pick(lambda at: self._variable(storage, at), slot) for slot in moved)
        self.facts.note_memory(storage)
        plain = [(offset, U64 if dtype is None else dtype) for offset, dtype in wanted]
        return tuple(map(self._as_slot, self.arrays.load(storage, pointer, plain), wanted))

    def _write(self, storage: Storage, pointer: Pointer, wanted: Sequence[Slot], value: Value) -> None:
        self._note_write(storage)
        if not storage.in_memory and _is_fixed(storage, pointer, wanted):
            moved = [Slot(pointer.displacement + offset, dtype) for offset, dtype in wanted]
            if all(_covers_whole_variables(storage, slot) for slot in moved):
                self._assign(storage, moved, value)
                return
        self.facts.note_memory(storage)
        numbers = [(slot.offset, self._number(leaf)) for slot, leaf in zip(wanted, value, strict=True)]
        self.arrays.store(storage, pointer, numbers)

    def _note_write(self, storage: Storage) -> None:
        if storage.space == "global" and not storage.is_argument:
            raise self.out.refuse(
                f"'{storage.name}' is a __global variable that would keep its value between launches",
                "Pass it to the kernel as an array.",
            )
        self.facts.note_write(storage)

    def _assign(self, storage: Storage, wanted: Sequence[Slot], value: Value) -> None:
        moves: list[tuple[Var, Expr]] = []
        for slot, leaf in zip(wanted, value, strict=True):
            for own in filter(None, map(storage.slots.get, range(slot.offset, slot.offset + slot.size))):
                moves += self._moves(storage, own, self._pick({slot.offset: leaf}.get, own))
        # All at once, as in `v = v.yx`.
        assigned: set[str] = set()
        for i, (target, source) in enumerate(moves):
            if assigned and not assigned.isdisjoint(walk.variables(source)):
                moves[i] = target, self.out.hold(source)
            assigned.add(target.name)
        for target, source in moves:
            self.out.assign(target, source)

    def _moves(self, storage: Storage, slot: Slot, leaf: Leaf) -> list[tuple[Var, Expr]]:
        name = _name(storage, slot.offset)
        if not isinstance(leaf, Pointer):
            return [(Var(name, leaf.type), leaf)]
        known = storage.pointers.setdefault(slot.offset, PointerVariable())
        self.facts.note_assigned(known, leaf)
        moves = [(Var(f"{name}.offset", I64), leaf.position(known.grain))] if known.grain else []
        return [*moves, (Var(f"{name}.tag", I32), leaf.tag)] if len(known.targets) > 1 else moves

    def _variable(self, storage: Storage, offset: int) -> Leaf | None:
        if (slot := storage.slots.get(offset)) is None:
            return None
        name = _name(storage, offset)
        if slot.dtype is not None:
            return Var(name, slot.dtype)
        known = storage.pointers.get(offset, PointerVariable())
        tag = number_of(known.targets[0]) if len(known.targets) == 1 else Var(f"{name}.tag", I32)
        return Pointer(known.targets, tag, Var(f"{name}.offset", I64) if known.grain else ZERO, known.grain)

    def _pick(self, piece_at: Callable[[int], Leaf | None], slot: Slot) -> Leaf:
        exact = piece_at(slot.offset)
        if isinstance(exact, Pointer) and slot.dtype is None:
            return exact
        if (
            not (exact is None or isinstance(exact, Pointer) or slot.dtype is None)
            and exact.type == slot.dtype
        ):
            return exact
        pieces = []
        for start in range(slot.offset - _WIDEST + 1, slot.offset + slot.size):
            piece = piece_at(start)
            if piece is not None and start + _size(piece) > slot.offset:
                pieces.append((start, self._number(piece)))
        if not pieces:
            return NULL if slot.dtype is None else const(0, slot.dtype)
        found = extract(pieces, slot.offset, U64 if slot.dtype is None else slot.dtype)
        return self._as_slot(self.out.small(found), slot)

    def _number(self, leaf: Leaf) -> Expr:
        return pointers.to_integer(leaf, self.facts) if isinstance(leaf, Pointer) else leaf

    def _as_slot(self, number: Expr, slot: Slot) -> Leaf:
        return pointers.from_integer(number, self.facts) if slot.dtype is None else number


def _only_target(pointer: Pointer) -> Storage | None:
    return pointer.targets[0] if len(pointer.targets) == 1 else None


def _name(storage: Storage, offset: int) -> str:
    return storage.name if len(storage.slots) == 1 else f"{storage.name}@{offset}"


def _size(leaf: Leaf) -> int:
    return _WIDEST if isinstance(leaf, Pointer) else leaf.type.itemsize


def _is_constant(value: Expr) -> bool:
    return all(isinstance(part, Const | Op) for part in walk.subexpressions([value]))


def _is_fixed(storage: Storage, pointer: Pointer, wanted: Sequence[Slot]) -> bool:
    """Whether the slots lie at known places within a variable."""
    if pointer.scale or storage.is_argument:
        return False
    return all(0 <= pointer.displacement + slot.offset <= storage.type.size - slot.size for slot in wanted)


def _covers_whole_variables(storage: Storage, slot: Slot) -> bool:
    position, end = slot.offset, slot.offset + slot.size
    while position < end and position in storage.slots:
        position += storage.slots[position].size
    return position == end
