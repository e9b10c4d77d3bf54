"""The transforms whose coordinates are linear in the output's index."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from anysize.ndimage.interpolation.resampling import Mapping, output_shape_of, resample
from anysize.opkit import op, resampled
from anysize.opkit.arguments import BadArgument, per_axis
from anysize.opkit.arrays import is_array
from anysize.opkit.labels import Arguments
from anysize.opkit.missing import values_of
from anysize.warning import warn

# The index i along an axis comes from (i + before) * scale + after.
Scaling = tuple[float, float, float]


def _transformed_shape(arguments: Arguments) -> tuple[int, ...]:
    input, shape, output = arguments["input"], arguments["output_shape"], values_of(arguments["output"])
    return output_shape_of(input, (output if is_array(output) else input).shape if shape is None else shape)


@op("input", result=resampled(_transformed_shape), missing="handled")
def affine_transform(
    input: Any,
    matrix: Any,
    offset: float | Sequence[float] = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Any:
    """Give each index `p` of the output the input's value at `matrix @ p + offset`.

    `matrix` may also be only its diagonal, or have the offset as a last column, with or without the last row of
    homogeneous coordinates. The arguments are those of `scipy.ndimage.affine_transform`.

    Examples
    --------
    >>> ndimage.affine_transform(np.array([[1.0, 2], [3, 4]]), [[0, 1], [0.5, 0]], order=1)
    array([[1. , 3. ],
           [1.5, 3.5]])
    """
    rank = len(input.shape)
    matrix, offsets = _matrix_and_offsets(np.asarray(matrix, np.float64), offset, rank, len(output.shape))
    stays = [axis for axis in range(rank) if _may_pass_over(input, output, axis, order, prefilter)]
    if matrix.ndim == 1:
        pairs = zip(matrix.tolist(), offsets.tolist(), strict=True)
        mapping = _scaled(
            [(by / scale, scale, 0.0) if scale else (0.0, 0.0, by) for scale, by in pairs], stays
        )
    else:
        mapping = _linear(matrix, offsets, stays)
    resample(input, output, mapping, order, mode, cval, prefilter)


@op(
    "input",
    result=resampled(lambda given: output_shape_of(given["input"], given["input"].shape)),
    missing="handled",
)
def shift(
    input: Any,
    shift: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Any:
    """Move an array by so many elements along each axis, which need not be whole numbers.

    The arguments are those of `scipy.ndimage.shift`.

    Examples
    --------
    >>> ndimage.shift(np.array([0.0, 4, 8]), 0.25, order=1)
    array([0., 3., 7.])
    """
    scalings = [(-float(by), 1.0, 0.0) for by in per_axis(shift, len(input.shape), "shift")]
    stays = [
        axis for axis in range(len(input.shape)) if _may_pass_over(input, output, axis, order, prefilter)
    ]
    resample(input, output, _scaled(scalings, stays), order, mode, cval, prefilter)


def _zoomed_shape(arguments: Arguments) -> tuple[int, ...]:
    input = arguments["input"]
    factors = per_axis(arguments["zoom"], len(input.shape), "zoom")
    shape = [int(round(length * factor)) for length, factor in zip(input.shape, factors, strict=True)]  # noqa: RUF046
    if any(length < 0 for length in shape):
        raise BadArgument(f"zoom cannot be negative, and is {arguments['zoom']}: flip the array first")
    return output_shape_of(input, shape)


@op("input", result=resampled(_zoomed_shape), missing="handled")
def zoom(
    input: Any,
    zoom: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Any:
    """Make each axis so many times as long.

    The centres of the first and last elements stay where they are, or with `grid_mode` their outer edges do. The
    arguments are those of `scipy.ndimage.zoom`.

    Examples
    --------
    >>> ndimage.zoom(np.array([0.0, 3]), 2, order=1)
    array([0., 1., 2., 3.])
    """
    stays = [
        axis for axis in range(len(input.shape)) if _may_pass_over(input, output, axis, order, prefilter)
    ]
    if grid_mode and mode in ("constant", "wrap") and input.shape != output.shape:
        warn(
            f"It is recommended to use mode = grid-{mode} with grid_mode, whose edges are not those of {mode}"
        )
    ends, half = (0, 0.5) if grid_mode else (1, 0.0)
    scalings = [
        (half, (old - ends) / (new - ends) if new != ends else 1.0, -half)
        for old, new in zip(input.shape, output.shape, strict=True)
    ]
    resample(input, output, _scaled(scalings, stays), order, mode, cval, prefilter)


def _rotated_shape(arguments: Arguments) -> tuple[int, ...]:
    shape = np.array(arguments["input"].shape)
    plane = _plane(arguments["axes"], len(shape))
    if arguments["reshape"]:
        shape[plane] = abs(_rotation(arguments["angle"])) @ shape[plane] + 0.5
    return tuple(shape.tolist())


@op("input", result=resampled(_rotated_shape), missing="handled")
def rotate(
    input: Any,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Any:
    """Turn each plane of two axes about its centre, anticlockwise by an angle in degrees.

    With `reshape`, the output grows to hold the corners. The arguments are those of `scipy.ndimage.rotate`.

    Examples
    --------
    >>> ndimage.rotate(np.array([[1, 2, 3], [4, 5, 6]]), 90)
    array([[3, 6],
           [2, 5],
           [1, 4]])
    """
    plane, rotation = _plane(axes, len(input.shape)), _rotation(angle)
    old_centre, new_centre = ((np.array(each.shape)[plane] - 1) / 2 for each in (input, output))
    offsets = old_centre - rotation @ new_centre
    mapping = _by_rows(rotation, offsets, plane, plane)
    resample(input, output, mapping, order, mode, cval, prefilter)


def _matrix_and_offsets(
    matrix: np.ndarray, offset: Any, rank: int, output_rank: int
) -> tuple[np.ndarray, np.ndarray]:
    if matrix.ndim not in (1, 2) or not len(matrix):
        raise BadArgument(f"no proper affine matrix provided: it has the shape {matrix.shape}")
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(matrix) > rank and matrix[rank].tolist() != [0] * rank + [1]:
            raise ValueError(
                f"the last row of a homogeneous matrix must be {[0] * rank + [1]}, and is {matrix[rank]}"
            )
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if len(matrix) != rank:
        raise BadArgument(
            f"affine matrix has wrong number of rows: {len(matrix)}, for an input of {rank} axes"
        )
    if matrix.shape[-1] != output_rank:
        raise BadArgument(
            f"affine matrix has wrong number of columns: {matrix.shape[-1]}, for an output of {output_rank} axes"
        )
    offsets = np.asarray(per_axis(offset, rank, "offset"), np.float64)
    if offsets.ndim != 1:
        raise BadArgument(f"no proper offset provided: it has the shape {offsets.shape}")
    return matrix, offsets


def _plane(axes: Sequence[Any], rank: int) -> list[int]:
    if rank < 2:
        raise ValueError(f"input array should be at least 2D, and has {rank} axes")
    if len(axes := list(axes)) != 2 or not all(float(axis).is_integer() for axis in axes):
        raise ValueError(f"axes must be two whole numbers, and is {axes}")
    if not all(-rank <= axis < rank for axis in axes) or axes[0] % rank == axes[1] % rank:
        raise ValueError(f"invalid rotation plane specified: {axes} are not two of the {rank} axes")
    return sorted(int(axis) % rank for axis in axes)


def _rotation(angle: float) -> np.ndarray:
    """Whole quarter turns are exact."""
    if not math.isfinite(angle):
        raise ValueError(f"angle must be finite, and is {angle}")
    quarters = math.floor(abs(angle) / 90 + 0.5)
    rest = math.radians(abs(float(angle)) - 90 * quarters)
    cosine, sine = math.cos(rest), math.sin(rest)
    for _ in range(quarters % 4):
        cosine, sine = -sine, cosine
    sine = -sine if angle < 0 else sine
    return np.array([[cosine, sine], [-sine, cosine]])


def _may_pass_over(input: Any, output: Any, axis: int, order: int, prefilter: bool) -> bool:
    """Whether an axis that does not move, such as that of a picture's channels, needs no interpolation.

    It needs none if the spline passes through the elements.
    """
    is_alike = len(input.shape) == len(output.shape) and input.shape[axis] == output.shape[axis]
    return is_alike and (prefilter or order <= 1)


def _scaled(scalings: Sequence[Scaling], stays: Sequence[int]) -> Mapping:
    axes = tuple(
        axis
        for axis, (before, scale, after) in enumerate(scalings)
        if axis not in stays or scale != 1 or before != -after
    )
    return _along(axes, np.array([scalings[axis] for axis in axes]))


def _along(axes: tuple[int, ...], table: np.ndarray) -> Mapping:
    def split() -> tuple[Mapping, Mapping]:
        return _along(axes[:1], table[:1]), _along(axes[1:], table[1:])

    return Mapping(_by_scalings(axes), table, axes, split)


def _linear(matrix: np.ndarray, offsets: np.ndarray, stays: Sequence[int]) -> Mapping:
    is_still = (matrix == np.eye(*matrix.shape)).all(axis=1) & (offsets == 0)
    axes = [axis for axis in range(len(matrix)) if not (axis in stays and is_still[axis])]
    # A coordinate that does not follow an axis of the output is computed once for all of it.
    columns = np.flatnonzero(matrix[axes].any(axis=0)).tolist()
    return _by_rows(matrix[axes][:, columns], offsets[axes], axes, columns)


def _by_rows(matrix: np.ndarray, offsets: np.ndarray, axes: Sequence[int], columns: Sequence[int]) -> Mapping:
    """The matrix has a row for each of the input's `axes`, and a column for each of these axes of the output."""
    return Mapping(_by_matrix(len(axes), tuple(columns)), np.column_stack([offsets, matrix]), tuple(axes))


@cache
def _by_scalings(axes: tuple[int, ...]) -> Callable[[Any, Any], Any]:
    def locate(p: Any, table: Any) -> Any:
        return tuple((p[axis] + table[k][0]) * table[k][1] + table[k][2] for k, axis in enumerate(axes))

    return locate


@cache
def _by_matrix(rows: int, columns: tuple[int, ...]) -> Callable[[Any, Any], Any]:
    def locate(p: Any, table: Any) -> Any:
        return tuple(
            sum((p[axis] * table[row][k + 1] for k, axis in enumerate(columns)), table[row][0])
            for row in range(rows)
        )

    return locate
