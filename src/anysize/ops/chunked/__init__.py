"""The ops on Dask arrays and on xarray's. Neither library is imported until one of its arrays is met."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np

from anysize.ops.chunked import labels

Op = TypeVar("Op", bound=Callable[..., Any])

_PLAIN = frozenset((np.ndarray, int, float, str, tuple))


def extended(op: Op, lazily: str, labelled: labels.Rule) -> Op:
    """`op`, for these arrays too. `lazily` names the function here that takes it over for Dask arrays."""
    module, _, name = lazily.partition(".")

    def on_data(arguments: dict[str, Any]) -> Any:
        if not any(map(is_dask, arguments.values())):
            return call(op, arguments)
        return getattr(import_module(f"{__name__}.{module}"), name)(op, arguments)

    @functools.wraps(op)
    def extended_op(*args: Any, **kwargs: Any) -> Any:
        # A DataArray has the method whatever it holds.
        if not any(type(a) not in _PLAIN and hasattr(a, "__dask_graph__") for a in (*args, *kwargs.values())):
            return op(*args, **kwargs)
        bound = inspect.signature(op).bind(*args, **kwargs)
        bound.apply_defaults()
        return labels.keeping(labelled, on_data, bound.arguments)

    extended_op.__module__ = "anysize.ops"  # where pickle finds it
    return cast(Op, extended_op)


def is_dask(value: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(value, sys.modules["dask.array"].Array)


def call(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """The first parameter may be one that has no keyword."""
    (_, first), *rest = arguments.items()
    return op(first, **dict(rest))
