"""A two-dimensional fluid on a lattice of any size."""

import math
import operator
from numbers import Real
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import is_off_host, new_result, new_working, on_host, with_views
from anysize.opkit.assignment import read_as
from anysize.opkit.nodata import complete
from anysize.ops import d2q9
from anysize.sizes import CACHE_LINE, in_odd_lines

_SPEED_OF_SOUND = math.sqrt(1 / 3)
_STEPS_BETWEEN_CHECKS = 64


class Unstable(az.Error, FloatingPointError):
    """The simulation has blown up."""


class LatticeBoltzmann:
    """A two-dimensional fluid: a D2Q9 lattice with BGK collisions and half-way bounce-back.

    A cell is 1 wide and a step takes 1. The lattice wraps round, unless it has a lid or an inflow. The
    fluid starts with density 1 and the speed of the inflow.

    Parameters
    ----------
    solid : array
        A mask that is true in each cell of a wall or an obstacle. Row 0 is the bottom.
    viscosity : float
        The kinematic viscosity, which must be positive.
    lid_velocity : float
        If it is not 0, a wall above the last row slides along x at this speed, and a still one lies below
        the first.
    inflow : float
        The speed at which fluid enters on the left, to leave on the right.
    force : pair of float
        The force on each cell, along x and y.
    dtype : dtype
        Either float64 or float32.

    Examples
    --------
    >>> fluid = ops.LatticeBoltzmann(np.zeros((8, 8), bool), viscosity=0.1, lid_velocity=0.1)
    >>> fluid.step(10)
    >>> fluid.velocity.shape
    (2, 8, 8)
    """

    def __init__(
        self,
        solid: Any,
        viscosity: float,
        *,
        lid_velocity: float = 0,
        inflow: float = 0,
        force: tuple[float, float] = (0, 0),
        dtype: Any = np.float64,
    ) -> None:
        mask, real = _checked_mask(complete(solid, "solid")), np.dtype(dtype)
        if real not in (np.float32, np.float64):
            raise TypeError(f"dtype must be float32 or float64, not {real}")
        if _finite("viscosity", viscosity) <= 0:
            raise ValueError(f"viscosity must be positive, not {viscosity}")
        lid, inflow = _speed("lid_velocity", lid_velocity), _speed("inflow", inflow)
        if inflow < 0:
            raise ValueError(f"inflow enters on the left, so it must not be negative, and is {inflow}")
        if np.shape(force) != (2,):
            raise ValueError(f"force must be a pair (x, y), not {force!r}")
        fx, fy = self._force = _finite("force", force[0]), _finite("force", force[1])
        omega = 1 / (3 * float(viscosity) + 0.5)
        self._physics = (omega, lid or None, inflow or None, *((fx, fy) if fx or fy else (None, None)))
        self._steps = 0
        self._links = new_working(mask, mask.shape, np.uint16)
        self._like = self._links if is_off_host(mask) else None
        d2q9.find_links[mask.shape](mask, self._links, lid != 0, inflow != 0)
        self._lattice, self._spare = _new_lattice(mask, real), _new_lattice(mask, real)
        d2q9.start[mask.shape](self._links, self._lattice, inflow + fx / 2, fy / 2)

    def step(self, n: int = 1) -> None:
        """Advance `n` steps. Raises FloatingPointError, which is an `az.Error` too, if the run goes unstable."""
        if operator.index(n) < 0:
            raise ValueError(f"the number of steps must not be negative, and is {n}")
        for done in range(1, n + 1):
            d2q9.advance[self._links.shape](self._links, self._lattice, self._spare, *self._physics)
            self._lattice, self._spare, self._steps = self._spare, self._lattice, self._steps + 1
            if done == n or done % _STEPS_BETWEEN_CHECKS == 0:
                self._check_stable()

    @property
    def velocity(self) -> Any:
        """A new array [2, height, width]: x, then y. It is 0 in solid cells."""
        return self._fields()[:2]

    @property
    def density(self) -> Any:
        """A new array [height, width]. It is 1 in solid cells."""
        return self._fields()[2]

    def _fields(self) -> Any:
        fields = new_result(self._like, (3, *self._links.shape), self._lattice.dtype)
        d2q9.measure[self._links.shape](self._links, self._lattice, fields, *self._force)
        return fields

    def _check_stable(self) -> None:
        found = np.zeros(1, np.int32)
        d2q9.find_absurd[self._links.shape](self._lattice[:, 0], found)
        if on_host(found)[0]:
            raise Unstable(
                f"the fluid went unstable by step {self._steps:,}. Raise the viscosity, or lower the speeds and the "
                "force. To keep the Reynolds number, use a finer lattice."
            )


def _checked_mask(solid: Any) -> Any:
    mask = with_views(solid)
    if mask.dtype.kind not in "biuf":
        raise TypeError(f"solid must hold booleans or numbers, not {mask.dtype}")
    if mask.ndim != 2:
        raise ValueError(f"solid must have rows and columns, and has the shape {mask.shape}")
    return read_as(mask, bool)


def _finite(name: str, value: Any) -> float:
    if np.ndim(value) or not isinstance(np.asarray(value).item(), Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def _speed(name: str, value: Any) -> float:
    speed = _finite(name, value)
    if abs(speed) >= _SPEED_OF_SOUND:
        raise ValueError(
            f"{name} is {speed} cells a step, and any speed past that of sound, {_SPEED_OF_SOUND:.3f}, is unstable. "
            "Keep it near 0.1 or below."
        )
    return speed


def _new_lattice(mask: Any, dtype: np.dtype) -> Any:
    """Each row takes an odd number of cache lines, or at a width of 2048 all nine would share one cache set."""
    height, width = mask.shape
    pitch = in_odd_lines(width, CACHE_LINE // dtype.itemsize)
    return new_working(mask, (height, 9, pitch), dtype)[:, :, :width]
