"""Recording the steps of a loop in a fused block: a launch like an earlier one shares that one's call.

So it takes less time to record than it would to launch, and the block analyses and plans it only once.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.outline import outline_of
from anysize.launch.claims import sampled_part
from anysize.launch.deferral import Recorded, Scope, arrays_in
from anysize.report.reports import Report
from anysize.runtime.resident.view import ResidentView, is_resident

# The types of argument that a front end takes as they are.
PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None), *np.sctypeDict.values()})
_NUMBERS = frozenset(kind for kind in PLAIN if issubclass(kind, int | float | np.number))

# From the values of a launch's arguments. It gives None if they need another program.
ScalarsOf = Callable[[tuple], Sequence[Number] | None]


@dataclass(slots=True)
class _Known:
    recorded: Recorded
    report: Report
    scalars_of: ScalarsOf
    values: Sequence[Any]  # which also keeps the arrays alive, and so their ids apart
    has_numbers: bool
    samples: list[tuple[np.ndarray, bytes]]  # for each NumPy array: a view of some elements, and their bytes
    has_views: bool  # of NumPy's, each of which has a lock of its own
    # If it took a copy of an array, or compiled one in: how many arrays the block had written by then.
    written: int | None


def key_of(launch: list[object], values: Sequence[Any]) -> tuple:
    """Equal for launches on the same elements, and with numbers of the same types. A view may be made anew."""
    for value in values:
        if (kind := type(value)) is np.ndarray:
            place = id(value) if value.base is None else (value.ctypes.data, value.strides, value.flags.num)
            launch += place, value.shape, value.dtype
        elif isinstance(value, ResidentView) and (own := value._allocation) and not own.problem:
            launch += value._identity or value._identify(), value._allocation.serial
        else:
            launch.append(kind if kind in _NUMBERS else id(value))
    return tuple(launch)


def remember(scope: Scope, key: tuple, values: Sequence[Any], report: Report, scalars_of: ScalarsOf) -> None:
    """For the launch that has just been recorded."""
    block, recorded = scope.block, scope.block.launches[-1]
    call, claims = recorded.call, block.claims
    held = call.allocations.values()
    is_usual = all(type(each) in PLAIN or (is_resident(each) and each._allocation in held) for each in values)
    if not (claims and is_usual) or call.stated:
        return
    arrays = [value for value in values if type(value) is np.ndarray]
    samples = [(part, part.tobytes()) for part in map(sampled_part, arrays)]
    has_views = any(array.base is not None for array in arrays)
    captured = list(arrays_in(call.captured())) if call.captured else []
    written = claims.written if captured or any(map(claims.is_copy, call.arrays)) else None
    has_numbers = not _NUMBERS.isdisjoint(map(type, values))
    block.known[key] = _Known(recorded, report, scalars_of, values, has_numbers, samples, has_views, written)


def record_again(scope: Scope, key: tuple, values: tuple) -> Report | None:
    """None, with nothing done, unless it is like an earlier launch and nothing has changed since."""
    block = scope.block
    known: _Known | None = block.known.get(key)
    if not known or (known.written is not None and block.claims and known.written != block.claims.written):
        return None
    for part, sample in known.samples:
        if part.tobytes() != sample:
            return None
    call = known.recorded.call
    if call.is_current and not call.is_current():
        return None
    # The very objects, since 0.0 equals -0.0.
    if known.has_numbers and not all(map(operator.is_, values, known.values)):
        if (scalars := known.scalars_of(values)) is None:
            return None
        outline = outline_of(call.program)
        if outline.derived:
            scalars = outline.all_scalars(Call(call.program, call.grid, call.arrays, scalars))
        known.recorded, known.values = Recorded(call, scalars, *known.recorded[2:]), values
    if known.has_views and block.claims:
        block.claims.lock_views(values)
    block.launches.append(known.recorded)
    return known.report
