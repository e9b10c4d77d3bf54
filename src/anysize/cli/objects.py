"""What `anysize measure` measures: which axes an object spans, in what unit, and in which channels of an image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import typer

import anysize as az
from anysize import ndimage
from anysize.array.array import Array
from anysize.array.axes import CHANNELS, SPATIAL, Axis, Role
from anysize.cli.filter_syntax import parse_value
from anysize.cli.mistakes import naming_mistakes
from anysize.cli.pages import page_indices, page_order, with_roles
from anysize.io import units
from anysize.io.orientation import upright
from anysize.io.picture import with_axes

Columns = dict[str, Any]

_OF_SHAPE = ("area", "bbox", "centroid", "axis_major_length", "axis_minor_length")
_OF_INTENSITY = ("intensity_mean", "intensity_std", "intensity_min", "intensity_max")
_NO_UNIT = "pixels"
_SCREEN_DOTS_PER_INCH = 72, 96


@dataclass(frozen=True, slots=True)
class Measurement:
    labels: Array  # with the axes that an object spans last
    channels: dict[str, Array]  # each like `labels`, by the ending of its columns' names
    spacing: tuple[float, ...]
    unit: str
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, labels: Array, image: Array | None, axes: str | None, layout: str | None, spacing: str | None
    ) -> Self:
        if labels.dtype.kind not in "iu":
            raise az.Error(
                f"{labels._store.name} has the type {labels.dtype}, and labels are whole numbers: "
                "make them with `anysize filter threshold,label`"
            )
        labels = upright(with_axes(labels, layout or _plain_layout(labels)))
        spanned = [
            role
            for role in Role
            if (role.value in axes if axes else role in SPATIAL and labels._metadata.find(role) is not None)
        ]
        labels = with_roles(labels, spanned)
        channels = {} if image is None else _channels(labels, _in_order_of(labels, image))
        order = page_order(labels, spanned)
        labels, channels = (
            labels.transpose(order),
            {name: each.transpose(order) for name, each in channels.items()},
        )
        if spacing:
            return cls(labels, channels, _given_spacing(spacing, len(spanned)), "the unit of --spacing", ())
        # A file of labels such as .npy says nothing of its axes, and the image may.
        described = [each._metadata.axes[-len(spanned) :] for each in (labels, *channels.values())]
        return cls(labels, channels, *_in_one_unit(next(filter(_has_spacing, described), described[0])))

    def tables(self, properties: Sequence[str] | None) -> Iterator[Columns]:
        """One for each page, with a column for its position along each axis that has several."""
        names = [
            name
            for name in properties or (*_OF_SHAPE, *_OF_INTENSITY * bool(self.channels))
            if name != "label"
        ]
        own = self.labels._metadata.axes
        for index in page_indices(self.labels, len(self.spacing)):
            table = self._table(index, ["label", *names])
            places = {
                own[k].name or f"axis-{k}": np.broadcast_to(position, len(table["label"]))
                for k, position in enumerate(index)
                if self.labels.shape[k] > 1
            }
            yield places | table

    def _table(self, index: tuple[int, ...], names: list[str]) -> Columns:
        labels, table = self.labels[index], Columns()
        labels = labels.filled(0) if labels._declares_missing else labels
        by_channel = [name for name in names if "intensity" in name or "weighted" in name]
        if by_channel and not self.channels:
            raise az.Error(f"{by_channel[0]} needs an IMAGE: give it before the name of the CSV file")
        with naming_mistakes("measure"):
            for ending in self.channels or [""]:
                image = self.channels[ending][index] if self.channels else None
                found = ndimage.regionprops_table(
                    labels, image, by_channel if table else names, spacing=self.spacing
                )
                table |= {
                    name + ending * name.startswith(tuple(by_channel)): each for name, each in found.items()
                }
                if not by_channel:
                    break
        return table


def _plain_layout(labels: Array) -> str | None:
    """Labels have no colours, so three axes without names are a volume."""
    return "zyx" if labels.ndim == 3 and not any(axis.role for axis in labels._metadata.axes) else None


def _in_order_of(labels: Array, image: Array) -> Array:
    """Upright, and with the axes that it shares with the labels in their order, which differs between formats."""
    image = upright(image)
    shared = [
        k
        for axis in labels._metadata.axes
        if axis.role and (k := image._metadata.find(axis.role)) is not None
    ]
    moved = dict(zip(sorted(shared), shared, strict=True))
    return image.transpose([moved.get(k, k) for k in range(image.ndim)])


def _channels(labels: Array, image: Array) -> dict[str, Array]:
    """The image in physical values. It may have channels that the labels lack."""
    axis = image._metadata.channel_axis
    if axis is None and image.shape[:-1] == labels.shape:
        axis = image.ndim - 1
    if (
        image.shape == labels.shape
        and len({(band.scale, band.offset) for band in image._metadata.bands}) == 1
    ):
        return {"": _unpacked(image)}
    if axis is None or image.shape[:axis] + image.shape[axis + 1 :] not in (
        labels.shape,
        _without_channel(labels),
    ):
        raise az.Error(
            f"the labels have the shape {labels.shape}, and the image has {image.shape}: they must match"
        )
    names = [band.name for band in image._metadata.axes[axis].bands]
    if not names or not all(names) or len(set(names)) < len(names):
        names = [str(k) for k in range(image.shape[axis])]
    before = (slice(None),) * axis
    keeps_axis = image.ndim == labels.ndim
    return {
        f"-{name}": _unpacked(image[(*before, slice(k, k + 1) if keeps_axis else k)])
        for k, name in enumerate(names)
    }


def _without_channel(labels: Array) -> tuple[int, ...] | None:
    """Their shape without an axis of one channel, such as OME's files have."""
    axis = labels._metadata.find(*CHANNELS)
    return None if axis is None or labels.shape[axis] > 1 else labels.shape[:axis] + labels.shape[axis + 1 :]


def _unpacked(image: Array) -> Array:
    band = image._metadata.bands[0]
    return image.astype(np.float64) * band.scale + band.offset if band.is_packed else image


def _given_spacing(text: str, rank: int) -> tuple[float, ...]:
    value = parse_value(text.replace(",", "x").replace(" ", ""))
    steps = value if isinstance(value, tuple) else (value,) * rank
    if len(steps) != rank or not all(type(step) in (int, float) and 0 < step < math.inf for step in steps):
        raise typer.BadParameter(
            f"--spacing takes one positive number, or one for each of the {rank} axes, not {text!r}"
        )
    return tuple(map(float, steps))


def _has_spacing(axes: Sequence[Axis]) -> bool:
    """Most programs write a screen's resolution into a picture that has none, which says nothing of the scene."""
    inches = [units.converted(axis.spacing, axis.unit, "in") or 0 for axis in axes[-2:]]
    is_screens = any(np.allclose(inches, 1 / dots, rtol=1e-3) for dots in _SCREEN_DOTS_PER_INCH)
    return any(axis.spacing for axis in axes) and not is_screens


def _in_one_unit(axes: Sequence[Axis]) -> tuple[tuple[float, ...], str, tuple[str, ...]]:
    """The spacing, its unit, and what the user should be told. That is the unit of the last axis."""
    unit, ones = axes[-1].unit, (1.0,) * len(axes)
    steps = [
        axis.spacing if axis.unit == unit else units.converted(axis.spacing, axis.unit, unit or "")
        for axis in axes
    ]
    if all(steps) and _has_spacing(axes):
        return (
            tuple(filter(None, steps)),
            unit or ("the file's unit" if tuple(steps) != ones else _NO_UNIT),
            (),
        )
    partial = "the file does not give every axis a spacing in one kind of unit, so lengths count pixels: give --spacing"
    return ones, _NO_UNIT, (partial,) * _has_spacing(axes)
