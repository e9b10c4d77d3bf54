"""The order in which a reduction combines the elements along an axis. No device, tiling or kernel departs from it.

A block of elements is taken a step at a time, each step as a tree, and what is left one by one. A longer run along
memory is first folded into rows, and its blocks are their columns, so that neighbours are read together.
"""

import math
from typing import Any

import numpy as np

# This many values are combined as a tree before they join the running one, which so takes few roundings.
STEP = 8
BLOCK = 256
LEAST_ROWS = 8


def width_of(length: int) -> int:
    """Of the rows into which a run along memory is folded, or 0 if it is one block."""
    if length <= BLOCK:
        return 0
    # The longer the columns, the fewer partial results.
    return min(max(1 << ((length - 1) // BLOCK).bit_length(), 32 if length < 2048 else 64), BLOCK)


def neutral(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    if ufunc is np.add:
        return dtype.type(-np.zeros((), dtype) if dtype.kind in "fc" else 0)
    if ufunc is np.multiply:
        return dtype.type(1)
    if dtype.kind in "fc":
        high = complex(math.inf, math.inf) if dtype.kind == "c" else math.inf
        return dtype.type(high if ufunc is np.minimum else -high)
    low, high = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(high if ufunc is np.minimum else low)
