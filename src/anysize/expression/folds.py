"""Which reductions a work item takes by itself, as a part of the expression around them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from anysize.compiler.frontend.traced.formula import Fold
from anysize.compiler.ir.call import MAX_RANK
from anysize.job.groups import cpu_private_bytes
from anysize.reduction_order import BLOCK, width_of
from anysize.runtime.choice import CHOICE, current

if TYPE_CHECKING:
    from anysize.expression.node import Node

# An axis of up to this length is short: its length is compiled in, and any device's work item takes all of it.
SHORT = 32
# A CPU's item takes a row of up to this length, which stays in its cache from one loop over it to the next.
_LONGEST_ROW = 2**15
# A smaller reduction takes the op's kernels, which serve every expression of resident arrays with no new build.
LEAST_ELEMENTS, LEAST_RESULTS = 2**16, 16
# How many rows of float64 one work item may come to hold or read.
_ROWS_HELD = 8


class Reduction(NamedTuple):
    """`compute(operand, ufunc, axes, dtype, keeps)` is the op, which gives a resident array."""

    ufunc: np.ufunc
    axes: tuple[int, ...]
    compute: Callable[..., Any]


def may_fold(node: Node) -> bool:
    """On some device."""
    (_, axes, _), operand = node.what, node.operands[0]
    if len(axes) != 1 or len(operand.shape) > MAX_RANK or node.dtype.kind == "c" or node.dtype.char == "e":
        return False
    length, results = operand.shape[axes[0]], math.prod(node.shape)
    if results < LEAST_RESULTS or results * length < LEAST_ELEMENTS:
        return False
    strides = operand.geometry.strides if operand.is_pending else operand.strides
    return length <= SHORT or (length <= _LONGEST_ROW and abs(strides[axes[0]]) == operand.dtype.itemsize)


def fold_of(node: Node, axis: int) -> Fold | None:
    """The step for a reduction whose axis is this one of a formula. None if it must be stored."""
    length = node.operands[0].shape[node.what.axes[0]] if may_fold(node) else None
    if length is None or not takes_rows_of(length):
        return None
    # Few lengths of private array, so that a new size seldom needs a new build.
    width = width_of(length)
    most = length if length <= SHORT else {0: BLOCK, 32: 2048}.get(width, width * BLOCK)
    return Fold(node.what.ufunc, axis, most, length <= SHORT, width)


def takes_rows_of(length: int) -> bool:
    device = current()[0]
    room = min(device.max_alloc, device.memory // 4)
    if length > SHORT:
        room = (
            0
            if device.staged or length > _LONGEST_ROW
            else min(room, (CHOICE.get().host_memory or 4 * room) // 4, cpu_private_bytes())
        )
    return _ROWS_HELD * 8 * length <= room
