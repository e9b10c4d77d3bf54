"""The launches that an open `with az.fuse():` block has recorded and not yet run."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from anysize.compiler.ir.call import MAX_RANK, Call
from anysize.compiler.ir.types import Number
from anysize.errors import Error
from anysize.job.request import Request
from anysize.launch.claims import Claims
from anysize.launch.write_locks import without_lock
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import Progress
from anysize.runtime.devices import Device
from anysize.runtime.resident.allocation import Allocation

_serials = itertools.count()
# Launches here take no notice of the blocks up to this one.
_PASSED: ContextVar[int] = ContextVar("anysize passed blocks", default=-1)


class Recorded(NamedTuple):
    call: Call  # shared by the launches that differ only in their scalars
    scalars: Sequence[Number]  # its own, with the derived ones
    device: Device
    chosen: bool
    progress: Progress | None
    context: Context  # with the rest of what `using` had set
    scopes: tuple[Scope, ...]  # the `with` statements that it is in

    def request(self) -> Request:
        own = self.scalars[: len(self.call.scalars)]
        call = replace(self.call, scalars=own) if own else self.call
        return Request(call, self.device, self.chosen, self.progress)


# It is given the launches, and the temporaries that later ones may still use.
Runner = Callable[[Sequence[Recorded], set[Allocation]], list[Report]]


@dataclass(slots=True, eq=False)
class Block:
    run: Runner
    claims: Claims | None  # None in an op's own block, where no code of the user's runs between the launches
    launches: list[Recorded] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    known: dict[tuple, Any] = field(default_factory=dict)  # see `like_launches`
    # The results of expressions, each with the launches that will compute it. It may be older than the block.
    expressions: list[tuple[Scope, Allocation, list[Recorded]]] = field(default_factory=list)
    is_open: bool = True
    is_running: bool = False
    serial: int = field(default_factory=_serials.__next__)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def run_recorded(self) -> None:
        """Temporaries that may be used again must then be made whole."""
        kept = {each for scope in tuple(OPEN) if scope.block is self for each in scope.temporaries}
        with self.lock, suspended():
            launches, self.launches, self.known, self.is_running = self.launches, [], {}, True
            self.expressions = []
            try:
                if self.claims:
                    self.claims.unlock()
                    self.claims.check()
                    _use_own_arrays(launches)
                self.reports += self.run(launches, kept) if launches else []
            finally:
                self.is_running = False
                if self.claims:
                    self.claims.clear()


@dataclass(slots=True, eq=False)
class Scope:
    """One `with az.fuse():`. Those inside another share its block."""

    block: Block
    outer: tuple[Scope, ...]
    # The generator or coroutine that it is in, whose caller is outside it while that is suspended; or else the thread.
    owner: FrameType | int
    is_ours: bool  # whether an op opened it
    temporaries: list[Allocation] = field(default_factory=list)


OPEN: list[Scope] = []  # those of all threads, the latest last


def current_scope() -> Scope | None:
    if not OPEN:
        return None
    passed, scopes, frame = _PASSED.get(), {}, None
    for each in OPEN[:]:
        if each.block.is_open and each.block.serial > passed:
            scopes[each.owner] = each
            if type(each.owner) is not int:
                frame = sys._getframe()
    while frame and frame not in scopes:
        frame = frame.f_back
    return scopes.get(frame or threading.get_ident())


def is_fusing() -> bool:
    return current_scope() is not None


def has_temporaries() -> bool:
    """Whether the open block has any, in which case its launches are likely to run tile by tile."""
    return (scope := current_scope()) is not None and any(each.temporaries for each in (*scope.outer, scope))


def defer(request: Request) -> Report | None:
    """Record the request, if it is made in a block."""
    call = request.call
    if 0 in call.grid or request.is_fused:
        return None
    refuse_overtaking(call.arrays, request.outline.written)
    if not (scope := current_scope()):
        return None
    block, device = scope.block, request.device
    with suspended():
        context = copy_context()
        call = block.claims.take(call) if block.claims else call
    scopes = (*scope.outer, scope)
    block.launches.append(
        Recorded(call, request.scalars[0], device, request.is_chosen, request.progress, context, scopes)
    )
    note = "it runs when its `with az.fuse() as run:` block ends: see run.report"
    return Report._of(Plan._of_nothing(device.name, len(call.grid), note, "tiled"), 0.0)


def run_recorded() -> None:
    """Before the host looks at an array."""
    if scope := current_scope():
        scope.block.run_recorded()


def run_writers_of(values: Iterable[Any]) -> bool:
    """Before the host reads these, or the arrays in these lists. Returns whether any launch ran."""
    if not (OPEN and (arrays := list(arrays_in(values)))):
        return False
    refuse_overtaking(arrays, ())
    scope = current_scope()
    if scope and scope.block.claims and scope.block.claims.clash(arrays, ()):
        scope.block.run_recorded()
        return True
    return False


def lock_views(values: Iterable[Any]) -> None:
    """After a launch or an op, with its arguments and results."""
    if (scope := current_scope()) and scope.block.claims:
        scope.block.claims.lock_views(arrays_in(values))


def refuse_overtaking(arrays: Sequence[Any], written: Collection[int]) -> None:
    """Before a use of arrays that the launches of some other block may be waiting to use."""
    scope = current_scope()
    for block in {each.block for each in tuple(OPEN)} - {scope and scope.block}:
        is_part_of_it = block.is_running and block.serial <= _PASSED.get()
        if block.claims and not is_part_of_it and block.claims.clash(arrays, written):
            with block.lock:  # if it is running, this comes after it
                user = block.claims.clash(arrays, written)
            if user:
                raise Error(
                    f"this uses the array for {user}, a launch that waits for its `with az.fuse():` block to end in "
                    "another thread, or in a suspended generator or task.\n"
                    "End that block first, or call az.synchronize() in it."
                )


@contextmanager
def suspended() -> Iterator[None]:
    """Launches in here run at once."""
    token = _PASSED.set(next(_serials))
    try:
        yield
    finally:
        _PASSED.reset(token)


def _use_own_arrays(launches: Sequence[Recorded]) -> None:
    for call in {id(each.call): each.call for each in launches}.values():
        if len(call.allocations) < len(call.arrays):
            call.arrays = [without_lock(array) for array in call.arrays]


def arrays_in(values: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple | list):
            yield from arrays_in(value, depth + 1) if depth < MAX_RANK else ()
        elif np.ma.isMaskedArray(value):
            yield from (value, np.ma.getmask(value))
        elif hasattr(type(value), "shape") or hasattr(type(value), "__array__"):
            yield value
