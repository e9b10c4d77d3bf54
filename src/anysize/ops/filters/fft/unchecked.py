"""Correlation whose errors are relative to the largest values nearby, as those of `scipy.signal.fftconvolve` are."""

from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.filters.fft.blocks import Blocks, Layout, Shape
from anysize.ops.filters.fft.passes import chained, correlated, gathered, tables_for


def correlate_unchecked(blocks: Blocks, image: Any, weights: np.ndarray, starts: Shape, result: Any) -> None:
    """In the real type of the weights, with zeros beyond the array."""
    tables, zero = tables_for(blocks, weights, result), weights.dtype.type(0)
    with chained(image, result, 2 * blocks.numbers * zero.itemsize):
        sums = correlated(blocks, gathered(blocks, image, starts, "constant", zero, _as_it_is, zero), tables)
        _kernel(blocks.layout)[blocks.results](sums, result, blocks.sides[-1])


def _as_it_is(value: Any, is_valid: Any, given: Any) -> Any:
    return value


@lru_cache(maxsize=64)
def _kernel(layout: Layout) -> Any:
    @az.kernel
    def scatter_blocks(sums: Any, results: Any, side: int) -> None:
        position, (block, point, lane) = layout.result_position(), layout.element(side)
        if all(place < results.shape[axis] for axis, place in enumerate(position)):
            results[position] = sums[*block, point, lane]

    return scatter_blocks
