"""The footprints of launches that run one after another, composed for one tile of the last.

Working backwards from what the tile must deliver, each launch runs the items that may write something that is
still needed, and what those items read is needed in turn. Neighbouring tiles so repeat each other's halos.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Literal, NamedTuple

from anysize.compiler.analysis.findings import Site
from anysize.compiler.analysis.footprint import UNTOUCHED, Footprint, Region, Touch, united, volume
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.inverse import writers
from anysize.plan.problem import size_of, with_span

# What the launches do to an array, which decides how a tile holds it:
# - "input": nothing writes it.
# - "output": one launch alone uses it. That launch is cut as on its own, and repeats no item.
# - "result": one launch writes it, and later ones read it. Writing a halo again changes nothing.
# - "carried": it changes under its readers, so each tile works on a copy and gives back its own share.
# - "scratch": a temporary, which exists only in the tile.
Role = Literal["input", "output", "result", "carried", "scratch"]


@dataclass(frozen=True, slots=True)
class Link:
    """One launch of the chain."""

    units: Shape
    footprints: tuple[tuple[int, Footprint], ...]  # each with its array's number in the chain
    # The scratch arrays that it is the first to use. Temporaries whose lives lie apart share a number.
    births: frozenset[int]

    @property
    def whole(self) -> Box:
        return tuple((0, n) for n in self.units)


class Visit(NamedTuple):
    boxes: list[list[Box]]  # of each link's items
    touches: list[Touch]  # for each array


def roles_of(links: Sequence[Link], scratch: set[int], count: int) -> list[Role]:
    users: list[list[Footprint]] = [[] for _ in range(count)]
    for link in links:
        for k, footprint in link.footprints:
            users[k].append(footprint)
    roles = [_role(own) if k not in scratch else "scratch" for k, own in enumerate(users)]
    for link in links:
        # A launch that serves later ones runs some items twice, which only a copy of its output could bear.
        written = [(k, footprint) for k, footprint in link.footprints if footprint.is_written]
        if any(roles[k] != "output" for k, _ in written):
            for k, footprint in written:
                if roles[k] == "output":
                    roles[k] = "carried" if footprint.is_read else "result"
    return roles


def _role(users: Sequence[Footprint]) -> Role:
    if not any(user.is_written for user in users):
        return "input"
    if len(users) == 1:
        return "output"
    return "carried" if users[0].is_read or any(user.is_written for user in users[1:]) else "result"


class Chain:
    def __init__(self, links: Sequence[Link], roles: Sequence[Role], shapes: Sequence[Shape]) -> None:
        self.links, self.roles, self.shapes = links, roles, shapes
        self.units, self.whole = links[-1].units, links[-1].whole
        self.visit = lru_cache(maxsize=64)(self._visit)
        self._touch = lru_cache(maxsize=4096)(Footprint.touch)
        self._changed: list[Region | None] = [None] * len(roles)
        for link in links:
            for k, footprint in link.footprints:
                self._changed[k] = _joined(self._changed[k], self._touch(footprint, link.whole).written)

    def is_sink(self, link: Link) -> bool:
        return all(self.roles[k] == "output" for k, footprint in link.footprints if footprint.is_written)

    def repetition(self, box: Box) -> float:
        """How often the average item runs, if all tiles are like this one."""
        tiles = math.prod(self.units) / size_of(box)
        run = sum(size_of(part) for boxes in self.visit(box).boxes for part in boxes)
        return run * tiles / sum(math.prod(link.units) for link in self.links)

    def footprints(self, names: Sequence[str], with_scratch: bool = True) -> list[Footprint]:
        """Without scratch, the temporaries count as untouched, for a tile that does not hold them."""
        ends = [
            [self.visit(with_span(self.whole, axis, (at, at + 1))).touches for at in (0, n // 2, n - 1)]
            for axis, n in enumerate(self.units)
        ]
        return [
            (_Composed if with_scratch or self.roles[k] != "scratch" else _Absent)(
                self, k, name, {axis for axis, seen in enumerate(ends) if len({each[k] for each in seen}) > 1}
            )
            for k, name in enumerate(names)
        ]

    def _visit(self, box: Box) -> Visit:
        owned = [self._owned(k, box) for k in range(len(self.roles))]
        needed, held = list(owned), list(owned)
        outputs: dict[int, Touch] = {}
        boxes = []
        for link in reversed(self.links):
            parts = self._parts(link, box, needed)
            boxes.append(parts)
            for k, footprint in link.footprints:
                touches = [self._touch(footprint, part) for part in parts]
                touched = reduce(_joined, [touch.region for touch in touches], None)
                held[k] = _joined(held[k], touched)
                if footprint.is_read:
                    needed[k] = _joined(needed[k], touched)
                elif _is_replaced(needed[k], touched, touches):
                    needed[k] = None
                if self.roles[k] == "output" and touches:
                    (outputs[k],) = touches
            for k in link.births:
                needed[k] = None
        touches = [
            outputs.get(k) or Touch(held[k], owned[k], needed[k] is not None) for k in range(len(held))
        ]
        return Visit(boxes[::-1], touches)

    def _owned(self, k: int, box: Box) -> Region | None:
        """The part of an array that this tile, and no other, gives back."""
        changed = self._changed[k]
        if self.roles[k] not in ("result", "carried") or changed is None:
            return None
        own = share(box, self.units, self.shapes[k])
        if own is None:
            return None
        region = tuple(
            tuple((max(a, low), min(b, high)) for a, b in pieces if max(a, low) < min(b, high))
            for pieces, (low, high) in zip(changed, own, strict=True)
        )
        return region if all(region) else None

    def _parts(self, link: Link, box: Box, needed: Sequence[Region | None]) -> list[Box]:
        if self.is_sink(link):
            own = share(box, self.units, link.units)
            return [] if own is None else [own]
        items: Region | None = None
        for k, footprint in link.footprints:
            if footprint.is_written and (region := needed[k]) is not None:
                items = _joined(items, writers(footprint, region, link.units))
        return [] if items is None else list(itertools.product(*items))


def share(box: Box, units: Shape, shape: Shape) -> Box | None:
    """The like part of another shape. Boxes that divide `units` among them get parts that divide `shape`."""
    pairs = _like_axes(units, shape)
    if any(low for axis, (low, _) in enumerate(box) if axis not in pairs):
        return None
    part = [(0, n) for n in shape]
    for ours, theirs in pairs.items():
        low, high = box[ours]
        part[theirs] = low * shape[theirs] // units[ours], high * shape[theirs] // units[ours]
    return tuple(part) if all(low < high for low, high in part) else None


@lru_cache(maxsize=1024)
def _like_axes(units: Shape, shape: Shape) -> dict[int, int]:
    """A guess at which axes run together. A wrong one costs repeated items, never a wrong result."""
    count = min(len(units), len(shape))
    if count == 1:  # a flat array is cut by rows
        return {_first_long(units): _first_long(shape)}
    options = itertools.product(*(itertools.combinations(range(len(each)), count) for each in (units, shape)))
    best = min(
        options, key=lambda pair: sum(abs(math.log(units[a] / shape[b])) for a, b in zip(*pair, strict=True))
    )
    return dict(zip(*best, strict=True))


def _first_long(shape: Shape) -> int:
    return next((axis for axis, n in enumerate(shape) if n > 1), 0)


def _is_replaced(needed: Region | None, written: Region | None, parts: Sequence[Touch]) -> bool:
    """Whether the parts, which only store, certainly store all that is needed."""
    stored = sum(
        volume(part.written) for part in parts if part.written is not None and not part.needs_contents
    )
    return written is not None and stored == volume(written) and _joined(needed, written) == written


def _joined(a: Region | None, b: Region | None) -> Region | None:
    if a is None or b is None or a == b:
        return b if a is None else a
    return tuple([united(ours + theirs) for ours, theirs in zip(a, b, strict=True)])


class _Composed(Footprint):
    """One array's footprint over the whole chain, by which the planner cuts it as it would one launch."""

    def __init__(self, chain: Chain, number: int, name: str, axes: set[int]) -> None:
        self._chain, self._number, self._axes = chain, number, axes
        self.name, self.shape = name, chain.shapes[number]
        self._parts = [(link, part) for link in chain.links for k, part in link.footprints if k == number]
        self.sites = [site for _, part in self._parts for site in part.sites]
        self.is_written = any(part.is_written for _, part in self._parts)
        self.is_read = any(part.is_read for _, part in self._parts)

    @property
    def axes(self) -> set[int]:
        return self._axes

    def touch(self, box: Box) -> Touch:
        return self._chain.visit(box).touches[self._number]

    def widest_site(self, box: Box) -> Site:
        link, part = self._parts[0]
        return part.widest_site(link.whole)


class _Absent(_Composed):
    def touch(self, box: Box) -> Touch:
        return UNTOUCHED
