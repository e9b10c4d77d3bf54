"""Axes that are given by name, and the values for each of them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from anysize.opkit.arguments import BadArgument, filtered_axes, per_axis
from anysize.opkit.arrays import is_labelled

# The arguments that take a value for each axis, and the value for an axis that a dict leaves out.
_PER_AXIS = {"size": 1, "sigma": 0, "order": 0, "radius": None, "origin": 0, "mode": "reflect"}
_PER_AXIS |= {"origin1": 0, "origin2": 0}
_WINDOWS = ("weights", "footprint", "structure", "structure1", "structure2")


def numbered(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments as SciPy and NumPy take them. The first is the array whose axes are meant."""
    array = next(iter(arguments.values()))
    given = {key: arguments[key] for key in ("axis", "axes") if _has_names(arguments.get(key))}
    by_name = [key for key in _PER_AXIS if isinstance(arguments.get(key), Mapping)]
    if not (given or by_name):
        return arguments
    names, rank = _names_of(array), np.ndim(array) if not hasattr(array, "shape") else len(array.shape)
    result = arguments | {key: _numbers(names, axes) for key, axes in given.items()}
    if not arguments.keys() & {"mode", "origin", "origin1"}:  # not a filter
        return result
    axes = filtered_axes(result.get("axes"), rank)
    for key in by_name:
        result[key] = _listed(key, arguments[key], names, axes, rank)
    return result | _in_rising_order(result, axes) if result.keys() & _WINDOWS else result


def numbers_of(array: Any, axes: Any) -> Any:
    """An axis or a tuple of them, by number where they are given by name."""
    return _numbers(_names_of(array), axes) if _has_names(axes) else axes


def _has_names(axes: Any) -> bool:
    return any(isinstance(axis, str) for axis in (axes if isinstance(axes, tuple | list) else [axes]))


def _names_of(array: Any) -> Sequence[Hashable]:
    names = array.dims if is_labelled(array) else getattr(array, "axes", None)
    return names if isinstance(names, tuple) else ()


def _numbers(names: Sequence[Hashable], axes: Any) -> Any:
    if isinstance(axes, tuple | list):
        return tuple(_numbers(names, axis) for axis in axes)
    if not isinstance(axes, str):
        return axes
    if axes not in names:
        known = f"its axes are {names}" if names else "it names none, so give the axis by its number"
        raise BadArgument(f"the array has no axis {axes!r}: {known}")
    return names.index(axes)


def _listed(
    key: str, values: Mapping[Any, Any], names: Sequence[Hashable], axes: Sequence[int], rank: int
) -> Any:
    by_axis = dict(zip(filtered_axes(_numbers(names, tuple(values)), rank), values.values(), strict=True))
    if not by_axis.keys() <= set(axes):
        raise BadArgument(
            f"{key} has values for {tuple(values)}, and not all of them are among the axes: add them"
        )
    listed = [by_axis.get(axis, _PER_AXIS[key]) for axis in axes]
    # Some filters take only one mode.
    return listed[0] if key == "mode" and len(set(listed)) == 1 else listed


def _in_rising_order(arguments: dict[str, Any], axes: Sequence[int]) -> dict[str, Any]:
    """SciPy pairs a window's axes with the array's in rising order, whatever the order of `axes`."""
    order = np.argsort(axes).tolist()
    changed: dict[str, Any] = {"axes": sorted(axes)}
    for key, value in arguments.items():
        if key in _WINDOWS and value is not None and np.ndim(value) == len(axes):
            changed[key] = np.transpose(value, order)
        elif key in _PER_AXIS and np.iterable(value) and not isinstance(value, str):
            changed[key] = [per_axis(value, len(axes), key)[k] for k in order]
    return changed
