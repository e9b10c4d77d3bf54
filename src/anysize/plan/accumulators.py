"""How a CPU's strips accumulate into shared arrays without atomics, each of which costs some twenty plain updates.

- An array is *owned* if items collide in it only along axes that no strip cuts, as in `y[i] += a[i, k]`.
- An array is *privatised* if each strip accumulates into a copy on its stack, and merges that once at its end.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from anysize.compiler.analysis.collisions import meet_in_other_items
from anysize.compiler.analysis.findings import Findings
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Array, Body, For, Loop, Update
from anysize.plan.schedule import LEAST_CUT_ROW, Schedule

# A copy of this many elements costs next to nothing, and fits any stack.
_SMALL_COPY = 8192
_MOST_COPIES = 8
_STRIPS_PER_CORE = 4
# In operations of the IR, most of which run in vectors.
_ATOMIC_COST, _USUAL_TRIPS = 150, 16
_MOST_PAIRS = 256


def with_accumulators(
    schedule: Schedule, findings: Findings, grid: Shape, elements: Mapping[Array, int], cores: int, stack: int
) -> Schedule:
    """`elements` has the largest window of each accumulated array. Copies may take `stack` bytes.

    `cores` is 0 where the strips are dealt out by others, so that none owns anything.
    """
    arrays = list(elements)
    owning = _owning(schedule, findings, arrays) if cores else None
    if owning and _most_strips(owning, grid) >= _STRIPS_PER_CORE * cores:
        return owning
    updates = math.prod(grid) * findings.notes.most_trips
    copies = {}
    for array in arrays[:_MOST_COPIES]:
        room = stack // len(arrays) // array.type.itemsize if cores else 0
        if elements[array] <= _SMALL_COPY:
            copies[array.name] = _SMALL_COPY
        elif elements[array] <= min(room, updates // max(cores, 1)):
            copies[array.name] = room
    schedule = replace(schedule, copies=tuple(copies.items()))
    rest = [array for array in arrays if array.name not in copies]
    owning = _owning(schedule, findings, rest) if rest and cores else None
    if owning:
        busy = min(_most_strips(owning, grid), cores)
        if _cost(findings.body, []) / busy <= _cost(findings.body, rest) / cores:
            return owning
    return schedule


def _owning(schedule: Schedule, findings: Findings, arrays: Sequence[Array]) -> Schedule:
    """With the axes along which items collide left uncut, and innermost but for the fastest."""
    by_array = ([site for site in findings.notes.sites if site.stmt.array == array] for array in arrays)
    pairs = [pair for sites in by_array for pair in itertools.combinations_with_replacement(sites, 2)]
    uncut = [
        axis
        for axis in schedule.order
        if len(pairs) > _MOST_PAIRS or any(meet_in_other_items(*p, [findings.items[axis]]) for p in pairs)
    ]
    order = (*sorted(schedule.order[:-1], key=uncut.__contains__), schedule.order[-1])
    return replace(schedule, order=order, uncut=tuple(uncut), owned=tuple(array.name for array in arrays))


def _most_strips(schedule: Schedule, grid: Shape) -> int:
    *slow, fast = schedule.order
    along = 1 if fast in schedule.uncut else max(grid[fast] // LEAST_CUT_ROW, 1)
    return along * math.prod(grid[axis] for axis in slow if axis not in schedule.uncut)


def _cost(body: Body, atomic: Sequence[Array]) -> int:
    total = 0
    for stmt in body:
        trips = _USUAL_TRIPS if isinstance(stmt, For | Loop) else 1
        total += trips * sum(_cost(inner, atomic) for inner in walk.bodies(stmt))
        total += sum(1 for _ in walk.subexpressions(walk.operands(stmt))) // 2
        total += _ATOMIC_COST * (isinstance(stmt, Update) and stmt.array in atomic)
    return total
