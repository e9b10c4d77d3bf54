"""An axis from its coordinate variable, and a coordinate variable from an axis."""

import posixpath
import re

import numpy as np

from anysize.array.axes import Axis, Role, role_of
from anysize.io.cf.packing import PACKING, RANGES, Packing
from anysize.io.cf.tree import Attributes, Variable, plain
from anysize.io.units import name_of, symbol_of

_MOST_LISTED = 2**22  # a longer list would not be part of a header
# Coordinates that were rounded, as to four decimals of a degree, are still even.
_MOST_DEVIATION = 0.01
_STEP = "step"  # our attribute: a lone coordinate has no step, and a list has it only up to rounding
_RELATIVE = "distance from the first element"  # for an axis with a spacing and no origin
_ROLES = {"X": Role.X, "Y": Role.Y, "Z": Role.Z, "T": Role.TIME}
_STANDARD_NAMES = {
    Role.X: ("longitude", "grid_longitude", "projection_x_coordinate", "projection_x_angular_coordinate"),
    Role.Y: ("latitude", "grid_latitude", "projection_y_coordinate", "projection_y_angular_coordinate"),
    Role.TIME: ("time",),
}
_DEGREES = {Role.X: r"degrees?_?(east|e)", Role.Y: r"degrees?_?(north|n)"}


def stated_role(coordinate: Variable) -> Role | None:
    if role := _ROLES.get(coordinate.text("axis").upper()):
        return role
    for role, names in _STANDARD_NAMES.items():
        if coordinate.text("standard_name") in names:
            return role
    for role, pattern in _DEGREES.items():
        if re.fullmatch(pattern, coordinate.text("units").lower()):
            return role
    if " since " in coordinate.text("units"):
        return Role.TIME
    return Role.Z if coordinate.text("positive") else None


def is_geographic(axis: Axis) -> bool:
    """Whether it is longitude or latitude on the Earth itself, and not about a rotated pole."""
    if axis.role not in _DEGREES:
        return False
    unit, name = (axis.unit or "").lower(), str(axis.attributes.get("standard_name", axis.name)).lower()
    is_named_so = name in ("lon", "long", "longitude", "lat", "latitude") and unit in (
        "",
        "degree",
        "degrees",
    )
    return is_named_so or bool(re.fullmatch(_DEGREES[axis.role], unit))


def axis_of(name: str | None, coordinate: Variable | None) -> Axis:
    role = role_of(name)
    if coordinate is None:
        return Axis(name, role)
    role = stated_role(coordinate) or role
    if coordinate.dtype.kind not in "iuf" or not 0 < coordinate.shape[0] <= _MOST_LISTED:
        return Axis(name, role)
    stored = np.asarray(coordinate.values[:], coordinate.dtype.newbyteorder("="))
    values = Packing.of(coordinate)(stored)
    step = _step_of(values, coordinate.attributes.get(_STEP))
    is_relative = step is not None and coordinate.text("comment") == _RELATIVE
    left_out = (*PACKING, *RANGES, _STEP, "bounds", "climatology", "formula_terms")
    return Axis(
        name,
        role,
        origin=float(str(values[0])) if step and not is_relative else None,  # float32's 0.1 is meant as 0.1
        step=step,
        unit=symbol_of(coordinate.text("units")),
        coordinates=None if is_relative else values,
        attributes={key: value for key, value in coordinate.attributes.items() if key not in left_out},
    )


def _step_of(values: np.ndarray, stated: object) -> float | None:
    stated = stated if isinstance(stated := plain(stated), float) and stated else None
    if len(values) == 1:
        return stated
    wide, is_float = values.astype(np.float64), values.dtype.kind == "f"
    if not np.isfinite(wide).all() or wide[0] == wide[-1]:
        return None
    step = float(wide[-1] - wide[0]) / (len(wide) - 1)
    rounding = float(np.finfo(values.dtype if is_float else np.float64).eps * np.abs(wide).max())
    deviation = np.abs(wide - np.linspace(wide[0], wide[-1], len(wide))).max()
    if deviation > max(2 * rounding, _MOST_DEVIATION * abs(step) * is_float):
        return None
    # The simplest number that the coordinates cannot tell from their mean step.
    simple = [stated, *(float(f"{step:.{digits}g}") for digits in range(1, 16))]
    return next((each for each in simple if each and abs(each - step) * (len(wide) - 1) <= rounding), step)


def coordinate_of(axis: Axis, length: int, path: str, on_map: Attributes) -> Variable | None:
    """`on_map` is what its coordinate system says of it."""
    attributes = {key: value for key, value in axis.attributes.items() if key != "units"}
    if axis.coordinates is not None:
        values = axis.coordinates
    elif axis.step is not None:
        values = (axis.origin or 0.0) + np.arange(length, dtype=np.float64) * axis.step
        if axis.origin is None:
            attributes["comment"] = _RELATIVE
    else:
        return None
    if axis.step is not None:
        attributes[_STEP] = float(axis.step)
    if axis.unit:
        attributes["units"] = axis.unit if axis.unit.isascii() else name_of(axis.unit)
    if letter := next((letter for letter, role in _ROLES.items() if role is axis.role), None):
        attributes["axis"] = letter
    if not axis.attributes:
        attributes |= on_map
    return Variable(path, (posixpath.basename(path),), (length,), values.dtype, attributes, values)
