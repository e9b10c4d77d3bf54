"""Finding eigenvalues of symmetric tridiagonal matrices by counting them.

T - xI has as many pivots that are not positive as T has eigenvalues up to x (Sturm). The search halves the
floats by count and not by value, so each halving decides one bit of the answer, whatever its magnitude.
It works on keys: a float's key is its place among all floats in order, from 0.
"""

from typing import Any

import numpy as np

import anysize as az

# A CPU runs this many neighbouring items as vectors, and any that are left over one by one.
_LANES = 32
# How many shifts a GPU can count at little more than the cost of one, for each of its compute units.
_GPU_SHIFTS_PER_UNIT = 512
_MOST_BITS_A_PASS = 8


class Matrices:
    """A batch of finite matrices, one in each row of `diagonal` and `beside`."""

    def __init__(self, diagonal: np.ndarray, beside: np.ndarray) -> None:
        self._float = np.finfo(diagonal.dtype)
        # Each row of a matrix with the entry that joins it to the row before.
        self._rows = np.zeros((*diagonal.shape, 2), diagonal.dtype)
        self._rows[:, :, 0], self._rows[:, 1:, 1] = diagonal, beside
        # As large as can be, to leave room for tiny entries, yet so far from overflow that
        # a pivot which does overflow would have changed the next by less than a rounding.
        _, exponent = np.frexp(np.abs(self._rows).max(axis=(1, 2)))
        self._scale = (self._float.maxexp - self._float.nmant - 8 - exponent)[:, None]
        np.ldexp(self._rows, self._scale[:, None], out=self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def count_up_to(self, values: np.ndarray) -> np.ndarray:
        """For each matrix and each value, how many eigenvalues are no greater."""
        shifts = self._new_shifts(len(values))
        with np.errstate(over="ignore", under="ignore"):
            scaled = np.ldexp(values.astype(shifts.dtype), self._scale)
        shifts[:, : len(values)] = scaled.clip(self._float.min, self._float.max)
        return self._count(shifts)[:, : len(values)]

    def eigenvalues(self, first: np.ndarray, count: int) -> np.ndarray:
        """`count` eigenvalues of each matrix, from the one whose index is in `first`."""
        keys = np.zeros((len(self), count), f"u{self._rows.itemsize}")
        bits = self._bits_a_pass(keys.size)
        splits = 2**bits - 1
        shifts = self._new_shifts(count * splits)
        patterns = shifts[:, : count * splits].view(keys.dtype).reshape(*keys.shape, splits)
        infinity = np.array(np.inf, shifts.dtype).view(keys.dtype)[()]
        for undecided in range(self._float.bits - bits, -1, -bits):
            _place_shifts[patterns.shape](keys, patterns, undecided, infinity)
            counts = self._count(shifts)[:, : count * splits].reshape(patterns.shape)
            _decide_bits[keys.shape](keys, first, counts, undecided)
        # With no bit undecided, the first part holds the key's own float alone.
        _place_shifts[patterns.shape](keys, patterns, 0, infinity)
        with np.errstate(over="ignore", under="ignore"):
            values: np.ndarray = np.ldexp(patterns[:, :, 0].view(shifts.dtype), -self._scale) + 0  # never -0
        return values

    def _bits_a_pass(self, wanted: int) -> int:
        """A few eigenvalues leave the device idle. It can try every outcome of several halvings at once."""
        device = az.device()
        room = device.compute_units * (_GPU_SHIFTS_PER_UNIT if device.kind == "gpu" else 2 * _LANES)
        bits = 1
        while bits < _MOST_BITS_A_PASS and wanted << 2 * bits <= room:
            bits *= 2
        return bits

    def _new_shifts(self, count: int) -> np.ndarray:
        return np.zeros((len(self), -(-count // _LANES) * _LANES), self._rows.dtype)

    def _count(self, shifts: np.ndarray) -> np.ndarray:
        counts = np.empty(shifts.shape, np.int64)
        _eliminate[shifts.shape](self._rows, shifts, counts)
        return counts


@az.kernel
def _eliminate(rows: Any, shifts: Any, counts: Any) -> None:
    matrix, item = az.index()
    shift, pivot, count = shifts[matrix, item], rows.dtype.type(1), 0
    for row in range(rows.shape[1]):
        diagonal, beside = rows[matrix, row, 0], rows[matrix, row, 1]
        # The square of `beside` is never formed: it would halve the range of exponents.
        pivot = (diagonal - shift) - beside * (beside / pivot)
        count += 1 if pivot <= 0 else 0
        pivot = -np.finfo(rows.dtype).tiny if pivot == 0 else pivot
    counts[matrix, item] = count


@az.kernel
def _place_shifts(keys: Any, patterns: Any, undecided: int, infinity: Any) -> None:
    """Split the floats that an eigenvalue may still be into equal parts, and store the bits of each one's last."""
    matrix, eigenvalue, part = az.index()
    key = keys[matrix, eigenvalue] + (az.uint64(part + 1) << undecided) - 1
    sign = az.uint64(np.iinfo(keys.dtype).max // 2 + 1)
    magnitude = min(key - sign if key >= sign else sign - 1 - key, infinity - 1)
    patterns[matrix, eigenvalue, part] = magnitude if key >= sign else magnitude | sign


@az.kernel
def _decide_bits(keys: Any, first: Any, counts: Any, undecided: int) -> None:
    """Choose the part that holds the eigenvalue by halving, so that the number of parts changes no result."""
    matrix, eigenvalue = az.index()
    part, half = 0, (counts.shape[2] + 1) // 2
    while half:
        if counts[matrix, eigenvalue, part + half - 1] <= first[matrix] + eigenvalue:
            part += half
        half //= 2
    keys[matrix, eigenvalue] = keys[matrix, eigenvalue] + (az.uint64(part) << undecided)
