"""Cumulative sums on a GPU, in which a group takes a block. Arrays are indexed [p, q, block, element].

The block passes through local memory, so that neighbouring items read and write neighbours. There it is cut into
runs, each of which one item adds up. No group size changes the order of the additions.
"""

from functools import cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.hardware import teams
from anysize.ops.carries import carried, carries_into, must_nest, zero

_RUNS, _RUN = 64, 32
_HALVINGS = _RUNS.bit_length() - 1
BLOCK = _RUNS * _RUN
GRID_END = (1,)


def _loaded_block(source: Any, summed: Any) -> Any:
    """The group's elements, by runs."""
    block, item, items = source[az.group_index()[:3]], az.local_index()[3], az.group_shape()[3]
    values = az.local_array((_RUNS, _RUN + 1), summed)  # one more, so that each run starts in another bank
    for turn in range(BLOCK // items):
        k = turn * items + item
        # What lies past the end of a short block reaches no result.
        values[k // _RUN, k % _RUN] = summed.type(block[min(k, len(block) - 1)])
    az.barrier()
    return values


def _run_totals(values: Any, summed: Any, running: Any) -> Any:
    """Each run's total, one place up. A flat block is dealt out to the runs in turn."""
    item, items = az.local_index()[3], az.group_shape()[3]
    before = az.local_array(_RUNS + 1, running)
    for turn in range(_RUNS // items):
        run, total = turn * items + item, zero(running)
        for k in range(_RUN):
            total += running.type(
                summed.type(values[k * _RUNS + run] if values.ndim == 1 else values[run, k])
            )
        before[run + 1] = total
    az.barrier()
    return before


def _before_runs(values: Any, summed: Any, running: Any) -> Any:
    """The sum before each run, and then the block's total."""
    before = _run_totals(values, summed, running)
    if az.local_index()[3] == 0:
        before[0] = total = zero(running)
        for run in range(_RUNS):
            total += before[run + 1]
            before[run + 1] = total
    az.barrier()
    return before


def _in_pairs(values: Any) -> Any:
    """The group's memory lies idle while one item adds, and few of these additions wait for each other."""
    level = tuple(values[k + 1] for k in range(_RUNS))
    for _ in range(_HALVINGS):
        level = tuple(level[k] + level[k + 1] for k in range(0, len(level), 2))
    return level[0]


@cache
def total_kernel(summed: np.dtype, running: np.dtype) -> Any:
    nests = must_nest(summed, running)

    @az.kernel(group=teams(4, _RUNS))
    def block_totals(source: Any, totals: Any) -> None:
        block = az.group_index()[:3]
        if nests:
            before = _before_runs(_loaded_block(source, summed), summed, running)
        else:
            before = _run_totals(source[block], summed, running)
        if az.local_index()[3] == 0:
            totals[block] = before[_RUNS] if nests else _in_pairs(before)

    return block_totals


@cache
def scan_kernel(summed: np.dtype, running: np.dtype) -> Any:
    nests = must_nest(summed, running)

    @az.kernel(group=teams(4, _RUNS))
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
        (p, q, number, _), item, items = az.group_index(), az.local_index()[3], az.group_shape()[3]
        carries = carries_into((p, q, first + number), (level0, level1, level2, level3, level4))
        values = _loaded_block(source, summed)
        before = _before_runs(values, summed, running)
        for turn in range(_RUNS // items):
            run = turn * items + item
            outer = (before[run], *carries) if nests else ()
            total = zero(running) if nests else carried(before[run], carries)
            for k in range(_RUN):
                total += running.type(values[run, k])
                values[run, k] = summed.type(carried(total, outer))
        az.barrier()
        for turn in range(BLOCK // items):
            k = turn * items + item
            if k < target.shape[3]:
                target[p, q, number, k] = values[k // _RUN, k % _RUN]

    return scan
