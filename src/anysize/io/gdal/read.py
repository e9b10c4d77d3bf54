"""What GDAL knows of a picture: its place, no-data, mask and bands, from its own tags or from files beside it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from anysize.array.array import Array
from anysize.array.axes import Band, Role
from anysize.array.metadata import Metadata, Place, Sensor
from anysize.array.valid import stored_nodata
from anysize.io.composed import Broadcast
from anysize.io.gdal.dataset import Bands, Dataset, has_mask, opened
from anysize.io.units import symbol_of
from anysize.runtime.store import Store

NATIVE = "GDAL"
# They describe the stored values or how they were stored, and would be untrue of a result.
_STALE = ("STATISTICS_", "TIFFTAG_", "OVR_RESAMPLING_ALG", "NODATA_VALUES")


@dataclass(frozen=True, slots=True)
class Native:
    tags: dict[str, str]
    is_cloud_optimised: bool


def with_gdal_metadata(array: Array, path: Path | str, driver: str) -> Array:
    """The array, whose rows, columns and samples are those that GDAL finds at `path`, with all that it says."""
    with opened(path, driver) as dataset:
        metadata = _with_bands(_with_place(array._metadata, dataset), dataset)
        native = Native(_lasting(dataset.tags()), dataset.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == "COG")
        nodata = stored_nodata(dataset.nodata, array.dtype)
        metadata = replace(metadata, nodata=nodata, native={**metadata.native, NATIVE: native})
        if factors := tuple(dataset.overviews(1)):
            for position in _plane(metadata):
                metadata = metadata.with_axis(position, reductions=factors)
        mask = _mask(array, Bands(path, driver, array._store.name, masks=True)) if has_mask(dataset) else None
    description = array._description
    return array._described(
        metadata, mask or description.mask, name=description.name, notes=description.notes
    )


def mask_of_overview(array: Array, path: Path | str) -> Store | None:
    """The mask of the overview that `array` is."""
    width = array.shape[_plane(array._metadata)[0]]
    with opened(path, "GTiff") as dataset:
        count = len(dataset.overviews(1)) if has_mask(dataset) else 0
    masks = (Bands(path, "GTiff", array._store.name, masks=True, overview=k) for k in range(count))
    return next((_mask(array, each) for each in masks if each.shape[-1] == width), None)


def _plane(metadata: Metadata) -> tuple[int, int]:
    """The axes of the columns and the rows, in GDAL's order."""
    columns, rows = metadata.find(Role.X), metadata.find(Role.Y)
    assert columns is not None and rows is not None
    return columns, rows


def _with_place(metadata: Metadata, dataset: Dataset) -> Metadata:
    # From an index to GDAL's pixel coordinates, which count from the picture's corner.
    pixels = np.zeros((3, len(metadata.axes) + 1))
    pixels[(0, 1), _plane(metadata)], pixels[:, -1] = 1, (0.5, 0.5, 1)
    points, points_crs = dataset.gcps
    if points or dataset.rpcs:
        camera = dataset.rpcs.to_dict() if dataset.rpcs else None
        place = Place(pixels[:2], points_crs.to_wkt() if points_crs else None)
        metadata = replace(metadata, sensor=Sensor(place, tuple(each.asdict() for each in points), camera))
    if dataset.transform.is_identity and not dataset.crs:
        return metadata
    crs, transform = dataset.crs, np.array(dataset.transform[:6]).reshape(2, 3)
    unit = symbol_of(crs.units_factor[0]) if crs and (crs.is_projected or crs.is_geographic) else None
    return metadata.placed(Place(transform @ pixels, crs.to_wkt() if crs else None), unit)


def _with_bands(metadata: Metadata, dataset: Dataset) -> Metadata:
    def described(band: Band, k: int) -> Band:
        return replace(
            band,
            name=dataset.descriptions[k] or band.name,
            unit=dataset.units[k] or band.unit,
            scale=dataset.scales[k],
            offset=dataset.offsets[k],
            attributes={**band.attributes, **_lasting(dataset.tags(k + 1))},
        )

    if (position := metadata.find(Role.SAMPLE)) is None:
        return metadata.with_bands(lambda band: described(band, 0))
    bands = metadata.axes[position].bands
    if len(bands) != dataset.count:  # GDAL does not widen a PNG's palette as libvips does
        return metadata
    return metadata.with_axis(position, bands=tuple(described(band, k) for k, band in enumerate(bands)))


def _lasting(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not key.startswith(_STALE)}


def _mask(array: Array, masks: Store) -> Store:
    metadata, planes = array._metadata, Array(masks)
    columns, rows = _plane(metadata)
    if (samples := metadata.find(Role.SAMPLE)) is not None and samples > columns:
        planes = planes.transpose(1, 2, 0)
    lengths = {samples: masks.shape[0], rows: masks.shape[1], columns: masks.shape[2]}
    return Broadcast(planes.reshape([lengths.get(k, 1) for k in range(array.ndim)]), array.shape)
