"""Which resident arrays a GPU computes on in their own pieces, and what room that leaves for the others.

An array that does not fit beside the rest is spilled for the launch, and streams like any array of the host's.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from anysize.compiler.analysis.footprint import Footprint
from anysize.compiler.ir.call import Box
from anysize.plan.problem import Limits, Problem, probes
from anysize.plan.windows import Layout, Window, direct, packed

_WIDEST_ELEMENT = 8
# An array of several pieces can spill a little at a time, but each access must then choose a buffer.
_ONE_PIECE_SHARE = 2
_PIECE_SHARE = 16
# Of the device's memory, for the tiles of the arrays that stream.
_STREAMING_SHARE = 16


def piece_bytes(nbytes: int, max_alloc: int, memory: int) -> int:
    if nbytes <= min(max_alloc, memory // _ONE_PIECE_SHARE):
        return nbytes
    return 1 << max(min(max_alloc, memory // _PIECE_SHARE), _WIDEST_ELEMENT).bit_length() - 1


def piece_numbers(layout: Layout, window: Window) -> range:
    assert layout.pages
    start = layout.address + window.start
    return range(
        start // layout.pages.piece, -(-(start + window.nbytes) // layout.pages.piece) if window.nbytes else 0
    )


def paged_problem(
    footprints: Sequence[Footprint],
    spilled: Sequence[Layout],
    paged: Sequence[Layout | None],
    limits: Limits,
    whole: Box,
) -> Problem:
    """`spilled` is each array's layout in the host's memory, and `paged` that in its pieces, if it has any."""
    touches = [footprint.touch(whole) for footprint in footprints]
    copies = [packed(layout, touch).nbytes for layout, touch in zip(spilled, touches, strict=True)]
    windows = [
        direct(layout, touch) if layout else None for layout, touch in zip(paged, touches, strict=True)
    ]
    layouts = list(paged)
    while True:
        streamed = sum(nbytes for nbytes, layout in zip(copies, layouts, strict=True) if layout is None)
        held = _bytes_by_owner(layouts, windows)
        if not held or sum(held.values()) + min(streamed, limits.memory // _STREAMING_SHARE) <= limits.memory:
            break
        layouts = without_owners(layouts, {max(held, key=held.__getitem__)})
    pieces = [each.pages.piece for each in layouts if each and each.pages and each.pages.is_split]
    left = replace(
        limits,
        memory=max(limits.memory - sum(held.values()), 1),
        piece=min(pieces, default=0),
        paged=sum(held.values()),
    )
    problem = Problem(
        footprints, [ours or theirs for ours, theirs in zip(layouts, spilled, strict=True)], left
    )
    _share_arguments(problem, whole)
    return problem


def without_owners(paged: Sequence[Layout | None], owners: Collection[int]) -> list[Layout | None]:
    """Send these allocations through the host. All views of one go together, since they may share a piece."""
    return [each if each and each.pages and each.pages.owner not in owners else None for each in paged]


def _bytes_by_owner(layouts: Sequence[Layout | None], windows: Sequence[Window | None]) -> dict[int, int]:
    sizes: dict[int, dict[tuple[int, int], int]] = {}
    for layout, window in zip(layouts, windows, strict=True):
        if layout and (pages := layout.pages):
            own = sizes.setdefault(pages.owner, {})
            for number in piece_numbers(layout, window) if window else ():
                own[0, number] = own[pages.snapshot, number] = min(
                    pages.piece, pages.nbytes - number * pages.piece
                )
    return {owner: sum(own.values()) for owner, own in sizes.items()}


def _share_arguments(problem: Problem, whole: Box) -> None:
    """Each piece that a tile touches is one of the kernel's arguments, of which there are only so many."""
    samples = (
        [problem.windows(box) for box in probes(whole, (1,) * len(whole))] if problem.limits.piece else []
    )
    least = {
        # A tile of any size may lie across one more border than these samples.
        k: max(len(piece_numbers(layout, windows[k])) for windows in samples) + 1
        for k, layout in enumerate(problem.layouts)
        if layout.pages and layout.pages.is_split
    }
    spare = problem.limits.max_buffers - (len(problem.layouts) - len(least)) - sum(least.values())
    for k, layout in enumerate(problem.layouts):
        if layout.pages:
            problem.largest[k] = layout.pages.piece * max(
                least[k] + spare // len(least) if k in least else 1, 1
            )
