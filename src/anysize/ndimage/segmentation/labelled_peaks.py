"""The local maxima within each label of an image, where no element sees those of another label."""

from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops, xp


def maxima_by_label(image: az.Array, labels: az.Array, footprint: np.ndarray, lowest: Any) -> az.Array:
    """`lowest` is the least value of the image's type."""
    count = max(int(xp.max(labels)), 0) + 1
    steps = np.argwhere(footprint) - np.array(footprint.shape) // 2
    # Most elements have a higher one beside them, and need look no further.
    steps = steps[np.argsort((steps**2).sum(axis=1), kind="stable")]
    greatest = boxes = None
    if footprint.all():
        greatest = ops.maximum_filter(xp.where(labels > 0, image, lowest), footprint.shape, mode="nearest")
    else:
        # A label's bounding box is extended by its nearest elements, which adds nothing to a window that is a box.
        boxes = az.zeros((count, image.ndim, 2), np.int32 if max(image.shape) < 2**31 else np.int64)
        _bound[image.shape](labels, boxes)
    is_top, is_varied = az.empty(image.shape, bool), az.zeros(count, bool)
    _find_tops[image.shape](image, labels, footprint, steps, greatest, boxes, is_top, is_varied)
    _thin_flat_labels[image.shape](labels, is_varied, is_top)
    return is_top


@az.kernel
def _bound(labels: Any, boxes: Any) -> None:
    """Along each axis: the greatest distance from the far end, and from the near one."""
    p = az.index()
    if labels[p] > 0:
        for axis in range(labels.ndim):
            az.atomic_max(boxes, (labels[p], axis, 0), labels.shape[axis] - p[axis])
            az.atomic_max(boxes, (labels[p], axis, 1), p[axis])


def _seen(labels: Any, footprint: Any, step: Any, boxes: Any) -> Any:
    """The place that a step from the item's own reaches."""
    p = az.index()
    place: Any = ()
    for axis in range(labels.ndim):
        k, reach = p[axis] + step[axis], footprint.shape[axis] // 2
        if boxes is not None:
            k = min(max(k, labels.shape[axis] - boxes[labels[p], axis, 0]), boxes[labels[p], axis, 1])
        # This changes nothing, but shows the planner how far a step goes.
        place = (*place, p[axis] + min(max(k - p[axis], -reach), reach))
    return place


@az.kernel
def _find_tops(
    image: Any,
    labels: Any,
    footprint: Any,
    steps: Any,
    greatest: Any,
    boxes: Any,
    is_top: Any,
    is_varied: Any,
) -> None:
    p = az.index()
    value, label = image[p], labels[p]
    found = label > 0
    if found and (greatest is None or value != greatest[p]):
        found = False
        for step in steps:
            place = _seen(labels, footprint, step, boxes)
            if az.at(labels, place, "nearest") == label:
                other = az.at(image, place, "nearest")
                found = (found | (other == value)) & (other <= value)
                if not other <= value:
                    break
        if not found:
            is_varied[label] = True
    is_top[p] = found


def _beside(place: Any, side: Any) -> Any:
    """The place itself for side 0, and then its neighbours along each axis."""
    return tuple(k + int(side == 2 * axis + 1) - int(side == 2 * axis + 2) for axis, k in enumerate(place))


@az.kernel
def _thin_flat_labels(labels: Any, is_varied: Any, is_top: Any) -> None:
    """Where all of a label's elements are maxima, only those remain that an opening by a cross would remove."""
    p = az.index()
    label = labels[p]
    if label > 0 and not is_varied[label]:
        for centre in range(2 * labels.ndim + 1):
            arms = 0
            for side in range(2 * labels.ndim + 1):
                arms += int(az.at(labels, _beside(_beside(p, centre), side), "constant") == label)
            if arms == 2 * labels.ndim + 1:
                is_top[p] = False
                break
