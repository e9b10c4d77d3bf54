"""The distance transforms.

Each has two results, which an op cannot, so each is two ops: one for the distances and one for the indices.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.chamfer import chamfer
from anysize.ndimage.morphology.line_search import Norm
from anysize.ndimage.morphology.nearest import Search, last_in_reach
from anysize.ndimage.morphology.structures import generate_binary_structure
from anysize.opkit import labels, op
from anysize.opkit.arguments import BadArgument, input_array, output_array, per_axis
from anysize.opkit.arrays import is_array, with_an_axis, with_views, without_tensor
from anysize.opkit.labels import Arguments
from anysize.opkit.marks import marked, missing_mask
from anysize.opkit.missing import PLAIN, mapped, marking_of, values_of
from anysize.opkit.results import Result

_NORMS: dict[str, Norm] = {"euclidean": "euclidean", "chessboard": "chessboard"}
_NORMS |= dict.fromkeys(("taxicab", "cityblock", "manhattan"), "taxicab")


@dataclass(frozen=True, eq=False, slots=True)
class _Transform:
    norm: Norm | None  # None for a chamfer that is no norm's
    dtype: type
    absent: Any  # the distance in an array without a zero, as in `Search.run`
    sampling: Any = None
    structure: np.ndarray | None = None  # of a chamfer
    prefers_last: bool = False  # whether the last in C order wins among equally near zeros

    def spacing(self, rank: int) -> tuple[float, ...]:
        given = per_axis(1 if self.sampling is None else self.sampling, rank, "sampling")
        return tuple(map(float, given)) if rank and self.norm == "euclidean" else (1.0,) * max(rank, 1)


def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """The exact Euclidean distance from each element to the nearest zero.

    Parameters
    ----------
    input : array
        An array of any kind. A missing element is no zero, and its own distance is missing.
    sampling : float or sequence of float, optional
        The spacing of the elements along each axis.
    return_distances, return_indices : bool
        Whether to find the distances, and whether to find where each nearest zero is.
    distances : array of float64, optional
        An array of the input's shape to fill, which may be a file.
    indices : array of int32, optional
        An array to fill, whose shape is `(input.ndim, *input.shape)`.

    Returns
    -------
    array, tuple of arrays or None
        The distances and the indices, each if it is asked for and no array was given for it.

    Examples
    --------
    >>> ndimage.distance_transform_edt(np.array([0, 1, 1, 1, 0]), sampling=0.5)
    array([0. , 0.5, 1. , 0.5, 0. ])
    """
    transform = _Transform("euclidean", np.float64, None, sampling)
    input = input if _rank(input) else with_views(input)[np.newaxis]
    return _results(transform, input, return_distances, return_indices, distances, indices)


def distance_transform_cdt(
    input: Any,
    metric: Any = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """The count of steps from each element to the nearest zero, as int32. It is -1 where no zero can be reached.

    `metric` is "chessboard", "taxicab" (also called "cityblock" and "manhattan"), or an array with sides of 3 that is
    true for each neighbour to which a step may go. The other arguments are those of `distance_transform_edt`.

    Examples
    --------
    >>> ndimage.distance_transform_cdt(np.array([[0, 1, 1], [1, 1, 1]]), "taxicab")
    array([[0, 1, 2],
           [1, 2, 3]], dtype=int32)
    """
    rank = _rank(input)
    usual: dict[Norm, np.ndarray] = {
        "taxicab": generate_binary_structure(rank, 1),
        "chessboard": generate_binary_structure(rank, rank),
    }
    if isinstance(metric, str) and _NORMS.get(metric) not in usual:
        raise BadArgument(f'invalid metric provided: {metric!r} is not "chessboard", "taxicab" or an array')
    structure = usual[_NORMS[metric]] if isinstance(metric, str) else np.asarray(metric, bool)
    if structure.shape != (3,) * rank:
        raise BadArgument(f"metric has the shape {structure.shape}, and must have {(3,) * rank}")
    norm = next((name for name, each in usual.items() if np.array_equal(each, structure)), None)
    transform = _Transform(norm, np.int32, -1, structure=with_an_axis(structure))
    return _results(transform, input, return_distances, return_indices, distances, indices)


def distance_transform_bf(
    input: Any,
    metric: str = "euclidean",
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    """What a search of all the zeros would give, in about the time of `distance_transform_edt`.

    `metric` is "euclidean", whose distances are float64, or "chessboard" or "taxicab", whose distances are uint32.
    Of several nearest zeros, `indices` has the last in C order.

    Examples
    --------
    >>> ndimage.distance_transform_bf(np.array([0, 1, 0]), return_distances=False, return_indices=True)
    array([[0, 2, 2]], dtype=int32)
    """
    if (norm := _NORMS.get(metric.lower())) is None:
        raise BadArgument(f"distance metric not supported: {metric!r} is not one of {', '.join(_NORMS)}")
    dtype, absent = (np.float64, math.sqrt(np.finfo(float).max)) if norm == "euclidean" else (np.uint32, -1)
    transform = _Transform(norm, dtype, absent, sampling, prefers_last=True)
    return _results(transform, input, return_distances, return_indices, distances, indices)


def _rank(array: Any) -> int:
    return len(array.shape) if hasattr(array, "shape") else np.ndim(array)


def _results(
    transform: _Transform,
    input: Any,
    wants_distances: bool,
    wants_indices: bool,
    distances: Any,
    indices: Any,
) -> Any:
    if not (wants_distances or wants_indices):
        raise BadArgument("at least one of return_distances and return_indices must be True")
    shape = tuple(input.shape) if hasattr(input, "shape") else np.shape(input)
    _check_output("distances", distances, wants_distances, shape, transform.dtype)
    _check_output("indices", indices, wants_indices, (len(shape), *shape), np.int32)
    results = []
    # The indices come first, since `distances` may be the input itself.
    nearest = _indices(input, transform, indices) if wants_indices else None
    if wants_distances:
        # Without a zero, only the Euclidean transform's indices still tell its distances.
        found = _distances(input, transform, distances, nearest if transform.absent is None else None)
        results += [found] if distances is None else []
    results += [nearest] if wants_indices and indices is None else []
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _check_output(name: str, array: Any, is_wanted: bool, shape: tuple[int, ...], dtype: type) -> None:
    if array is None:
        return
    if not is_wanted:
        raise BadArgument(f"return_{name} must be True if {name} is given")
    if (
        not is_array(array := without_tensor(array))
        or tuple(array.shape) != shape
        or array.dtype.type != dtype
    ):
        raise BadArgument(f"{name} must be an array of {np.dtype(dtype)} with the shape {shape}")


def _prepare_distances(_: tuple[str, ...], arguments: Arguments) -> Arguments:
    input = input_array(arguments["input"], allow_complex=True)
    output = output_array(arguments["output"], input, arguments["transform"].dtype)
    return arguments | {"input": input, "output": output}


def _prepare_indices(_: tuple[str, ...], arguments: Arguments) -> Arguments:
    input = input_array(arguments["input"], allow_complex=True)
    if max(input.shape, default=0) > 2**31:
        raise BadArgument(f"indices are int32, which cannot count along an array of the shape {input.shape}")
    shape = (len(input.shape), *input.shape)
    output = output_array(values_of(arguments["output"]), values_of(input), np.int32, shape)
    return arguments | {"input": input, "output": output}


@op("input", result=Result(labels.same, ("output", "nearest"), True, _prepare_distances), missing="handled")
def _distances(input: Any, transform: _Transform, output: Any, nearest: Any) -> Any:
    spacing, (values, missing) = transform.spacing(len(input.shape)), _parts(input)
    if not math.prod(input.shape):
        return
    target = with_an_axis(values_of(output))
    if nearest is not None:
        _lengths[target.shape](tuple(with_views(nearest)), spacing, target)
    elif transform.norm is None:
        assert transform.structure is not None
        chamfer(values, missing, transform.structure, target, [])
    else:
        Search.of(transform.norm, values.shape, spacing).run(values, missing, target, [], transform.absent)
    marked(target, missing, None, mapped(output, with_an_axis))


@op("input", result=Result(labels.unlabelled, prepare=_prepare_indices), missing="handled")
def _indices(input: Any, transform: _Transform, output: Any) -> Any:
    spacing, (values, missing) = transform.spacing(len(input.shape)), _parts(input)
    if not math.prod(output.shape):
        return
    targets = list(with_views(output))
    if transform.structure is not None:
        chamfer(values, missing, transform.structure, None, targets)
        return
    assert transform.norm is not None
    if transform.prefers_last:  # among equals, the axis of the last pass counts most
        values, missing = (None if each is None else with_views(each).T for each in (values, missing))
        targets, spacing = [each.T for each in reversed(targets)], spacing[::-1]
    search = Search.of(transform.norm, values.shape, spacing, transform.prefers_last)
    if transform.norm == "chessboard":
        last_in_reach(search, values, missing, targets)
    else:
        search.run(values, missing, None, targets, transform.absent)


def _parts(input: Any) -> tuple[Any, Any]:
    """The values, and where they are missing if any may be."""
    input = mapped(input, with_an_axis)
    return values_of(input), None if marking_of(input) is PLAIN else missing_mask(input)


@az.kernel
def _lengths(nearest: Any, spacing: Any, distances: Any) -> None:
    total = 0.0
    for axis, place in enumerate(az.index()):
        length = (nearest[axis][az.index()] - place) * spacing[axis]
        total += length * length
    distances[az.index()] = math.sqrt(total)
