"""Removing the objects that have few elements."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.bitmap import layout_for, packed, unpack, word_grid
from anysize.ndimage.measurements.components import working_bytes
from anysize.ndimage.measurements.flooding import components_with
from anysize.ndimage.measurements.objects import Lookup, Objects
from anysize.ndimage.measurements.results import with_axes, writing
from anysize.ndimage.measurements.statistics import COUNT
from anysize.ndimage.measurements.tables import tabulated
from anysize.ndimage.morphology.structures import generate_binary_structure
from anysize.opkit import like_input, op
from anysize.opkit.arrays import require_room
from anysize.opkit.missing import values_of
from anysize.warning import warn


def remove_small_objects(
    ar: Any, min_size: int | None = None, connectivity: int = 1, *, max_size: int = 64, out: Any = None
) -> Any:
    """Clear the objects that have few elements, as `skimage.morphology.remove_small_objects` does.

    Parameters
    ----------
    ar : array
        Of bool, whose connected groups are the objects, or of labels. It may be of any kind and size.
    min_size : int, optional
        The older name of `max_size`.
    connectivity : int
        For bool: along how many axes at once two neighbours may differ.
    max_size : int
        Objects with no more elements than this are cleared.
    out : array, optional
        An array to fill, which may be `ar`.

    Returns
    -------
    array
        `out` if it is given, and otherwise a new array.

    Examples
    --------
    >>> ndimage.remove_small_objects(np.array([3, 3, 0, 1, 2, 2]), max_size=1)
    array([3, 3, 0, 0, 2, 2])
    """
    return _remove(
        ar, math.floor(min(max_size if min_size is None else min_size, 2**62)) + 1, connectivity, out
    )


@op("ar", result=like_input(), missing="handled")
def _remove(ar: Any, least: int, connectivity: int, output: Any) -> Any:
    if ar.dtype.kind not in "biu":
        raise TypeError(
            f"Only bool or integer image types are supported, and this has {ar.dtype}: compare it first"
        )
    ar, output = with_axes(ar, output)
    if 0 in ar.shape:
        return
    if ar.dtype.kind == "b":
        layout = layout_for(ar, np.argwhere(generate_binary_structure(len(ar.shape), connectivity)) - 1)
        require_room(values_of(ar), *[8 * layout.size] * 2, *working_bytes(layout))
        bitmap = packed(ar, layout)
        large = components_with(bitmap, bitmap, least, layout)
        with writing(output, ar) as values:
            unpack[word_grid(values.shape)](large, False, values)
        return
    objects = Objects.of(None, ar).each_label()
    if objects.labels_of(np.array(0)) < 0:
        raise ValueError("Negative value labels are not supported: number the objects with ndimage.label")
    if objects.labels_of(np.array(objects.count - 1)) == 1:
        warn(
            "Only one label was provided to remove_small_objects: for its connected parts, pass an array of bool"
        )
    is_large = tabulated(objects, [COUNT])[0] >= least
    with writing(output, ar) as values:
        _keep_large[values.shape](objects.lookup, is_large, values)


@az.kernel
def _keep_large(lookup: Lookup, is_large: Any, output: Any) -> None:
    slot = lookup.slot_at(az.index())
    output[az.index()] = output.dtype.type(lookup.labels[az.index()] if slot >= 0 and is_large[slot] else 0)
