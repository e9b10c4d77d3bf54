"""Patches: the several indices that one of a GPU's work items takes, in one stretch of straight code."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from anysize.compiler.ir.call import Box, Shape

VECTOR_BYTES = 16  # the most that one load or store moves
USUAL_WIDTH = 4  # the neighbours that a patch takes along a row, unless its elements are narrow
# A smaller launch takes no longer than its start, and is not worth a longer build.
_LEAST_ITEMS = 2**18
_LONGEST = 2**31 - 2**20  # padded to groups of patches, an axis must still have 32-bit indices
_WARP = 32
_VECTOR_SHAPES = ((4, 16), (2, 16), (4, 8), (4, 4), (2, 4), (1, 4))
_SCALAR_SHAPES = ((4, 4), (4, 2))
_COUNTS = (8, 6, 4, 2)


@dataclass(frozen=True, slots=True)
class Patch:
    """Along each axis, `counts` indices that are `spacings` apart. Neighbouring items fill the gaps between."""

    counts: Shape
    spacings: Shape
    vectors: bool = False  # whether it takes neighbours along the fastest axis, to move them together

    @property
    def offsets(self) -> Iterator[Shape]:
        return itertools.product(
            *(range(0, n * step, step) for n, step in zip(self.counts, self.spacings, strict=True))
        )

    @property
    def periods(self) -> Shape:
        """Patches lie on one lattice, which repeats this often, whatever the tile."""
        return tuple(n * step for n, step in zip(self.counts, self.spacings, strict=True))

    def items(self, box: Box) -> Shape:
        """The work items along each axis, from the start of the period in which the box starts."""
        return tuple(
            (-(-high // period) - low // period) * step
            for (low, high), period, step in zip(box, self.periods, self.spacings, strict=True)
        )

    def fields(self, box: Box, interior: Box, order: Shape) -> dict[str, int]:
        """The core is the whole periods within both boxes. The frame around it is a slab for each axis."""
        core = [
            (-(-max(low, inner_low) // period) * period, min(high, inner_high) // period * period)
            for (low, high), (inner_low, inner_high), period in zip(box, interior, self.periods, strict=True)
        ]
        if any(low >= high for low, high in core):
            core = [(low, low) for low, _ in box]
        values, lengths = {"frame": 0}, [high - low for low, high in box]
        for axis in order:
            values[f"origin{axis}"] = box[axis][0] // self.periods[axis] * self.periods[axis]
            values[f"core_low{axis}"], values[f"core_high{axis}"] = core[axis]
            before, lengths[axis] = math.prod(lengths), core[axis][1] - core[axis][0]
            values[f"slab{axis}"] = before - math.prod(lengths)
            values["frame"] += values[f"slab{axis}"]
        return values


def candidate_patches(dimensions: list[Shape], grid: Shape, interior: Box) -> Iterator[Patch]:
    """The best first. Neighbouring rows share a stencil's loads, and keep a warp's coalesced if it fits in one.

    The rows lie along the axis on which the stencil reaches furthest, as the margins of its `interior` tell.
    """
    if math.prod(grid) < _LEAST_ITEMS or any(n > _LONGEST for n in grid):
        return
    axes = [axes[0] for axes in dimensions if len(axes) == 1]
    rows = max(
        (axis for k, axis in enumerate(axes) if math.prod(grid[a] for a in axes[:k]) >= _WARP <= grid[axis]),
        key=lambda axis: grid[axis] - (interior[axis][1] - interior[axis][0]),
        default=None,
    )

    def patch(counts: dict[int | None, int], spacing: int = 1, vectors: bool = False) -> Patch:
        return Patch(
            tuple(counts.get(axis, 1) for axis in range(len(grid))),
            tuple(spacing if axis in counts else 1 for axis in range(len(grid))),
            vectors,
        )

    yield from dict.fromkeys(
        patch({rows: count, axes[0]: width}, vectors=True)
        for count, width in _VECTOR_SHAPES
        if grid[axes[0]] >= width * _WARP
    )
    if rows is not None and grid[axes[0]] >= USUAL_WIDTH * _WARP:
        yield from (patch({rows: count, axes[0]: width}) for count, width in _SCALAR_SHAPES)
    longest = max(axes, key=grid.__getitem__)
    if rows is not None:
        yield from (patch({rows: count}) for count in _COUNTS)
    elif grid[longest] >= _WARP**2:
        yield from (patch({longest: count}, _WARP) for count in _COUNTS)
