"""Erosion and dilation of packed bits."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.packing import Packing
from anysize.ndimage.morphology.spans import item_index, over_spans
from anysize.opkit import hardware
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import is_placeholder, kept
from anysize.ops.filters.access import beside
from anysize.ops.filters.passes import moved
from anysize.ops.filters.windows import Footprint, shifted

# A further launch takes about as long as this many taps.
_LAUNCH_TAPS = 8
_SPAN = 2048


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One erosion or dilation: each element becomes the AND, or the OR, of those at some offsets from it."""

    is_dilation: bool
    # The offsets, a row for each. There is one table, or for a box one for each axis, which follow each other.
    tables: tuple[np.ndarray, ...]
    reach: tuple[int, ...]
    has_centre: bool  # so that elements change only one way
    # The offsets as a structure about its centre, if they include 0 and the opposite of each.
    undirected: np.ndarray | None


@lru_cache(maxsize=64)
def step_of(is_dilation: bool, window: Footprint, starts: tuple[int, ...], shape: tuple[int, ...]) -> Step:
    """For an array of this shape, all of whose elements find the border alike at any offset past its length."""
    tables = [np.argwhere(window.mask) + starts]
    if window.mask.all() and math.prod(window.shape) > sum(window.shape) + _LAUNCH_TAPS:
        units = np.eye(len(shape), dtype=int)
        sides = zip(starts, window.shape, units, strict=True)
        tables = [np.outer(range(start, start + size), unit) for start, size, unit in sides if size > 1]
    tables = [np.unique(each.clip(np.negative(shape), shape), axis=0) for each in tables]
    reach = np.abs(np.concatenate(tables)).max(0, initial=0)
    has_centre = bool(window.mask[tuple(-start for start in starts)])
    return Step(is_dilation, tuple(tables), tuple(reach.tolist()), has_centre, _undirected(window, starts))


def _undirected(window: Footprint, starts: tuple[int, ...]) -> np.ndarray | None:
    excess = [2 * start + size - 1 for start, size in zip(starts, window.shape, strict=True)]
    centred = np.pad(window.mask, [(max(each, 0), max(-each, 0)) for each in excess])
    return centred if centred.flat[centred.size // 2] and np.array_equal(centred, np.flip(centred)) else None


@lru_cache(maxsize=64)
def _tables_of_runs(step: Step, axis: int, bits: int) -> list[np.ndarray]:
    """Offsets that follow each other within a word make one run, for which the words are loaded once.

    A run's row has its offset in words along each axis, its first bit, its length, and how often 1 must be doubled
    to reach that.
    """
    tables = []
    for offsets in step.tables:
        runs: list[list[int]] = []
        for *words, bit in sorted(
            (*moved(o, axis, o[axis] // bits), o[axis] % bits) for o in offsets.tolist()
        ):
            if runs and runs[-1][:-2] == words and runs[-1][-2] + runs[-1][-1] == bit:
                runs[-1][-1] += 1
            else:
                runs.append([*words, bit, 1])
        rows = [[*run, (run[-1] - 1).bit_length()] for run in runs]
        tables.append(np.array(rows, np.int32).reshape(-1, len(step.reach) + 3))
    return tables


@dataclass(frozen=True, slots=True)
class Steps:
    """Takes steps on arrays that are packed alike."""

    packing: Packing
    mask: Any = None  # the bits that may change
    missing: Any = None  # the bits that are passed over

    def take(self, step: Step, words: Any) -> Any:
        """Gives new words."""
        packing, flip = self.packing, self.packing.full(step.is_dilation)
        along, length = packing.order[-1], packing.shape[packing.axis]
        rows = math.prod(2 * margin + 1 for margin in moved(packing.margins, along, 0))
        span = _SPAN if not hardware.is_gpu() and hardware.has_room_for(rows * _SPAN) else 1
        kernel = over_spans(_eroder(packing.axis, packing.bits, along, span), words.shape, along, span)
        if self.missing is not None:
            _pass_over[words.shape](words, self.missing, flip)
        source = words
        for table in _tables_of_runs(step, packing.axis, packing.bits):
            target = packing.new_words(words)
            kernel(source, target, beside(target, table), flip, length, packing.margins)
            source = target
        if self.mask is not None:
            _restore[words.shape](source, words, self.mask)
        return source

    def repeat(self, step: Step, words: Any, iterations: int) -> Any:
        """With `iterations` below 1, until nothing changes."""
        if iterations < 1 and not step.has_centre:
            return self._settled(step, words)
        count = 0
        while count < iterations or iterations < 1:
            before, words, count = words, self.take(step, words), count + 1
            # A look waits for the device, or for Dask, so looks are ever rarer.
            is_worth_a_look = iterations < 1 or iterations - count > max(self.packing.shape)
            if is_worth_a_look and count.bit_count() == 1 and self._are_equal(before, words):
                break
        return words

    def _settled(self, step: Step, words: Any) -> Any:
        """Such steps may go round in a cycle, which Brent's method finds."""
        count, earlier = 0, words
        while not self._are_equal(words, following := self.take(step, words)):
            if self._are_equal(earlier, following):
                raise BadArgument(
                    "the image goes round in a cycle and never stops changing, since the structure lacks its centre: "
                    "set that element, or give iterations of 1 or more"
                )
            count, words = count + 1, following
            earlier = words if count.bit_count() == 1 else earlier
        return following

    def _are_equal(self, before: Any, after: Any) -> bool:
        given = kept(before), kept(after), self.missing
        arrays = (each._store.contents if is_placeholder(each) else each for each in given)
        return not _has_changed[after.shape].reduce("max", *arrays)


@cache
def _eroder(axis: int, bits: int, along: int, span: int) -> Any:
    """A dilation is the erosion of the complement, for which `flip` has all its bits set.

    A work item takes `span` words `along` a row, which share the work of finding each run.
    """
    wide = np.dtype(f"u{bits // 4}").type

    def under_run(source: Any, position: Any, run: Any, margins: Any, flip: Any) -> Any:
        # This changes no offset, but shows the planner how far they go.
        steps = tuple(min(max(run[k], -margins[k]), margins[k]) for k in range(source.ndim))
        following = moved(steps, axis, min(steps[axis] + 1, margins[axis]))
        low, high = source[shifted(position, steps)] ^ flip, source[shifted(position, following)] ^ flip
        pair, first, length = wide(wide(high) << bits | low), run[source.ndim], run[source.ndim + 1]
        for doubling in range(run[source.ndim + 2]):
            covered = 1 << (doubling & 7)
            pair = wide(pair & pair >> (min(covered, length - covered) & bits - 1))
        return source.dtype.type(pair >> (first & bits - 1))

    def copy(source: Any, target: Any, item: Any, start: Any, stop: Any) -> None:
        for x in range(start, stop):
            target[moved(item, along, x)] = source[moved(item, along, x)]

    @az.kernel
    def erode(source: Any, target: Any, runs: Any, flip: Any, length: int, margins: Any) -> None:
        item = item_index(span)
        first, margin = item[along] * span, margins[along]
        end, inner_end = min(first + span, source.shape[along]), source.shape[along] - margin
        if not all(
            margins[k] <= at < source.shape[k] - margins[k] for k, at in enumerate(item) if k != along
        ):
            copy(source, target, item, first, end)
            return
        copy(source, target, item, first, min(margin, end))
        copy(source, target, item, max(inner_end, first), end)
        for x in range(max(first, margin), min(first + span, inner_end)):
            position, common = moved(item, along, x), (1 << bits) - 1
            for k in range(len(runs)):
                common = source.dtype.type(common & under_run(source, position, runs[k], margins, flip))
            # The last word may end in bits of the border.
            count = min(max(length - (position[axis] - margins[axis]) * bits, 0), bits)
            word = source[position]
            target[position] = word ^ (word ^ common ^ flip) & source.dtype.type((1 << count) - 1)

    return erode


@az.kernel
def _pass_over(words: Any, missing: Any, flip: Any) -> None:
    p = az.index()
    words[p] = (words[p] ^ flip | missing[p]) ^ flip


@az.kernel
def _restore(words: Any, before: Any, mask: Any) -> None:
    p = az.index()
    words[p] = words[p] & mask[p] | before[p] & ~mask[p]


@az.kernel
def _has_changed(before: Any, after: Any, missing: Any) -> Any:
    p = az.index()
    return int((before[p] ^ after[p]) & (-1 if missing is None else ~missing[p]) != 0)


@az.kernel
def clear(words: Any, others: Any) -> None:
    words[az.index()] &= ~others[az.index()]
