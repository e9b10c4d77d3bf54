"""Finding accesses whose outcome depends on the order in which work items run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Access, Load, Store, Update
from anysize.errors import KernelError, refusal

_CURE = "Put a barrier between the two, or use an atomic operation."


@dataclass(slots=True)
class _History:
    """Who has touched one element since the last barrier, and by which statement."""

    reads: dict[Shape, Access] = field(default_factory=dict)
    stores: dict[Shape, Access] = field(default_factory=dict)
    atomics: dict[Shape, Access] = field(default_factory=dict)
    stores_changed_it: bool = False
    atomics_changed_it: bool = False


class Races:
    def __init__(self, accesses: Sequence[Access]) -> None:
        self._accesses = accesses
        self._histories: dict[int, _History] = {}  # by address
        self._written: set[int] = set()  # the addresses of local memory that this group has set

    def start_group(self) -> None:
        self._histories.clear()
        self._written.clear()

    def pass_barrier(self) -> None:
        self._histories.clear()

    def watcher(
        self, access: Access, data: np.ndarray, isolated: bool
    ) -> Callable[[Shape, Shape, bool], None]:
        """A function of the item, the element, and whether this access changes the element's value."""
        base, strides, is_local = data.ctypes.data, data.strides, access.array.space == "local"
        # Python's `a[k] += v` is atomic wherever it needs to be; C's is a read and a store.
        is_atomic = isinstance(access, Update) and (access.atomic or isolated)

        def watch(item: Shape, index: Shape, changes: bool) -> None:
            address = base + sum(i * stride for i, stride in zip(index, strides, strict=True))
            if is_local and address not in self._written:
                if not isinstance(access, Store):
                    raise self._never_written(access, item, index)
                self._written.add(address)
                changes = True
            history = self._histories.setdefault(address, _History())
            if is_atomic:
                rivals = _note_atomic(history, item, access, changes)
            else:
                rivals = [] if isinstance(access, Store) else _note_read(history, item, access)
                rivals += [] if isinstance(access, Load) else _note_store(history, item, access, changes)
            for rival in rivals:
                for other, statement in rival.items():
                    if other != item:
                        raise _race(access, item, index, statement, other)

        return watch

    def _never_written(self, read: Access, item: Shape, index: Shape) -> KernelError:
        problem = f"work item {item} reads {_element(read, index)}, which its group has not written"
        cure = (
            "Local memory starts unset. Write each element that is read, and put a barrier before the read."
        )
        stores = (a for a in self._accesses if isinstance(a, Store) and a.array == read.array)
        if store := next(stores, None):
            cure = store.at.describe("this store has not reached that element, or not yet", cure)
        return refusal(read.at, problem, cure)


class Owners:
    """Checks the promise of `disjoint=`. Items may read one element, as long as none writes it."""

    def __init__(self) -> None:
        self._touched: dict[tuple[str, Shape], tuple[dict[Shape, Access], dict[Shape, Access]]] = {}

    def note(self, access: Access, item: Shape, index: Shape) -> None:
        reads, writes = self._touched.setdefault((access.array.name, index), ({}, {}))
        (reads if isinstance(access, Load) else writes).setdefault(item, access)
        rivals = writes.items() if isinstance(access, Load) else [*writes.items(), *reads.items()]
        for other, earlier in rivals:
            if other != item:
                problem = (
                    f"and item {other} {_verb(earlier)} it, though disjoint= promises that no two items do"
                )
                raise refusal(
                    access.at,
                    f"work item {item} {_verb(access)} {_element(access, index)}",
                    earlier.at.describe(
                        problem, f"Take '{access.array.name}' out of disjoint=, or mend the indices."
                    ),
                )


def _note_read(history: _History, item: Shape, access: Access) -> list[dict[Shape, Access]]:
    """Record the access, and give the earlier ones that it races with, if other items made them."""
    rivals = [history.atomics] if history.atomics_changed_it else []
    if item in history.stores:
        # It reads its own store. A later store of another value is caught as a race with that store.
        return rivals
    history.reads.setdefault(item, access)
    return [*rivals, history.stores] if history.stores_changed_it else rivals


def _note_store(history: _History, item: Shape, access: Access, changes: bool) -> list[dict[Shape, Access]]:
    history.stores.setdefault(item, access)
    history.stores_changed_it |= changes
    if changes:
        return [history.stores, history.reads, history.atomics]
    return [history.atomics] if history.atomics_changed_it else []


def _note_atomic(history: _History, item: Shape, access: Access, changes: bool) -> list[dict[Shape, Access]]:
    history.atomics.setdefault(item, access)
    history.atomics_changed_it |= changes
    if changes:
        return [history.stores, history.reads]
    return [history.stores] if history.stores_changed_it and item not in history.stores else []


def _element(access: Access, index: Shape) -> str:
    return f"{access.array.name}[{', '.join(map(str, index))}]"


def _verb(access: Access) -> str:
    return "reads" if isinstance(access, Load) else "writes" if isinstance(access, Store) else "updates"


def _race(access: Access, item: Shape, index: Shape, earlier: Access, other: Shape) -> KernelError:
    return refusal(
        access.at,
        f"data race: work item {item} {_verb(access)} {_element(access, index)}",
        earlier.at.describe(f"and item {other} {_verb(earlier)} it, with no barrier between", _CURE),
    )
