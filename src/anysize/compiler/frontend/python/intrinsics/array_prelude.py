"""Functions of arrays that are simplest to write in the kernel language itself. They are inlined, never run."""

import math
from typing import Any

import numpy as np


def count(a: Any, axis: Any) -> Any:
    """How many elements go into each result of a reduction. A handler gives it its meaning."""


def as_floats(a: Any) -> Any:
    """The array itself, or its integers as Python floats. A handler gives it its meaning."""


def ranked_pair(a: Any, rank: Any, has_nan: Any) -> Any:
    """The element of this rank, and the next if there is one. NaNs come last. A handler gives it its meaning."""


def filling_its_room(a: Any) -> Any:
    """The window with the shape that it has away from the array's ends. A handler gives it its meaning."""


def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    # A sum of narrow integers is exact, and quicker than one of floats.
    terms = a.astype(dtype) if dtype is not None else as_floats(a) if a.itemsize == 8 else a
    return np.sum(terms, axis, keepdims=keepdims) / count(a, axis)


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    return np.sum(a * weights, axis) / np.sum(np.ones_like(a) * weights, axis)


def _squared(a: Any) -> Any:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def var(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    centre = np.mean(a) if axis is None else np.mean(a, axis, keepdims=True)
    return np.sum(_squared(a - centre), axis) / max(count(a, axis) - ddof, 0)


def std(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof))


def ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


def count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(a != 0, axis)


def nansum(a: Any, axis: Any = None) -> Any:
    return np.sum(np.where(a == a, a, 0), axis)


def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.where(a == a, a, 0), axis, keepdims=keepdims) / np.sum(a == a, axis, keepdims=keepdims)


def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    centre = np.nanmean(a) if axis is None else np.nanmean(a, axis, keepdims=True)
    freedom = np.sum(a == a, axis) - ddof
    return np.where(freedom > 0, np.sum(np.where(a == a, _squared(a - centre), 0), axis) / freedom, math.nan)


def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return np.sqrt(np.nanvar(a, axis, ddof=ddof))


def nanmin(a: Any, axis: Any = None) -> Any:
    if a.dtype.kind != "f":
        return np.min(a, axis)
    return np.where(np.any(a == a, axis), np.min(np.fmin(a, math.inf), axis), math.nan)


def nanmax(a: Any, axis: Any = None) -> Any:
    return -np.nanmin(-a, axis) if a.dtype.kind == "f" else np.max(a, axis)


def cumsum(a: Any) -> Any:
    sums = a.ravel() + 0
    for k in range(1, len(sums)):
        sums[k] += sums[k - 1]
    return sums


def cumprod(a: Any) -> Any:
    products = a.ravel() * 1
    for k in range(1, len(products)):
        products[k] *= products[k - 1]
    return products


def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    counts = np.arange(num)
    points = counts * ((stop - start) / max(num - endpoint, 1)) + start
    return np.where((counts == num - 1) & (endpoint and num > 1), stop, points)


def polyval(p: Any, x: Any) -> Any:
    total = x * 0
    for coefficient in p:
        total = total * x + coefficient
    return total


def roll(a: Any, shift: Any) -> Any:
    return a.ravel()[(np.arange(a.size) - shift) % max(a.size, 1)].reshape(a.shape)


def flatnonzero(a: Any) -> Any:
    return np.arange(a.size)[a.ravel() != 0]


def unique(ar: Any) -> Any:
    ordered = np.sort(ar.ravel())
    before = np.roll(ordered, 1)
    # NaNs come last, and count as one.
    return ordered[(ordered != before) & (before == before) | (np.arange(ordered.size) == 0)]


def vdot(a: Any, b: Any, /) -> Any:
    return np.conjugate(a.ravel()) @ np.ravel(b)


def inner(a: Any, b: Any, /) -> Any:
    return a @ np.transpose(b)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return np.all(np.isclose(a, b, rtol, atol))


def shape(a: Any) -> Any:
    return a.shape


def diff(a: Any) -> Any:
    return a[..., 1:] != a[..., :-1] if a.dtype.kind == "b" else a[..., 1:] - a[..., :-1]


def array_equal(a: Any, b: Any, /) -> Any:
    other = np.asarray(b)
    return np.size(a) == np.size(other) and a.shape == other.shape and np.all(a == other)


def outer(a: Any, b: Any) -> Any:
    return a.ravel()[:, None] * np.ravel(b)


def trace(a: Any) -> Any:
    return np.sum(np.diagonal(a))


def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if ord is None or ord == "fro":
        return np.sqrt(np.sum(_squared(as_floats(x)), axis))
    if axis is None and x.ndim > 1:
        raise ValueError("in a kernel, the only norm of a matrix is Frobenius's")
    sizes = np.abs(as_floats(x))
    if abs(ord) == math.inf:
        return np.max(sizes, axis) if ord > 0 else np.min(sizes, axis)
    return np.sum(as_floats(sizes != 0), axis) if ord == 0 else np.sum(sizes**ord, axis) ** (1 / ord)


def cross(a: Any, b: Any) -> Any:
    if len(a) == 2:
        return a[0] * b[1] - a[1] * b[0]
    return np.array((a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]))


def tiny_det(m: Any) -> Any:
    return cross(m[0], m[1]) if len(m) == 2 else m[0] @ cross(m[1], m[2])


def tiny_inv(m: Any) -> Any:
    if len(m) == 2:
        return np.array(((m[1, 1], -m[0, 1]), (-m[1, 0], m[0, 0]))) * (1 / tiny_det(m))
    cofactors = np.array((cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])))
    return cofactors.T * (1 / (m[0] @ cofactors[0]))


def _swap_rows_if(condition: Any, m: Any, j: Any, k: Any) -> None:
    m[j], m[k] = np.where(condition, m[k], m[j]), np.where(condition, m[j], m[k])


def _eliminate(m: Any, right: Any) -> Any:
    """Gaussian elimination with partial pivoting, which gives the sign of the permutation.

    Each row is compared with the pivot's and swapped without a branch, so a small matrix needs no index at run time.
    """
    sign = 1
    for column in range(len(m)):
        for row in range(column + 1, len(m)):
            is_larger = abs(m[row, column]) > abs(m[column, column])
            sign = -sign if is_larger else sign
            _swap_rows_if(is_larger, m, column, row)
            if right is not None:
                _swap_rows_if(is_larger, right, column, row)
        for row in range(column + 1, len(m)):
            factor = np.where(m[row, column] == 0, 0, m[row, column] / m[column, column])
            m[row] -= factor * m[column]
            if right is not None:
                right[row] -= factor * right[column]
    return sign


def det(a: Any) -> Any:
    m = a.copy()
    return _eliminate(m, None) * np.prod(np.diagonal(m))


def solve_in_place(m: Any, x: Any) -> Any:
    _eliminate(m, x)
    for row in range(len(m) - 1, -1, -1):
        for column in range(row + 1, len(m)):
            x[row] -= m[row, column] * x[column]
        x[row] /= m[row, row]
    return x


def inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(len(a), dtype=a.dtype))


def _is_before(x: Any, y: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    return x < y or (y != y and x == x)


def shell_sort(a: Any, order: Any) -> None:
    """Each pass is an insertion sort of elements a gap apart. `order`, unless None, moves with them and breaks ties."""
    gap = len(a)
    while gap > 1:
        gap = 1 if gap < 12 else gap * 5 // 13 | 1
        for start in range(gap, len(a)):
            item, number, k = a[start], 0 if order is None else order[start], start
            while k >= gap:
                other, other_number = a[k - gap], 0 if order is None else order[k - gap]
                if not (_is_before(item, other) | ((number < other_number) & (not _is_before(other, item)))):
                    break
                a[k] = other
                if order is not None:
                    order[k] = other_number
                k -= gap
            a[k] = item
            if order is not None:
                order[k] = number


def sorted_copy(a: Any) -> Any:
    result = a.copy()
    shell_sort(result, None)
    return result


def argsort(a: Any) -> Any:
    order = np.arange(np.size(a))
    shell_sort(a.copy(), order)
    return order


def pair_at(ordered: Any, rank: Any) -> Any:
    return ordered[rank], ordered[min(rank + 1, len(ordered) - 1)]


def selected_pair(a: Any, rank: Any) -> Any:
    """Quickselect that moves nothing: each pass counts around a pivot, and picks a candidate on either side of it.

    The candidate is the one with the least hash of its position, which is as good as a random one.
    """
    planes = a[(None,) * (3 - a.ndim)]
    pivot = low = high = a[tuple(length // 2 for length in a.shape)]
    has_low = has_high = False
    while True:
        below = above = hash = 0
        left = right = following = pivot
        left_hash = right_hash = 2**30
        for plane in planes:
            for row in plane:
                for x in row:
                    hash = hash + 663608943 & 2**30 - 1
                    is_below, is_above = _is_before(x, pivot), _is_before(pivot, x)
                    following = x if is_above & ((above == 0) | _is_before(x, following)) else following
                    below, above = below + is_below, above + is_above
                    is_left = is_below & (hash < left_hash) & (_is_before(low, x) | (not has_low))
                    is_right = is_above & (hash < right_hash) & (_is_before(x, high) | (not has_high))
                    left, left_hash = (x, hash) if is_left else (left, left_hash)
                    right, right_hash = (x, hash) if is_right else (right, right_hash)
        if rank < below:
            high, has_high, pivot = pivot, True, left
        elif rank >= np.size(a) - above:
            low, has_low, pivot = pivot, True, right
        else:
            return pivot, pivot if rank + 1 < np.size(a) - above else following


def of_window(function: Any, a: Any, *rest: Any) -> Any:
    if a.shape == filling_its_room(a).shape:
        return function(filling_its_room(a), *rest)
    return function(a, *rest)


def median(a: Any, skips_nan: Any) -> Any:
    length = np.sum(a == a) if skips_nan else np.size(a)
    if length == 0:
        return math.nan
    low, high = ranked_pair(a, (length - 1) // 2, skips_nan)
    middle = low * 1.0 if length % 2 else (low * 1.0 + high) / 2
    return middle if skips_nan else np.where(np.all(a == a), middle, math.nan)


def quantile(a: Any, q: Any, skips_nan: Any) -> Any:
    if not 0 <= q <= 1:
        raise ValueError("a quantile must be from 0 to 1, and a percentile from 0 to 100")
    length = np.sum(a == a) if skips_nan else np.size(a)
    if length == 0:
        return math.nan
    position = (length - 1) * q
    low, high = ranked_pair(a, int(position), skips_nan)
    share, gap = position - int(position), high * 1.0 - low
    between = low + gap * share if share < 0.5 else high - gap * (1 - share)
    return between if skips_nan else np.where(np.all(a == a), between, math.nan)


def percentile(a: Any, q: Any, skips_nan: Any) -> Any:
    return quantile(a, q / 100, skips_nan)


def searchsorted(a: Any, value: Any, is_right: Any) -> Any:
    """Every item takes the same number of steps, so neighbouring items can search together."""
    first, length = 0, len(a)
    while length > 0:
        x = a[min(first + length // 2, len(a) - 1)]
        goes_after = not _is_before(value, x) if is_right else _is_before(x, value)
        first += (length - length // 2) * goes_after
        length //= 2
    return first


def interp(x: Any, xp: Any, fp: Any) -> Any:
    k = np.searchsorted(xp, x, "right")
    if k == 0 or k == len(xp) or xp[k - 1] == x:
        return fp[max(k - 1, 0)] * 1.0 if x == x else x
    return (fp[k] - fp[k - 1]) / (xp[k] - xp[k - 1]) * (x - xp[k - 1]) + fp[k - 1]
