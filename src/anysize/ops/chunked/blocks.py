"""Ops that need no halo: each task calls the op itself on a chunk."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from anysize.distribute.cluster import placed
from anysize.opkit.arrays import is_dask
from anysize.opkit.missing import Incomplete, mapped
from anysize.ops.chunked import call, launched
from anysize.ops.eigenvalues import _checked_range, _checked_selection

Op = Callable[..., Any]


def transposed(op: Op, arguments: dict[str, Any]) -> Any:
    array, axes = arguments["a"], arguments["axes"]
    # NumPy judges the axes, and the lengths of this empty array number them.
    order = np.transpose(np.empty(range(array.ndim)), axes).shape
    task, indices = placed(partial(op, axes=order)), tuple(range(array.ndim))
    return mapped(
        array, lambda part: da.blockwise(task, order, part, indices, meta=part._meta, token="transpose")
    )


def priced(op: Op, arguments: dict[str, Any]) -> Any:
    names = [
        name for name, value in arguments.items() if name != "dtype" and (is_dask(value) or np.ndim(value))
    ]
    fixed = {name: value for name, value in arguments.items() if name not in names}
    dtype = op(*[np.empty(0)] * 5, arguments["steps"], dtype=arguments["dtype"]).dtype
    arrays = da.broadcast_arrays(*(da.asarray(arguments[name]) for name in names))
    meta = np.empty((0,) * arrays[0].ndim, dtype)
    return da.map_blocks(placed(partial(_by_name, op, fixed, names)), *arrays, meta=meta, token=op.__name__)


def blended(op: Op, arguments: dict[str, Any]) -> Any:
    if any(isinstance(value, Incomplete) for value in arguments.values()):
        return launched.elementwise(op, arguments)
    base, top, alpha = (da.asarray(arguments[name]) for name in ("base", "top", "alpha"))
    shape = np.broadcast_shapes(base.shape, top.shape)
    if len(shape) > 2 and alpha.shape == shape[:-1]:  # one for each pixel
        alpha = alpha[..., np.newaxis]
    if np.broadcast_shapes(shape, alpha.shape) != shape:
        raise ValueError(f"alpha has the shape {alpha.shape}, which does not suit pictures of {shape}")
    meta = op(*(np.empty((0,) * len(shape), each.dtype) for each in (base, top)), 0)
    return da.map_blocks(placed(op), *da.broadcast_arrays(base, top, alpha), meta=meta, token=op.__name__)


def _by_name(op: Op, fixed: dict[str, Any], names: Sequence[str], *blocks: Any) -> Any:
    return op(**fixed, **dict(zip(names, blocks, strict=True)))


def eigenvalues(op: Op, arguments: dict[str, Any]) -> Any:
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
        placed(partial(op, **fixed)),
        (*axes, "value"),
        *(d, (*axes, "d"), e, (*axes, "e")),
        new_axes={"value": math.nan if selection == "v" else int(high - low + 1)},
        concatenate=True,
        meta=np.empty((0,) * d.ndim, np.float32 if is_single else np.float64),
        token=op.__name__,
    )


def paths(op: Op, arguments: dict[str, Any]) -> Any:
    """Every step needs the whole matrix as the last left it, so one task does all."""
    graph = arguments["csgraph"]
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError("graph should be a square array")
    task = dask.delayed(placed(_on_whole), pure=True)(
        op, graph, arguments | {"csgraph": None, "overwrite": False}
    )
    if not arguments["return_predecessors"]:
        return da.from_delayed(task, graph.shape, np.float64)
    return da.from_delayed(task[0], graph.shape, np.float64), da.from_delayed(task[1], graph.shape, np.int32)


def _on_whole(op: Op, graph: np.ndarray, arguments: dict[str, Any]) -> Any:
    return call(op, arguments | {"csgraph": graph})
