"""Keeping the dimensions and coordinates of an xarray `DataArray`."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anysize.opkit import nodata
from anysize.opkit.arrays import is_dask, is_labelled, with_views
from anysize.opkit.missing import Incomplete, values_of

Arguments: TypeAlias = dict[str, Any]
# (the first argument, all of them, the result for the plain data) -> the result
Rule: TypeAlias = Callable[[Any, Arguments, Any], Any]


def keeping(
    rule: Rule | None, paired: Sequence[str], run: Callable[[Arguments], Any], arguments: Arguments
) -> Any:
    """Run an op, which takes the data out of its DataArrays, and label the result.

    The `paired` arguments go with the first by the names of their axes. Without a rule, all of them broadcast so.
    """
    named = [name for name, value in arguments.items() if is_labelled(value)]
    output = arguments.get("output", arguments.get("out"))
    is_filled = hasattr(output, "__setitem__")
    if rule is None:
        return _broadcast_by_name(run, arguments, named, is_filled) if named else run(arguments)
    first = next(iter(arguments.values()))
    if not is_labelled(first):
        return run(arguments)
    aligned = {
        name: _along(arguments[name], first.dims)
        for name in named
        if name in paired
        and arguments[name].dims != first.dims
        and (name == "where" or set(arguments[name].dims) == set(first.dims))
    }
    result = run(arguments | aligned)
    if is_filled:
        return (output, *result[1:]) if isinstance(result, tuple) else output
    return _declaring(rule(first, arguments, values_of(result)), result, first)


def _broadcast_by_name(
    run: Callable[[Arguments], Any], arguments: Arguments, named: list[str], is_filled: bool
) -> Any:
    # xarray works out the labels, and is shown no data, which it would load.
    arrays = [arguments[name] for name in named]
    blanks = [array.copy(deep=False, data=np.broadcast_to(False, array.shape)) for array in arrays]
    labels = sys.modules["xarray"].apply_ufunc(_broadcast_blank, *blanks, keep_attrs=True)
    result = run(arguments | {name: _along(arguments[name], labels.dims) for name in named})
    if is_filled:
        return arguments.get("output", arguments.get("out"))
    return _declaring(labels.copy(deep=False, data=values_of(result)), result, arrays[0])


def _broadcast_blank(*blanks: np.ndarray) -> np.ndarray:
    return np.broadcast_arrays(*blanks)[0]


def _along(array: Any, dims: Sequence[Hashable]) -> Any:
    """A view of the array's data that broadcasts over these axes, with the missing elements that it declares."""
    if extra := [dim for dim in array.dims if dim not in dims]:
        raise ValueError(f"an argument has the axes {extra}, which the input lacks: it has {list(dims)}")
    data, found = nodata.data_of(array), nodata.as_input(array)
    ordered = (data if is_dask(data) else with_views(data)).transpose(
        [array.dims.index(d) for d in dims if d in array.dims]
    )
    data = ordered[(*(slice(None) if dim in array.dims else None for dim in dims), ...)]
    return replace(found, values=data) if isinstance(found, Incomplete) and not found.can_mask else data


def _declaring(labelled: Any, result: Any, like: Any) -> Any:
    if isinstance(result, Incomplete) and not is_labelled(labelled):
        labelled = type(like)(labelled)  # a flattened result, which must still say what it lacks
    for each in labelled if isinstance(labelled, tuple) else [labelled]:
        if is_labelled(each):
            nodata.declare(each, result.nodata if isinstance(result, Incomplete) else None, like)
    return labelled


def _labelled(like: Any, data: Any, dims: Sequence[Hashable], gone: Sequence[Hashable] = ()) -> Any:
    coords = like.drop_vars(
        [name for name, coord in like.coords.items() if set(coord.dims) & set(gone)]
    ).coords
    return type(like)(data, dict(coords) if gone else coords, dims, like.name, like.attrs)


def same(like: Any, arguments: Arguments, result: Any) -> Any:
    """A flattened result has no labels."""
    if isinstance(result, tuple):
        return tuple(same(like, arguments, each) for each in result)
    return _labelled(like, result, like.dims) if result.shape == like.shape else result


def resized(like: Any, arguments: Arguments, result: Any) -> Any:
    """An axis of another length loses its coordinates."""
    if len(result.shape) != like.ndim:
        return result
    changed = [dim for dim, length in zip(like.dims, result.shape, strict=True) if length != like.sizes[dim]]
    return _labelled(like, result, like.dims, changed)


def reduced(like: Any, arguments: Arguments, result: Any) -> Any:
    axis = arguments.get("axis")
    axes = range(like.ndim) if axis is None or not like.ndim else normalize_axis_tuple(axis, like.ndim)
    gone = [like.dims[k] for k in axes]
    return _labelled(like, result, [d for d in like.dims if arguments.get("keepdims") or d not in gone], gone)


def transposed(like: Any, arguments: Arguments, result: Any) -> Any:
    axes = arguments.get("axes")
    return _labelled(like, result, like.dims[::-1] if axes is None else [like.dims[k] for k in axes])


def batched(like: Any, arguments: Arguments, result: Any) -> Any:
    """The last axis is no longer what its coordinates say."""
    is_alike = result.shape[:-1] == like.shape[:-1]
    return _labelled(like, result, like.dims, like.dims[-1:]) if is_alike else result


def unlabelled(like: Any, arguments: Arguments, result: Any) -> Any:
    return result
