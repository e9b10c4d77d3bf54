"""The sizes and pitches of the images that the conformance check creates."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from anysize.runtime.devices import Device
from anysize.runtime.host import available_memory
from anysize.runtime.opencl.probes.image_rules import HOSTS_WITH_DATA, Case, Combination, has_slices

Sizes: TypeAlias = Literal["small", "max", "random"]

# The longest side of a small image, by the number of its dimensions.
SMALL_SIDES = {1: 12, 2: 5, 3: 3}
# With any host-pointer flag a driver may copy or pin an image as it creates it: hours, at gigabytes each.
MOST_FILLED_BYTES = 2**24
_MOST_RANDOM_BYTES = 2**20
_MOST_PADDING = 7  # elements after a row, and rows after a slice


@dataclass(frozen=True, slots=True)
class Sampling:
    sizes: Sizes
    padded: bool
    seed: int
    count: int  # of random sizes for each combination
    most_bytes: int  # in one image

    def cases(self, combination: Combination, limits: Sequence[int]) -> list[Case]:
        """`limits` holds the device's largest value for each of the kind's dimensions."""
        # Seeded for each combination, so that a run narrowed to one kind or format repeats the same images.
        rng = random.Random(f"{self.seed} {combination}")
        can_pad = self.padded and combination.host in HOSTS_WITH_DATA and combination.kind != "1d_buffer"
        found = []
        for size, spared in self._sizes(combination, limits, rng):
            padding = (rng.randint(1, _MOST_PADDING), rng.randint(0, _MOST_PADDING)) if can_pad else None
            found.append(_fitted(combination, size, spared, padding, self._room(combination)))
        return list(dict.fromkeys(filter(None, found)))

    def _room(self, combination: Combination) -> int:
        if self.sizes == "random":
            return min(self.most_bytes, _MOST_RANDOM_BYTES)
        return min(self.most_bytes, MOST_FILLED_BYTES) if combination.host != "none" else self.most_bytes

    def _sizes(
        self, combination: Combination, limits: Sequence[int], rng: random.Random
    ) -> Iterator[tuple[Sequence[int], int | None]]:
        """Each size, with the axis that is to be cut last if the image is too large."""
        axes = range(len(limits))
        if self.sizes == "small":
            sides = (range(1, min(SMALL_SIDES[len(limits)], limit) + 1) for limit in limits)
            yield from ((size, None) for size in itertools.product(*sides))
        elif self.sizes == "random":
            for _ in range(self.count):
                yield [round(limit ** rng.random()) for limit in limits], None
        else:
            yield [1 for _ in axes], None
            others = (1, 3) if combination.host != "none" else (1, 3, max(limits))
            for axis, other in itertools.product(axes, others):
                yield [limit if k == axis else min(other, limit) for k, limit in enumerate(limits)], axis


def _fitted(
    combination: Combination,
    size: Sequence[int],
    spared: int | None,
    padding: tuple[int, int] | None,
    room: int,
) -> Case | None:
    """The image with its longest sides cut until it takes at most `room` bytes, if it ever does."""
    sides = list(size)
    while (case := _case(combination, tuple(sides), padding)).nbytes > room:
        axis = max(range(len(sides)), key=lambda k: (sides[k] > 1, k != spared, sides[k]))
        if sides[axis] == 1:
            return None
        sides[axis] = max(sides[axis] * room // case.nbytes, sides[axis] // 2)
    return case


def _case(combination: Combination, size: tuple[int, ...], padding: tuple[int, int] | None) -> Case:
    if padding is None:
        return Case(combination, size)
    elements, rows = padding
    row_pitch = (size[0] + elements) * combination.format.element_size
    # With no spare rows the slice pitch is left out, and the driver must work it out from the padded rows.
    slice_pitch = row_pitch * (math.prod(size[1:-1]) + rows) if rows and has_slices(combination.kind) else 0
    return Case(combination, size, row_pitch, slice_pitch)


def most_image_bytes(device: Device) -> int:
    # The host may have to hold an image twice: as the data that it gives, and as the driver's copy.
    return min(device.max_alloc // 2, device.memory // 2, available_memory() // 4)
