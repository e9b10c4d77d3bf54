"""scikit-image's watershed, and SciPy's."""

import math
from typing import Any

import numpy as np

from anysize import xp
from anysize.ndimage.morphology.structures import generate_binary_structure
from anysize.ndimage.segmentation import rules
from anysize.ndimage.segmentation.arguments import ALIGNED, beside, float_for, neighbours, real_array
from anysize.ndimage.segmentation.flooding import Flood
from anysize.ndimage.segmentation.markers import at_minima, on_grid
from anysize.opkit import like_input, op
from anysize.opkit.arguments import BadArgument, BadType
from anysize.opkit.arrays import is_array, new_result, with_an_axis
from anysize.opkit.marks import marked, missing_mask
from anysize.opkit.missing import Incomplete, values_of

_IN_ONE_TASK = "anysize.ndimage.segmentation.chunked:in_one_task"


@op("image", "markers", "mask", result=ALIGNED, missing="handled", on_dask=_IN_ONE_TASK)
def watershed(
    image: Any,
    markers: Any = None,
    connectivity: Any = 1,
    offset: Any = None,
    mask: Any = None,
    compactness: float = 0,
    watershed_line: bool = False,
) -> Any:
    """Flood an image from its markers, and give each element the label of the water that reaches it first.

    The water that comes at the lowest level is first. At one level, it is that which has taken the fewest steps at that
    level, then that which was lower before, and then that of the least label.

    Parameters
    ----------
    image : array
        The heights. NaN counts as infinity, and a missing element is outside the mask.
    markers : array of int, or int, optional
        The labels, with 0 elsewhere, or about how many to space evenly. By default each local minimum has one.
    connectivity : int or array of bool
        Along how many axes a neighbour may differ, or the footprint of the neighbours.
    offset : sequence of int, optional
        The place of the centre in that footprint.
    mask : array of bool, optional
        Where the water may go. The rest is labelled 0.
    compactness : float
        What each unit of distance from a marker adds to the heights that its water meets.
    watershed_line : bool
        Whether to leave a line of 0 between the labels. As in scikit-image, a compact watershed has none.

    Examples
    --------
    >>> ndimage.watershed(np.array([0, 1, 2, 5, 1, 0]), np.array([1, 0, 0, 0, 0, 2]))
    array([1, 1, 1, 2, 2, 2])
    """
    heights = real_array(image)
    if connectivity is None or np.ndim(connectivity) == 0:
        connectivity = generate_binary_structure(heights.ndim, connectivity or 1)
    steps = neighbours(connectivity, offset, heights.ndim)
    inside = None if mask is None else beside(image, mask, "mask")
    if isinstance(image, Incomplete):
        missing = missing_mask(image)
        heights = xp.where(missing, math.inf, heights.astype(float_for(heights.dtype)))
        inside = ~missing if inside is None else ~missing & (inside != 0)
    labels = _labels(image, markers, heights, inside, steps)
    output = new_result(values_of(image), np.shape(values_of(image)), labels.dtype.newbyteorder("="))
    if heights.size:
        inputs, integers = (heights, labels, inside), _integers_for(labels, max(labels.shape))
        if compactness > 0:
            rule: rules.Watershed = rules.CompactWatershed(heights.ndim)
            flood = Flood(rule, inputs, steps, (np.float64, integers), compactness)
            while flood.settle(rules.Draining(rule)):
                flood.settle(rule)
        else:
            rule = rules.Watershed()
            flood = Flood(rule, inputs, steps, (float_for(heights.dtype), integers))
            if watershed_line:
                flood.settle(rules.Lines(), is_reversed=True)
        flood.store(rules.Lines() if watershed_line else rule, with_an_axis(output))
    return marked(output, missing, image, None) if isinstance(image, Incomplete) else output


def _labels(image: Any, markers: Any, heights: Any, inside: Any, steps: np.ndarray) -> Any:
    if markers is None:
        return at_minima(heights, inside, steps) if heights.size else xp.zeros(heights.shape, dtype=np.int32)
    if np.isscalar(markers) or not (is_array(values_of(markers)) or np.iterable(markers)):
        return on_grid(heights.shape, inside, markers)
    labels = beside(image, markers, "markers")
    if labels.dtype.kind not in "biu":
        raise TypeError(
            f"markers must be integers, and have the dtype {labels.dtype}: convert them with astype"
        )
    return labels


def _integers_for(labels: Any, places: int) -> type:
    """The type of a cell's integers, which are labels and places."""
    return np.int32 if _holds(np.int32, labels) and places < 2**30 else np.int64


def _holds(dtype: Any, labels: Any) -> bool:
    if np.can_cast(labels.dtype, dtype) or not labels.size:
        return True
    return not xp.any((labels < np.iinfo(dtype).min) | (labels > np.iinfo(dtype).max))


def _markers_dtype(arguments: dict[str, Any]) -> Any:
    return arguments["markers"].dtype


@op("input", "markers", result=like_input(_markers_dtype), on_dask=_IN_ONE_TASK)
def watershed_ift(input: Any, markers: Any, structure: Any = None, output: Any = None) -> Any:
    """Give each element the label of the marker from which the greatest step in value along a path is least.

    Parameters
    ----------
    input : array of uint8 or uint16
    markers : array of signed int
        The labels, with 0 elsewhere. Negative ones are for the background, and lose ties to positive ones.
    structure : array of bool, optional
        The neighbours, in a box of side 3. By default they differ along one axis.
    output : array or dtype, optional

    Examples
    --------
    >>> ndimage.watershed_ift(np.array([0, 1, 2, 9, 8], np.uint8), np.array([1, 0, 0, 0, 2]))
    array([1, 1, 1, 2, 2])
    """
    if input.dtype.type not in (np.uint8, np.uint16):
        raise TypeError(f"input must be uint8 or uint16, and has the dtype {input.dtype}")
    for name, array in (("markers", markers), ("output", output)):
        if array.dtype.kind != "i":
            raise BadType(f"{name} must be of a signed integer type, and has the dtype {array.dtype}")
    rank = len(input.shape)
    structure = generate_binary_structure(rank, 1) if structure is None else np.asarray(structure, bool)
    if structure.shape != (3,) * rank:
        raise BadArgument(f"structure must have the shape {(3,) * rank}, and has {structure.shape}")
    values, labels = real_array(input), real_array(markers)
    if not _holds(output.dtype, labels):
        raise BadArgument(f"some markers do not fit an output of {output.dtype}: use {labels.dtype}")
    if values.size:
        rule, steps = rules.ForestWatershed(), neighbours(np.atleast_1d(structure), None, values.ndim)
        flood = Flood(rule, (values, labels, None), steps, (np.float32, _integers_for(labels, labels.size)))
        flood.store(rule, with_an_axis(output))
