"""The kernels of a D2Q9 lattice-Boltzmann fluid with BGK collisions and Guo's body force.

A lattice is indexed [row, direction, column]. It holds the populations after their collision, less those of
fluid at rest, which keeps float32's digits for the flow.
"""

from typing import Any

import anysize.public as az

# (x, y). Opposite directions are neighbours.
DIRECTIONS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1))
WEIGHTS = (4 / 9, *[1 / 9] * 4, *[1 / 36] * 4)
_OPPOSITE = (0, 2, 1, 4, 3, 6, 5, 8, 7)
# A cell's links: bit q says that direction q comes from a wall, and so bounces back.
_SOLID, _UNDER_LID, _AT_INLET, _AT_OUTLET = 1, 1 << 9, 1 << 10, 1 << 11


@az.kernel
def find_links(solid: Any, links: Any, has_lid: bool, has_inflow: bool) -> None:
    y, x = az.index()
    height, width = solid.shape
    bits = 0
    for q, (cx, cy) in enumerate(DIRECTIONS):
        is_wall = az.at(solid, (y - cy, x - cx), mode="wrap") != 0
        if has_inflow and not 0 <= x - cx < width:  # beyond either end, the edge's column goes on
            is_wall = x - cx < 0 or az.at(solid, (y - cy, x), mode="wrap") != 0
        if is_wall or (has_lid and not 0 <= y - cy < height):
            bits |= 1 << q
    if has_lid and y == height - 1:
        bits |= _UNDER_LID
    if has_inflow:
        bits |= (_AT_INLET if x == 0 else 0) | (_AT_OUTLET if x == width - 1 else 0)
    links[y, x] = bits


@az.kernel
def start(links: Any, lattice: Any, ux: float, uy: float) -> None:
    y, x = az.index()
    real = lattice.dtype.type
    for q in range(9):
        lattice[y, q, x] = 0 if links[y, x] & _SOLID else _equilibrium(q, real(0), real(ux), real(uy))


@az.kernel
def advance(links: Any, old: Any, new: Any, omega: float, lid: Any, inflow: Any, fx: Any, fy: Any) -> None:
    """Stream, then collide. What is None is compiled out."""
    y, x = az.index()
    bits = links[y, x]
    own = tuple(old[y, q, x] for q in range(9))
    arrived = tuple(_arrival(old, y, x, q, own, bits, lid, inflow) for q in range(9))
    excess, mx, my = _moments(arrived)
    if fx is not None:
        mx, my = mx + fx / 2, my + fy / 2
    volume = 1 / (1 + excess)
    ux, uy = mx * volume, my * volume
    for q, (cx, cy) in enumerate(DIRECTIONS):
        value = arrived[q] + omega * (_equilibrium(q, excess, ux, uy) - arrived[q])
        if fx is not None:
            push = _along(cx, cy, fx, fy) * (1 + 3 * _along(cx, cy, ux, uy)) - (ux * fx + uy * fy)
            value += 3 * WEIGHTS[q] * (1 - omega / 2) * push
        new[y, q, x] = 0 if bits & _SOLID else value


def _arrival(old: Any, y: Any, x: Any, q: Any, own: Any, bits: Any, lid: Any, inflow: Any) -> Any:
    cx, cy = DIRECTIONS[q]
    streamed, bounced = az.at(old, (y - cy, q, x - cx), mode="wrap"), own[_OPPOSITE[q]]
    if inflow is not None and cx < 0:
        # Beyond the outlet the flow is the same, at density 1.
        excess = sum(own)
        streamed = (own[q] - WEIGHTS[q] * excess) / (1 + excess) if bits & _AT_OUTLET else streamed
    # A moving wall hands over momentum. The inlet is a wall that moves through itself.
    if inflow is not None and cx > 0:
        bounced = own[_OPPOSITE[q]] + 6 * WEIGHTS[q] * inflow if bits & _AT_INLET else bounced
    if lid is not None and cx != 0 and cy < 0:
        bounced = bounced + 6 * WEIGHTS[q] * cx * lid if bits & _UNDER_LID else bounced
    return bounced if bits & 1 << q else streamed


def _along(cx: Any, cy: Any, x: Any, y: Any) -> Any:
    """cx x + cy y, without the products by 0 that IEEE arithmetic would have to keep."""
    if cx == 0:
        return 0 if cy == 0 else cy * y
    return cx * x if cy == 0 else cx * x + cy * y


def _moments(f: Any) -> Any:
    """The density less 1, and the momentum."""
    rising, falling = f[5] - f[6], f[7] - f[8]
    excess = f[0] + ((f[1] + f[2]) + (f[3] + f[4])) + ((f[5] + f[6]) + (f[7] + f[8]))
    return excess, (f[1] - f[2]) + (rising + falling), (f[3] - f[4]) + (rising - falling)


def _equilibrium(q: Any, excess: Any, ux: Any, uy: Any) -> Any:
    speed = _along(*DIRECTIONS[q], ux, uy)
    return WEIGHTS[q] * (excess + (1 + excess) * (speed * (3 + 4.5 * speed) - 1.5 * (ux * ux + uy * uy)))


@az.kernel
def measure(links: Any, lattice: Any, fields: Any, fx: float, fy: float) -> None:
    """`fields` gets the two components of the velocity, and the density."""
    y, x = az.index()
    excess, mx, my = _moments(tuple(lattice[y, q, x] for q in range(9)))
    # The collision added a whole step's force, and the velocity is that of the step's middle.
    fields[0, y, x] = 0 if links[y, x] & _SOLID else (mx - fx / 2) / (1 + excess)
    fields[1, y, x] = 0 if links[y, x] & _SOLID else (my - fy / 2) / (1 + excess)
    fields[2, y, x] = 1 + excess


@az.kernel
def find_absurd(resting: Any, found: Any) -> None:
    """The resting population is 4/9 ρ (1 - 1.5 u²), so it alone shows a NaN, a vacuum or a supersonic cell."""
    if not 0 < resting[az.index()] + WEIGHTS[0] < 10 * WEIGHTS[0]:
        found[0] = 1
