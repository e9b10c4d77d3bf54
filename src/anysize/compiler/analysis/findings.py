"""What the analysis of one launch is given, and what it finds."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.ranges import Range
from anysize.compiler.analysis.terms import Atom, Term
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import Access, Body, Expr, Load, Var
from anysize.compiler.ir.types import Number
from anysize.errors import Location


@dataclass(frozen=True, slots=True)
class Setting:
    """The sizes and values of a launch."""

    grid: Shape
    shapes: Mapping[str, Shape]  # of the global arrays
    scalars: Mapping[str, Number]  # a scalar that is absent here may have any value
    group: Shape | None = None  # set only if the kernel's meaning depends on it

    @property
    def units(self) -> Shape:
        """The grid in the units that tiles are made of: groups if they matter, otherwise items."""
        return (
            tuple(-(-n // g) for n, g in zip(self.grid, self.group, strict=True)) if self.group else self.grid
        )

    @property
    def whole(self) -> Box:
        return tuple((0, n) for n in self.units)


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """One statement's access to a global array."""

    stmt: Access
    index: tuple[Term, ...]
    value: Term  # what a store stores, or what any other access fetches
    facts: Facts
    order: int  # its place in the source
    phase: int  # the count of barriers before it in the source
    trips: tuple[Atom, ...]  # the trip numbers of the loops around it, outermost first

    @property
    def writes(self) -> bool:
        return not isinstance(self.stmt, Load)


@dataclass(slots=True)
class Notes:
    """Lists that grow during the walk. A loop is walked again when a guess fails, so they can be undone."""

    sites: list[Site] = field(default_factory=list)
    held: list[tuple[Var, Range]] = field(default_factory=list)
    # The integers that become float64, and by its counter, how many trips each counted loop takes.
    converted: list[tuple[Expr, Range]] = field(default_factory=list)
    counts: list[tuple[Var, Range]] = field(default_factory=list)
    # Ranges of one axis within which some clamp, wrap, check or branch would go away.
    interior_ranges: list[tuple[int, Range]] = field(default_factory=list)
    # Widths by which the kernel takes a flat index apart.
    widths: list[int] = field(default_factory=list)
    # Lines that turn an index past 2**24 into a float32.
    lossy: list[Location] = field(default_factory=list)
    # The trip numbers of the loops that hold a barrier.
    synchronised: list[Atom] = field(default_factory=list)
    # For each loop: its trip number after those of the loops around it, and about the most trips that it takes.
    trips: list[tuple[tuple[Atom, ...], int]] = field(default_factory=list)

    @property
    def most_trips(self) -> int:
        """About how often an item may run the innermost statements."""
        counts = {nest[-1]: count for nest, count in self.trips}
        return max((math.prod(counts[trip] for trip in nest) for nest, _ in self.trips), default=1)

    def _lists(self) -> tuple[list, ...]:
        return tuple(getattr(self, each.name) for each in fields(self))

    def mark(self) -> list[int]:
        return [len(notes) for notes in self._lists()]

    def undo(self, mark: list[int]) -> None:
        for notes, length in zip(self._lists(), mark, strict=True):
            del notes[length:]


Element = tuple[str, tuple[Term, ...]]  # an array's name and an index


@dataclass(frozen=True, slots=True)
class Findings:
    body: Body  # the kernel, simplified by what was proven; it holds no size and no scalar's value
    notes: Notes
    items: tuple[Atom, ...]  # the work item's coordinates: one for each axis, then those within the group
    stored: frozenset[Element]  # what every item stores on every path
    full_loops: frozenset[Atom]  # the trip numbers that certainly take every value in their bounds
    slack: float
    # `body` to generate code from, with float32 for float64 where that is equal. See `precision.narrow_floats`.
    narrowed: Callable[[bool], Body] = field(compare=False, repr=False)
    # What has been compiled from it. The tasks of a cluster share one analysis, and mostly one program.
    compiled: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
