"""The nearest zero along the first axis, read off packed bits. Counts of steps stop at `far`, which means no zero."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.packing import Packing, packed, word_type
from anysize.opkit.arrays import new_working

# A line of more words is taken in segments, so that it need not fit in memory and many work items share it.
_LEAST_SEGMENT = 1024


def count_steps(
    input: Any, missing: Any, steps: Any, found: Any, far: Any, absent: int, prefers_last: bool
) -> None:
    """Fill `steps`, which has the type of `far`. Unless it is None, `found` gets each zero's place, or `absent`."""
    rank = len(input.shape)
    packing = Packing(tuple(input.shape), 0, word_type(), (0,) * rank, tuple(range(rank)))
    words = packed(input, packing, True)
    if missing is not None:
        _include[words.shape](words, packed(missing, packing, True))
    segment = max(_LEAST_SEGMENT, math.isqrt(len(words)))
    grid, carries = (-(-len(words) // segment), *words.shape[1:]), [None, None]
    if grid[0] > 1:
        carries = [new_working(input, grid, far.dtype) for _ in range(2)]
        _across_words[grid](words, None, None, *carries, segment, far)
        _across_segments[grid[1:]](*carries, segment * packing.bits, far)
    before, after = (new_working(input, words.shape, far.dtype) for _ in range(2))
    _across_words[grid](words, before, after, *carries, segment, far)
    _within_words(prefers_last)[words.shape](words, before, after, steps, found, far, absent)


@az.kernel
def _include(words: Any, others: Any) -> None:
    words[az.index()] |= others[az.index()]


@az.func
def _past_bit(word: Any, bit: Any, steps: Any, far: Any) -> Any:
    """The steps from the last zero, once this bit has been passed."""
    return min(steps + 1, far) if word & 1 << bit else 0


@az.func
def _sweep(words: Any, counts: Any, carries: Any, first: Any, stop: Any, way: int, far: Any) -> None:
    """With `counts`, it starts from the item's carry. Without, it starts from no zero, and leaves the carry."""
    line, bits = az.index()[1:], np.iinfo(words.dtype).bits
    steps = far if counts is None or carries is None else carries[az.index()]
    for number in range(first, stop) if way > 0 else range(stop - 1, first - 1, -1):
        word = words[(number, *line)]
        if counts is not None:
            counts[(number, *line)] = steps
        for bit in tuple(range(bits))[::way]:
            steps = _past_bit(word, bit, steps, far)
    if counts is None:
        carries[az.index()] = steps


@az.kernel
def _across_words(
    words: Any, before: Any, after: Any, forward: Any, backward: Any, segment: int, far: Any
) -> None:
    """For each word, how far the element just before it is from a zero before that, and the same after it."""
    first = az.index()[0] * segment
    stop = min(first + segment, len(words))
    _sweep(words, before, forward, first, stop, 1, far)
    _sweep(words, after, backward, first, stop, -1, far)


@az.kernel
def _across_segments(forward: Any, backward: Any, length: int, far: Any) -> None:
    """From the count with which each segment would end by itself, to the count with which it starts."""
    for way, carries in ((1, forward), (-1, backward)):
        steps = far
        for k in range(len(carries)):
            place = (k if way > 0 else len(carries) - 1 - k, *az.index())
            own, carries[place] = carries[place], steps
            steps = min(own, steps + length)


@lru_cache
def _within_words(prefers_last: bool) -> Any:
    @az.kernel
    def within_words(
        words: Any, before: Any, after: Any, steps: Any, found: Any, far: Any, absent: int
    ) -> None:
        (number, *line), bits = az.index(), np.iinfo(words.dtype).bits
        word, back = words[az.index()], before[az.index()]
        aheads: Any = (after[az.index()],)
        for bit in tuple(range(bits - 1, -1, -1)):
            aheads = (_past_bit(word, bit, aheads[0], far), *aheads)
        for bit in tuple(range(bits)):
            place, back, ahead = number * bits + bit, _past_bit(word, bit, back, far), aheads[bit]
            if place < len(steps):
                steps[(place, *line)] = min(back, ahead)
                if found is not None:
                    nearest = place + ahead if ahead < back + prefers_last else place - back
                    found[(place, *line)] = nearest if min(back, ahead) < far else absent

    return within_words
