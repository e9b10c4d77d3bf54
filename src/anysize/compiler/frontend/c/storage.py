"""The objects of a C program, pointers into them, and what has been learnt about both.

How a variable is best represented depends on uses that come later: whether it is ever assigned, whether it
is indexed by a run-time value, where a pointer may point. So a kernel is lowered in passes. Each pass assumes
the best of what it has not seen, and notes in `Facts` what proves that wrong; the first pass to learn nothing
is the result. Facts only grow, so this ends.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import gcd
from typing import TypeAlias

import numpy as np

from anysize.compiler.frontend.c.ctype import CType, Numeric, Slot, grain, innermost, slots
from anysize.compiler.frontend.c.numbers import calc
from anysize.compiler.frontend.c.syntax import Space
from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Array, Const, Expr
from anysize.compiler.ir.types import BOOL, I32, U8, Type

ZERO = const(0)

# Past this, a private array or struct is memory even if every index is a constant.
_MAX_REGISTER_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Pointer:
    """`offset * scale + displacement` bytes into whichever of `targets` has the number `tag`.

    A target of None is the null pointer, with the number 0. A scale of 0 means that no offset varies.
    """

    targets: tuple[Storage | None, ...]
    tag: Expr
    offset: Expr = ZERO
    scale: int = 0
    displacement: int = 0

    def plus(self, count: Expr, size: int) -> Pointer:
        """Moved by an int64 number of elements of `size` bytes."""
        if isinstance(count, Const) or not size:
            moved = int(count.value) * size if isinstance(count, Const) else 0
            return replace(self, displacement=int(const(self.displacement + moved).value))
        scale = gcd(self.scale, size)
        offset = op("add", calc("mul", self.offset, self.scale // scale), calc("mul", count, size // scale))
        return replace(self, offset=offset, scale=scale)

    @property
    def grain(self) -> int:
        """Bytes that the address is known to be a multiple of; 0 if it is the object's start."""
        return gcd(self.scale, self.displacement)

    def position(self, unit: int) -> Expr:
        """The address in units that divide `grain`."""
        return calc("add", calc("mul", self.offset, self.scale // unit), self.displacement // unit)


NULL = Pointer((None,), const(0, I32))

Leaf: TypeAlias = Expr | Pointer
# One leaf for each slot of the value's type.
Value: TypeAlias = tuple[Leaf, ...]


def number_of(target: Storage | None) -> Const:
    return const(target.number if target else 0, I32)


def merged(*groups: Iterable[Storage | None]) -> tuple[Storage | None, ...]:
    return tuple(dict.fromkeys(target for group in groups for target in group))


@dataclass(slots=True)
class PointerVariable:
    """Everything that a pointer kept in variables is ever assigned."""

    targets: tuple[Storage | None, ...] = ()
    grain: int = 0


@dataclass(slots=True)
class Usage:
    """How one pass has used an object as memory."""

    array: Array | None = None
    length: Expr = ZERO
    types: set[Type] = field(default_factory=set)
    alignment: int = 0
    atomic: int = 0  # the widest, in bytes


@dataclass(eq=False)
class Storage:
    """A variable, or what a kernel's pointer parameter points at, in which case `type` is one element's."""

    name: str
    number: int
    type: CType
    space: Space
    is_argument: bool
    # Facts.
    is_written: bool = False  # other than by its initialiser
    in_memory: bool = False  # else it is taken apart into variables
    unit: Type = U8  # the type of its array
    pointers: dict[int, PointerVariable] = field(default_factory=dict)  # by offset
    # What the initialiser gave, by offset. It answers reads for as long as nothing else is written.
    initial: dict[int, Leaf] | None = None
    usage: Usage = field(default_factory=Usage)

    @cached_property
    def slots(self) -> dict[int, Slot]:
        return {slot.offset: slot for slot in slots(self.type)}

    @cached_property
    def start(self) -> Pointer:
        return Pointer((self,), number_of(self))

    @cached_property
    def natural_unit(self) -> Type:
        element = innermost(self.type)
        if isinstance(element, Numeric):
            return U8 if element.dtype == BOOL else element.dtype
        return np.dtype(f"u{grain(element)}")

    def best_unit(self) -> Type:
        """The widest type that every access of this pass is made of, or else that of its widest atomic."""
        usage = self.usage
        if not usage.types:
            return self.unit
        size = usage.atomic or gcd(usage.alignment, *(type.itemsize for type in usage.types))
        if len(usage.types) == 1 and (only := next(iter(usage.types))).itemsize == size:
            return only
        # An integer, since only integers keep every pattern of bits.
        natural = self.natural_unit
        return natural if natural.kind != "f" and natural.itemsize == size else np.dtype(f"u{size}")


class Facts:
    """What lasts from one pass to the next."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.storages: dict[Hashable, Storage] = {}
        # The objects whose address has been turned into an integer, or kept in memory.
        self.exposed: tuple[Storage | None, ...] = (None,)
        self.images: dict[int, Pixels] = {}  # by the position of the parameter
        self.has_learnt = False
        self._uses_of_name = dict.fromkeys(reserved, 1)

    def storage(
        self, key: Hashable, name: str, type: CType, space: Space, is_argument: bool = False
    ) -> Storage:
        if key not in self.storages:
            if not is_argument:
                uses = self._uses_of_name[name] = self._uses_of_name.get(name, 0) + 1
                name += f"'{uses}" if uses > 1 else ""
            storage = self.storages[key] = Storage(name, len(self.storages) + 1, type, space, is_argument)
            storage.in_memory = is_argument or space == "local" or type.size > _MAX_REGISTER_BYTES
            storage.unit = storage.natural_unit
        return self.storages[key]

    def note_write(self, storage: Storage) -> None:
        self.has_learnt |= not storage.is_written and storage.initial is not None
        storage.is_written = True

    def note_memory(self, storage: Storage) -> None:
        self.has_learnt |= not storage.in_memory
        storage.in_memory = True

    def note_assigned(self, variable: PointerVariable, value: Pointer) -> None:
        widened = merged(variable.targets, value.targets), gcd(variable.grain, value.grain)
        self.has_learnt |= widened != (variable.targets, variable.grain)
        variable.targets, variable.grain = widened

    def note_exposed(self, pointer: Pointer) -> None:
        before, self.exposed = self.exposed, merged(self.exposed, pointer.targets)
        self.has_learnt |= self.exposed != before

    def begin_pass(self) -> None:
        self.has_learnt = False
        for storage in self.storages.values():
            storage.usage, storage.initial = Usage(), None

    def end_pass(self) -> None:
        if self.has_learnt:  # the pass worked from wrong addresses, which say nothing about units
            return
        for storage in self.storages.values():
            unit = storage.best_unit()
            self.has_learnt |= unit != storage.unit
            storage.unit = unit
