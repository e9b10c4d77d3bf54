"""The survey of a call's arrays: which are too large, and for which of those a look at the data is enough."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from anysize.compiler.analysis.terms import TILE_SOURCES
from anysize.compiler.ir.call import Box, Extremes, Inspection, Shape
from anysize.compiler.ir.nodes import Array
from anysize.errors import TooLargeError
from anysize.indirect.lowering import Kernel
from anysize.job.arrange import problem_of
from anysize.plan.bisection import bisect
from anysize.plan.problem import Limits, Problem, probes, shape_of
from anysize.plan.tiles import segment_where_needed
from anysize.plan.windows import Layout, packed

# The share of the room that stays on the device from tile to tile. The rest is for what streams past it.
_HELD = 3 / 4
_LEAST_FREE = 1 / 16
# A look at the data may lead to this many times the tiles that the array's size asks for. Passes cost about that.
_MOST_WASTE = 8


@dataclass(frozen=True, slots=True)
class Survey:
    # The arrays that are too large, but whose indices lie close together in each tile.
    inspected: frozenset[str] = frozenset()
    # The others that are too large, which must be held a part at a time, and the bytes for a part of each together.
    tables: tuple[Array, ...] = ()
    room: int = 0


def survey(kernel: Kernel, limits: Limits, settled: Collection[str], extremes: Sequence[Extremes]) -> Survey:
    """The `settled` arrays are held in parts already, of a size that is not to change."""
    plain = problem_of(kernel.call, kernel.binding, kernel.findings, limits)
    whole, arrays, items = kernel.binding.setting.whole, kernel.program.arrays, sample_items(kernel)
    if _fits(plain, items):
        return Survey()
    rooms = [_room(layout, limits) for layout in plain.layouts]
    # The share of its room that a single item needs of each array.
    needs = [
        max(packed(layout, footprint.touch(item)).nbytes for item in items) / room
        for layout, footprint, room in zip(plain.layouts, plain.footprints, rooms, strict=True)
    ]
    candidates = [k for k, a in enumerate(arrays) if a.name not in settled and kernel.indirect_axes(a)]
    others = [k for k in range(len(arrays)) if k not in candidates]
    # This raises for a work item that reads too long a row, which no pass would shorten.
    segment_where_needed(_only(plain, others, limits), whole)
    call = replace(
        kernel.call, inspection=Inspection(frozenset(arrays[k].name for k in candidates), extremes)
    )
    seen = problem_of(call, kernel.binding, kernel.findings, limits)
    free = max(1 - sum(needs[k] for k in others), _LEAST_FREE)
    # Where passes are needed anyway, an array that would only just fit must not leave the tables no room.
    for kept in (_HELD, 1 - _HELD):
        large = _largest(candidates, needs, kept * free)
        left = free - sum(needs[k] for k in candidates if k not in large)
        scattered = [k for k in large if _is_scattered(seen, k, int(rooms[k] * left / len(large)), whole)]
        if not scattered:
            return Survey(frozenset(arrays[k].name for k in large))
    share = _HELD if scattered == large else 1 / 2
    return Survey(
        frozenset(arrays[k].name for k in large if k not in scattered),
        tuple(arrays[k] for k in scattered),
        int(min(rooms[k] for k in scattered) * left * share),
    )


def _fits(problem: Problem, items: Sequence[Box]) -> bool:
    trial = Problem(problem.footprints, problem.layouts, problem.limits)
    try:
        for item in items:
            segment_where_needed(trial, item)
    except TooLargeError:
        return False
    return True


def _largest(candidates: Sequence[int], needs: Sequence[float], most: float) -> list[int]:
    """The fewest of the arrays without which the others need no more than `most`."""
    ordered = sorted(candidates, key=lambda k: -needs[k])
    return [k for place, k in enumerate(ordered) if sum(needs[j] for j in ordered[place:]) > most]


def sample_items(kernel: Kernel) -> list[Box]:
    """Single work items that stand for all: the planner's samples, and one that reaches each access."""
    whole = kernel.binding.setting.whole
    found = probes(whole, (1,) * len(whole))
    axes = [atom for atom in kernel.findings.items if atom.sources & TILE_SOURCES]
    for site in kernel.findings.notes.sites:
        found.append(tuple((low := site.facts.of_atom(atom).low, low + 1) for atom in axes))
    return list(dict.fromkeys(found))


def _room(layout: Layout, limits: Limits) -> float:
    """The bytes that an array's window could have, if there were no other."""
    host = math.inf if limits.staged or layout.mappable else limits.host
    return min(limits.memory, host, limits.segment * limits.max_buffers // 2)


def _only(problem: Problem, numbers: Sequence[int], limits: Limits) -> Problem:
    return Problem([problem.footprints[k] for k in numbers], [problem.layouts[k] for k in numbers], limits)


def _is_scattered(problem: Problem, k: int, room: int, whole: Box) -> bool:
    """Whether tiles would have to be very many, or single items too large, for the array to fit in `room` bytes."""
    room, layout = max(room, 1), problem.layouts[k]
    alone = _only(problem, [k], replace(problem.limits, memory=room, max_alloc=room, host=math.inf))
    most = _MOST_WASTE * (math.prod(layout.shape) * layout.itemsize // room + 2) * len(whole)
    # Indices that are anywhere show in a few small tiles, which spares reading all of them.
    samples = probes(whole, _shape_for(shape_of(whole), 4 * most))
    if all(alone.excess(alone.windows(box)) for box in samples):
        return True
    tiles: Iterator[Box] = bisect(alone, whole)
    return any(
        n == most or alone.excess(alone.windows(box))
        for n, box in enumerate(itertools.islice(tiles, most + 1))
    )


def _shape_for(grid: Shape, count: int) -> Shape:
    """That of about `count` tiles, as square as they can be."""
    shape = list(grid)
    for _ in range(count.bit_length()):
        axis = shape.index(max(shape))
        shape[axis] = -(-shape[axis] // 2)
    return tuple(shape)
