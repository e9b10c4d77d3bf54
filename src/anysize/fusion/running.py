"""Choosing how a block's launches run: tile by tile, in waves, joined into fewer kernels, or just in order."""

from bisect import bisect_left
from collections.abc import Sequence

from anysize.fusion import cost
from anysize.fusion.files import with_files_untangled
from anysize.fusion.in_order import run_in_order
from anysize.fusion.joining import run_joined
from anysize.fusion.recording import Recording
from anysize.fusion.tiling import Tiler
from anysize.fusion.unwritten import with_temporaries_defined
from anysize.fusion.waves import count_stages, run_in_waves
from anysize.launch.deferral import Recorded
from anysize.launch.dispatch import is_recording
from anysize.plan.chain_cut import CACHED_BYTES, SCRATCH_SHARE
from anysize.report.reports import Report
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.storage import is_in_memory


def run_launches(launches: Sequence[Recorded], kept: set[Allocation]) -> list[Report]:
    """`kept` are the temporaries that launches after these may use."""
    block = Recording(with_files_untangled(with_temporaries_defined(launches)), kept)
    if _gains_by_tiles(block):
        return _run_in_parts(block, Tiler(block))
    # A tape, and whoever else collects reports, must be told of each launch as it was made.
    if len(block.launches) < 2 or is_recording():
        return _run_in_parts(block, None)
    if stages := count_stages(block):
        return run_in_waves(block, stages)
    return run_joined(block) or _run_in_parts(block, None)


def _run_in_parts(block: Recording, tiler: Tiler | None) -> list[Report]:
    """Each temporary is freed as soon as it can be."""
    ends = sorted({life.last + 1 for life in block.lives.values()} | {len(block.launches)})
    reports, start = list[Report](), 0
    while start < len(block.launches):
        if tiler and (done := block.launches[start].context.run(tiler.run_from, start)):
            stop, report = done
            reports.append(report)
        else:
            stop = start + 1 if tiler or block.overlapping else ends[bisect_left(ends, start + 1)]
            reports += run_in_order(block.launches[start:stop])
        block.release(start, stop)
        start = stop
    return reports


def _gains_by_tiles(block: Recording) -> bool:
    """Whether to take tiles through several launches: to keep temporaries small, or arrays from crossing a link."""
    device, count = block.launches[0].device, len(block.launches)
    if device.kind == "python" or count < 2:
        return False
    if not all(is_in_memory(root.array) for root in block.roots):
        return True
    (max_alloc, memory), total = device._budget.limits, block.nbytes
    temporaries = sum(allocation.nbytes for allocation in block.lives)
    if not device.staged:
        return total > min(CACHED_BYTES, max_alloc) and (temporaries > 0 or total > memory or block.is_tight)
    on_host = sum(root.array.nbytes for root in block.roots if not root.allocation)
    is_resident = any(root.allocation and not root.allocation.is_temporary for root in block.roots)
    if total > memory or temporaries > memory // SCRATCH_SHARE:
        return True
    if is_resident and on_host * SCRATCH_SHARE <= min(total, 2**20):
        return False
    saved = block.runs * (count - 1) * cost.visit_seconds(on_host)
    return temporaries > 0 or cost.tiles_pay(saved, count, len(set(block.kinds)))
