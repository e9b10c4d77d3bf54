"""Choosing how a CPU's strip is vectorised: in lockstep, or by the C compiler, with a word from us if it needs one."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.expressions import Library
from anysize.compiler.codegen.loops import Bodies
from anysize.compiler.codegen.repeated_loads import without_repeated_loads
from anysize.compiler.codegen.simd.channels import with_flat_channels
from anysize.compiler.codegen.simd.cost_model import CostModel, is_atomic
from anysize.compiler.codegen.simd.inner_loops import with_inner_loops
from anysize.compiler.codegen.simd.jamming import Jammed
from anysize.compiler.codegen.simd.loops import with_shared_loops
from anysize.compiler.codegen.simd.narrow_lanes import widest_lane, with_narrow_lanes
from anysize.compiler.codegen.simd.promotion import with_promoted_elements
from anysize.compiler.codegen.simd.runs import LONGEST_RUN
from anysize.compiler.codegen.simd.statements import Lockstep
from anysize.compiler.codegen.simd.store_sinking import with_merged_stores
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.codegen.symbols import fixed_shape
from anysize.compiler.codegen.unroll_and_jam import unroll_and_jam
from anysize.compiler.ir import walk
from anysize.compiler.ir.linear import expanded_form, rows_away
from anysize.compiler.ir.nodes import Array, Body, Const, Fence, For, Grid, Load, Loop, Print, Stmt, Store
from anysize.compiler.ir.simplify import unrolled_size
from anysize.compiler.ir.textures import sampled_arrays
from anysize.compiler.ir.types import F64
from anysize.plan.patches import Patch
from anysize.plan.schedule import LONG_AXIS, STACKED_ROWS, Schedule
from anysize.sizes import CACHE_LINE

# An ordinary store first reads its cache line, so a filter moves three arrays' worth of bytes where a copy moves
# two. But an output smaller than this may still be in the cache when it is next read.
LEAST_NON_TEMPORAL_BYTES = 24 * 2**20
# A core has few buffers in which to gather lines. Past that, streaming some of the stores is slower than none.
_MOST_STREAMS = 6
_MOST_WIDTH, _NARROW_WIDTH = 32, 64
# Lanes that each walk along a row of their own are no faster for being more, and evict each other's lines.
_GATHERING_WIDTH = 8
# Lanes multiply private arrays, which must stay in the cache: the most bytes of them for each width.
_WIDTHS = ((512, _NARROW_WIDTH), (1024, _MOST_WIDTH), (4096, 16), (128 * 1024, 8))
_LEAST_GAIN = 1.2
_MOST_JAMMED_STATEMENTS = 640
# Jamming rows makes the build longer by each statement, and the run shorter by each row that is shared.
_LEAST_STACKED_HEIGHT, _MOST_STATEMENTS_PER_ROW = 3, 60


def vectorised(
    bodies: Bodies,
    speculative: Body | None,
    schedule: Schedule,
    maps: Mapping[str, AddressMap],
    library: Library,
) -> Bodies:
    """`speculative` is the interior after speculative narrowing, which only lockstep can run."""
    model = _model(speculative, schedule, maps, library) if speculative else None
    if model and (narrowed := _one_row(bodies, model, schedule).lockstep):
        return replace(bodies, lockstep=narrowed)
    if flat := _in_flat_rows(bodies, schedule, maps, library):
        return flat
    if not (model := _model(bodies.inside, schedule, maps, library)):
        return with_vector_loops(bodies, schedule, maps, library)
    if along_rows := _along_own_rows(bodies, model, schedule):
        return along_rows
    if pixels := _whole_pixels(model, schedule):
        return replace(bodies, lockstep=pixels)
    has_rows = len(schedule.order) > 1 and not schedule.wide
    if has_rows and (jammed := _jammed(model, schedule)):
        row = _lockstep(model, jammed.width)
        if row and row.width == jammed.width:
            return replace(bodies, lockstep=replace(row, non_temporal=()), stacked=jammed, runs_down=True)
    bodies = _one_row(bodies, model, schedule)
    if bodies.lockstep is None:
        return with_vector_loops(bodies, schedule, maps, library)
    if not (has_rows and bodies.lockstep.repeatable):
        return bodies
    return replace(bodies, stacked=_stacked(bodies.inside, bodies.lockstep, schedule, maps, library))


def _along_own_rows(bodies: Bodies, model: CostModel, schedule: Schedule) -> Bodies | None:
    """Items that each walk a row are better off one at a time, if their own loops are sure to fill vectors."""
    loops = [stmt for stmt in walk.statements(model.body) if isinstance(stmt, For) and _fills_vectors(stmt)]
    if all(map(model.is_near, walk.accesses(tuple(loops)))):
        return None
    alone = with_vector_loops(bodies, schedule, model.maps, model.library)
    return alone if any(map(_fills_vectors, alone.inner_loops or ())) else None


def _fills_vectors(loop: Stmt) -> bool:
    match loop:
        case For(start=Const(value=start), stop=Const(value=stop)):
            return stop - start >= _MOST_WIDTH
    return False


def _in_flat_rows(
    bodies: Bodies, schedule: Schedule, maps: Mapping[str, AddressMap], library: Library
) -> Bodies | None:
    body = with_flat_channels(bodies.inside, schedule, maps)
    model = _model(body, schedule, maps, library) if body else None
    row = _lockstep(model, schedule.longest[schedule.order[-1]]) if model and _gains(model) else None
    if not (body and row):
        return None
    stacked = _stacked(body, row, schedule, maps, library) if row.repeatable else None
    return replace(bodies, lockstep=row, stacked=stacked, is_flat=True)


def _model(
    body: Body, schedule: Schedule, maps: Mapping[str, AddressMap], library: Library
) -> CostModel | None:
    """None if the items cannot run in lockstep."""
    if schedule.longest[schedule.order[-1]] < _GATHERING_WIDTH or not _may_run_together(body, maps):
        return None
    body = without_repeated_loads(body, _is_of_short_row, {})
    return _in_lanes(
        with_promoted_elements(with_merged_stores(body), maps), schedule.order[-1], maps, library
    )


def _is_of_short_row(load: Load) -> bool:
    """As `pos[i, 0]` is. Lanes gather such elements, under a mask that keeps LLVM from seeing that it has them."""
    return load.array.space == "global" and len(load.index) > 1 and isinstance(load.index[-1], Const)


def _in_lanes(body: Body, axis: int, maps: Mapping[str, AddressMap], library: Library) -> CostModel | None:
    if not (shared := with_shared_loops(body, axis)):
        return None
    body, lanes = shared
    narrow = with_narrow_lanes(body)
    return CostModel(narrow, lanes if narrow is body else Uniformity(narrow, lanes.index), maps, library)


def _scattered(model: CostModel) -> int:
    return sum(not model.is_near(stmt) for stmt in walk.accesses(model.body))


def _may_jam(model: CostModel, copies: int) -> bool:
    has_private = any(stmt.array.space == "private" for stmt in walk.accesses(model.body))
    return not has_private and copies * unrolled_size(model.body) <= _MOST_JAMMED_STATEMENTS


def _whole_pixels(model: CostModel, schedule: Schedule) -> Lockstep | None:
    """All the channels in one body, if they make runs of what each would gather or scatter."""
    count, body = math.prod(length for _, length in schedule.channels), model.body
    if count == 1 or not schedule.is_long or model.is_plain() or not _may_jam(model, count):
        return None
    for axis, length in schedule.channels:
        body = Jammed(body, axis, length, is_whole=True).body
    whole = _model(body, schedule, model.maps, model.library)
    if not (whole and whole.runs.of and _gains(whole)):
        return None
    lockstep = _lockstep(whole, schedule.longest[schedule.order[-1]])
    return lockstep and replace(lockstep, has_channels=True)


def _jammed(model: CostModel, schedule: Schedule) -> Lockstep | None:
    """Several rows at once, if they share a vector in each trip of a loop, or make runs of what one row gathers."""
    *_, across, along = schedule.order
    has_loops = any(isinstance(stmt, For) for stmt in walk.statements(model.body))
    gathers = _scattered(model) - len(model.runs.of)
    most = min(model.library.vector_bytes // 8 if has_loops else LONGEST_RUN, schedule.longest[across] // 2)
    rows = next((n for n in (16, 8, STACKED_ROWS) if n <= most and _may_jam(model, n)), None)
    if not (rows and schedule.is_long and (has_loops or gathers > 0)):
        return None
    found = Jammed(model.body, across, rows)
    if has_loops and not any(model.lanes.varies(load.target) for load in found.shared_loads):
        return None
    jammed = _model(found.body, schedule, model.maps, model.library)
    if not (jammed and _gains(jammed)):
        return None
    if not has_loops and 2 * (_scattered(jammed) - len(jammed.runs.of)) >= rows * gathers:
        return None
    alone = _lockstep(model, schedule.longest[along])
    lockstep = alone and _lockstep(jammed, alone.width)
    return lockstep and replace(lockstep, rows=rows, non_temporal=())


def with_vector_loops(
    bodies: Bodies, schedule: Schedule, maps: Mapping[str, AddressMap], library: Library
) -> Bodies:
    """For items that run one at a time: the trips of their own loops may run together."""
    body, loops = with_inner_loops(bodies.inside, schedule, maps, library)
    if not loops:
        return bodies
    bodies = replace(bodies, inner_loops=loops)
    return replace(bodies, general=body) if bodies.interior is None else replace(bodies, interior=body)


def _stacked(
    body: Body, row: Lockstep, schedule: Schedule, maps: Mapping[str, AddressMap], library: Library
) -> Lockstep | None:
    """Several rows at once, if they share most of their loads, as those of a stencil do."""
    rank, across, along = len(schedule.order) + len(schedule.channels), *schedule.order[-2:]
    alone = unroll_and_jam(body, Patch((1,) * rank, (1,) * rank), maps, delays_stores=False)
    height = _rows_read(alone.loads, across) if alone else 0
    if height < _LEAST_STACKED_HEIGHT or unrolled_size(body) > _MOST_STATEMENTS_PER_ROW * height:
        return None
    patch = Patch(tuple(STACKED_ROWS if axis == across else 1 for axis in range(rank)), (1,) * rank)
    found = unroll_and_jam(with_merged_stores(body), patch, maps, delays_stores=True)
    model = _in_lanes(found.body, along, maps, library) if found else None
    stacked = _lockstep(model, row.width) if model else None
    return replace(stacked, rows=STACKED_ROWS) if stacked and stacked.width == row.width else None


def _rows_read(loads: list[Load], axis: int) -> int:
    """The most rows of one array that lie at a constant distance from the item's own."""
    rows: dict[Array, set[int]] = {}
    for load in loads:
        for form in map(expanded_form, load.index):
            if (distance := rows_away(form, Grid("index", axis))) is not None:
                rows.setdefault(load.array, set()).add(distance)
    return max(map(len, rows.values()), default=0)


def _gains(model: CostModel) -> bool:
    cost = model.cost(model.body)
    return cost.alone >= _LEAST_GAIN * cost.together


def _one_row(bodies: Bodies, model: CostModel, schedule: Schedule) -> Bodies:
    longest = schedule.longest[schedule.order[-1]]
    lockstep = _lockstep(model, longest)
    if lockstep and not lockstep.repeatable and longest < LONG_AXIS:
        # Blocks cannot overlap, and what they leave of a short row runs an item at a time.
        lockstep = _lockstep(model, max(longest // 4, _GATHERING_WIDTH))
    if not model.is_plain():
        return replace(bodies, lockstep=lockstep if _gains(model) else None)
    # The compiler's own vectors are as good, but for the stores past the cache, short rows, pixels and narrow lanes.
    writes = [stmt for stmt in walk.accesses(model.body) if not isinstance(stmt, Load)]
    is_stored_whole = all(model.step(stmt) == 1 or stmt in model.runs.of for stmt in writes)
    is_ours = longest < LONG_AXIS or model.runs.of or (lockstep and lockstep.repeatable and _is_narrow(model))
    if lockstep and is_stored_whole and (lockstep.non_temporal or is_ours):
        return replace(bodies, lockstep=lockstep)
    return replace(bodies, assert_independence=_looks_dependent(bodies.inside))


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


def _lockstep(model: CostModel, most_width: int) -> Lockstep | None:
    accesses = list(walk.accesses(model.body))
    private = {stmt.array for stmt in accesses if stmt.array.space == "private"}
    nbytes = sum(math.prod(fixed_shape(array)) * array.type.itemsize for array in private)
    room = next((width for most, width in _WIDTHS if nbytes <= most), None)
    if room is None:
        return None
    loops = tuple(stmt for stmt in walk.statements(model.body) if isinstance(stmt, For | Loop))
    width = min(_best_width(model, loops), room, most_width)
    read = {stmt.array for stmt in accesses if not isinstance(stmt, Store)}
    writes = [stmt for stmt in accesses if not isinstance(stmt, Load) and stmt.array not in private]
    irregular = model.lanes.masked.union(walk.accesses(loops))
    non_temporal = tuple(
        stmt
        for stmt in writes
        if isinstance(stmt, Store) and stmt.array not in read and stmt not in irregular
        if model.step(stmt) == 1 and width * stmt.array.type.itemsize >= CACHE_LINE
    )
    repeatable = not any(stmt.array in read for stmt in writes)
    non_temporal = non_temporal if len(non_temporal) <= _MOST_STREAMS else ()
    return Lockstep(model.body, model.lanes, width, repeatable, non_temporal)


def _is_narrow(model: CostModel) -> bool:
    """Whether all that differs between lanes fits 16 bits, and no lane takes a loop or an access by itself."""
    is_even = not any(model.is_uneven(stmt) for stmt in walk.statements(model.body))
    return is_even and not _scattered(model) and widest_lane(model.body, model.lanes) <= 2


def _best_width(model: CostModel, loops: tuple[For | Loop, ...]) -> int:
    """Four vectors hide the latency of a chain of arithmetic.

    Two do where memory is the limit, and where a loop carries so many sums that more would not stay in registers.
    """
    if any(map(model.mostly_gathers, loops)):
        return _GATHERING_WIDTH
    if _is_narrow(model) and not model.runs.of:
        return _NARROW_WIDTH
    lanes = model.lanes
    is_double = any(expr.type == F64 and lanes.varies(expr) for expr in walk.expressions(model.body))
    if not loops and not lanes.masked.isdisjoint(model.runs.of):
        return _MOST_WIDTH  # as in a warp, where the more loads are under way, the less each cache miss costs
    if model.runs.of and not any(len(lanes.carried(loop)) > 2 for loop in loops):
        return max(model.library.vector_bytes // (8 if is_double else 4), _GATHERING_WIDTH)
    is_crowded = any(len(lanes.carried(loop)) > 2 for loop in loops if not model.is_uneven(loop))
    vectors = 2 if is_crowded or model.is_plain() else 4
    # A body without loops is seldom short of independent work, and wider blocks leave more items to the edges.
    vector_bytes = model.library.vector_bytes if loops else 32
    return min(vectors * vector_bytes // (8 if is_double else 4), _MOST_WIDTH)
