"""scikit-image's table of the properties of objects."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import anysize.public as az
from anysize.io import units
from anysize.ndimage.measurements.extremes import ordered
from anysize.ndimage.measurements.objects import Objects, measurement
from anysize.ndimage.measurements.regions import NEEDS, Regions
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import new_on_host, on_host, with_views
from anysize.opkit.assignment import assign
from anysize.opkit.missing import PLAIN, mapped, marking_of, values_of

_OLDER_NAMES = {
    "bbox_area": "area_bbox",
    "equivalent_diameter": "equivalent_diameter_area",
    **{f"{size}_axis_length": f"axis_{size}_length" for size in ("major", "minor")},
    **{f"{name}_intensity": f"intensity_{name}" for name in ("min", "max", "mean", "std")},
    **{f"{name}_centroid": f"centroid_{name}" for name in ("local", "weighted", "weighted_local")},
}


@measurement("label_image", "intensity_image")
def regionprops_table(
    label_image: Any,
    intensity_image: Any = None,
    properties: Sequence[str] = ("label", "bbox"),
    *,
    cache: bool = True,
    separator: str = "-",
    extra_properties: Sequence[Callable[..., Any]] | None = None,
    spacing: Any = None,
) -> dict[str, np.ndarray]:
    """Measure each labelled object, as `skimage.measure.regionprops_table` does.

    Parameters
    ----------
    label_image : array
        Integers, in an array of any kind and size with two or three axes. Those below 1 are the background.
    intensity_image : array, optional
        The values to measure. It may have one more axis, of channels. Missing ones are passed over.
    properties : sequence of str
        Any of label, num_pixels, area, area_bbox, bbox, slice, extent, equivalent_diameter_area, centroid,
        centroid_local, inertia_tensor, inertia_tensor_eigvals, axis_major_length, axis_minor_length, eccentricity,
        orientation, centroid_weighted, centroid_weighted_local, and intensity_ with min, max, mean, std or median.
    cache : bool
        It has no effect.
    separator : str
        What stands between a property's name and the numbers of its columns.
    extra_properties : sequence of callable, optional
        Python functions of an object's mask, and perhaps of its intensities, within its bounding box.
    spacing : float or sequence of float, optional
        The distance between elements along each axis. By default, that which either array declares, or else 1.

    Returns
    -------
    dict
        A NumPy array for each column, with an entry for each label that occurs, in rising order.

    Examples
    --------
    >>> ndimage.regionprops_table(np.array([[1, 1, 0, 4]]), properties=("label", "area"), spacing=(2, 0.25))
    {'label': array([1, 4]), 'area': array([1. , 0.5])}
    """
    labels = mapped(label_image, with_views)
    _check_labels(labels)
    names = {name: _known(name, intensity_image is not None) for name in properties}
    spacing = _spacing(spacing, labels.ndim, label_image, intensity_image)
    objects = Objects.of(None, labels).each_label(1)
    of_shape = [name for name in names.values() if not _needs_intensity(name)] + ["slice"] * bool(
        extra_properties
    )
    of_intensity = [name for name in names.values() if _needs_intensity(name)]
    channels = [] if intensity_image is None else _channels(objects, labels, intensity_image)
    # One pass serves both, unless the intensities are missing where the labels are not.
    is_shared = bool(of_intensity) and marking_of(intensity_image) is PLAIN
    by_channel = [
        Regions(each, of_intensity + of_shape * (is_shared and not k), spacing)
        for k, each in enumerate(channels)
    ]
    shapes = by_channel[0] if is_shared else Regions(objects, of_shape, spacing)
    counts = shapes.num_pixels()
    present = None if counts.min() > 0 else np.flatnonzero(counts)
    table: dict[str, np.ndarray] = {}
    for given, name in names.items():
        if _needs_intensity(name):
            found = [getattr(regions, name)() for regions in by_channel]
            columns = found[0] if len(intensity_image.shape) == labels.ndim else _channels_last(found)
        else:
            columns = getattr(shapes, name)()
        table |= {key: _delivered(column, present) for key, column in _named(given, columns, separator)}
    for function in extra_properties or ():
        boxes, numbers = (_delivered(column, present) for column in (shapes.slice(), shapes.label()))
        results = [
            _called(function, labels, intensity_image, *each) for each in zip(boxes, numbers, strict=True)
        ]
        table |= _named(function.__name__, _as_columns(results), separator)
    return table


def _check_labels(labels: Any) -> None:
    if labels.ndim not in (2, 3):
        raise TypeError(f"Only 2-D and 3-D images supported, and label_image has the shape {labels.shape}")
    if labels.dtype.kind not in "iu":
        raise TypeError(
            f"Non-integer label_image types are ambiguous, and it has {labels.dtype}: "
            "number its objects with ndimage.label, or convert it with .astype(int)"
        )


def _needs_intensity(name: str) -> bool:
    return "intensity" in name or "weighted" in name


def _known(given: str, has_intensities: bool) -> str:
    name = _OLDER_NAMES.get(given, given)
    if name not in NEEDS:
        raise AttributeError(
            f"there is no property {given!r}. These are measured: {', '.join(sorted(NEEDS))}"
        )
    if _needs_intensity(name) and not has_intensities:
        raise AttributeError(f"Attribute {given!r} unavailable when intensity_image has not been specified")
    return name


def _spacing(given: Any, rank: int, *images: Any) -> tuple[float, ...]:
    if given is None:
        given = next(filter(None, (_declared_spacing(values_of(image), rank) for image in images)), 1)
    steps = np.asarray(given)
    if steps.dtype.kind not in "biuf":
        raise TypeError(f"spacing must hold numbers, and is {given}")
    if steps.shape not in ((), (rank,)) or not np.isfinite(steps).all():
        raise ValueError(
            f"spacing must be one finite number, or one for each of the {rank} axes, and is {given}"
        )
    return tuple(np.broadcast_to(steps, rank).astype(float).tolist())


def _declared_spacing(image: Any, rank: int) -> list[float] | None:
    """In the unit of its last axis, where the others can be converted to that."""
    if not isinstance(image, az.Array) or not any((image.spacing or ())[:rank]):
        return None
    steps, names = image.spacing[:rank], (image.units or (None,) * rank)[:rank]
    return [
        abs(units.converted(step, name, names[-1] or "") or step or 1)
        for step, name in zip(steps, names, strict=True)
    ]


def _channels(objects: Objects, labels: Any, image: Any) -> list[Objects]:
    image = mapped(image, with_views)
    if image.shape[: labels.ndim] != labels.shape or image.ndim > labels.ndim + 1:
        raise BadArgument(
            "Label and intensity image shapes must match, except for a last axis of channels: "
            f"they are {labels.shape} and {image.shape}"
        )
    places = [(..., k) for k in range(image.shape[-1])] if image.ndim > labels.ndim else [...]
    found = (ordered(Objects.of(mapped(image, lambda part: part[place]), labels)) for place in places)  # noqa: B023
    return [replace(objects, values=each.values, missing=each.missing) for each in found]


def _channels_last(found: Sequence[Any]) -> list[Any]:
    return list(map(list, zip(*found, strict=True))) if isinstance(found[0], list) else list(found)


def _named(name: str, columns: Any, separator: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(columns, list):
        yield name, columns
        return
    for k, each in enumerate(columns):
        yield from _named(f"{name}{separator}{k}", each, separator)


def _delivered(column: Any, present: Any) -> np.ndarray:
    """One that the host's memory should not hold lies in a scratch file."""
    if type(column) is np.ndarray:
        return np.array(column) if present is None else column[on_host(present)]
    column = column if present is None else column[present]
    result = new_on_host(column.shape, column.dtype)
    assign(result, column)
    return result


def _called(function: Callable[..., Any], labels: Any, image: Any, box: tuple[slice, ...], label: int) -> Any:
    mask = on_host(values_of(labels)[box]) == label
    required = [
        each for each in inspect.signature(function).parameters.values() if each.default is each.empty
    ]
    if len(required) == 1:
        return function(mask)
    if len(required) != 2 or image is None:
        raise AttributeError(
            f"{function.__name__} must take a mask, and perhaps intensities if there is an image"
        )
    values = on_host(with_views(values_of(image))[box])
    if values.ndim == mask.ndim:
        return function(mask, values * mask)
    return np.stack([function(mask, channel * mask) for channel in np.moveaxis(values, -1, 0)], axis=-1)


def _as_columns(results: list[Any]) -> Any:
    """Results of different shapes stay whole, in one column of objects."""
    if len({np.shape(each) for each in results}) > 1:
        return np.fromiter(results, object, len(results))
    return _split(np.array(results))


def _split(table: np.ndarray) -> Any:
    return table if table.ndim == 1 else [_split(table[:, k]) for k in range(table.shape[1])]
