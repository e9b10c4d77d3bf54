"""Ops whose tasks call the op itself on a chunk."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import anysize.public as az
from anysize.opkit.arrays import is_dask
from anysize.opkit.graphs import Arguments, Op, launched, staged_if_large, task
from anysize.opkit.missing import mapped, values_of
from anysize.opkit.numpy_arguments import summed_dtype
from anysize.ops.eigenvalues import _checked_range, _checked_selection


def transposed(op: Op, arguments: Arguments) -> Any:
    array, axes = arguments["a"], arguments["axes"]
    # NumPy judges the axes, and the lengths of this empty array number them.
    order = np.transpose(np.empty(range(array.ndim)), axes).shape
    each, indices = task(partial(op.public, axes=order)), tuple(range(array.ndim))
    return mapped(
        array, lambda part: da.blockwise(each, order, part, indices, meta=part._meta, token="transpose")
    )


def priced(op: Op, arguments: Arguments) -> Any:
    arguments = arguments | {"out": None}
    names = [
        name for name, value in arguments.items() if name != "dtype" and (is_dask(value) or np.ndim(value))
    ]
    fixed = {name: value for name, value in arguments.items() if name not in names}
    dtype = op.public(*[np.empty(0)] * 5, arguments["steps"], dtype=arguments["dtype"]).dtype
    arrays = da.broadcast_arrays(*(da.asarray(arguments[name]) for name in names))
    meta = np.empty((0,) * arrays[0].ndim, dtype)
    return da.map_blocks(
        task(partial(_by_name, op.public, fixed, names)), *arrays, meta=meta, token=op.public.__name__
    )


def reduced(op: Op, arguments: Arguments) -> Any:
    """Where the order of the elements changes nothing, each chunk is reduced where it lies first."""
    array, axis = arguments["a"], arguments["axis"]
    if not is_dask(array) or arguments["where"] is not True or array.npartitions == 1:
        return launched(op, arguments)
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
        each = task(partial(op.public, axis=tuple(axes), keepdims=True, **options))
        partials = array.map_blocks(each, chunks=chunks, meta=meta, token=op.public.__name__)
        arguments = arguments | options | {"a": partials}
    return launched(op, arguments)


def _by_name(op: Callable[..., Any], fixed: dict[str, Any], names: Sequence[str], *blocks: Any) -> Any:
    return op(**fixed, **dict(zip(names, blocks, strict=True)))


def eigenvalues(op: Op, arguments: Arguments) -> Any:
    """The matrices of a batch are shared out, each of them whole."""
    d, e = (da.asarray(arguments[name]) for name in "de")
    if not (d.ndim and e.ndim) or d.shape[-1] != e.shape[-1] + 1:
        raise ValueError(f"d {d.shape} must have one more element than e {e.shape} along the last axis")
    selection = _checked_selection(arguments["select"], arguments["lapack_driver"])
    low, high = _checked_range(selection, arguments["select_range"], d.shape[-1])
    batch = np.broadcast_shapes(d.shape[:-1], e.shape[:-1])
    is_single = all(np.can_cast(each.dtype, np.float32) for each in (d, e) if each.size)
    d, e = (da.broadcast_to(each, (*batch, each.shape[-1])) for each in (d, e))
    fixed = {name: value for name, value in arguments.items() if name not in ("d", "e")}
    axes = [f"batch {axis}" for axis in range(len(batch))]
    return da.blockwise(
        task(partial(op.public, **fixed)),
        (*axes, "value"),
        *(d, (*axes, "d"), e, (*axes, "e")),
        new_axes={"value": math.nan if selection == "v" else int(high - low + 1)},
        concatenate=True,
        meta=np.empty((0,) * d.ndim, np.float32 if is_single else np.float64),
        token=op.public.__name__,
    )


def paths(op: Op, arguments: Arguments) -> Any:
    """Every step needs the whole matrix as the last left it, so one task does all."""
    graph = arguments["csgraph"]
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError("graph should be a square array")
    options = {name: arguments[name] for name in ("directed", "return_predecessors", "unweighted")}
    find = task(partial(_shortest_paths, op.public, options))
    found = dask.delayed(find, pure=True)(staged_if_large(graph))
    dtypes = (np.float64, np.int32)[: 1 + bool(arguments["return_predecessors"])]
    results = tuple(_in_chunks(found, k, graph, dtype) for k, dtype in enumerate(dtypes))
    return results if len(results) > 1 else results[0]


def _shortest_paths(op: Callable[..., Any], options: dict[str, Any], graph: Any) -> tuple[Any, ...]:
    """Resident results, which lie in scratch files if they pass `host_memory`."""
    results = op(az.asarray(graph), **options)
    return results if isinstance(results, tuple) else (results,)


def _in_chunks(results: Any, number: int, like: Any, dtype: Any) -> Any:
    def chunk(rows: tuple[int, int], columns: tuple[int, int]) -> Any:
        part = dask.delayed(_part_of, pure=True)(results, number, rows, columns)
        return da.from_delayed(part, (rows[1] - rows[0], columns[1] - columns[0]), dtype)

    down, across = (list(pairwise(accumulate(sizes, initial=0))) for sizes in like.chunks)
    return da.block([[chunk(rows, columns) for columns in across] for rows in down])


def _part_of(results: tuple[Any, ...], number: int, rows: tuple[int, int], columns: tuple[int, int]) -> Any:
    return np.asarray(results[number][slice(*rows), slice(*columns)])
