"""Making a part of an op cost the host almost nothing, when it is called again on the same resident arrays."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from anysize.array.array import Array
from anysize.array.resident import Resident
from anysize.expression.graph import Graph, one_kernel
from anysize.launch.taped import Placed, taped
from anysize.runtime.choice import current

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_TABLE_BYTES = 2**16
_BY_IDENTITY = (type(None), bool, type, FunctionType, np.ufunc, np.dtype, type(np._NoValue))


def repeatable(function: Function) -> Function:
    """For a function that gives new arrays, and does nothing but allocate and launch, as its arguments decide."""

    @functools.wraps(function)
    def repeated(*args: Any) -> Any:
        key: list[object] = [function]
        inputs = []
        for value in args:
            if value is None or value is True or value is False:
                key.append(value)
            elif (
                type(value) is Array and (own := value._allocation) and not (own.is_temporary or value._shown)
            ):
                value._usable()
                key += value._identity or value._identify(), own.serial
                inputs.append(own)
            elif type(value) is Array and (graph := _graph_of(value)):
                key += graph.kind, *graph.places, *[each.tobytes() for each in graph.numbers]
                inputs += graph.allocations
            elif inputs and (found := _key_of(value)):
                key.append(found)
            else:
                return function(*args)
        if not inputs:
            return function(*args)
        results = []

        def run() -> list[Placed]:
            results.append(result := function(*args))
            return list(map(_placed, result if type(result) is tuple else (result,)))

        placed = taped(tuple(key), inputs, current()[0], run)
        if results:
            return results[0]
        arrays = tuple([Array(Resident(own, view)) for view, own in placed if own])
        return arrays if arrays[1:] else arrays[0]

    return cast(Function, repeated)


def _graph_of(array: Array) -> Graph | None:
    """That of an expression of resident arrays, which the function's kernels will take in."""
    if not (array._is_pending and array._store.is_read_once) or array._shown:
        return None
    graph = one_kernel(array._store, keeps=False)
    return graph if graph.is_resident else None


def _placed(result: Any) -> Placed:
    is_plain = type(result) is Array and result._allocation and not result._shown
    return Placed(result._usable(), result._allocation) if is_plain else Placed(np.empty(0))


def _key_of(value: Any) -> Any:
    """None for what may change, or is too large to compare. The text of a number tells 0.0 from -0.0."""
    if isinstance(value, _BY_IDENTITY):
        return type(value), value
    if isinstance(value, int | float | np.number):
        return type(value), str(value)
    if type(value) is tuple:
        return (tuple, *keys) if all(keys := list(map(_key_of, value))) else None
    if type(value) is np.ndarray and value.nbytes <= _MOST_TABLE_BYTES and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    return None
