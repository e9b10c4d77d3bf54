"""Cumulative sums in which a work item takes a block. Arrays are indexed [p, q, block, element]."""

from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ops.carries import carried, carries_into, must_nest, zero

# It is the same under any limits, since it decides the order of the additions.
BLOCK = 256
GRID_END = ()
# The running sum waits for one addition in this many.
_STEP = 4


def _prefixes(block: Any, step: Any, element: Any, running: Any) -> Any:
    sums = (running(element(block[step * _STEP])),)
    for k in range(1, _STEP):
        sums = (*sums, sums[-1] + running(element(block[step * _STEP + k])))  # type: ignore[assignment]
    return sums


@cache
def total_kernel(summed: np.dtype, running: np.dtype) -> Any:
    @az.kernel
    def block_totals(source: Any, totals: Any) -> None:
        total = zero(running)
        for step in range(BLOCK // _STEP):
            total += _prefixes(source[az.index()], step, summed.type, running.type)[-1]
        totals[az.index()] = total

    return block_totals


@cache
def scan_kernel(summed: np.dtype, running: np.dtype) -> Any:
    element, nests = summed.type, must_nest(summed, running)

    @az.kernel
    def scan(
        source: Any,
        target: Any,
        first: int,
        level0: Any = None,
        level1: Any = None,
        level2: Any = None,
        level3: Any = None,
        level4: Any = None,
    ) -> None:
        p, q, number = az.index()
        block, sums = source[p, q, number], target[p, q, number]
        carries = carries_into((p, q, first + number), (level0, level1, level2, level3, level4))
        outer = carries if nests else ()
        total = zero(running) if nests else carried(zero(running), carries)
        whole = len(block) // _STEP
        for step in range(whole):
            prefixes = _prefixes(block, step, element, running.type)
            for k in range(_STEP):
                sums[step * _STEP + k] = element(carried(total + prefixes[k], outer))
            total += prefixes[-1]
        prefix = zero(running)
        for k in range(whole * _STEP, len(block)):
            prefix += running.type(element(block[k]))
            sums[k] = element(carried(total + prefix, outer))

    return scan
