"""Bitmaps: binary images with 64 pixels of a row in each word.

Zeros pad each axis, so that the whole is one string of bits in raster order. In that string a pixel's neighbour lies
a fixed distance before it, whatever the rank. A *run* is a stretch of set bits in one word.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import chunks_of, kept, new_zeros
from anysize.opkit.missing import Marking, marking_of, mask_of, values_of

WORD = 64
# Contacts between strips take atomic operations, so a strip should be thick. Its least size is in words.
_STRIPS_PER_CORE, _LEAST_STRIP, _LEAST_STRIP_THICKNESS = 4, 256, 8


@dataclass(frozen=True, eq=False)
class Layout:
    """How an image and its neighbourhood lie in a bitmap. The words are cut into slabs, each of which fits a tile."""

    shape: tuple[int, ...]  # of the words, with their padding
    slab: int  # its count of words
    # On a CPU, a slab is cut into so many equal strips, each of which one work item labels alone. 0 on a GPU.
    strips: int
    joins_runs: bool  # whether a pixel is connected to the next in its row. If not, each is a run.
    # A row for each earlier word that holds neighbours: how many words before it lies, the shifts to the left and to
    # the right that line its bits up, and whether it is a diagonal of a word that is also linked without a shift.
    links: np.ndarray

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slabs(self) -> int:
        return self.size // self.slab

    @property
    def reach(self) -> int:
        """In words."""
        return int(self.links[:, 0].max(initial=0))


def layout_for(image: Any, offsets: np.ndarray) -> Layout:
    """`offsets` has a row for each neighbour of a pixel, and holds the opposite of each row too."""
    chunks = chunks_of(values_of(image))
    limits = _most_words(), chunks and max(chunks[0]), 0 if hardware.is_gpu() else az.device().compute_units
    return _layout(tuple(image.shape), tuple(map(tuple, offsets.tolist())), *limits)


@lru_cache(maxsize=64)
def _layout(
    shape: tuple[int, ...], steps: tuple[Any, ...], most: int, chunk: int | None, cores: int
) -> Layout:
    """The size of a slab changes only the speed. Those of a Dask array are no thicker than a `chunk`."""
    offsets = np.array(steps, np.int64).reshape(-1, len(shape))
    offsets = offsets[(abs(offsets) < shape).all(axis=1)]
    padded = (abs(offsets).max(axis=0, initial=0) * (np.arange(len(shape)) > 0) + shape).tolist()
    padded[-1] = -(-padded[-1] // WORD)
    joins_runs = bool((offsets == np.eye(len(shape))[-1]).all(axis=1).any())
    most = most if joins_runs else most // 2
    if chunk:
        most = min(most, chunk * math.prod(padded[1:]) if len(shape) > 1 else chunk // WORD)
    words, slab, strips = _in_slabs(padded, max(most, 1), cores)
    pitches = [WORD * math.prod(words[axis + 1 :]) for axis in range(len(words) - 1)]
    distances = {int(each) for each in offsets @ [*pitches, 1] if each > 0}
    return Layout(words, slab, strips if cores else 0, joins_runs, _links(distances, joins_runs))


def _most_words() -> int:
    """Those of a slab, if every other pixel may start a run, which takes an int32."""
    return min(hardware.largest_window() // 2, 2**32) // (4 * WORD // 2)


def _in_slabs(shape: list[int], most: int, cores: int) -> tuple[tuple[int, ...], int, int]:
    """The shape, padded to whole slabs along the first axis whose slices fit one; a slab's words; and its strips."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    pitch = math.prod(shape[axis + 1 :])
    count = -(-shape[axis] // (most // pitch))
    thickness = -(-shape[axis] // count)
    wanted = min(_STRIPS_PER_CORE * cores, thickness * pitch // _LEAST_STRIP)
    strips = max(min(wanted, thickness // _LEAST_STRIP_THICKNESS), 1)
    thickness += -thickness % strips
    return (*shape[:axis], count * thickness, *shape[axis + 1 :]), thickness * pitch, strips


def _links(distances: set[int], joins_runs: bool) -> np.ndarray:
    """The neighbours at one distance lie in two words, unless the distance is a whole number of words."""
    links = []
    for words, bits in (divmod(distance, WORD) for distance in sorted(distances)):
        beside = [joins_runs and WORD * each in distances for each in (words, words + 1)]
        links.append((words, bits, 0, bits == 1 and beside[0]))
        if bits:
            links.append((words + 1, 0, WORD - bits, bits == WORD - 1 and beside[1]))
    return np.array([link for link in links if link[:2] != (0, 1)], np.int64).reshape(-1, 4)


def packed(image: Any, layout: Layout, inverts: bool = False) -> Any:
    """The bitmap of the elements that are not zero, or of the others. A missing element counts as zero."""
    values = values_of(image)
    bitmap = new_zeros(values, layout.shape, np.uint64)
    _packer(marking_of(image))[word_grid(values.shape)](values, mask_of(image), inverts, bitmap)
    return kept(bitmap)


def word_grid(shape: Any) -> tuple[int, ...]:
    """An item for each word that holds pixels."""
    return (*shape[:-1], -(-shape[-1] // WORD))


@lru_cache(maxsize=64)
def _packer(marking: Marking) -> Any:
    @az.kernel
    def pack(values: Any, mask: Any, inverts: bool, bitmap: Any) -> None:
        *row, column = az.index()
        count, word = min(values.shape[-1] - column * WORD, WORD), az.uint64(0)
        for bit in range(count):
            pixel = (*row, column * WORD + bit)
            word |= az.uint64((values[pixel] != 0) & marking.is_valid(values, mask, pixel)) << bit
        bitmap[az.index()] = word ^ lowest_bits(count if inverts else 0)

    return pack


@az.kernel
def unpack(bitmap: Any, inverts: bool, output: Any) -> None:
    *row, column = az.index()
    word = ~bitmap[az.index()] if inverts else bitmap[az.index()]
    for bit in range(min(output.shape[-1] - column * WORD, WORD)):
        output[(*row, column * WORD + bit)] = output.dtype.type(word >> bit & 1)


@az.func
def lowest_bits(count: Any) -> Any:
    return (az.uint64(1) << count) - 1


@az.func
def lowest_bit(word: Any) -> Any:
    """The place of the lowest that is set, or 64."""
    return (~word & word - 1).bit_count()


@az.func
def run_starts(word: Any, joins_runs: Any) -> Any:
    """The first bit of each run."""
    return word & ~(word << 1) if joins_runs else word


@az.func
def first_run(word: Any, joins_runs: Any) -> Any:
    """The bits of the lowest run. Adding its lowest bit carries through all of it."""
    lowest = word & ~(word - 1)
    return word & ~(word + lowest) if joins_runs else lowest


@az.func
def visit_contacts(
    own: Any, place: Any, others: Any, last: Any, given: Any, visit: Any, context: Any
) -> None:
    """Call `visit(context, slot, other slot)` for each run of the word `own` and each run that it touches.

    The word's neighbours are those of `others`, up to `last`, that the links lead to from `place`.
    """
    links, joins_runs, slots = given
    for number in range(len(links) if own else 0):
        earlier, left, right = place - links[number, 0], links[number, 1] & 63, links[number, 2] & 63
        if not 0 <= earlier <= last:
            continue
        other = others[earlier]
        found = own & other << left >> right
        if links[number, 3]:  # two runs that also touch squarely are left to that link
            found &= ~(other | own << left >> right)
        found = run_starts(found, joins_runs)
        while found:
            up_to = found ^ found - 1
            mine = (run_starts(own, joins_runs) & up_to).bit_count() - 1
            theirs = (run_starts(other, joins_runs) & ~(~up_to << right) >> left).bit_count() - 1
            visit(context, place * slots + mine, earlier * slots + theirs)
            found &= found - 1
