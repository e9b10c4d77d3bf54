"""Expressions that read an array at indices which are expressions themselves."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from anysize.array.array import Array
from anysize.compiler.frontend.traced.formula import Gather
from anysize.compiler.frontend.traced.values import Real
from anysize.compiler.ir.call import MAX_RANK
from anysize.errors import Location
from anysize.expression.elementwise import I64, checked_dtype, traced
from anysize.expression.node import Node

_COST = 4


def elements_at(array: Array, indices: Sequence[Array]) -> Array:
    """There is an index for each axis. They broadcast, and are in range."""
    shape = np.broadcast_shapes(*(each.shape for each in indices))
    if array.ndim > MAX_RANK:
        flat = sum(index * math.prod(array.shape[k + 1 :]) for k, index in enumerate(indices))
        array, indices = array.ravel(), [flat]  # type: ignore[list-item]
    operands = tuple(each._operand() for each in indices)
    return Array(Node(Gather(), checked_dtype(array.dtype), shape, operands, _COST, array._operand()))


def checked(index: Array, length: int, axis: int, at: Location) -> Array:
    """Counted from the start. One that is out of range fails the kernel that meets it, and names the user's line."""
    return traced(_checker(axis, at), I64, index, np.int64(length), cost=_COST)


@lru_cache(maxsize=1024)
def _checker(axis: int, at: Location) -> Callable[[Real, Real], Real]:
    def check(index: Real, length: Real) -> Real:
        wide = (index.op("min", 2**63 - 1) if index.type == np.uint64 else index).to(I64)
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        index.trace.check((wide >= -length) & (wide < length), IndexError, message, wide, length, at=at)
        return wide.op("from_end", length)

    return check


def folded_into(index: Array, length: int, mode: str) -> Array:
    """An index past either end as one within the axis: by "mod", "reflect" or "mirror", as the IR has them."""
    return traced(_folder(mode), I64, index, np.int64(length))


@lru_cache
def _folder(mode: str) -> Callable[[Real, Real], Real]:
    return lambda index, length: index.op(mode, length)
