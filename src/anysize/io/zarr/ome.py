"""OME-Zarr: a group whose attributes describe an image, and list its levels from the largest down."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anysize.array.axes import CHANNELS, SPATIAL, Axis, Band, Role, role_of
from anysize.array.metadata import Metadata
from anysize.compiler.ir.call import Shape
from anysize.io.cf.tree import Attributes, Tree
from anysize.io.units import is_length, is_time, name_of, symbol_of

OME = "OME-Zarr"  # in `Metadata.native`
_ROLES = {"time": Role.TIME, "channel": Role.CHANNEL}
_COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


@dataclass(frozen=True, slots=True, eq=False)
class Image:
    group: str
    multiscale: dict[str, Any]
    omero: dict[str, Any]
    is_labels: bool

    @property
    def levels(self) -> list[str]:
        return [posixpath.join(self.group, each["path"]) for each in self.multiscale["datasets"]]


def _own(attributes: Attributes) -> Attributes:
    """Version 0.5 keeps its attributes under one name."""
    return nested if isinstance(nested := attributes.get("ome"), dict) else attributes


def images_of(tree: Tree) -> list[Image]:
    images = []
    for group, attributes in tree.groups.items():
        own = _own(attributes)
        is_labels = "image-label" in own or "labels" in group.split("/")[:-1]
        # Pyramids of maps have an attribute of the same name, whose levels are groups.
        for multiscale in listed if isinstance(listed := own.get("multiscales"), list) else ():
            image = Image(group, multiscale, own.get("omero", {}), is_labels)
            if "datasets" in multiscale and any(path in tree.variables for path in image.levels):
                images.append(image)
    return images


def described(metadata: Metadata, shape: Shape, image: Image, path: str) -> Metadata:
    """For the level at `path`."""
    level = image.levels.index(path)
    geometry = [
        _geometry(image.multiscale, each, len(shape)) for each in image.multiscale["datasets"][level:]
    ]
    scale, translation = geometry[0]
    axes = []
    for k, axis in enumerate(axes_of(image, len(shape))):
        # A scale must be given for every axis, and is 1 where there is none.
        if axis.unit or axis.role in SPATIAL or (scale[k], translation[k]) != (1, 0):
            axis = replace(axis, origin=float(translation[k]), step=float(scale[k]))
        if level == 0 and scale[k]:
            axis = replace(
                axis, reductions=tuple(max(round(lower[k] / scale[k]), 1) for lower, _ in geometry[1:])
            )
        own = metadata.axes[k]
        axes.append(replace(axis, role=own.role, bands=own.bands) if own.bands else axis)
    metadata = replace(metadata, axes=tuple(axes), native={**metadata.native, OME: image})
    return _with_channels(metadata, shape, image.omero.get("channels", ()))


def _with_channels(metadata: Metadata, shape: Shape, channels: Sequence[dict[str, Any]]) -> Metadata:
    def changed(band: Band, channel: dict[str, Any]) -> Band:
        return replace(band, name=channel.get("label") or None, attributes={**band.attributes, OME: channel})

    position = metadata.channel_axis
    if position is None:
        return replace(metadata, band=changed(metadata.band, channels[0])) if len(channels) == 1 else metadata
    if len(channels) != shape[position]:
        return metadata
    bands = metadata.axes[position].bands or (metadata.band,) * len(channels)
    return metadata.with_axis(position, bands=tuple(map(changed, bands, channels)))


def axes_of(image: Image, rank: int) -> list[Axis]:
    """Before version 0.4 they were only names, and before 0.3 always the same."""
    entries = image.multiscale.get("axes") or "tczyx"[-rank:]
    if len(entries) != rank:
        raise ValueError(f"its attributes describe {len(entries)} axes, and its array has {rank}")
    listed = [{"name": each} if isinstance(each, str) else each for each in entries]
    spaces = [each["name"] for each in listed if each.get("type") == "space"]
    by_position = dict(zip(reversed(spaces), reversed(SPATIAL), strict=False))
    is_usual = all(role_of(name) in SPATIAL for name in spaces)

    def role(entry: dict[str, Any]) -> Role | None:
        if entry["name"] in spaces and not is_usual:
            return by_position.get(entry["name"])
        return _ROLES.get(entry.get("type", "")) or role_of(entry["name"])

    return [Axis(each["name"], role(each), unit=symbol_of(each.get("unit"))) for each in listed]


def _geometry(
    multiscale: dict[str, Any], dataset: dict[str, Any], rank: int
) -> tuple[np.ndarray, np.ndarray]:
    scale, translation = np.ones(rank), np.zeros(rank)
    for owner in (dataset, multiscale):
        for each in owner.get("coordinateTransformations", ()):
            scale, translation = scale * each.get("scale", 1), translation * each.get("scale", 1)
            translation = translation + each.get("translation", 0)
    return scale, translation


def stored_order(metadata: Metadata) -> Shape | None:
    """Time, then channels or one axis of another kind, then space. None if the axes do not fit that."""
    kinds = [0 if axis.role is Role.TIME else 2 if axis.role in SPATIAL else 1 for axis in metadata.axes]
    if kinds.count(0) > 1 or kinds.count(1) > 1 or kinds.count(2) not in (2, 3):
        return None
    return tuple(sorted(range(len(kinds)), key=kinds.__getitem__))


def names_of(metadata: Metadata) -> list[str]:
    return [
        "c" if axis.role is Role.SAMPLE else axis.name or (axis.role.value if axis.role else "c")
        for axis in metadata.axes
    ]


def reductions_of(metadata: Metadata) -> list[Shape]:
    """For each level, the first too."""
    count = max(len(axis.reductions) for axis in metadata.axes)
    columns = [
        (1, *axis.reductions) if len(axis.reductions) == count else (1,) * (count + 1)
        for axis in metadata.axes
    ]
    return list(dict.fromkeys(zip(*columns, strict=True)))


def attributes_of(metadata: Metadata, dtype: np.dtype, name: str, version: int) -> Attributes:
    """Those of a new image's group. Its levels are named by their numbers."""
    image: Image | None = metadata.native.get(OME)
    step = np.array([axis.step or 1.0 for axis in metadata.axes])
    origin = np.array([axis.origin or 0.0 for axis in metadata.axes])
    datasets = []
    for level, reduction in enumerate(map(np.array, reductions_of(metadata))):
        transformations = [{"type": "scale", "scale": (step * reduction).tolist()}]
        if (translation := origin + step * (reduction - 1) / 2).any():  # the centre of a block
            transformations.append({"type": "translation", "translation": translation.tolist()})
        datasets.append({"path": str(level), "coordinateTransformations": transformations})
    multiscale = {
        "name": image.multiscale.get("name", "image") if image else name or "image",
        "axes": list(map(_axis_entry, metadata.axes, names_of(metadata))),
        "datasets": datasets,
    }
    own: Attributes = {"multiscales": [multiscale | ({"version": "0.4"} if version == 2 else {})]}
    if any(band.name or band.colour or OME in band.attributes for band in metadata.bands):
        own["omero"] = {"channels": [_channel_entry(band, dtype) for band in metadata.bands]}
    if image and image.is_labels and dtype.kind in "iu":
        own["image-label"] = {}
    return _versioned(own, version)


def series_attributes(version: int) -> Attributes:
    """Those of a group whose members 0, 1 and so on are images."""
    return _versioned({"bioformats2raw.layout": 3}, version)


def _versioned(own: Attributes, version: int) -> Attributes:
    return own if version == 2 else {"ome": {"version": "0.5", **own}}


def _axis_entry(axis: Axis, name: str) -> dict[str, str]:
    entry = {"name": name}
    if axis.role:
        entry["type"] = "space" if axis.role in SPATIAL else "channel" if axis.role in CHANNELS else "time"
    if axis.unit:
        entry["unit"] = name_of(axis.unit) if is_length(axis.unit) or is_time(axis.unit) else axis.unit
    return entry


def _channel_entry(band: Band, dtype: np.dtype) -> dict[str, Any]:
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    window = {"min": low, "max": high, "start": low, "end": high}
    usual = {"color": _COLOURS.get(band.colour or "", "FFFFFF"), "window": window, "active": True}
    return {**band.attributes.get(OME, usual), **({"label": band.name} if band.name else {})}
