"""ImageJ's description of a hyperstack."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from anysize.array.axes import Role
from anysize.array.metadata import Metadata
from anysize.io.units import symbol_of

_DTYPES = ("uint8", "uint16", "int16", "float32")
_ORIGINS = {Role.X: "xorigin", Role.Y: "yorigin", Role.Z: "zorigin"}
_UNITS = {Role.X: "unit", Role.Y: "yunit", Role.Z: "zunit", Role.TIME: "tunit"}
_STEPS = {Role.Z: "spacing", Role.TIME: "finterval"}
# tifffile writes these from the shape.
_STRUCTURE = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "order")
# True of any view, in any dtype. The rest are display ranges, labels, selections and the calibration of values.
_LASTING = ("mode", "loop", "fps", "Info")


def with_imagej(metadata: Metadata, fields: Mapping[str, Any], pixel: tuple[float, float] | None) -> Metadata:
    steps = {role: fields.get(key) for role, key in _STEPS.items()}
    if pixel and "unit" in fields:
        steps |= {Role.Y: pixel[0], Role.X: pixel[1]}
    for role, step in steps.items():
        if isinstance(step, int | float) and step:
            unit = fields.get(_UNITS[role], "s" if role is Role.TIME else fields.get("unit"))
            # ImageJ states the origin as the index that has the coordinate 0.
            zero = fields.get(_ORIGINS.get(role, ""))
            origin = -zero * step if isinstance(zero, int | float) else None
            metadata = metadata.with_role(role, origin=origin, step=float(step), unit=_symbol(unit))
    return metadata


def _symbol(unit: Any) -> str | None:
    return None if unit in (None, "pixel", "pixels") else symbol_of(str(unit))


def can_hold(letters: str, dtype: np.dtype, is_rgb: bool) -> bool:
    fits = re.fullmatch("T?Z?C?YXS?", letters) and dtype.name in _DTYPES
    return bool(fits and ("S" not in letters or (is_rgb and dtype == np.uint8)))


def options_of(
    metadata: Metadata, letters: str, source: Mapping[str, Any], is_unchanged: bool
) -> dict[str, Any]:
    """As tifffile takes them. `is_unchanged` says that the shape and the dtype are the source's."""
    geometry = (*_ORIGINS.values(), *_UNITS.values(), *_STEPS.values())
    kept = set(source) - {*_STRUCTURE, *geometry} if is_unchanged else _LASTING
    fields = {key: value for key, value in source.items() if key in kept} | {"axes": letters}
    axes = {Role(letter.lower()): axis for letter, axis in zip(letters, metadata.axes, strict=True)}
    across = axes[Role.X]
    for role, axis in axes.items():
        if role not in _UNITS or not axis.step:
            continue
        if role in _STEPS:
            fields[_STEPS[role]] = axis.spacing
        if role in _ORIGINS and axis.origin:
            fields[_ORIGINS[role]] = -axis.origin / axis.step
        if role is Role.X or axis.unit != ("s" if role is Role.TIME else across.unit):
            fields[_UNITS[role]] = _spelling(axis.unit, source.get(_UNITS[role]))
    if not (across.spacing and (down := axes[Role.Y].spacing)):
        return {"metadata": fields}
    return {"metadata": fields, "resolution": (1 / across.spacing, 1 / down), "resolutionunit": "none"}


def _spelling(unit: str | None, source: Any) -> str:
    """The source's own if it is the same unit. The description is ASCII, with Java's escapes."""
    if source and _symbol(source) == unit:
        return str(source)
    return "".join(each if " " <= each <= "~" else f"\\u{ord(each):04X}" for each in unit or "pixel")
