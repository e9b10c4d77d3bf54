"""What spreads from cell to cell in each kind of flood. The methods are kernel functions.

Each rule states an equation between a cell and its neighbours that has one solution. So the order in which cells and
blocks are visited changes only the time that it takes.
"""

import math
from dataclasses import dataclass
from typing import Any

import anysize.public as az
from anysize.ndimage.segmentation.blocks import flat

# A cell's floats. The height comes last, and is NaN where the cell may not change: in the halo, and outside the mask.
LEVEL, BEFORE, HEIGHT = 0, 1, -1
# A cell's integers. Some rules add the place of its marker.
STEPS, LABEL, SOURCE = 0, 1, 2

_MOST_STEPS = 2**31 - 1


@dataclass(frozen=True)
class Rule:
    """A `block` is its floats and its integers by cell, the offsets of neighbours, and the compactness."""

    # How many floats and integers a cell has, and how many of those, from the first, can change.
    floats, changing_floats = 3, 2
    integers = property(lambda self: 2)
    changing_integers = property(lambda self: 2)

    def fill(self, block: Any, cell: Any, inputs: Any, place: Any, is_inside: Any, is_own: Any) -> None:
        """Set a cell from the `inputs` at a place, which may be outside them."""
        raise NotImplementedError

    def result(self, block: Any, cell: Any) -> Any:
        return block[1][cell, LABEL]

    def priority(self, block: Any, cell: Any) -> Any:
        """A float and a count. Cells that are taken in this order seldom change twice."""
        return block[0][cell, LEVEL], block[1][cell, STEPS]

    def starts(self, block: Any, cell: Any) -> Any:
        """Whether the cell has something to pass on, when nothing is known of what has changed."""
        found = False
        if self.is_reached(block, cell):
            for offset in block[2]:
                found |= self.may_change(block, cell, within(block, cell + offset))
        return found

    def is_reached(self, block: Any, cell: Any) -> Any:
        return block[1][cell, LABEL] != 0

    def may_change(self, block: Any, cell: Any, neighbour: Any) -> Any:
        """A test with no branch, which most neighbours of a cell that has changed fail."""
        raise NotImplementedError

    def pass_on(self, block: Any, cell: Any, neighbour: Any) -> Any:
        """Bring one that passed it up to date, and say whether that changed it."""
        raise NotImplementedError

    def is_urgent(self, block: Any, cell: Any) -> Any:
        """Whether a cell that has changed may change one of another block, for all that the halo shows."""
        return True


@dataclass(frozen=True)
class Reconstruction(Rule):
    """A cell's level is the least of its seed and its neighbours' levels, but not below its height."""

    sign: int  # a dilation is an erosion of the negated values

    floats, changing_floats = 2, 1
    integers = changing_integers = property(lambda self: 0)

    def fill(self, block: Any, cell: Any, inputs: Any, place: Any, is_inside: Any, is_own: Any) -> None:
        floats = block[0]
        seed = floats.dtype.type(az.at(inputs[0], place, "nearest")) * self.sign
        height = floats.dtype.type(az.at(inputs[1], place, "nearest")) * self.sign
        is_open = is_inside & (seed == seed) & (height == height)
        floats[cell, LEVEL] = seed if is_open else math.inf
        floats[cell, HEIGHT] = height if is_open & is_own else math.nan

    def result(self, block: Any, cell: Any) -> Any:
        # Adding 0.0 leaves one zero, whichever of the two arrived first.
        return block[0][cell, LEVEL] * self.sign + 0.0 if is_open(block, cell) else math.nan

    def priority(self, block: Any, cell: Any) -> Any:
        return block[0][cell, LEVEL], 0

    def is_reached(self, block: Any, cell: Any) -> Any:
        return block[0][cell, LEVEL] < math.inf

    def may_change(self, block: Any, cell: Any, neighbour: Any) -> Any:
        level = block[0][neighbour, LEVEL]
        return (block[0][cell, LEVEL] < level) & (block[0][neighbour, HEIGHT] < level)

    def pass_on(self, block: Any, cell: Any, neighbour: Any) -> Any:
        block[0][neighbour, LEVEL] = max(block[0][cell, LEVEL], block[0][neighbour, HEIGHT])
        return True


@dataclass(frozen=True)
class Watershed(Rule):
    """Each cell has a *key*, which says when the water reaches it, and the label of the neighbour that brings it.

    A key is the water's level, the steps that it has taken at that level, and the level that it had before. Each
    neighbour *offers* a key that is greater than its own, and the cell takes the least. Among neighbours that offer the
    same, its *parent* is the first by `rank`.

    A marker has taken 0 steps, and a cell that raises the level 1. Each further step counts 2, which is the order of a
    queue that has the markers in it first.
    """

    sources = 0  # how many integers say which marker the water is from
    has_one_height = True  # whether a cell's is the same from every side

    integers = changing_integers = property(lambda self: 2 + self.sources)

    def fill(self, block: Any, cell: Any, inputs: Any, place: Any, is_inside: Any, is_own: Any) -> None:
        floats, integers = block[:2]
        image, markers, mask = inputs
        value = floats.dtype.type(az.at(image, place, "nearest"))
        height = value if value == value else math.inf
        is_open = is_inside if mask is None else is_inside & (az.at(mask, place, "nearest") != 0)
        label = integers.dtype.type(az.at(markers, place, "nearest")) if is_open else 0
        # No water is low enough for a cell outside the mask.
        level = self.marker_level(height) if label != 0 else math.inf if is_open else -math.inf
        floats[cell, LEVEL] = floats[cell, BEFORE] = level
        floats[cell, HEIGHT] = self.stored_height(height, is_own) if is_open else math.nan
        integers[cell, STEPS] = 0 if label != 0 else _MOST_STEPS
        integers[cell, LABEL] = label
        self.locate(integers[cell], place, image.shape)

    def locate(self, integers: Any, place: Any, shape: Any) -> None:
        """Set the further integers of a cell."""

    def marker_level(self, height: Any) -> Any:
        return height

    def stored_height(self, height: Any, is_own: Any) -> Any:
        return height if is_own else math.nan

    def height(self, block: Any, cell: Any, neighbour: Any) -> Any:
        """The level that water needs to go from the cell to its neighbour."""
        return block[0][neighbour, HEIGHT]

    def rank(self, block: Any, cell: Any) -> Any:
        return (*key(block, cell), *self.owner(block, cell))

    def owner(self, block: Any, cell: Any) -> Any:
        """What a cell inherits: the label, and perhaps the marker's place."""
        return tuple(block[1][cell, LABEL + k] for k in range(1 + self.sources))

    def may_change(self, block: Any, cell: Any, neighbour: Any) -> Any:
        if not self.has_one_height:
            return self._contests(block, cell, neighbour)
        return is_open(block, neighbour) & self._is_low_enough(block, cell, neighbour)

    def is_urgent(self, block: Any, cell: Any) -> Any:
        found = not self.has_one_height
        if self.has_one_height and self.is_reached(block, cell):
            for offset in block[2]:
                neighbour = within(block, cell + offset)
                found |= (not is_open(block, neighbour)) & self._is_low_enough(block, cell, neighbour)
        return found

    def _is_low_enough(self, block: Any, cell: Any, neighbour: Any) -> Any:
        """For its offer to be no greater than the neighbour's key. This needs no height, and passes few in vain."""
        (level, steps, _), (own_level, own_steps, before) = key(block, cell), key(block, neighbour)
        is_lower = (level < own_level) & ((own_steps != 1) | (level <= before))
        return is_lower | ((level == own_level) & (steps < own_steps))

    def starts(self, block: Any, cell: Any) -> Any:
        """Exactly, since a scan that queued cells in vain would flood the block again."""
        found = False
        if self.is_reached(block, cell):
            for offset in block[2]:
                found |= self._contests(block, cell, within(block, cell + offset))
        return found

    def _contests(self, block: Any, cell: Any, neighbour: Any) -> Any:
        is_foreign = not self.have_one_owner(block, cell, neighbour)
        return is_less(self.offer(block, cell, neighbour), key(block, neighbour), is_foreign)

    def pass_on(self, block: Any, cell: Any, neighbour: Any) -> Any:
        if not self._contests(block, cell, neighbour):
            return False
        offer, parent = self.offer(block, cell, neighbour), cell
        if is_same(offer, key(block, neighbour)):
            parent = within(block, self.parent(block, neighbour))
            if self.have_one_owner(block, parent, neighbour):
                return False
        if offer[1] >= _MOST_STEPS:
            raise OverflowError("the water would take over a billion steps across one plateau: add markers")
        floats, integers = block[:2]
        floats[neighbour, LEVEL], integers[neighbour, STEPS], floats[neighbour, BEFORE] = offer
        for k in range(1 + self.sources):
            integers[neighbour, LABEL + k] = integers[parent, LABEL + k]
        return True

    def offer(self, block: Any, cell: Any, neighbour: Any) -> Any:
        level, steps, before = key(block, cell)
        height = self.height(block, cell, neighbour)
        is_flat = height <= level
        return level if is_flat else height, steps + 2 if is_flat else 1, before if is_flat else level

    def parent(self, block: Any, cell: Any) -> Any:
        """-1 if no neighbour offers the cell's key."""
        best = -1
        for offset in block[2]:
            other = within(block, cell - offset)
            if (
                self.is_reached(block, other)
                and is_same(self.offer(block, other, cell), key(block, cell))
                and (best < 0 or is_less(self.rank(block, other), self.rank(block, within(block, best))))
            ):
                best = other
        return best

    def have_one_owner(self, block: Any, first: Any, second: Any) -> Any:
        return is_same(self.owner(block, first), self.owner(block, second))


@dataclass(frozen=True)
class CompactWatershed(Watershed):
    """A cell is the higher, the further it is from the marker whose water comes."""

    sources: int = 0  # one for each axis. The cell's own coordinates follow the marker's.
    has_one_height = False

    integers = property(lambda self: 2 + 2 * self.sources)

    def locate(self, integers: Any, place: Any, shape: Any) -> None:
        for axis in range(self.sources):
            integers[SOURCE + axis] = integers[SOURCE + self.sources + axis] = place[axis]

    def height(self, block: Any, cell: Any, neighbour: Any) -> Any:
        floats, integers, _, compactness = block
        squares = 0.0
        for axis in range(self.sources):
            apart = float(integers[neighbour, SOURCE + self.sources + axis] - integers[cell, SOURCE + axis])
            squares += apart * apart
        return floats[neighbour, HEIGHT] + compactness * math.sqrt(squares)


@dataclass(frozen=True)
class ForestWatershed(Watershed):
    """SciPy's: the water climbs the difference between two cells, and positive and later markers come first."""

    sources, has_one_height = 1, False

    def locate(self, integers: Any, place: Any, shape: Any) -> None:
        integers[SOURCE] = flat(place, shape)

    def marker_level(self, height: Any) -> Any:
        return 0.0

    def stored_height(self, height: Any, is_own: Any) -> Any:
        """The halo's heights are needed too. No height is negative, so the sign can tell them apart."""
        return height if is_own else -1 - height

    def height(self, block: Any, cell: Any, neighbour: Any) -> Any:
        here, there = block[0][cell, HEIGHT], block[0][neighbour, HEIGHT]
        return abs(there - max(here, -1 - here)) if there >= 0 else math.nan

    def rank(self, block: Any, cell: Any) -> Any:
        label, source = self.owner(block, cell)
        return (block[0][cell, LEVEL], int(label < 0), source if label < 0 else -source)


@dataclass(frozen=True)
class Draining(Rule):
    """Dries each cell whose parent has gone over to another marker, and no longer offers its key."""

    flood: Watershed

    changing_integers = property(lambda self: self.flood.changing_integers)

    def starts(self, block: Any, cell: Any) -> Any:
        floats, integers = block[:2]
        if integers[cell, LABEL] == 0 or integers[cell, STEPS] == 0 or not is_open(block, cell):
            return False
        parent = self.flood.parent(block, cell)
        if parent >= 0 and self.flood.have_one_owner(block, parent, cell):
            return False
        floats[cell, LEVEL] = floats[cell, BEFORE] = math.inf
        integers[cell, STEPS], integers[cell, LABEL] = _MOST_STEPS, 0
        return True

    def may_change(self, block: Any, cell: Any, neighbour: Any) -> Any:
        return self.is_reached(block, neighbour)

    def pass_on(self, block: Any, cell: Any, neighbour: Any) -> Any:
        return self.starts(block, neighbour)


@dataclass(frozen=True)
class Lines(Rule):
    """A cell is on a line if it touches another label: in an earlier cell that is on none, or a later marker.

    The bits of its steps are then inverted. The offsets are reversed, to lead to the cells that look at this one.
    """

    def result(self, block: Any, cell: Any) -> Any:
        """A marker keeps its label."""
        return 0 if block[1][cell, STEPS] < ~0 else block[1][cell, LABEL]

    def priority(self, block: Any, cell: Any) -> Any:
        steps = block[1][cell, STEPS]
        return block[0][cell, LEVEL], max(steps, ~steps)

    def starts(self, block: Any, cell: Any) -> Any:
        integers = block[1]
        if integers[cell, LABEL] == 0 or not is_open(block, cell):
            return False
        is_on_line = False
        for offset in block[2]:
            other = within(block, cell - offset)
            if self._differ(block, cell, other):
                steps = integers[other, STEPS]
                is_earlier = is_less(self._rank(block, other), self._rank(block, cell))
                is_on_line |= steps >= 0 if is_earlier else max(steps, ~steps) == 0
        if is_on_line == (integers[cell, STEPS] < 0):
            return False
        integers[cell, STEPS] = ~integers[cell, STEPS]
        return True

    def may_change(self, block: Any, cell: Any, neighbour: Any) -> Any:
        return self._differ(block, neighbour, cell)

    def pass_on(self, block: Any, cell: Any, neighbour: Any) -> Any:
        return self.starts(block, neighbour)

    def _differ(self, block: Any, cell: Any, other: Any) -> Any:
        label = block[1][other, LABEL]
        return (label != 0) & (label != block[1][cell, LABEL])

    def _rank(self, block: Any, cell: Any) -> Any:
        return (*self.priority(block, cell), block[0][cell, BEFORE], block[1][cell, LABEL])


@az.func
def key(block: Any, cell: Any) -> Any:
    return block[0][cell, LEVEL], block[1][cell, STEPS], block[0][cell, BEFORE]


@az.func
def is_open(block: Any, cell: Any) -> Any:
    return block[0][cell, HEIGHT] == block[0][cell, HEIGHT]


@az.func
def is_same(first: Any, second: Any) -> Any:
    same = True
    for a, b in zip(first, second):  # noqa: B905
        same &= a == b
    return same


@az.func
def is_less(first: Any, second: Any, if_same: Any = False) -> Any:
    """As Python compares tuples, but with no branch, since a processor cannot guess the answer."""
    less = if_same
    for a, b in zip(first[::-1], second[::-1]):  # noqa: B905
        less = (a < b) | ((a == b) & less)
    return less


@az.func
def within(block: Any, cell: Any) -> Any:
    """A step from the halo may leave the block, and then ends in a corner of the halo. This also spares the checks."""
    return min(max(cell, 0), len(block[0]) - 1)
