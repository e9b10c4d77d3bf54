"""The interpreter's memory, which is where the meaning of a read is decided.

"A read sees the array as the launch found it, plus the item's own writes" is kept by address, so that it
holds for overlapping views too. Reads come from a shadow of the arrays, laid out as they are. A write goes
to the array and to its shadow, and is taken back from the shadow when the item's turn ends.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.interpret.races import Owners, Races
from anysize.compiler.ir.nodes import Access, Array, Expr, Load, Store
from anysize.compiler.ir.types import Number

Observer = Callable[[Access, Shape, Shape], None]


class Memory:
    def __init__(
        self, call: Call, uniform: Callable[[Expr], Number], in_groups: bool, observer: Observer | None
    ) -> None:
        program = call.program
        accesses = list(walk.accesses(program.body))
        self._uniform = uniform
        self._observer = observer
        self._isolated = program.isolated
        self._item: Shape = ()
        self._data = {a.name: _loaded(data) for a, data in zip(program.arrays, call.arrays, strict=True)}
        for array in {access.array for access in accesses if access.array.space in ("local", "constant")}:
            self._data[array.name] = self._allocate(array)
        self._private: dict[Shape, dict[str, np.ndarray]] = {}

        shared = [access for access in accesses if access.array.space == "global"]
        read = {a.array.name for a in shared if isinstance(a, Load)}
        written = {a.array.name for a in shared if not isinstance(a, Load)}
        self._shadows: dict[str, np.ndarray] = {}
        self._watched: set[str] = {a.array.name for a in accesses if a.array.space == "local"}
        for names in _overlapping({name: self._data[name] for name in read | written}):
            if program.isolated and read & names and written & names:
                self._shadows.update(zip(names, _shadow([self._data[name] for name in names]), strict=True))
            elif not program.isolated and in_groups and written & names:
                self._watched |= names
        self._races, self._disjoint, self._owners = Races(accesses), program.disjoint, Owners()
        # Each entry is an array, its shadow, an index, and what the shadow held there.
        self._own_writes: list[tuple[np.ndarray, np.ndarray, Shape, Any]] = []
        self._unpublished: list[tuple[np.ndarray, np.ndarray, Shape, Any]] = []
        self._published: list[tuple[np.ndarray, np.ndarray, Shape, Any]] = []
        self._in_groups = in_groups

    def start_group(self) -> None:
        self._races.start_group()

    def start_turn(self, item: Shape) -> None:
        """An item is about to run, up to its next barrier or to its end."""
        self._item = item

    def end_turn(self) -> None:
        if self._in_groups:
            self._unpublished += self._own_writes
        _take_back(self._own_writes)

    def pass_barrier(self) -> None:
        for data, shadow, index, _ in self._unpublished:
            self._published.append((data, shadow, index, shadow[index]))
            shadow[index] = data[index]
        self._unpublished.clear()
        self._races.pass_barrier()

    def end_item(self) -> None:
        self._private.clear()

    def end_group(self) -> None:
        self._unpublished.clear()
        _take_back(self._published)
        self._private.clear()

    def visible_arrays(self) -> dict[str, Any]:
        """The arrays as the running item sees them, for the debugger."""
        return self._data | self._shadows | self._private.get(self._item, {})

    def accessor(self, access: Access) -> Callable[..., Any]:
        """The function that carries out one statement. It takes the index, then the value of a `Store`, or
        the function from the old value to the new one of an `Update`."""
        array = access.array
        act = self._in_private(access) if array.space == "private" else self._in_shared(access)
        observer = self._observer

        def checked(index: Shape, *rest: Any) -> Any:
            if observer:
                observer(access, self._item, index)
            if array.name in self._disjoint:
                self._owners.note(access, self._item, index)
            # NumPy would count from the end, and so hide a check that was dropped by mistake.
            if index and min(index) < 0:
                raise IndexError(access.at.describe(f"index {index} is outside '{array.name}'"))
            return act(index, *rest)

        return checked

    def _allocate(self, array: Array) -> np.ndarray:
        shape = [max(int(self._uniform(extent)), 0) for extent in array.shape]
        if array.space == "constant":
            return np.frombuffer(array.values, array.type).reshape(shape)
        return np.zeros(shape, array.type)

    def _in_private(self, access: Access) -> Callable[..., Any]:
        array = access.array

        def act(index: Shape, operand: Any = None) -> Any:
            own = self._private.setdefault(self._item, {})
            if (data := own.get(array.name)) is None:
                data = own[array.name] = self._allocate(array)
            old = data.item(index)
            if not isinstance(access, Load):
                data[index] = operand if isinstance(access, Store) else operand(old)
            return old

        return act

    def _in_shared(self, access: Access) -> Callable[..., Any]:
        name = access.array.name
        data, shadow = self._data[name], self._shadows.get(name)
        watch = self._races.watcher(access, data, self._isolated) if name in self._watched else None
        if isinstance(access, Load) and access.speculative:
            nothing = data.dtype.type(0).item()
            return lambda index: (
                data.item(index) if all(map(operator.contains, map(range, data.shape), index)) else nothing
            )
        if isinstance(access, Load) and not watch:
            return (data if shadow is None else shadow).item

        def act(index: Shape, operand: Any = None) -> Any:
            old = data.item(index)
            new = old if isinstance(access, Load) else operand if isinstance(access, Store) else operand(old)
            if watch:
                watch(self._item, index, new != old and (new == new or old == old))
            if not isinstance(access, Load):
                data[index] = new
                if shadow is not None:
                    self._own_writes.append((data, shadow, index, shadow[index]))
                    shadow[index] = new
            return old

        return act


def _loaded(data: Any) -> np.ndarray:
    return np.asarray(data if isinstance(data, np.ndarray) else data[(slice(None),) * len(data.shape)])


def _take_back(writes: list[tuple[np.ndarray, np.ndarray, Shape, Any]]) -> None:
    while writes:
        _, shadow, index, old = writes.pop()
        shadow[index] = old


def _overlapping(arrays: dict[str, np.ndarray]) -> list[set[str]]:
    """The arrays in sets, such that no two sets share a byte."""
    sets: list[set[str]] = []
    end = 0
    for (low, high), name in sorted((byte_bounds(data), name) for name, data in arrays.items() if data.size):
        if low >= end:
            sets.append(set())
        sets[-1].add(name)
        end = max(end, high)
    return sets


def _shadow(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Copies that overlap one another exactly as the arrays do."""
    bounds = [byte_bounds(data) for data in arrays]
    low = min(start for start, _ in bounds)
    block = np.zeros(max(end for _, end in bounds) - low, np.uint8)
    copies = []
    for data in arrays:
        copies.append(np.ndarray(data.shape, data.dtype, block.data, data.ctypes.data - low, data.strides))
        copies[-1][...] = data
    return copies
