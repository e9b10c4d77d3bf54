"""The metadata of a new file: what `like=` gives, and what the other arguments of `az.create` change."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.axes import SPATIAL, Axis, role_of
from anysize.array.metadata import Metadata
from anysize.array.valid import stored_nodata
from anysize.compiler.ir.call import Shape
from anysize.io.cf.foreign import metadata_of_xarray
from anysize.io.units import converted, symbol_of


def metadata_like(like: Any, shape: Shape, dtype: np.dtype) -> Metadata:
    if like is None:
        return Metadata.blank(len(shape))
    metadata = like._metadata if isinstance(like, Array) else _metadata_of_foreign(like)
    metadata = metadata.fitted(tuple(like.shape), shape)
    return metadata if dtype == np.dtype(like.dtype).newbyteorder("=") else metadata.for_other_values()


def _metadata_of_foreign(array: Any) -> Metadata:
    names = getattr(array, "dims", None)
    if isinstance(names, tuple) and all(isinstance(name, str) for name in names):
        return (
            metadata_of_xarray(array) if hasattr(array, "coords") else Metadata(tuple(map(Axis.named, names)))
        )
    return Metadata.blank(len(array.shape))


def chunks_like(like: Any, shape: Shape) -> Shape | None:
    if isinstance(like, Array) and like._store.is_in_strips:
        return None  # they may be single rows
    chunks = getattr(like, "chunksize", None) or getattr(like, "chunks", None)  # Dask's come first
    fits = isinstance(chunks, tuple) and len(chunks) == len(shape)
    return chunks if fits and all(isinstance(side, int) and side > 0 for side in chunks or ()) else None


def with_nodata(metadata: Metadata, nodata: Any, dtype: np.dtype) -> Metadata:
    if not isinstance(nodata, numbers.Real | None):
        raise TypeError(f"nodata must be a number or None, and is {nodata!r}")
    stored = stored_nodata(nodata.item() if isinstance(nodata, np.generic) else nodata, dtype)  # type: ignore[arg-type]
    if stored is None and nodata is not None:
        raise ValueError(f"{dtype} cannot hold nodata={nodata}. Choose a value that it can, or another dtype")
    return replace(metadata, nodata=stored)


def with_axes(metadata: Metadata, names: Any, spacing: Any, units: Any) -> Metadata:
    if names is not None:
        metadata = _renamed(metadata, tuple(names))
    for position, unit in _for_each_axis(metadata, units, "units").items():
        metadata = _in_unit(metadata, position, unit)
    for position, distance in _for_each_axis(metadata, spacing, "spacing").items():
        metadata = _spaced(metadata, position, distance)
    return metadata


def _renamed(metadata: Metadata, names: Sequence[str | None]) -> Metadata:
    given = [name for name in names if name is not None]
    if len(names) != len(metadata.axes) or len(set(given)) < len(given):
        raise ValueError(
            f"axes must give each of {len(metadata.axes)} axes a name of its own, and is {names}"
        )
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f'axes must be names such as ("z", "y", "x"), and is {names}')
    axes = (
        axis if name == axis.name else replace(axis, name=name, role=role_of(name))
        for axis, name in zip(metadata.axes, names, strict=True)
    )
    return replace(metadata, axes=tuple(axes))


def _for_each_axis(metadata: Metadata, values: Any, what: str) -> dict[int, Any]:
    """From a sequence, a dict by name, or one value for all spatial axes."""
    names = [axis.name for axis in metadata.axes]
    if values is None:
        return {}
    if isinstance(values, Mapping):
        if unknown := [name for name in values if name not in names]:
            raise ValueError(
                f"{what} names the axis {unknown[0]!r}, and the axes are {names}. Give axes= too"
            )
        return {names.index(name): value for name, value in values.items()}
    if isinstance(values, str) or not np.iterable(values):
        spatial = [k for k, axis in enumerate(metadata.axes) if axis.role in SPATIAL]
        return dict.fromkeys(spatial or range(len(names)), values)
    if len(values := tuple(values)) != len(names):
        raise ValueError(f"{what} must have a value or None for each of {len(names)} axes, and is {values}")
    return dict(enumerate(values))


def _in_unit(metadata: Metadata, position: int, unit: Any) -> Metadata:
    """What is known of the axis in another unit is converted."""
    if not isinstance(unit, str | None):
        raise TypeError(f'units must be names such as "m" or "µm", and one is {unit!r}')
    axis, unit = metadata.axes[position], symbol_of(unit)
    if unit == axis.unit:
        return metadata
    if metadata.place and metadata.place.crs and metadata.place.matrix[:, position].any():
        raise ValueError(
            f"the axis {axis.name} is in {axis.unit}, as its coordinate system says. Leave units out"
        )
    factor = (unit and converted(1.0, axis.unit, unit)) or 1.0
    origin, step = (value and value * factor for value in (axis.origin, axis.step))
    return metadata.with_axis(position, unit=unit, origin=origin, step=step, coordinates=None, attributes={})


def _spaced(metadata: Metadata, position: int, spacing: Any) -> Metadata:
    """The outer edge of the first element stays where it is, as when a picture is resampled."""
    axis = metadata.axes[position]
    if spacing is None:
        return metadata.with_axis(position, origin=None, step=None) if axis.step else metadata
    if not isinstance(spacing, numbers.Real) or not 0 < float(spacing) < math.inf:
        raise ValueError(f"each spacing must be a positive number or None, and one is {spacing!r}")
    if spacing == axis.spacing:
        return metadata
    factor = float(spacing) / (axis.spacing or 1.0)
    if metadata.place:
        indices = np.eye(len(metadata.axes) + 1)
        indices[position, [position, -1]] = factor, (factor - 1) / 2
        metadata = replace(metadata, place=metadata.place.after(indices))
    step = math.copysign(spacing, axis.step or 1.0)
    origin = None if axis.origin is None else axis.origin + (step - (axis.step or step)) / 2
    return metadata.with_axis(position, origin=origin, step=step, coordinates=None)
