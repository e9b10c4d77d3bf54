"""Thinning a list of points, so that each is kept unless an earlier one that was kept is near it.

Each choice depends on those before, so one work item makes them, with the kept points in a hash table of grid cells.
It takes as many points as fit the device. All later ones are then tested against its table at once.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize import xp
from anysize.opkit import hardware

# An odd number with well-mixed bits: 2 ** 64 over the golden ratio, as an int64.
_MIXER = -0x61C8864680B583EB
# So many points and their table stay in a processor's cache, and they often rule out most of the rest.
_FIRST_BATCH = 2**16


def spaced(points: az.Array, shape: tuple[int, ...], spacing: float, p_norm: float, most: float) -> az.Array:
    """The first `most` rows that are kept. A row is a group, within which alone points meet, and then a place."""
    reach, powers, bound = _ball(min(spacing, sum(shape)), p_norm)
    largest = max(hardware.largest_window() // (8 * (points.shape[1] + 2)), 1)
    kept, count, size = [points[:0]], 0, _FIRST_BATCH
    while len(points) and count < most:
        size = min(size, largest, len(points))
        batch, points = az.asarray(points[:size]), points[size:]
        table = az.zeros(1 << size.bit_length(), np.int32), az.zeros(size, np.int32)
        is_kept = az.empty(size, bool)
        _keep_in_turn[1](batch, *table, reach, powers, bound, is_kept)
        kept.append(az.asarray(batch[is_kept]))
        count, size = count + len(kept[-1]), 16 * size
        if len(points):
            is_clear = az.empty(len(points), bool)
            _test_later[len(points)](points, batch, *table, reach, powers, bound, is_clear)
            points = az.asarray(points[is_clear])
    return xp.concat(kept)[: int(min(most, count))]


def _ball(spacing: float, p_norm: float) -> tuple[int, np.ndarray | None, float]:
    """How far apart along an axis near points may be, the powers of those distances, and the bound of their sum."""
    if p_norm == math.inf:
        return math.ceil(spacing) - 1, None, 0.0
    if p_norm * math.log2(spacing) > 1000:
        raise ValueError(f"p_norm={p_norm} is so large that distances overflow: use np.inf")
    # scikit-image compares the roots, which are rounded, so points that are exactly so far apart may count as near.
    bound = float(spacing) ** p_norm
    if bound ** (1 / p_norm) < spacing:
        bound = math.nextafter(bound, math.inf)
    return int(spacing), np.arange(int(spacing) + 1.0) ** p_norm, bound


def _slot(point: Any, heads: Any, reach: Any, corner: Any) -> Any:
    """Of the cell that holds one corner of the box around the point, or with a corner of None, the point itself."""
    mixed = point[0]
    for axis in range(1, len(point)):
        shift = 0 if corner is None else reach if corner >> axis - 1 & 1 else -reach
        mixed = mixed * _MIXER + (point[axis] + shift) // (2 * reach + 1)
    return mixed * _MIXER >> 32 & len(heads) - 1


def _is_near(point: Any, other: Any, reach: Any, powers: Any, bound: Any) -> Any:
    is_near = point[0] == other[0]
    for axis in range(1, len(point)):
        is_near &= abs(point[axis] - other[axis]) <= reach
    if powers is not None and is_near:
        return sum(powers[abs(point[axis] - other[axis])] for axis in range(1, len(point))) < bound
    return is_near


def _near_one(point: Any, batch: Any, heads: Any, links: Any, reach: Any, powers: Any, bound: Any) -> Any:
    """The number of a kept point that is near, or -1. The table counts from 1, and ends its chains with 0."""
    for corner in range(1 << len(point) - 1):
        entry = heads[_slot(point, heads, reach, corner)]
        while entry > 0:
            if _is_near(point, batch[entry - 1], reach, powers, bound):
                return entry - 1
            entry = links[entry - 1]
    return -1


@az.kernel
def _keep_in_turn(
    batch: Any, heads: Any, links: Any, reach: int, powers: Any, bound: float, is_kept: Any
) -> None:
    near = -1
    for k in range(len(batch)):
        # On a plateau, the point that ruled out the last one mostly rules out this one.
        if near < 0 or not _is_near(batch[k], batch[near], reach, powers, bound):
            near = _near_one(batch[k], batch, heads, links, reach, powers, bound)
        is_kept[k] = near < 0
        if near < 0:
            slot = _slot(batch[k], heads, reach, None)
            links[k], heads[slot], near = heads[slot], k + 1, k


@az.kernel
def _test_later(
    points: Any, batch: Any, heads: Any, links: Any, reach: int, powers: Any, bound: float, is_clear: Any
) -> None:
    k = az.index()
    is_clear[k] = _near_one(points[k], batch, heads, links, reach, powers, bound) < 0
