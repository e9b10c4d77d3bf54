"""The greatest magnitude among the numbers that a transform mixes, which bounds its rounding errors."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import new_temporary
from anysize.ops.filters.fft.blocks import Blocks
from anysize.ops.filters.fft.passes import load

_ROWS_AT_ONCE = 64


def magnitude(value: Any) -> Any:
    return max(abs(value.real), abs(value.imag))


def fraction(value: Any) -> Any:
    """It is 0 for an integer alone."""
    return max(abs(value.real - np.rint(value.real)), abs(value.imag - np.rint(value.imag)))


def greatest(blocks: Blocks, source: Any, measure: Callable[[Any], Any]) -> Any:
    """For each transform and each lane of its results, the greatest measure of the numbers that go into that lane."""
    rows = math.gcd(blocks.points, _ROWS_AT_ONCE)
    by_rows = new_temporary(source, (*blocks.transforms, blocks.points // rows, blocks.lanes[0]), np.float64)
    _rows_kernel(measure)[by_rows.shape](source, by_rows, rows)
    whole = new_temporary(source, (*blocks.transforms, blocks.lanes[1]), np.float64)
    _greatest_of_taps[whole.shape](by_rows, whole, blocks.taps)
    return whole


@cache
def _rows_kernel(measure: Callable[[Any], Any]) -> Any:
    @az.kernel
    def greatest_of_rows(source: Any, target: Any, rows: int) -> None:
        block, part, lane = az.index()[:-2], az.index()[-2], az.index()[-1]
        found = az.float64(0)
        for row in range(rows):
            found = max(found, measure(load(source, block, part * rows + row, lane)))
        target[az.index()] = found

    return greatest_of_rows


@az.kernel
def _greatest_of_taps(source: Any, target: Any, taps: int) -> None:
    block, lane, found = az.index()[:-1], az.index()[-1], az.float64(0)
    for part in range(source.shape[-2]):
        for tap in range(taps):
            found = max(found, source[*block, part, lane + tap])
    target[az.index()] = found
