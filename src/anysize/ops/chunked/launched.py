"""Ops whose own launches make the graph, so that halos come from footprints and the bits are those in memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anysize.launch.cluster import Deferred, as_dask, placed, write
from anysize.ops.arguments import BadArgument
from anysize.ops.chunked import call, is_dask
from anysize.ops.numpy_arguments import summed_dtype


def filtered(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    return _deferred(op, arguments, "output")


def accumulated(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    return _deferred(op, arguments, "out")


def reduced(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Where the order of the elements changes nothing, each chunk is reduced where it lies first."""
    array, axis = arguments["a"], arguments["axis"]
    if not is_dask(array) or arguments["where"] is not True or array.npartitions == 1:
        return accumulated(op, arguments)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    if "dtype" in arguments:  # a sum
        options = {"dtype": summed_dtype(array, arguments["dtype"], arguments["out"])}
        # The order of a float's additions follows the indices, unless there are none.
        is_free = options["dtype"].kind in "biu" or math.isnan(array.size)
    else:
        options, is_free = {}, all(length > 0 for k in axes for length in array.chunks[k])
    if is_free:
        chunks = [(1,) * len(sizes) if k in axes else sizes for k, sizes in enumerate(array.chunks)]
        meta = np.empty((0,) * array.ndim, options.get("dtype", array.dtype))
        task = placed(partial(op, axis=tuple(axes), keepdims=True, **options))
        partials = array.map_blocks(task, chunks=chunks, meta=meta, token=op.__name__)
        arguments = arguments | options | {"a": partials}
    return accumulated(op, arguments)


def _deferred(op: Callable[..., Any], arguments: dict[str, Any], out: str) -> Any:
    name, output = next(iter(arguments)), arguments[out]
    if is_dask(output):
        raise BadArgument(f"{out} is a Dask array, which cannot be changed: leave it out, and use the result")
    beside = [value for key in (name, "where") if is_dask(value := arguments.get(key))]
    if not beside:  # only a window is, which is computed now
        return call(op, arguments)
    source = as_dask(arguments[name], beside)
    given = arguments | {name: Deferred.of(source)}
    if np.ndim(arguments.get("where", True)):
        given["where"] = Deferred.of(as_dask(arguments["where"], beside))
    if is_filled := hasattr(output, "__setitem__"):
        given[out] = Deferred(output.shape, output.dtype)
    result = call(op, given).contents
    if is_filled:
        write(result, output)
        return output
    return result.rechunk(source.chunks) if result.shape == source.shape else result
