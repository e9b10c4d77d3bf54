"""Choosing how a CPU's strip is vectorised: in lockstep, or by the C compiler, with a word from us if it needs one."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from anysize.codegen.addressing import AddressMap
from anysize.codegen.lanes.branches import with_merged_stores
from anysize.codegen.lanes.loops import with_shared_loops
from anysize.codegen.lanes.memory import STREAMED_ALIGNMENT
from anysize.codegen.lanes.statements import Lockstep
from anysize.codegen.lanes.survey import Recipes, Survey, is_atomic
from anysize.codegen.loops import Bodies
from anysize.codegen.symbols import fixed_shape
from anysize.ir import walk
from anysize.ir.nodes import Body, Fence, For, Load, Loop, Print, Store
from anysize.ir.textures import sampled_arrays
from anysize.ir.types import F64

# An ordinary store first reads its cache line, so a filter moves three arrays' worth of bytes where a copy moves
# two. But an output smaller than this may still be in the cache when it is next read.
LEAST_STREAMED_BYTES = 24 * 2**20
_MOST_STREAMS = 6  # a core has few buffers in which to gather lines
# Lanes multiply private arrays, which must stay in the cache: the most bytes of them for each width.
_WIDTHS = ((1024, 32), (4096, 16), (128 * 1024, 8))
_LEAST_GAIN = 1.2


def vectorised(bodies: Bodies, axis: int, maps: Mapping[str, AddressMap], recipes: Recipes) -> Bodies:
    body = bodies.general if bodies.interior is None else bodies.interior
    shared = with_shared_loops(with_merged_stores(body), axis) if _may_run_together(body, maps) else None
    if shared is None:
        return bodies
    survey = Survey(*shared, maps, recipes)
    lockstep = _lockstep(survey)
    if not survey.is_plain():
        cost = survey.cost(survey.body)
        return replace(bodies, lockstep=lockstep if cost.alone >= _LEAST_GAIN * cost.together else None)
    # The compiler's own vectors are as good, but for the stores past the cache.
    if lockstep and lockstep.streamed and all(survey.step(s) in (0, 1) for s in walk.accesses(survey.body)):
        return replace(bodies, lockstep=lockstep)
    return replace(bodies, assert_independence=_looks_dependent(body))


def _may_run_together(body: Body, maps: Mapping[str, AddressMap]) -> bool:
    """An item that spins on an atomic may be waiting for its neighbour."""
    open_loops = tuple(stmt for stmt in walk.statements(body) if isinstance(stmt, Loop))
    return (
        not any(map(is_atomic, walk.accesses(open_loops)))
        and not any(isinstance(stmt, Print | Fence) for stmt in walk.statements(body))
        and not sampled_arrays(body)
        and all(where.segments == 1 and not where.wide for where in maps.values())
    )


def _looks_dependent(body: Body) -> bool:
    """Whether a written array is accessed more than once, which makes LLVM test each pair for overlap, or give up."""
    counts = Counter(stmt.array for stmt in walk.accesses(body))
    return all(array.space != "private" for array in counts) and any(
        counts[stmt.array] > 1 for stmt in walk.accesses(body) if not isinstance(stmt, Load)
    )


def _lockstep(survey: Survey) -> Lockstep | None:
    accesses = list(walk.accesses(survey.body))
    private = {stmt.array for stmt in accesses if stmt.array.space == "private"}
    nbytes = sum(math.prod(fixed_shape(array)) * array.type.itemsize for array in private)
    room = next((width for most, width in _WIDTHS if nbytes <= most), None)
    if room is None:
        return None
    loops = tuple(stmt for stmt in walk.statements(survey.body) if isinstance(stmt, For | Loop))
    width = min(_best_width(survey, loops), room)
    read = {stmt.array for stmt in accesses if not isinstance(stmt, Store)}
    writes = [stmt for stmt in accesses if not isinstance(stmt, Load) and stmt.array not in private]
    irregular = survey.lanes.masked.union(walk.accesses(loops))
    streamed = tuple(
        stmt
        for stmt in writes
        if isinstance(stmt, Store) and stmt.array not in read and stmt not in irregular
        if survey.step(stmt) == 1 and width * stmt.array.type.itemsize >= STREAMED_ALIGNMENT
    )
    repeatable = not any(stmt.array in read for stmt in writes)
    return Lockstep(survey.body, survey.lanes, width, repeatable, streamed[:_MOST_STREAMS])


def _best_width(survey: Survey, loops: tuple[For | Loop, ...]) -> int:
    """Four vectors hide the latency of a chain of arithmetic.

    Two do where memory is the limit, and where a loop carries so many sums that more would not stay in registers.
    """
    lanes = survey.lanes
    is_double = any(expr.type == F64 and lanes.varies(expr) for expr in walk.expressions(survey.body))
    is_crowded = any(len(lanes.carried(loop)) > 2 for loop in loops if not survey.is_uneven(loop))
    return (16 if is_crowded or survey.is_plain() else 32) // (2 if is_double else 1)
