"""Floods and peaks of Dask arrays. Any element may depend on any other, so one task takes the whole arrays.

Those that pass `host_memory` lie in scratch files there.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.core import slices_from_chunks

import anysize.public as az
from anysize.opkit.arrays import is_array, is_dask
from anysize.opkit.graphs import Arguments, Op, as_dask, staged_if_large, task
from anysize.opkit.missing import Incomplete, mapped, values_of


def in_one_task(op: Op, arguments: Arguments) -> Any:
    """For a result with the shape of the arrays."""
    if is_array(output := values_of(arguments.get("output"))):
        arguments = arguments | {"output": output.dtype}
    arrays = _arrays(op, arguments)
    like = next(values_of(each) for each in arrays.values() if is_dask(values_of(each)))
    if len(shapes := {tuple(each.shape) for each in arrays.values()}) > 1:
        raise ValueError(f"{' and '.join(arrays)} must have the same shape, and have {shapes}")
    # With no elements, the op checks its other arguments and shows what its result is like.
    sample = op.run(arguments | {name: mapped(each, _none_of) for name, each in arrays.items()})
    found = _delayed(op, arguments, arrays)
    values = _in_chunks(found, "values", like, sample.dtype)
    if not isinstance(sample, Incomplete):
        return values
    return replace(
        sample, values=values, mask=None if sample.mask is None else _in_chunks(found, "mask", like, bool)
    )


def at_once(op: Op, arguments: Arguments) -> Any:
    """For a result whose length depends on the values. It is computed now, and is NumPy's."""
    return dask.delayed(np.asarray)(_delayed(op, arguments, _arrays(op, arguments))).compute()


def _arrays(op: Op, arguments: Arguments) -> Arguments:
    return {name: arguments[name] for name in op.arrays if np.ndim(values_of(arguments[name]))}


def _none_of(array: Any) -> np.ndarray:
    return np.empty((0,) * len(array.shape), array.dtype)


def _delayed(op: Op, arguments: Arguments, arrays: Arguments) -> Any:
    options = {name: value for name, value in arguments.items() if name not in arrays}
    whole = {name: mapped(each, lambda part: staged_if_large(as_dask(part))) for name, each in arrays.items()}
    return dask.delayed(task(partial(_resident_result, op.public, options)), pure=True)(whole)


def _resident_result(function: Callable[..., Any], options: Arguments, arrays: Arguments) -> Any:
    borrowed = {name: mapped(each, partial(az.asarray, copy=False)) for name, each in arrays.items()}
    return function(**options, **borrowed)


def _in_chunks(result: Any, part: str, like: Any, dtype: Any) -> Any:
    chunks = np.empty(like.numblocks, object)
    for index, box in zip(np.ndindex(like.numblocks), slices_from_chunks(like.chunks), strict=True):
        chunk = dask.delayed(_chunk_of, pure=True)(result, part, box)
        chunks[index] = da.from_delayed(chunk, [each.stop - each.start for each in box], dtype)
    return da.block(chunks.tolist())


def _chunk_of(result: Any, part: str, box: tuple[slice, ...]) -> np.ndarray:
    return np.asarray(getattr(result, part, result)[box])
