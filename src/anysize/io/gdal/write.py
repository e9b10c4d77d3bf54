"""Giving a finished picture its place, no-data, bands, mask and overviews, as GDAL stores them."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
import tifffile
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import Resampling
from rasterio.rpc import RPC

from anysize.array.array import Array
from anysize.array.axes import Band
from anysize.array.copying import row_bands
from anysize.array.metadata import Metadata, Place, Sensor
from anysize.io.gdal.dataset import Dataset, opened, settings
from anysize.io.gdal.read import NATIVE

_FIRST_PRIVATE_TAG = 2**15


def write_metadata(
    dataset: Dataset, metadata: Metadata, bands: Sequence[Band], plane: tuple[int, int]
) -> None:
    """`plane` has the axes of the rows and the columns."""
    if native := metadata.native.get(NATIVE):
        dataset.update_tags(**native.tags)
    if metadata.place and metadata.place.spans(plane):
        dataset.transform = Affine(*_transform(metadata.place, plane)[:2].ravel().tolist())
        if metadata.place.crs:
            dataset.crs = rasterio.CRS.from_wkt(metadata.place.crs)
    if metadata.sensor and metadata.sensor.pixels.spans(plane):
        _write_sensor(dataset, metadata.sensor, plane)
    if metadata.nodata is not None:
        dataset.nodata = metadata.nodata
    if any(band.is_packed for band in bands):
        dataset.scales, dataset.offsets = [band.scale for band in bands], [band.offset for band in bands]
    for index, band in enumerate(bands, 1):
        if band.name:
            dataset.set_band_description(index, band.name)
        if band.unit:
            dataset.set_band_unit(index, band.unit)
        # These two would be taken for arguments.
        dataset.update_tags(index, **{k: v for k, v in band.attributes.items() if k not in ("bidx", "ns")})


def _transform(place: Place, plane: tuple[int, int]) -> np.ndarray:
    """From GDAL's (column, row, 1), which count from the picture's corner."""
    per_row, per_column, centre = place.matrix.T[[*plane, -1]]
    corner = centre - (per_row + per_column) / 2
    return np.vstack([np.column_stack([per_column, per_row, corner]), (0, 0, 1)])


def _write_sensor(dataset: Dataset, sensor: Sensor, plane: tuple[int, int]) -> None:
    to_new = np.linalg.inv(_transform(sensor.pixels, plane))
    if sensor.points:
        crs = rasterio.CRS.from_wkt(sensor.pixels.crs) if sensor.pixels.crs else rasterio.CRS()
        dataset.gcps = [_moved(point, to_new) for point in sensor.points], crs
    if camera := sensor.camera:
        axes = _camera_axis(camera, "samp", to_new[0].tolist()) | _camera_axis(
            camera, "line", to_new[1].tolist()
        )
        dataset.rpcs = RPC(**camera | axes)


def _moved(point: dict[str, Any], to_new: np.ndarray) -> GroundControlPoint:
    column, row, _ = (to_new @ (point["col"], point["row"], 1)).tolist()
    return GroundControlPoint(**point | {"col": column, "row": row})


def _camera_axis(camera: dict[str, Any], axis: str, to_new: Sequence[float]) -> dict[str, Any]:
    """The model's terms for one axis of the new picture. A camera model counts from the first pixel's centre."""
    per_column, per_row, shift = to_new
    old, factor = ("samp", per_column) if per_column else ("line", per_row)
    return {
        f"{axis}_off": (camera[f"{old}_off"] + 0.5) * factor + shift - 0.5,
        f"{axis}_scale": camera[f"{old}_scale"] * factor,
        f"{axis}_num_coeff": camera[f"{old}_num_coeff"],
        f"{axis}_den_coeff": camera[f"{old}_den_coeff"],
    }


def write_mask(dataset: Dataset, mask: Array) -> None:
    """From (rows, columns, channels). The channels share one mask, so a pixel is valid only if all of them are."""
    for rows in row_bands(mask.shape, mask.itemsize):
        valid = np.logical_and.reduce(np.moveaxis(np.asarray(mask[rows]), -1, 0))
        dataset.write_mask(valid, window=((rows.start, rows.stop), (0, dataset.width)))


def build_overviews(dataset: Dataset, factors: Sequence[int], is_palette: bool) -> None:
    dataset.build_overviews(list(factors), Resampling.nearest if is_palette else Resampling.average)


def optimise_for_cloud(path: Path, options: dict[str, Any]) -> None:
    """Store the file again with its headers first and its smallest overview next, as a COG must be."""
    plain = path.replace(path.with_name("plain"))
    with settings():
        rasterio.shutil.copy(
            plain, path, "GTiff", copy_src_overviews=True, tiled=True, bigtiff="IF_SAFER", **options
        )
    plain.unlink()


def tiff_tags(
    metadata: Metadata, bands: Sequence[Band], plane: tuple[int, int], dtype: np.dtype
) -> list[tuple[Any, ...]]:
    """The tags in which GDAL stores this metadata, as tifffile takes them. They come from a single pixel."""
    with rasterio.MemoryFile() as file:
        with opened(
            file.name, "GTiff", "w", width=1, height=1, count=len(bands), dtype=dtype.name
        ) as dataset:
            write_metadata(dataset, metadata, bands, plane)
        with tifffile.TiffFile(io.BytesIO(file.read())) as tiff:
            return [
                (*tag.astuple()[:4], False) for tag in tiff.pages[0].tags if tag.code >= _FIRST_PRIVATE_TAG
            ]


def write_sidecar(path: Path, metadata: Metadata, plane: tuple[int, int]) -> None:
    """The .aux.xml for a PNG or JPEG. rasterio would load such a picture whole, so it describes a single pixel."""
    pixel, bands = path.with_name("pixel.png"), metadata.bands
    with opened(pixel, "PNG", "w", width=1, height=1, count=len(bands), dtype="uint8") as dataset:
        write_metadata(dataset, metadata, bands, plane)
    Path(f"{pixel}.aux.xml").replace(f"{path}.aux.xml")
