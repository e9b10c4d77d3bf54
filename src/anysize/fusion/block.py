"""`az.fuse`."""

import contextlib
import inspect
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from types import FrameType

from anysize.array.readers import before_writing
from anysize.array.resident import OUTSIDE
from anysize.errors import Error
from anysize.fusion.running import run_launches
from anysize.launch.claims import Claims
from anysize.launch.deferral import OPEN, Block, Scope, current_scope
from anysize.report.reports import Plan, Report, merged
from anysize.runtime.choice import current

_CAN_BE_SUSPENDED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Fused:
    """What `with az.fuse() as run:` gives."""

    def __init__(self, block: Block, device: str) -> None:
        self._block, self._device = block, device
        self._started = time.perf_counter()
        self._seconds = 0.0

    @property
    def report(self) -> Report:
        """For all the launches of the block, or of the outermost one if blocks are nested."""
        if self._block.is_open:
            raise Error("the launches of a fused block have not run yet: read its report after the block")
        return _combined(self._block.reports, self._device, self._seconds)


@contextlib.contextmanager
def fuse() -> Iterator[Fused]:
    """Defer the launches in the block, and run them when it ends: all of them on one tile, then on the next.

    The results are those of running them in order. Until the block ends, its NumPy arrays are read-only, and hold
    what they held before. If the block raises, what it has recorded is dropped. A block inside another is a part of
    the outer one.
    """
    scope = _new_scope(sys._getframe(1))
    block, run = scope.block, Fused(scope.block, current()[0].name)
    OPEN.append(scope)
    try:
        try:
            yield run
            for temporary in scope.temporaries:  # an expression of one may outlive it
                before_writing(None, temporary)
        except BaseException as error:
            _drop_launches(scope, spares_expressions=isinstance(error, Exception))
            if block.launches and not scope.outer:
                block.run_recorded()
            raise
        finally:
            while scope.temporaries:
                scope.temporaries.pop().problem = OUTSIDE
        if not scope.outer:
            block.run_recorded()
    finally:
        OPEN.remove(scope)
        run._seconds = time.perf_counter() - run._started
        if not scope.outer:
            block.is_open, block.launches, block.known = False, [], {}
        if block.claims and not block.launches:
            block.claims.clear()
            block.known = {}


def _drop_launches(scope: Scope, spares_expressions: bool) -> None:
    """Those that compute an expression change no array of the user's, and stay unless they need a temporary."""
    block, spared = scope.block, set[int]()
    for own, allocation, launches in block.expressions:
        if scope in (*own.outer, own):
            used = (each for launch in launches for each in launch.call.allocations.values())
            if spares_expressions and not any(each.is_temporary or each.problem for each in used):
                spared.update(map(id, launches))
            else:
                allocation.problem = (
                    "this expression was being computed in a fused block that raised: make it again"
                )
    block.launches = [each for each in block.launches if scope not in each.scopes or id(each) in spared]


def _new_scope(frame: FrameType) -> Scope:
    while frame.f_back and _is_contextlib(frame):
        frame = frame.f_back
    is_ours, outer = frame.f_globals.get("__name__", "").startswith("anysize."), current_scope()
    if is_ours:
        owner = outer.owner if outer else threading.get_ident()
    else:
        owner = _generator_around(frame) or threading.get_ident()
    if outer:
        return Scope(outer.block, (*outer.outer, outer), owner, is_ours)
    return Scope(Block(run_launches, None if is_ours else Claims()), (), owner, is_ours)


def _generator_around(frame: FrameType | None) -> FrameType | None:
    """Or the coroutine. One that is a context manager's does not count: it is suspended for its caller's `with`."""
    while frame:
        is_manager = frame.f_code.co_name == "__aenter__" or (frame.f_back and _is_entering(frame.f_back))
        if frame.f_code.co_flags & _CAN_BE_SUSPENDED and not is_manager and not _is_contextlib(frame):
            return frame
        frame = frame.f_back
    return None


def _is_contextlib(frame: FrameType) -> bool:
    return frame.f_globals is vars(contextlib)


def _is_entering(frame: FrameType) -> bool:
    return _is_contextlib(frame) and frame.f_code.co_name in ("__enter__", "__aenter__")


def _combined(reports: list[Report], device: str, seconds: float) -> Report:
    if not reports:
        return Report._of(Plan._of_nothing(device, 1, "the block launched nothing"), seconds)
    if len(reports) == 1:
        return replace(reports[0], seconds=seconds)

    def explain() -> list[str]:
        alike: dict[object, list[Report]] = {}
        for report in reports:
            alike.setdefault(report._explain, []).append(report)
        lines = [f"the launches ran in {len(reports)} parts, one after another:"]
        for first, *others in alike.values():
            lines += [*str(first).splitlines(), *[f"  and {len(others)} more like it"] * bool(others)]
        return lines

    return merged(reports, reports[0]._started, seconds=seconds, _explain=explain)
