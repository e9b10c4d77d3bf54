"""What a Zarr array keeps in its attributes, beyond CF's: xarray's fill value, and a lone array's coordinates."""

import base64
import math
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.array.axes import Axis, Role, role_of
from anysize.array.metadata import Metadata, Place
from anysize.compiler.ir.call import Shape
from anysize.io.cf.tree import Attributes, plain

DIMENSIONS = "_ARRAY_DIMENSIONS"  # xarray's names for the axes, in version 2
# An array that is in no group has no coordinate variables, so it says the same in this attribute.
GEOMETRY = "anysize_geometry"
_DOUBLE = struct.Struct("<d")


def fill_value_of(attribute: Any) -> Any:
    """xarray writes a float as its bytes, since JSON has no NaN."""
    if not isinstance(attribute, str):
        return attribute
    try:
        return float(attribute)
    except ValueError:
        return _DOUBLE.unpack(base64.b64decode(attribute))[0] if attribute.endswith("=") else None


def fill_attribute(value: Any, dtype: np.dtype) -> Any:
    def text(number: float) -> str:
        return base64.b64encode(_DOUBLE.pack(number)).decode()

    if dtype.kind == "c":
        return [text(complex(value).real), text(complex(value).imag)]
    return text(float(value)) if dtype.kind == "f" else plain(value)


def is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and math.isnan(value)


def geometry_of(metadata: Metadata, shape: Shape) -> Attributes:
    axes = [_axis_entry(axis) for axis in metadata.axes]
    if not any(axes) and not metadata.place:
        return {}
    place = metadata.place and {"matrix": metadata.place.matrix, "crs": metadata.place.crs}
    return {GEOMETRY: plain({"shape": shape, "axes": axes, "place": place})}


def _axis_entry(axis: Axis) -> dict[str, Any]:
    entry = {
        "role": axis.role.value if axis.role and axis.role is not role_of(axis.name) else None,
        "origin": axis.origin,
        "step": axis.step,
        "unit": axis.unit,
        "coordinates": axis.coordinates if axis.step is None else None,
        "attributes": dict(axis.attributes) or None,
    }
    # A name alone says nothing of where elements are, and the role that was guessed for it is guessed again.
    entry = {key: value for key, value in entry.items() if value is not None}
    return entry if axis.name or entry.keys() - {"role"} else {}


def with_geometry(metadata: Metadata, shape: Shape, geometry: Any) -> Metadata:
    """Another program may have copied the attribute to an array of another shape."""
    if not isinstance(geometry, dict) or tuple(geometry["shape"]) != shape:
        return metadata
    for position, entry in enumerate(geometry["axes"]):
        kinds = {"role": Role, "coordinates": np.array}
        own = {key: kinds[key](value) if key in kinds else value for key, value in entry.items()}  # type: ignore[operator]
        metadata = metadata.with_axis(position, **({"origin": None, "step": None, "coordinates": None} | own))
    place = geometry["place"]
    return replace(metadata, place=place and Place(np.array(place["matrix"], float), place["crs"]))
