"""The expressions that have not been computed. Before an array changes, those that read it get what they need."""

from __future__ import annotations

import itertools
import math
import pickle
import weakref
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anysize.array.resident import Resident
from anysize.job.overlap import changes
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.store import Store

if TYPE_CHECKING:
    from anysize.array.array import Array

# By their ids. One that the user has let go of is never computed for its own sake.
PENDING: dict[int, weakref.ref[Array]] = {}
# An operand is copied, and its readers go on waiting, if they are this many times its size.
_LEAST_GAIN = 4
_LATEST = 64
# Whether one of them may read something that is not resident, which has no flag of its own.
_reads_elsewhere = False


def note_pending(array: Array) -> None:
    PENDING[id(array)] = weakref.ref(array, partial(PENDING.pop, id(array)))


def latest_pending() -> list[Array]:
    """The few that were made last. To look at all would make a loop that keeps its results quadratic."""
    with suppress(RuntimeError):  # another thread has added one
        latest = list(itertools.islice(reversed(PENDING.values()), _LATEST))
        return [array for each in latest if (array := each()) is not None]
    return []


def note_read(store: Store) -> None:
    global _reads_elsewhere
    if type(store) is Resident:
        store.allocation.has_readers = True
    elif not store.is_pending:
        _reads_elsewhere = True


def may_be_read(values: Iterable[Any]) -> bool:
    """A quick test of a launch's arguments."""
    return _reads_elsewhere or any(
        getattr(getattr(each, "_allocation", None), "has_readers", False) for each in values
    )


def before_writing(array: Any, allocation: Allocation | None) -> None:
    """`array` is a store or a NumPy array, which for a resident one is a view of its `allocation`."""
    if allocation and allocation.has_readers:
        _release(partial(_lies_in, allocation))
        allocation.has_readers = False
    elif not allocation and _reads_elsewhere:
        _release(lambda store: type(store) is not Resident and changes(array, store))


def before_assigning(target: Resident) -> None:
    """As `before_writing`, but those that read other parts of the array go on waiting."""
    allocation, view = target.allocation, target.view
    if len(PENDING) > _LATEST:
        before_writing(view, allocation)
    elif allocation.has_readers:
        _release(lambda store: _lies_in(allocation, store) and changes(view, store.view))


def before_moving(allocation: Allocation, spared: Container[int]) -> None:
    """As `before_writing`, but not for the expressions with these ids, which will keep the old memory."""
    _release(partial(_lies_in, allocation), spared)


def after_moving(allocation: Allocation, old: Allocation) -> None:
    """Those that still read the array go on reading the memory that it had."""
    for _, node, store in list(_reads(partial(_lies_in, allocation))):
        kept = Resident(old, store.view_in(old))
        node.replace_input(store, kept)
        note_read(kept)
    allocation.has_readers = False


def _lies_in(allocation: Allocation, store: Any) -> bool:
    return type(store) is Resident and store.allocation is allocation


def before_closing(closed: Store) -> None:
    """An expression opens a finished file again for itself, since it may never be needed."""
    root = closed.root
    if type(root) is Resident:
        return before_writing(root, root.allocation)
    if _reads_elsewhere and root.origin and not root.writable:
        copies: dict[int, Store] = {}
        for _, node, store in list(_reads(lambda store: store.root is root)):
            if id(store) not in copies:
                copies[id(store)] = pickle.loads(pickle.dumps(store))
            node.replace_input(store, copies[id(store)])
    elif _reads_elsewhere:
        _release(lambda store: store.root is root)


def before_replacing(path: Path) -> None:
    def is_there(store: Store) -> bool:
        origin = store.root.origin
        return bool(origin) and Path(origin.path).resolve().is_relative_to(path.resolve())

    if _reads_elsewhere:
        _release(is_there)


def _release(is_changed: Callable[[Any], bool], spared: Container[int] = ()) -> None:
    # The smallest first, since the others may be made from them.
    for array, node, store in sorted(_reads(is_changed), key=lambda read: read[0]._store.depth):
        if id(array._store) in spared:
            continue
        if not array._is_pending or array._settle() or not any(each is store for each in node.inputs()):
            continue
        if _LEAST_GAIN * math.prod(store.shape) * store.dtype.itemsize <= max(
            each.nbytes for each in array._store.nodes()
        ):
            node.replace_input(store, _copy_of(array, store))
        else:
            array._resident()


def _copy_of(like: Array, store: Store) -> Store:
    copy = type(like)(store).astype(store.dtype)._resident()
    note_read(copy)
    return copy


def _reads(is_changed: Callable[[Store], bool]) -> Iterator[tuple[Any, Any, Any]]:
    """Each waiting array that reads such a store, with the node that does, and the store."""
    global _reads_elsewhere
    arrays = [array for each in list(PENDING.values()) if (array := each()) is not None]
    for array in [each for each in arrays if not each._settle()]:
        for node in array._store.nodes():  # type: ignore[attr-defined]
            yield from (
                (array, node, each) for each in node.inputs() if not each.is_pending and is_changed(each)
            )
    _reads_elsewhere &= bool(PENDING)
