"""The ops on arrays that have labels, missing elements or Dask's chunks.

Neither Dask nor xarray is imported until one of its arrays is met.
"""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np

from anysize.opkit import axis_names
from anysize.opkit.arrays import is_dask, is_fusing, is_off_host, lock_views, run_writers_of
from anysize.opkit.missing import values_of
from anysize.ops.chunked import gaps, labels

Op = TypeVar("Op", bound=Callable[..., Any])

_PLAIN = frozenset(
    (np.ndarray, int, float, bool, str, tuple, list, type, type(None), *np.sctypeDict.values())
)


def extended(op: Op, lazily: str, labelled: labels.Rule, may_lack: tuple[str, ...] = ()) -> Op:
    """`op`, for these arrays too.

    `lazily` names the function here that takes it over for Dask arrays, and `labelled` labels its result.
    `may_lack` are the parameters for which it takes an `Incomplete`. Missing elements in any other are refused.
    """
    module, _, name = lazily.partition(".")
    signature = inspect.signature(op)

    def on_data(arguments: dict[str, Any]) -> Any:
        if not any(is_dask(values_of(value)) for value in arguments.values()):
            return call(op, arguments)
        return getattr(import_module(f"{__name__}.{module}"), name)(op, arguments)

    @functools.wraps(op)
    def extended_op(*args: Any, **kwargs: Any) -> Any:
        if in_block := is_fusing():
            run_writers_of(_read_by_host(signature.bind(*args, **kwargs).arguments))
        if all(type(a) in _PLAIN or is_off_host(a) for a in (*args, *kwargs.values())):
            result = op(*args, **kwargs)
        else:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            run = functools.partial(gaps.keeping, may_lack, on_data)
            result = labels.keeping(labelled, run, axis_names.numbered(bound.arguments))
        if in_block:
            lock_views([*args, *kwargs.values(), result])
        return result

    extended_op.__module__ = "anysize.ops"  # where pickle finds it
    return cast(Op, extended_op)


def _read_by_host(arguments: dict[str, Any]) -> list[Any]:
    """Weights, sizes and the like; and the input, if the op may have to convert it or to flatten it by a copy."""
    first, *others = [value for name, value in arguments.items() if name not in gaps.OUTPUTS]
    is_plain = isinstance(first, np.ndarray) and first.flags.c_contiguous and not np.ma.isMaskedArray(first)
    return others if is_plain or type(first).__module__.startswith("anysize.") else [first, *others]


def call(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """The first parameter may be one that has no keyword."""
    (_, first), *rest = arguments.items()
    return op(first, **dict(rest))
