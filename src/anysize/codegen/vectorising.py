"""Choosing how a CPU's strip is helped to vectorise: in lockstep, past the cache, or by a word to the compiler."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from anysize.analysis.findings import Findings, Site
from anysize.analysis.terms import Atom
from anysize.codegen.addressing import AddressMap
from anysize.codegen.lockstep import in_lockstep
from anysize.codegen.loops import Bodies
from anysize.codegen.streaming import find_streamed_store
from anysize.ir import walk
from anysize.ir.nodes import Check, For, Load, Loop, Print, Store, Update
from anysize.plan.schedule import MAX_CHANNELS, Schedule


def vectorised(
    bodies: Bodies, interior: Findings, maps: Mapping[str, AddressMap], schedule: Schedule
) -> Bodies:
    axis = schedule.order[-1]
    scattered = [
        site
        for site in interior.notes.sites
        if not _steps_along(site, interior.items[axis], maps[site.stmt.array.name])
    ]
    if not any(site.trips for site in scattered) and (
        lockstep := in_lockstep(interior.body, axis, schedule.wide)
    ):
        return replace(bodies, lockstep=lockstep)
    streamed = None if schedule.channels else find_streamed_store(interior, maps, axis)
    return replace(
        bodies, streamed=streamed, assert_independence=not scattered and _looks_dependent(interior)
    )


def _steps_along(site: Site, item: Atom, where: AddressMap) -> bool:
    """Whether neighbouring items touch the same or neighbouring elements."""
    for term, stride in zip(site.index, where.strides, strict=True):
        if term.sources & item.sources and stride != 0:
            weight = term.weight(item)
            is_linear = not term.plus(item.term, -weight).sources & item.sources
            if not is_linear or stride is None or abs(stride * weight) > MAX_CHANNELS:
                return False
    return True


def _looks_dependent(interior: Findings) -> bool:
    """Whether a written array is accessed more than once, which makes LLVM test each pair for overlap, or give up.

    The assertion also forces vectorising, so it is kept for plain bodies, where that pays.
    """
    for stmt in walk.statements(interior.body):
        is_private = isinstance(stmt, Load | Store | Update) and stmt.array.space == "private"
        if (
            is_private
            or isinstance(stmt, Check | For | Loop | Print)
            or (isinstance(stmt, Update) and stmt.atomic)
        ):
            return False
    sites = interior.notes.sites
    counts = Counter(site.stmt.array for site in sites)
    is_affine = all(atom.pure for site in sites for term in site.index for atom, _ in term.parts)
    return is_affine and any(site.writes and counts[site.stmt.array] > 1 for site in sites)
