"""What a file says of one axis of an array, and of the values at one position along an axis of channels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np


class Role(Enum):
    TIME = "t"
    CHANNEL = "c"
    Z = "z"
    Y = "y"
    X = "x"
    SAMPLE = "s"  # channels that make one pixel of a picture, such as red, green and blue


SPATIAL = (Role.Z, Role.Y, Role.X)
CHANNELS = (Role.CHANNEL, Role.SAMPLE)

_USUAL_NAMES = {
    Role.TIME: "t time times valid_time frame",
    Role.CHANNEL: "c ch channel channels band bands rgb rgba",
    Role.Z: "z depth height altitude lev level plev zlev slice",
    Role.Y: "y lat latitude rlat northing row rows south_north",
    Role.X: "x lon long longitude rlon easting col cols column columns west_east",
    Role.SAMPLE: "s",
}
_ROLES = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}


def role_of(name: str | None) -> Role | None:
    return _ROLES.get((name or "").lower())


@dataclass(frozen=True, slots=True, eq=False)
class Band:
    """What the values of one channel measure. A stored value v stands for v × scale + offset."""

    name: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    attributes: Mapping[str, Any] = field(default_factory=dict)  # such as CF's long_name
    colour: str | None = None  # "alpha", or one of those in `Colours`

    @property
    def is_packed(self) -> bool:
        return (self.scale, self.offset) != (1, 0)


@dataclass(frozen=True, slots=True, eq=False)
class Axis:
    name: str | None = None  # as the file has it
    role: Role | None = None
    # Where elements are evenly spaced: the first one's centre, and the step to the next, which may be negative.
    origin: float | None = None
    step: float | None = None
    unit: str | None = None  # a symbol from `units`, where it has one
    coordinates: np.ndarray | None = None  # one for each element, where the file lists them
    attributes: Mapping[str, Any] = field(default_factory=dict)  # those of the list of coordinates
    bands: tuple[Band, ...] = ()  # one for each element, on an axis of channels
    reductions: tuple[int, ...] = ()  # by how much each lower level of a pyramid shrinks this axis

    @classmethod
    def named(cls, name: str | None, **more: Any) -> Self:
        """With the role that the name usually has."""
        return cls(name, role_of(name), **more)

    @property
    def spacing(self) -> float | None:
        return None if self.step is None else abs(self.step)

    def taken(self, pick: range) -> Self:
        """The axis of a view that shows these elements."""
        part = slice(pick.start, pick.stop if pick.stop >= 0 else None, pick.step) if pick else slice(0)
        origin, step = self.origin, self.step
        if step is not None and pick.start:
            origin = (origin or 0.0) + pick.start * step
        return replace(
            self,
            origin=origin,
            step=None if step is None else step * pick.step,
            coordinates=None if self.coordinates is None else self.coordinates[part],
            bands=self.bands[part],
        )

    def resampled(self, factor: float) -> Self:
        """The axis whose elements are so many times as large, from the same outer edge."""
        if factor == 1:
            return self
        step = self.step and self.step * factor
        shift = ((step or 0) - (self.step or 0)) / 2
        origin = None if self.origin is None else self.origin + shift
        return replace(self, origin=origin, step=step, coordinates=None, bands=(), reductions=())
