"""Loads, stores and atomics on objects that are arrays of the IR."""

from collections.abc import Callable, Sequence
from math import gcd

import numpy as np

from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.numbers import calc, convert, extract, reinterpret
from anysize.compiler.frontend.c.storage import ZERO, Pointer, Storage
from anysize.compiler.ir.build import const, evaluate, op
from anysize.compiler.ir.nodes import Array, Expr, Extent, For, Load, Store, Update, Var
from anysize.compiler.ir.types import BOOL, I64, U8, Number, Type, unsigned

# Tables past this total become hidden arguments: a device need only have 64 KiB of constant memory.
_MAX_CONSTANT_BYTES = 16 << 10


def local_length(storage: Storage) -> Var:
    """The hidden parameter that gives the length of a __local argument."""
    return Var(f"{storage.name}.length", I64)


class Arrays:
    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._constant_bytes = 0
        self.hidden: dict[Array, np.ndarray] = {}

    def load(self, storage: Storage, pointer: Pointer, wanted: Sequence[tuple[int, Type]]) -> list[Expr]:
        values = []
        pointer = self._held(pointer)
        for offset, type in wanted:
            starts = self._starts(storage, pointer, offset, type)
            if type.itemsize < storage.unit.itemsize:
                index, shift = self._part(storage, pointer, offset, type)
                values.append(_bits_at(self._load_unit(storage, index), shift, type))
            else:
                indices = ((start, self._index(storage, pointer, offset + start)) for start in starts)
                pieces = [(start, self._load_unit(storage, index)) for start, index in indices]
                values.append(self._out.small(extract(pieces, 0, type)))
        return values

    def store(self, storage: Storage, pointer: Pointer, values: Sequence[tuple[int, Expr]]) -> None:
        pointer = self._held(pointer)
        for offset, value in values:
            starts = self._starts(storage, pointer, offset, value.type)
            if value.type.itemsize < storage.unit.itemsize:
                self._store_part(storage, pointer, offset, value)
                continue
            whole = self._out.hold(value) if len(starts) > 1 else value
            for start in starts:
                index = self._index(storage, pointer, offset + start)
                piece = extract([(0, whole)], start, storage.unit)
                self._out.emit(Store(self._array(storage), (index,), piece, self._out.at))

    def update(self, storage: Storage, pointer: Pointer, type: Type, change: Callable[[Expr], Expr]) -> Expr:
        """Apply `change` atomically, and give the old value."""
        pointer = self._held(pointer)
        self._starts(storage, pointer, 0, type)
        storage.usage.atomic = max(storage.usage.atomic, type.itemsize)
        if type.itemsize > storage.unit.itemsize:  # the next pass will have a unit that is wide enough
            return self._out.temporary(type)
        if type.itemsize < storage.unit.itemsize:
            return self._update_part(storage, pointer, 0, type, change)
        index = self._index(storage, pointer, 0)
        old = self._out.temporary(storage.unit, storage.name)
        value = reinterpret(change(reinterpret(old, type)), storage.unit)
        self._out.emit(Update(old, self._array(storage), (index,), value, True, self._out.at))
        return reinterpret(old, type)

    def _load_unit(self, storage: Storage, index: Expr) -> Expr:
        loaded = self._out.temporary(storage.unit, storage.name)
        self._out.emit(Load(loaded, self._array(storage), (index,), self._out.at))
        return loaded

    def _part(self, storage: Storage, pointer: Pointer, offset: int, type: Type) -> tuple[Expr, Expr]:
        """The unit that holds a narrower scalar, and the bit at which that starts.

        Units are wider than an access only where an atomic elsewhere needs them to be.
        """
        size = storage.unit.itemsize
        pointer = pointer.plus(const(offset), 1)
        if pointer.scale % size == 0 and pointer.displacement % type.itemsize == 0:
            within = pointer.displacement % size
            return self._index(storage, pointer, -within), const(8 * within)
        byte = self._aligned_byte(storage, pointer, type.itemsize)
        index = self._checked(storage, calc("shr", byte, size.bit_length() - 1))
        return index, self._out.hold(calc("shl", calc("and", byte, size - 1), 3), "shift")

    def _store_part(self, storage: Storage, pointer: Pointer, offset: int, value: Expr) -> None:
        # Atomically, since other items may be writing the rest of the unit.
        self._update_part(storage, pointer, offset, value.type, lambda _: value)

    def _update_part(
        self, storage: Storage, pointer: Pointer, offset: int, type: Type, change: Callable[[Expr], Expr]
    ) -> Expr:
        index, shift = self._part(storage, pointer, offset, type)
        old, bits = self._out.temporary(storage.unit, storage.name), unsigned(storage.unit)
        before, shift = _bits_at(old, shift, type), convert(shift, bits)
        new = convert(reinterpret(change(before), unsigned(type)), bits)
        others = op("not", calc("shl", (1 << 8 * type.itemsize) - 1, shift))
        value = op("or", op("and", reinterpret(old, bits), others), op("shl", new, shift))
        update = Update(
            old, self._array(storage), (index,), reinterpret(value, storage.unit), True, self._out.at
        )
        self._out.emit(update)
        return before

    def clear(self, storage: Storage) -> None:
        array, counter = self._array(storage), self._out.temporary(I64, "i")
        store = Store(array, (counter,), const(0, storage.unit), self._out.at)
        self._out.emit(For(counter, ZERO, storage.usage.length, const(1), (store,), self._out.at))

    def define_table(self, storage: Storage, values: Sequence[tuple[int, Expr]]) -> None:
        """Make the object a table of constants."""
        length = _units(storage)
        contents = np.zeros(length * storage.unit.itemsize, np.uint8)
        for offset, value in values:
            contents[offset : offset + value.type.itemsize] = _bytes_of(value)
        if self._constant_bytes + contents.size <= _MAX_CONSTANT_BYTES:
            self._constant_bytes += contents.size
            array = Array(storage.name, storage.unit, 1, "constant", (const(length),), contents.tobytes())
        else:
            array = Array(storage.name, storage.unit, 1)
            contents.flags.writeable = False
            self.hidden[array] = contents.view(storage.unit)
        storage.usage.array, storage.usage.length = array, const(length)

    def _array(self, storage: Storage) -> Array:
        usage = storage.usage
        if usage.array is None:
            if storage.is_argument and storage.space != "local":
                usage.array = Array(storage.name, storage.unit, 1)
                usage.length = Extent(usage.array, 0)
            else:
                usage.length = local_length(storage) if storage.is_argument else const(_units(storage))
                space = "local" if storage.space == "local" else "private"
                usage.array = Array(storage.name, storage.unit, 1, space, (usage.length,))  # type: ignore[arg-type]
        return usage.array

    def _held(self, pointer: Pointer) -> Pointer:
        offset = self._out.hold(pointer.offset, "offset")
        return Pointer(pointer.targets, pointer.tag, offset, pointer.scale, pointer.displacement)

    def _starts(self, storage: Storage, pointer: Pointer, offset: int, type: Type) -> range:
        """Note an access, and give the offsets within it of the units that make it up."""
        usage = storage.usage
        usage.types.add(U8 if type == BOOL else type)
        # `(float*)((char*)p + y * pitch)` stays as aligned as `p` was declared; `_index` checks it.
        trusted = max(gcd(pointer.scale, 8), storage.natural_unit.itemsize)
        usage.alignment = gcd(usage.alignment, trusted, pointer.displacement + offset)
        return range(0, type.itemsize, storage.unit.itemsize)

    def _index(self, storage: Storage, pointer: Pointer, offset: int) -> Expr:
        size, pointer = storage.unit.itemsize, pointer.plus(const(offset), 1)
        if pointer.grain % size == 0:
            return self._checked(storage, pointer.position(size))
        byte = self._aligned_byte(storage, pointer, size)
        return self._checked(storage, calc("shr", byte, size.bit_length() - 1))

    def _aligned_byte(self, storage: Storage, pointer: Pointer, size: int) -> Expr:
        byte = self._out.hold(pointer.position(1), "byte")
        if pointer.grain % size:
            message = f"byte {{}} of '{_name_in_source(storage)}' is not aligned to {size} bytes"
            self._out.check(calc("eq", calc("and", byte, size - 1), 0), IndexError, message, byte)
        return byte

    def _checked(self, storage: Storage, index: Expr) -> Expr:
        self._array(storage)
        index, length = self._out.hold(index, "index"), storage.usage.length
        message = f"index {{}} is out of range for '{_name_in_source(storage)}', of length {{}}"
        self._out.check(
            op("and", op("ge", index, ZERO), op("lt", index, length)), IndexError, message, index, length
        )
        return index


def _name_in_source(storage: Storage) -> str:
    return storage.name.partition("'")[0]


def _bits_at(unit: Expr, shift: Expr, type: Type) -> Expr:
    bits = unsigned(unit.type)
    return reinterpret(
        convert(op("shr", reinterpret(unit, bits), convert(shift, bits)), unsigned(type)), type
    )


def _units(storage: Storage) -> int:
    return max(-(-storage.type.size // storage.unit.itemsize), 1)


def _bytes_of(value: Expr) -> np.ndarray:
    def no_leaf(leaf: Expr) -> Number:
        raise AssertionError(f"{leaf} is not a constant")

    return np.array([evaluate(value, no_leaf)], value.type).view(np.uint8)
