"""Ops whose own launches make the graph, so that halos come from footprints and the bits are those in memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anysize.distribute.cluster import Deferred, as_dask, placed, write
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import is_dask
from anysize.opkit.missing import mapped, mask_of, values_of
from anysize.opkit.numpy_arguments import summed_dtype
from anysize.ops.chunked import call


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
        options = {"dtype": summed_dtype(array, arguments["dtype"], values_of(arguments["out"]))}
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


def elementwise(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    beside = [values_of(value) for value in arguments.values() if is_dask(values_of(value))]
    given = {
        name: _placeholder(value, beside) if np.ndim(values_of(value)) else value
        for name, value in arguments.items()
    }
    return mapped(call(op, given), lambda part: part.contents)


def _placeholder(array: Any, beside: list[Any]) -> Any:
    return mapped(array, lambda part: Deferred.of(as_dask(part, beside)))


def _deferred(op: Callable[..., Any], arguments: dict[str, Any], out: str) -> Any:
    name, output = next(iter(arguments)), arguments[out]
    if is_dask(values_of(output)):
        raise BadArgument(f"{out} is a Dask array, which cannot be changed: leave it out, and use the result")
    beside = [value for key in (name, "where") if is_dask(value := values_of(arguments.get(key)))]
    if not beside:  # only a window is, which is computed now
        return call(op, arguments)
    given = arguments | {name: _placeholder(arguments[name], beside)}
    source = values_of(given[name]).contents
    if np.ndim(arguments.get("where", True)):
        given["where"] = _placeholder(arguments["where"], beside)
    if is_filled := hasattr(values_of(output), "__setitem__"):
        given[out] = mapped(output, lambda part: Deferred(part.shape, part.dtype))
    result = mapped(call(op, given), lambda part: part.contents)
    if not is_filled:
        return (
            mapped(result, lambda part: part.rechunk(source.chunks))
            if result.shape == source.shape
            else result
        )
    if mask_of(output) is not None:
        write(result.mask, output.mask)
    write(values_of(result), values_of(output))
    return output
