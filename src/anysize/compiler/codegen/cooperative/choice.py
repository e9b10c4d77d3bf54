"""Choosing a cooperative schedule from a body's accesses and the launch's sizes."""

import math
from typing import Any

from anysize.compiler.analysis.findings import Findings, Setting
from anysize.compiler.codegen.cooperative import spans
from anysize.compiler.codegen.cooperative.collisions import with_colliding_axis_as_loop
from anysize.compiler.codegen.cooperative.rows import FEW_ITEMS, in_rows
from anysize.compiler.codegen.cooperative.sharing import with_shared_loads
from anysize.compiler.codegen.cooperative.spans import Cooperative, Sizes, Target
from anysize.compiler.codegen.cooperative.tables import with_private_tables
from anysize.compiler.codegen.cooperative.tidying import tidied
from anysize.compiler.codegen.cooperative.trips import is_long
from anysize.compiler.codegen.symbols import fixed_shape
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Body, Fence, For, If, Loop, Print, Program, Update
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.plan.tiles import Tiling

# A launch of fewer trips in all takes no longer than its start, and is not worth a longer build.
LEAST_WORK = 2**18
_LEAST_OWN_WORK = 2**10  # unless one item alone runs this many statements
_LONGEST = 2**30  # of an axis or a loop, whose indices have 32 bits even when they are padded
_MOST_ITEMS = 2**38  # so that the spans can be counted in 32 bits
_MOST_TRIPS = 2**12  # more make no difference to a schedule
_MOST_PRIVATE_BYTES = 2**10  # every thread has the arrays, though only some use them
_FOR_FEW_ITEMS = (with_colliding_axis_as_loop, with_private_tables, in_rows, with_shared_loads)
_SCHEDULES = (with_colliding_axis_as_loop, with_private_tables, with_shared_loads, in_rows)


def sizes_of(program: Program, setting: Setting, findings: Findings, tiling: Tiling) -> Sizes | None:
    """None for a launch that no cooperative schedule could serve."""
    items, notes = math.prod(setting.grid), findings.notes
    trips = {
        counter.name: _rounded(min(count.high, _MOST_TRIPS))
        for counter, count in notes.counts
        if count.high <= _LONGEST
    }
    updated = [s.array for s in walk.accesses(findings.body) if isinstance(s, Update) and s.atomic]
    elements = {a.name: _rounded(math.prod(setting.shapes[a.name])) for a in updated if a.space == "global"}
    own_work = notes.most_trips * len(list(walk.statements(findings.body)))
    is_worth = items * notes.most_trips >= LEAST_WORK or own_work >= _LEAST_OWN_WORK
    if not (is_worth and (trips or elements) and max(setting.grid) <= _LONGEST and items < _MOST_ITEMS):
        return None
    most = math.prod([items, len(updated), *(max(count.high, 1) for _, count in notes.counts)])
    counts_fit = most < 2**32 and not any(isinstance(stmt, Loop) for stmt in walk.statements(findings.body))
    present = tuple(
        array.name
        for k, array in enumerate(program.arrays)
        if tiling.segments[k] == 1 and all(tile.windows[k].nbytes for tile in tiling.extremes)
    )
    return Sizes(
        tuple(map(_rounded, setting.grid)),
        _rounded(items),
        (*trips.items(),),
        (*elements.items(),),
        present,
        counts_fit,
    )


def cooperating(general: Body, interior: Body | None, target: Target) -> Cooperative | None:
    """A span that lies in the interior runs the body for that, if both bodies get schedules that fit together."""
    outer = _scheduled(general, target)
    inner = outer and not outer.repeats and interior and _scheduled(interior, target)
    if not (outer and inner and inner.span == outer.span):
        return outer
    own = walk.renamed(
        inner.body, {var: spans.copy_of(var, "(interior)") for var in walk.assigned(inner.body)}
    )
    arrays = {stmt.array for stmt in walk.accesses((*own, *outer.body))}
    if (
        len({array.name for array in arrays}) < len(arrays)
        or _bytes((*own, *outer.body), "local") > target.local_bytes
    ):
        return outer
    choice = If(spans.is_interior(outer.span), own, outer.body, target.at)
    return Cooperative((*spans.find_origin(spans.GROUP, outer.span, target), choice), outer.span)


def _scheduled(body: Body, target: Target) -> Cooperative | None:
    if _bytes(body, "private") > _MOST_PRIVATE_BYTES:
        return None
    if any(isinstance(stmt, Print | Fence) for stmt in walk.statements(body)):
        return None
    has_loop = any(isinstance(stmt, For) and is_long(stmt, target) for stmt in walk.statements(body))
    if not (has_loop or target.sizes.elements):
        return None
    body = tidied(body, target)
    # A few items along one axis would make too few groups, unless each has several threads.
    is_few = len(target.long_axes) == 1 and target.sizes.items <= FEW_ITEMS
    for schedule in _FOR_FEW_ITEMS if is_few else _SCHEDULES:
        if (found := schedule(body, target)) and _bytes(found.body, "local") <= target.local_bytes:
            return Cooperative(drop_dead_code(found.body), found.span, found.repeats)
    return None


def _rounded(size: Any) -> int:
    return 1 << int(max(size - 1, 0).bit_length())


def _bytes(body: Body, space: str) -> int:
    arrays = {stmt.array for stmt in walk.accesses(body) if stmt.array.space == space}
    return sum(math.prod(fixed_shape(array)) * array.type.itemsize for array in arrays)
