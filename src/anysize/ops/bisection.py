"""Finding eigenvalues of symmetric tridiagonal matrices by counting them.

T - xI has as many pivots that are not positive as T has eigenvalues up to x (Sturm). The search halves the
floats by count and not by value, so each halving decides one bit of the answer, whatever its magnitude.
It works on keys: a float's key is its place among all floats in order, from 0.
"""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import new_working, new_zeros, on_host

# A CPU runs this many neighbouring items as vectors, and any that are left over one by one.
_LANES = 32
# How many shifts a GPU can count at little more than the cost of one, for each of its compute units.
_GPU_SHIFTS_PER_UNIT = 512
_MOST_BITS_A_PASS = 8
# Each pivot needs the one before, so the elimination goes down the matrix in passes, as a blocked one does.
_ROWS_A_PASS = 2048


class Matrices:
    """A batch of matrices, one in each row of `diagonal` and `beside`."""

    def __init__(self, diagonal: Any, beside: Any, real: type) -> None:
        self._float: np.finfo = np.finfo(real)
        # Each row of a matrix with the entry that joins it to the row before.
        self._rows = new_working(diagonal, (*diagonal.shape, 2), real)
        largest: np.ndarray = np.zeros(len(diagonal), real)
        _gather[diagonal.shape](diagonal, beside, self._rows, largest)
        self.are_finite = bool(np.isfinite(on_host(largest)).all())
        # As large as can be, to leave room for tiny entries, yet so far from overflow that
        # a pivot which does overflow would have changed the next by less than a rounding.
        self._scale = self._float.maxexp - self._float.nmant - 8 - np.frexp(largest)[1].astype(np.int64)
        entries = self._rows.reshape(len(self), -1)
        _ldexp[entries.shape](entries, self._scale)

    def __len__(self) -> int:
        return len(self._rows)

    def count_up_to(self, values: np.ndarray) -> np.ndarray:
        """For each matrix and each value, how many eigenvalues are no greater."""
        shifts = self._new_shifts(len(values))
        with np.errstate(over="ignore", under="ignore"):
            scaled = np.ldexp(values.astype(shifts.dtype), self._scale[:, np.newaxis])
        shifts[:, : len(values)] = scaled.clip(self._float.min, self._float.max)
        return on_host(self._count(shifts))[:, : len(values)]

    def eigenvalues(self, first: np.ndarray, count: int) -> Any:
        """`count` eigenvalues of each matrix, from the one whose index is in `first`, in a working array."""
        keys = new_zeros(self._rows, (len(self), count), f"u{self._rows.itemsize}")
        bits = self._bits_a_pass(keys.size)
        splits = 2**bits - 1
        shifts = self._new_shifts(count * splits)
        patterns = shifts.view(keys.dtype)[:, : count * splits].reshape(*keys.shape, splits)
        infinity = np.array(np.inf, shifts.dtype).view(keys.dtype)[()]
        for undecided in range(self._float.bits - bits, -1, -bits):
            _place_shifts[patterns.shape](keys, patterns, undecided, infinity)
            counts = self._count(shifts)[:, : count * splits].reshape(patterns.shape)
            _decide_bits[keys.shape](keys, first, counts, undecided)
        # With no bit undecided, the first part holds the key's own float alone.
        values = new_working(keys, keys.shape, shifts.dtype)
        _place_shifts[*keys.shape, 1](keys, values.view(keys.dtype)[..., np.newaxis], 0, infinity)
        _ldexp[values.shape](values, -self._scale)
        return values

    def _bits_a_pass(self, wanted: int) -> int:
        """A few eigenvalues leave the device idle. It can try every outcome of several halvings at once."""
        device = az.device()
        room = device.compute_units * (_GPU_SHIFTS_PER_UNIT if device.kind == "gpu" else 2 * _LANES)
        bits = 1
        while bits < _MOST_BITS_A_PASS and wanted << 2 * bits <= room:
            bits *= 2
        return bits

    def _new_shifts(self, count: int) -> Any:
        return new_zeros(self._rows, (len(self), -(-count // _LANES) * _LANES), self._rows.dtype)

    def _count(self, shifts: Any) -> Any:
        pivots, counts = (new_working(shifts, shifts.shape, dtype) for dtype in (shifts.dtype, np.int64))
        for top in range(0, self._rows.shape[1], _ROWS_A_PASS):
            rows = self._rows[:, top : top + _ROWS_A_PASS]
            _eliminate[shifts.shape](rows, shifts, pivots, counts, top > 0)
        return counts


@az.kernel
def _gather(diagonal: Any, beside: Any, rows: Any, largest: Any) -> None:
    matrix, row = az.index()
    real = rows.dtype.type
    entries = real(diagonal[matrix, row]), real(beside[matrix, row - 1]) if row > 0 else real(0)
    rows[matrix, row] = entries
    magnitude = np.maximum(abs(entries[0]), abs(entries[1]))
    az.atomic_max(largest, matrix, magnitude if magnitude == magnitude else np.inf)


@az.kernel
def _ldexp(values: Any, exponents: Any) -> None:
    matrix, k = az.index()
    values[matrix, k] = math.ldexp(values[matrix, k], exponents[matrix]) + 0  # never -0


@az.kernel
def _eliminate(rows: Any, shifts: Any, pivots: Any, counts: Any, goes_on: bool) -> None:
    matrix, item = az.index()
    shift, pivot, count = shifts[matrix, item], pivots[matrix, item], counts[matrix, item]
    pivot, count = pivot if goes_on else 1, count if goes_on else 0
    for row in range(rows.shape[1]):
        diagonal, beside = rows[matrix, row, 0], rows[matrix, row, 1]
        # The square of `beside` is never formed: it would halve the range of exponents.
        pivot = (diagonal - shift) - beside * (beside / pivot)
        count += 1 if pivot <= 0 else 0
        pivot = -np.finfo(rows.dtype).tiny if pivot == 0 else pivot
    pivots[matrix, item], counts[matrix, item] = pivot, count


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
