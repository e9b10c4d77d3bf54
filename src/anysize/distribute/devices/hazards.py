"""Whether devices may run different parts of a launch at once, and which work may be run a second time."""

from collections.abc import Sequence
from dataclasses import dataclass

from anysize.compiler.analysis.footprint import Region, united
from anysize.compiler.ir.call import Box
from anysize.compiler.passes.binding import View
from anysize.job.job import Job
from anysize.plan.tiles import Tile, any_overlap
from anysize.plan.windows import Layout, Window
from anysize.runtime.executor import Execution


@dataclass(frozen=True, slots=True)
class Claim:
    """What each part needs to have to itself of one array that the kernel writes."""

    name: str
    regions: Sequence[Region | None]
    # PoCL's cores work in the array itself, where stores and atomics meet just as they do within one device.
    is_coherent: bool


Claims = dict[View, Claim]


def claims_of(job: Job, tiles_by_part: Sequence[Sequence[Tile]]) -> Claims:
    arrangement, in_place = job.arrangement, job.device._capabilities.computes_in_place
    problem, isolated = arrangement.problem, arrangement.binding.program.isolated
    claims = {}
    for k, (view, footprint) in enumerate(zip(arrangement.binding.views, problem.footprints, strict=True)):
        windows = [[tile.windows[k] for tile in tiles] for tiles in tiles_by_part]
        if any(window.written is not None for own in windows for window in own):
            regions = [
                _hull([_claimed(window, problem.layouts[k], isolated, in_place) for window in own])
                for own in windows
            ]
            is_direct = all(window.direct or window.region is None for own in windows for window in own)
            is_coherent = is_direct and in_place and not arrangement.binding.program.serial
            claims[view] = Claim(footprint.name, regions, is_coherent)
    return claims


def _claimed(window: Window, layout: Layout, isolated: bool, in_place: bool) -> Region | None:
    """Writing a window back restores its gaps. In C a read may also see another item's write."""
    if window.direct and not in_place and window.region:
        # Another driver may work on a copy of the whole stretch of memory, and copy all of that back.
        slowest = next((axis for axis in layout.order if layout.shape[axis] > 1), None)
        return tuple(
            ((pieces[0][0], pieces[-1][1]),) if axis == slowest and layout.family is None else ((0, n),)
            for axis, (pieces, n) in enumerate(zip(window.region, layout.shape, strict=True))
        )
    return window.written if isolated else window.region


def _hull(regions: Sequence[Region | None]) -> Region | None:
    present = [region for region in regions if region is not None]
    if not present:
        return None
    return tuple(united(piece for pieces in axis for piece in pieces) for axis in zip(*present, strict=True))


class Conflict(Exception):
    """Says why a device cannot run parts beside others."""


def joined(ours: Claims, theirs: Claims) -> Claims:
    """The claims of the parts when either may run any of them. Raises `Conflict` if two parts could then meet."""
    if ours.keys() != theirs.keys():
        raise Conflict("its limits make it hold the outputs in another shape than the other devices do")
    both = {}
    for view, claim in ours.items():
        regions = [_hull(pair) for pair in zip(claim.regions, theirs[view].regions, strict=True)]
        both[view] = Claim(claim.name, regions, claim.is_coherent and theirs[view].is_coherent)
        if not both[view].is_coherent and any_overlap([region for region in regions if region is not None]):
            raise Conflict(f"different parts of the grid may write the same elements of '{claim.name}'")
    return both


def doubtful_boxes(job: Job, execution: Execution, taken: Sequence[Tile]) -> set[Box]:
    """After the device failed: the tiles of which some results may have landed, and others not."""
    if job.device.staged and execution.tiling.streams:
        return set()  # a stream writes a tile back only once it has all of it, and the device is not involved
    started, computed, landed = (
        {span.box for span in execution.spans if span.activity == activity}
        for activity in ("upload", "compute", "download")
    )
    done = execution.done.boxes()
    doubtful = set()
    # A window that stays on the device from one tile to the next has not gone back yet.
    held: set[tuple[int, Window]] = set()
    for tile in reversed(taken):
        outputs = {(k, window) for k, window in enumerate(tile.windows) if window.written is not None}
        copies = {(k, window) for k, window in outputs if not window.direct}
        if tile.box not in done:
            is_doubtful = tile.box in (computed if copies == outputs else started)
        else:
            is_doubtful = tile.box not in landed or bool(copies & held)
        if is_doubtful:
            doubtful.add(tile.box)
        if is_doubtful or tile.box not in done:
            held |= copies
    return doubtful
