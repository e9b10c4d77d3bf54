"""Loads, stores and atomics on objects that are arrays of the IR."""

from collections.abc import Callable, Sequence
from math import gcd

import numpy as np

from anysize.frontend.c.emitter import Emitter
from anysize.frontend.c.numbers import calc, extract, reinterpret
from anysize.frontend.c.storage import ZERO, Pointer, Storage
from anysize.ir.build import const, evaluate, op
from anysize.ir.nodes import Array, Expr, Extent, For, Load, Store, Update, Var
from anysize.ir.types import BOOL, I64, U8, Number, Type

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
            pieces: list[tuple[int, Expr]] = []
            for start in self._starts(storage, pointer, offset, type):
                index = self._index(storage, pointer, offset + start)
                piece = self._out.temporary(storage.unit, storage.name)
                self._out.emit(Load(piece, self._array(storage), (index,), self._out.at))
                pieces.append((start, piece))
            values.append(self._out.small(extract(pieces, 0, type)))
        return values

    def store(self, storage: Storage, pointer: Pointer, values: Sequence[tuple[int, Expr]]) -> None:
        pointer = self._held(pointer)
        for offset, value in values:
            starts = self._starts(storage, pointer, offset, value.type)
            whole = self._out.hold(value) if len(starts) > 1 else value
            for start in starts:
                index = self._index(storage, pointer, offset + start)
                piece = extract([(0, whole)], start, storage.unit)
                self._out.emit(Store(self._array(storage), (index,), piece, self._out.at))

    def update(self, storage: Storage, pointer: Pointer, type: Type, change: Callable[[Expr], Expr]) -> Expr:
        """Apply `change` atomically, and give the old value."""
        self._starts(storage, pointer, 0, type)
        atomic = (type.itemsize, self._out.at)
        storage.usage.atomic = max(storage.usage.atomic or atomic, atomic, key=lambda each: each[0])
        if storage.unit.itemsize != type.itemsize:  # the next pass will have the right unit
            return self._out.temporary(type)
        index = self._index(storage, self._held(pointer), 0)
        old = self._out.temporary(storage.unit, storage.name)
        value = reinterpret(change(reinterpret(old, type)), storage.unit)
        self._out.emit(Update(old, self._array(storage), (index,), value, True, self._out.at))
        return reinterpret(old, type)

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
        out, size, name = self._out, storage.unit.itemsize, storage.name.partition("'")[0]
        pointer = pointer.plus(const(offset), 1)
        if pointer.grain % size:
            byte = out.hold(pointer.position(1), "byte")
            message = f"byte {{}} of '{name}' is not aligned to {size} bytes"
            out.check(calc("eq", calc("and", byte, size - 1), 0), IndexError, message, byte)
            index = out.hold(calc("shr", byte, size.bit_length() - 1), "index")
        else:
            index = out.hold(pointer.position(size), "index")
        self._array(storage)
        length = storage.usage.length
        is_inside = op("and", op("ge", index, ZERO), op("lt", index, length))
        out.check(
            is_inside, IndexError, f"index {{}} is out of range for '{name}', of length {{}}", index, length
        )
        return index


def _units(storage: Storage) -> int:
    return max(-(-storage.type.size // storage.unit.itemsize), 1)


def _bytes_of(value: Expr) -> np.ndarray:
    def no_leaf(leaf: Expr) -> Number:
        raise AssertionError(f"{leaf} is not a constant")

    return np.array([evaluate(value, no_leaf)], value.type).view(np.uint8)
