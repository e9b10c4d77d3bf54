"""Keeping the dimensions and coordinates of an xarray `DataArray`."""

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

Arguments: TypeAlias = dict[str, Any]
# (the first argument, all of them, the result for the plain data) -> the result
Rule: TypeAlias = Callable[[Any, Arguments, Any], Any]


def keeping(rule: Rule, run: Callable[[Arguments], Any], arguments: Arguments) -> Any:
    """Run an op on the data of its DataArrays, and label the result. An axis may be given by its name."""
    named = [name for name, value in arguments.items() if _is_labelled(value)]
    if not named:
        return run(arguments)
    if rule is broadcast:
        return sys.modules["xarray"].apply_ufunc(
            lambda *data: run(arguments | dict(zip(named, data, strict=True))),
            *(arguments[name] for name in named),
            dask="allowed",
            keep_attrs=True,
        )
    first = next(iter(arguments.values()))
    plain = arguments | {name: arguments[name].data for name in named}
    if not _is_labelled(first):
        return run(plain)
    for name in arguments.keys() & ("axis", "axes"):
        plain[name] = _numbered(first, arguments[name])
    for name in _PAIRED.get(rule, set()).intersection(named):
        if name == "where" or set(arguments[name].dims) == set(first.dims):
            plain[name] = arguments[name].variable.set_dims(first.sizes).data
    result = run(plain)
    output = arguments.get("output", arguments.get("out"))
    return output if hasattr(output, "__setitem__") else rule(first, plain, result)


def _is_labelled(value: Any) -> bool:
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def _numbered(array: Any, axes: Any) -> Any:
    if isinstance(axes, tuple | list):
        return tuple(_numbered(array, axis) for axis in axes)
    return array.get_axis_num(axes) if isinstance(axes, str) else axes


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


def reduced(like: Any, arguments: Arguments, result: Any) -> Any:
    axis = arguments["axis"]
    axes = range(like.ndim) if axis is None or not like.ndim else normalize_axis_tuple(axis, like.ndim)
    gone = [like.dims[k] for k in axes]
    return _labelled(like, result, [d for d in like.dims if arguments["keepdims"] or d not in gone], gone)


def transposed(like: Any, arguments: Arguments, result: Any) -> Any:
    axes = arguments["axes"]
    return _labelled(like, result, like.dims[::-1] if axes is None else [like.dims[k] for k in axes])


def batched(like: Any, arguments: Arguments, result: Any) -> Any:
    """The last axis is no longer what its coordinates say."""
    is_alike = result.shape[:-1] == like.shape[:-1]
    return _labelled(like, result, like.dims, like.dims[-1:]) if is_alike else result


def unlabelled(like: Any, arguments: Arguments, result: Any) -> Any:
    return result


def broadcast(like: Any, arguments: Arguments, result: Any) -> Any:
    """For an op whose arguments broadcast, which xarray does by name before it runs."""
    return result


# The arguments that pair with the input element by element, and so by the names of their axes.
_PAIRED: dict[Rule, set[str]] = {same: {"output", "out"}, reduced: {"where"}, unlabelled: {"weights"}}
