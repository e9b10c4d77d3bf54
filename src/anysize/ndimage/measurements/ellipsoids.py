"""The sizes and the directions of objects' ellipsoids, from columns of their covariances."""

import math
from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.objects import at_hand

# Jacobi's method converges quadratically, and so does Newton's.
_MOST_SWEEPS, _NEWTON_STEPS = 12, 8


def eigenvalues(entries: Sequence[Any], rank: int) -> list[Any]:
    """Those of symmetric matrices, in falling order and not below 0. `entries` are the rows from the diagonal on."""
    pairs = list(combinations_with_replacement(range(rank), 2))
    places = np.array([[pairs.index((min(a, b), max(a, b))) for b in range(rank)] for a in range(rank)])
    result = az.empty((len(entries[0]), rank))
    _diagonalise[len(result)](
        np.stack(entries, axis=1), places, np.array([*combinations(range(rank), 2)]), result
    )
    return list(at_hand(result).T)


@az.kernel
def _diagonalise(entries: Any, places: Any, pairs: Any, result: Any) -> None:
    own, rank = entries[az.index()], result.shape[1]
    matrix = az.private_array((rank, rank), az.float64)
    for a in range(rank):
        for b in range(rank):
            matrix[a, b] = own[places[a, b]]
    for _ in range(_MOST_SWEEPS):
        is_diagonal = True
        for k in range(len(pairs)):
            a, b = pairs[k, 0], pairs[k, 1]
            if abs(matrix[a, b]) > 2.0**-60 * (abs(matrix[a, a]) + abs(matrix[b, b])):
                _rotate(matrix, a, b)
                is_diagonal = False
        if is_diagonal:
            break
    for place in range(rank):
        greatest = 0
        for a in range(rank):
            greatest = a if matrix[a, a] > matrix[greatest, greatest] else greatest
        result[az.index(), place] = max(matrix[greatest, greatest], 0.0)
        matrix[greatest, greatest] = -math.inf


def _rotate(matrix: Any, a: Any, b: Any) -> None:
    """Turn the plane of two axes by the smaller angle that clears their entry."""
    ratio = (matrix[b, b] - matrix[a, a]) / (2 * matrix[a, b])
    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
    cosine = 1 / math.sqrt(tangent * tangent + 1)
    diagonal = matrix[a, a] - tangent * matrix[a, b], matrix[b, b] + tangent * matrix[a, b]
    for k in range(len(matrix)):
        one, other = matrix[k, a], matrix[k, b]
        if k != a and k != b:
            matrix[k, a] = matrix[a, k] = cosine * (one - tangent * other)
            matrix[k, b] = matrix[b, k] = cosine * (other + tangent * one)
    matrix[a, a], matrix[b, b] = diagonal
    matrix[a, b] = matrix[b, a] = 0.0


def roots(column: Any, degree: int) -> Any:
    """The square or cube roots of numbers that are not negative, with the same bits on every device."""
    if degree == 2:
        return np.sqrt(column)
    result = az.empty(len(column))
    _cube_roots[len(column)](column, result)
    return at_hand(result)


@az.kernel
def _cube_roots(column: Any, result: Any) -> None:
    cube = column[az.index()]
    root = math.ldexp(1.0, (math.frexp(cube)[1] + 1) // 3)
    for _ in range(_NEWTON_STEPS):
        root -= (root - cube / (root * root)) / 3
    result[az.index()] = root if cube else 0.0


def angles(rows: Any, mixed: Any, columns: Any) -> Any:
    """From the first axis to the longest axis of each ellipse, between -π/2 and π/2."""
    rows, mixed, columns = np.asarray(rows), np.asarray(mixed), np.asarray(columns)
    return np.where(
        rows == columns, np.where(mixed > 0, 1, -1) * np.pi / 4, np.arctan2(2 * mixed, rows - columns) / 2
    )
