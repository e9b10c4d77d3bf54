"""The transforms whose coordinates come from an array, or from the caller's function."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from anysize.ndimage.interpolation.resampling import Mapping, output_shape_of, resample
from anysize.opkit import op, resampled
from anysize.opkit.arguments import BadArgument, BadType
from anysize.opkit.arrays import is_array, with_views
from anysize.opkit.labels import Arguments
from anysize.opkit.nodata import complete


def _shape_of_coordinates(arguments: Arguments) -> tuple[int, ...]:
    input, given = arguments["input"], complete(arguments["coordinates"], "coordinates")
    if isinstance(given, list | tuple) and given and all(map(is_array, given)):
        each_axis = [with_views(complete(each, "coordinates")) for each in given]
    else:
        whole = with_views(given)
        output_shape_of(input, whole.shape[1:])
        each_axis = [whole[k] for k in range(min(whole.shape[0], len(input.shape) + 1))]
    if any(each.dtype.kind not in "biuf" for each in each_axis):
        raise BadType(f"coordinates must be real numbers, and have the dtype {each_axis[0].dtype}")
    if len(each_axis) != len(input.shape) or len({each.shape for each in each_axis}) > 1:
        raise BadArgument(
            f"invalid shape for coordinate array: give {len(input.shape)} arrays of one shape, "
            "one for each axis of the input"
        )
    arguments["coordinates"] = tuple(each_axis)
    return output_shape_of(input, each_axis[0].shape)


@op("input", "coordinates", result=resampled(_shape_of_coordinates), missing="handled")
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Any:
    """Give each index `p` of the output the input's value at `(coordinates[0][p], coordinates[1][p], ...)`.

    The arguments are those of `scipy.ndimage.map_coordinates`.

    Examples
    --------
    >>> ndimage.map_coordinates(np.array([[0.0, 1], [10, 11]]), [[0.5, 1], [0, 0.25]], order=1)
    array([ 5.  , 10.25])
    """
    mapping = Mapping(_from_arrays, coordinates, tuple(range(len(input.shape))))
    resample(input, output, mapping, order, mode, cval, prefilter)


def _given_shape(arguments: Arguments) -> tuple[int, ...]:
    input, shape = arguments["input"], arguments["output_shape"]
    return output_shape_of(input, input.shape if shape is None else shape)


@op("input", result=resampled(_given_shape), missing="handled")
def geometric_transform(
    input: Any,
    mapping: Callable[..., Any],
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
) -> Any:
    """Give each index `p` of the output the input's value at `mapping(p, *extra_arguments, **extra_keywords)`.

    `mapping` takes and gives a tuple. It is compiled as a kernel's helper is, so it must keep to the kernel language.
    The arguments are those of `scipy.ndimage.geometric_transform`.

    Examples
    --------
    >>> ndimage.geometric_transform(np.array([0.0, 10, 20, 30, 40]), lambda p: (p[0] ** 2 / 4,), order=1)
    array([ 0. ,  2.5, 10. , 22.5, 40. ])
    """
    rank, data = len(input.shape), _positional(mapping, extra_arguments, extra_keywords or {})
    located = Mapping(_by_function(rank), data, tuple(range(rank)))
    resample(input, output, located, order, mode, cval, prefilter)


def _from_arrays(p: Any, coordinates: Any) -> Any:
    return tuple(np.float64(each[p]) for each in coordinates)


def _positional(
    mapping: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Any, tuple[Any, ...]]:
    """A function, and its arguments after the first in their order, since a kernel cannot pass keywords on."""
    if not callable(mapping) or isinstance(mapping, tuple):
        raise BadType(f"mapping must be a Python function, and is {mapping!r}")
    if isinstance(mapping, partial) and not mapping.args:
        mapping, keywords = mapping.func, mapping.keywords | keywords
    function = mapping if inspect.isroutine(mapping) else mapping.__call__
    signature = inspect.signature(function)
    bound = signature.bind(None, *arguments, **keywords)
    if named := [
        name
        for name in keywords
        if name not in signature.parameters
        or signature.parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    ]:
        raise BadType(f"mapping takes {named[0]} only as a keyword: make it an ordinary parameter")
    bound.apply_defaults()
    return function, tuple(np.asarray(each) if isinstance(each, list) else each for each in bound.args[1:])


@cache
def _by_function(rank: int) -> Callable[[Any, Any], Any]:
    def locate(p: Any, data: Any) -> Any:
        mapping, extras = data
        place = mapping(p, *extras)
        return tuple(np.float64(place[axis]) for axis in range(rank))

    return locate
