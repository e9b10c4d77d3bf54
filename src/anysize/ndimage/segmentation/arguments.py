"""The arguments that scikit-image's functions share."""

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

import anysize.public as az
from anysize.expression.elementwise import bare
from anysize.opkit import SAME_AXES
from anysize.opkit.arguments import input_array
from anysize.opkit.arrays import is_array, with_views
from anysize.opkit.marks import filled
from anysize.opkit.missing import PLAIN, marking_of, values_of

# A result that goes element by element with all of an op's arrays.
ALIGNED = replace(SAME_AXES, pairs_arrays=True)


def real_array(value: Any) -> az.Array:
    """The stored values of any kind of array, with at least one axis, for expressions. Nothing is copied."""
    array = values_of(value)
    array = bare(az.asarray(array if is_array(array) and array.shape else with_views(array), copy=False))
    array = array.astype(np.float32) if array.dtype.char == "e" else array
    input_array(array)
    return array if array.ndim else array[np.newaxis]


def beside(image: Any, value: Any, name: str) -> az.Array:
    """An array that goes with the image, in which a missing element is 0."""
    if (shape := np.shape(values_of(value))) != (expected := np.shape(values_of(image))):
        raise ValueError(
            f"{name} has the shape {shape}, and must have the same shape as the image, {expected}"
        )
    return real_array(value if marking_of(value) is PLAIN else filled(value, value.dtype.type(0)))


def float_for(*dtypes: np.dtype) -> type:
    """The narrower float that holds the values of these types, as far as a float64 does."""
    return np.float32 if all(np.can_cast(each, np.float32) for each in dtypes) else np.float64


def neighbours(footprint: Any, offset: Any, rank: int) -> np.ndarray:
    """A row for each step from the footprint's centre, which is at `offset`, to another of its elements."""
    footprint = np.asarray(footprint, bool)
    if footprint.ndim != rank:
        raise ValueError(f"the footprint has {footprint.ndim} dimensions, and the image has {rank}")
    if offset is None:
        if not math.prod(footprint.shape) % 2:
            raise ValueError(
                f"the footprint's sides, {footprint.shape}, must all be odd, or else give its centre as offset"
            )
        offset = np.array(footprint.shape) // 2
    centre = np.array([operator.index(each) for each in np.ravel(offset)])
    if len(centre) != rank or not ((centre >= 0) & (centre < footprint.shape)).all():
        raise ValueError(
            f"offset must be a place inside the footprint, whose shape is {footprint.shape}: got {offset}"
        )
    steps = np.argwhere(footprint) - centre
    return steps[steps.any(axis=1)]
