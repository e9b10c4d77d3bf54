"""What a front end hands to the rest of the pipeline for one launch."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from anysize.compiler.ir.nodes import Program
from anysize.compiler.ir.types import Number

MAX_RANK = 5

Shape: TypeAlias = tuple[int, ...]
# For each axis of the grid, the half-open range of indices that a set of work items covers.
Box: TypeAlias = tuple[tuple[int, int], ...]
# The least and the greatest value in a box of an array; both NaN if it holds one.
Extremes: TypeAlias = Callable[[Box], tuple[Number, Number]]


class Fold(NamedTuple):
    """For `.reduce`: how a work item combines the results of a block of indices."""

    operations: tuple[str, ...]  # one for each result: see `passes.combining`
    axis: int  # along which the block lies
    in_vectors: bool = False  # whether the item's own loops are to be vectorised, as suits a CPU
    is_whole: bool = (
        False  # whether a block is a whole row, and a single item goes on to combine all the rows
    )


@dataclass(frozen=True, slots=True)
class Inspection:
    """Lets the planner look at the data that indices come from. Such a plan serves one launch only."""

    arrays: frozenset[str]  # the names of those whose footprints are to follow the data
    extremes: Sequence[Extremes]  # for each of the call's arrays


@dataclass(slots=True)
class Call:
    """A program with its arguments. Shapes are in the IR's order: the last axis varies fastest."""

    program: Program
    grid: Shape
    # One for each of `program.arrays`, with its type (in either byte order) and its rank. Each is a NumPy
    # array, or something with `shape`, `dtype` and slicing.
    arrays: Sequence[Any]
    # One for each of `program.scalars`: a Python number that the variable's type holds.
    scalars: Sequence[Number]
    # The groups that the user allows; the first that the device can run wins. Empty leaves the choice to us.
    groups: tuple[Shape, ...] = ()
    # What the user states that a box of items touches in a one-dimensional array, by the array's name.
    stated: Mapping[str, Callable[[Box], slice]] | None = None
    fold: Fold | None = None
    # Run only these, which lie apart, of the units that `specialise` gives the grid. Indices stay global.
    boxes: tuple[Box, ...] | None = None
    # Shared by calls that differ only in their boxes and in where their arrays lie. It keeps the analysis.
    analyses: dict[Hashable, Any] | None = None
    # The allocation of each resident array, by its position. `arrays` then has a view of its host memory.
    allocations: Mapping[int, Any] = field(default_factory=dict)
    # Whether the same arguments would still give this program, if anything outside them could change it.
    is_current: Callable[[], bool] | None = None
    # Gives `scalars` for arguments that differ from this call's only in the values of numbers, more quickly than
    # binding them would. It may give None, and then they must be bound.
    scalars_of: Callable[[tuple], list[Number] | None] | None = None
    # Gives the values outside the arguments that the program was made from.
    captured: Callable[[], Sequence[Any]] | None = None
    # Whether the program was made from a specialised one, and so must run as it stands: see `indirect/lowering.py`.
    is_lowered: bool = False
    inspection: Inspection | None = None
