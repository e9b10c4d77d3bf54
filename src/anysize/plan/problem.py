"""What the planner is given: footprints, layouts and a device's limits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from anysize.compiler.analysis.footprint import Footprint, Touch
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import Texture
from anysize.plan.windows import Layout, Window, place, total_bytes


@dataclass(frozen=True, slots=True)
class Limits:
    max_alloc: int
    memory: int
    max_buffers: int  # how many buffers one kernel may be given
    # The host threads that may move tiles side by side; 0 where a CPU has all its arrays in memory.
    streams: int = 0
    staged: bool = False
    # The host's memory for copies of tiles, all streams together. It is bounded only where files are streamed.
    host: float = math.inf
    stated: tuple[int, int] = (0, 0)  # `max_alloc` and `memory` before any refusal lowered them
    # For resident arrays: the bytes of their pieces, which `memory` leaves out, and one's size if any is split.
    paged: int = 0
    piece: int = 0
    # The sides of the largest such image that the device has; none if it has none.
    image_sides: Callable[[Texture], Shape] = field(default=lambda _: (), compare=False)

    @property
    def segment(self) -> int:
        """The bytes in each buffer of a segmented array: a power of two, to split addresses cheaply."""
        return self.piece or 1 << self.max_alloc.bit_length() - 1


class Tile(NamedTuple):
    box: Box
    windows: tuple[Window, ...]


def shape_of(box: Box) -> Shape:
    return tuple([high - low for low, high in box])


def size_of(box: Box) -> int:
    return math.prod(shape_of(box))


def with_span(box: Box, axis: int, span: tuple[int, int]) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


@dataclass(eq=False)
class Problem:
    """The arrays of one launch on one device."""

    footprints: Sequence[Footprint]
    layouts: list[Layout]
    limits: Limits
    # The most bytes that each array's window may have; more than one buffer's for a segmented array.
    largest: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.layouts = list(self.layouts)
        self.largest = self.largest or [self.limits.max_alloc] * len(self.footprints)

    @cached_property
    def axes(self) -> list[set[int]]:
        return [footprint.axes for footprint in self.footprints]

    def allow_segments(self, k: int, buffers: int) -> None:
        self.largest[k] = max(buffers * self.limits.segment, self.limits.max_alloc)
        if self.layouts[k].family is not None:  # it could not share its neighbours' one buffer
            self.layouts[k] = replace(self.layouts[k], mappable=False)

    def touches(self, box: Box) -> list[Touch]:
        return [footprint.touch(box) for footprint in self.footprints]

    def windows(self, box: Box) -> tuple[Window, ...]:
        return place(self.layouts, self.touches(box), self.largest, self.limits.memory)

    def excess(self, windows: Sequence[Window]) -> float:
        """Zero if the windows fit the device, and otherwise a measure of how far they are from it."""
        needs: list[tuple[int, float]] = [
            (window.nbytes, most) for window, most in zip(windows, self.largest, strict=True)
        ]
        needs.append((total_bytes(self.layouts, windows), self.limits.memory))
        if not self.limits.staged:
            needs.append((sum(window.nbytes for window in windows if not window.direct), self.limits.host))
        return sum(nbytes / most - 1 for nbytes, most in needs if nbytes > most)


def probes(box: Box, shape: Shape) -> list[Box]:
    """A few tiles of this shape that stand for all: the middle one, and corners on and off the diagonal."""
    later = len(box) - 1
    places = [[first] + [rest] * later for first, rest in ((1, 1), (0, 0), (2, 2), (0, 2), (2, 0))]
    found = (
        tuple(
            (start := low + (high - low - n) * halves // 2, start + n)
            for (low, high), n, halves in zip(box, shape, place, strict=True)
        )
        for place in places
    )
    return list(dict.fromkeys(found))
