"""A place on a map, from and to CF's grid mapping and the attributes that GDAL adds to it."""

import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from anysize.array.axes import Axis, Role
from anysize.array.metadata import Metadata, Place
from anysize.io.cf.coordinates import is_geographic
from anysize.io.cf.tree import Attributes, flat
from anysize.io.sliced import LOCK

_WGS_84 = (
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],PRIMEM["Greenwich",0],'
    'UNIT["degree",0.0174532925199433],AXIS["Latitude",NORTH],AXIS["Longitude",EAST],AUTHORITY["EPSG","4326"]]'
)
_TRANSFORM = "GeoTransform"  # six numbers, from the outer corner of the first pixel


def place_of(metadata: Metadata, mapping: Attributes) -> Place | None:
    """Coordinates come before GDAL's transform, which other programs leave unchanged when they crop."""
    row, column = metadata.find(Role.Y), metadata.find(Role.X)
    if row is None or column is None:
        return None
    y, x = metadata.axes[row], metadata.axes[column]
    matrix = np.zeros((2, len(metadata.axes) + 1))
    if None not in (x.origin, y.origin) and (mapping or (is_geographic(x) and is_geographic(y))):
        crs, factor = _coordinate_system(mapping, x, y)
        matrix[:, [column, row, -1]] = (
            np.array([[x.step, 0, x.origin], [0, y.step, y.origin]], float) * factor
        )
    elif _TRANSFORM in mapping and x.coordinates is None and y.coordinates is None:
        corner = np.array(str(mapping[_TRANSFORM]).strip("[]()").replace(",", " ").split(), float).reshape(
            2, 3
        )
        crs = _coordinate_system(mapping, x, y)[0]
        matrix[:, [-1, column, row]] = corner
        matrix[:, -1] += corner[:, 1:].sum(axis=1) / 2
    else:
        return None
    return Place(matrix, crs)


def _coordinate_system(mapping: Attributes, x: Axis, y: Axis) -> tuple[str | None, float]:
    """Its WKT, and how many of its units make one of the axes'."""
    stated = mapping.get("crs_wkt") or mapping.get("spatial_ref")
    wkt = stated if isinstance(stated, str) else None
    if (wkt and (x.unit in (None, "m") or is_geographic(x))) or not (wkt or "grid_mapping_name" in mapping):
        return wkt or (_WGS_84 if is_geographic(x) else None), 1.0
    # Without these libraries no file that would need the WKT can be written, and the mapping is kept as it is.
    with suppress(ImportError):
        return _asked_of_gdal(mapping, x, y)
    return wkt, 1.0


def _asked_of_gdal(mapping: Attributes, x: Axis, y: Axis) -> tuple[str | None, float]:
    """GDAL knows CF's projections, and takes them only from a NetCDF file."""
    import netCDF4
    import rasterio

    with tempfile.TemporaryDirectory() as folder, LOCK, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "mapping.nc")
        with netCDF4.Dataset(path, "w") as file:
            for name, axis in (("y", y), ("x", x)):
                file.createDimension(name, 3)
                coordinate = file.createVariable(name, "f8", (name,))
                coordinate[:] = 1, 2, 3
                stated = {"standard_name": f"projection_{name}_coordinate"} if not is_geographic(axis) else {}
                stated |= {"axis": name.upper(), **axis.attributes, "units": axis.unit or "m"}
                coordinate.setncatts({key: flat(value) for key, value in stated.items()})
            parameters = {key: flat(value) for key, value in mapping.items() if key != _TRANSFORM}
            file.createVariable("crs", "i4").setncatts(parameters)
            file.createVariable("data", "i1", ("y", "x")).grid_mapping = "crs"
        with rasterio.open(path) as raster:
            return raster.crs.to_wkt() if raster.crs else None, abs(raster.transform.a)


def mapping_of(metadata: Metadata, own: Attributes) -> Attributes:
    """`own` is the grid mapping that the array came with."""
    mapping = {key: value for key, value in own.items() if key != _TRANSFORM}
    place, row, column = metadata.place, metadata.find(Role.Y), metadata.find(Role.X)
    if place is None or not place.is_map:
        return mapping
    if place.crs and not own:
        mapping |= {"crs_wkt": place.crs, "spatial_ref": place.crs}
        if _is_in_degrees(place):
            mapping["grid_mapping_name"] = "latitude_longitude"
    if row is not None and column is not None:
        corner = place.matrix[:, [-1, column, row]].copy()
        corner[:, 0] -= corner[:, 1:].sum(axis=1) / 2
        mapping[_TRANSFORM] = " ".join(map(repr, corner.ravel().tolist()))
    return mapping


def described_on_map(place: Place | None, role: Role | None) -> Attributes:
    """The attributes by which GDAL and rioxarray know a coordinate variable."""
    if place is None or not place.is_map or role not in (Role.X, Role.Y):
        return {}
    if not _is_in_degrees(place):
        return {"standard_name": f"projection_{role.value}_coordinate"}
    name, direction = ("longitude", "east") if role is Role.X else ("latitude", "north")
    return {"standard_name": name, "units": f"degrees_{direction}"}


def _is_in_degrees(place: Place) -> bool:
    return (place.crs or "").startswith(("GEOGCS", "GEOGCRS"))
