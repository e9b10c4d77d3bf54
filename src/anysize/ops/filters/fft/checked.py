"""Correlation through transforms, with the results of the direct sums.

A transform spreads each value's rounding error over its whole block, and a NaN too. So:

- Values that are missing or not finite are transformed as zeros. A second correlation counts them in each window.
- The error is bounded by the greatest magnitude that a sum was mixed with. Where that leaves a doubt about the result,
  as at a tie or beside a huge value, the work item adds up its window directly.
"""

import math
from functools import lru_cache, partial
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import MAX_RANK
from anysize.opkit.arrays import is_fusing, is_off_host, is_placeholder, new_temporary, with_views
from anysize.opkit.missing import PLAIN, mapped, marking_of, values_of
from anysize.ops.filters.access import Access, beside, operands, store
from anysize.ops.filters.copying import apart
from anysize.ops.filters.fft.blocks import Blocks, Layout, faster_blocks
from anysize.ops.filters.fft.passes import correlated, gathered, load, padded, tables_for
from anysize.ops.filters.samples import converted
from anysize.ops.filters.window_sums import window_sum
from anysize.ops.filters.windows import Form, shifted

# In units of 2⁻⁵³ times the weights' summed magnitudes times a block's greatest value, the transforms were measured to
# be out by up to 6. The direct sum of n terms is out by about the root of n, which is added to this.
_ERROR_UNITS = 64
# No float64 is beyond doubt. One is kept if its bound is this share of what the window's own values could add up to.
_FLOAT64_SHARE = 2.0**-36
# Between these magnitudes, no sum of products overflows or loses digits to underflow.
_LEAST, _MOST = 2.0**-400, 2.0**400
# The sums of integers are exact multiples of a power of two that divides all the weights. A finer one is of no use.
_FINEST_QUANTUM = 2.0**-28
# Counting doubles the work, and is worth it where a sixteenth of the elements are zeros: all-zero windows are in doubt.
_ZEROS_SHARE = 16
_ROWS_AT_ONCE = 64


def correlate_checked(
    image: Any, weights: np.ndarray, starts: Any, result: Any, mode: str, cval: Any
) -> bool:
    """False if the direct sums are faster. `weights` and `cval` are float64 or complex128."""
    shape, work = tuple(image.shape), np.complex128 if result.dtype.kind == "c" else np.float64
    stepped = _stepped_axes(shape, weights.shape)
    kept = [axis for axis in range(len(shape)) if axis not in stepped]
    window, taps = weights.squeeze(stepped), int(np.count_nonzero(weights))
    blocks = faster_blocks(tuple(shape[axis] for axis in kept), window.shape, taps, work)
    if blocks is None or not _LEAST < _summed_magnitudes(window) < _MOST:
        return False
    run = partial(_correlate, blocks, window, [starts[axis] for axis in kept], mode, cval)
    if not stepped:
        run(image, result)
        return True
    with apart(image, result) as image:
        for index in product(
            *(range(n) if axis in stepped else [slice(None)] for axis, n in enumerate(shape))
        ):
            run(*(mapped(mapped(each, with_views), itemgetter(index)) for each in (image, result)))
    return True


def _stepped_axes(shape: tuple[int, ...], window: tuple[int, ...]) -> tuple[int, ...]:
    """A grid has two axes for each transformed one. Where those are too many, a batch is taken an array at a time."""
    batches = sorted((axis for axis, size in enumerate(window) if size == 1), key=shape.__getitem__)
    transformed = max(len(shape) - len(batches) - 1, 1)
    return tuple(batches[: max(len(shape) + transformed - MAX_RANK, 0)])


def _summed_magnitudes(weights: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(np.abs(weights.real).sum() + np.abs(weights.imag).sum())


def _correlate(
    blocks: Blocks, weights: np.ndarray, starts: Any, mode: str, cval: Any, image: Any, result: Any
) -> None:
    norm, taps = _summed_magnitudes(weights), int(np.count_nonzero(weights))
    level, quantum = np.float64(taps + 1), _quantum(weights, norm)
    heaviest = np.unravel_index(np.abs(weights).argmax(), weights.shape)
    tables, direct = tables_for(blocks, weights, result), beside(result, weights)
    ones = tables_for(blocks, (weights != 0) * 1.0, result) if _must_count(image, result, cval) else None
    gather = partial(gathered, blocks, image, starts, mode, cval)
    access, (values, mask, _, results, shown) = operands(image, result)
    with az.fuse():
        finite = gather(_finite, level)
        peaks = _greatest(blocks, finite, _magnitude)
        fractions = _greatest(blocks, finite, _fraction) if quantum else None
        sums = correlated(blocks, finite, tables)
        tally = _tally_gaps if access.input is not PLAIN else _tally if blocks.is_complex else _tally_nan
        counts = correlated(blocks, gather(tally, level), ones) if ones else None
        _kernel(blocks.layout, access, mode, cval.dtype.type, blocks.is_complex)[blocks.results](
            *(values, mask, results, shown, direct, cval, sums, peaks, fractions, counts),
            *(np.float64(norm), np.float64(norm * 2**-53 * (_ERROR_UNITS + math.sqrt(taps))), quantum, level),
            *(blocks.sides[-1], *padded(starts), *padded(map(int, heaviest))),
        )


def _quantum(weights: np.ndarray, norm: float) -> np.float64:
    """The greatest power of two that divides every weight, or 0."""
    finest = 2.0 ** math.frexp(norm * _FINEST_QUANTUM)[1]
    multiples = np.concatenate([weights.real, weights.imag], None) / finest
    if (multiples != multiples.round()).any():
        return np.float64(0)
    bits = int(np.bitwise_or.reduce(multiples.astype(np.int64)))
    return np.float64((bits & -bits) * finest)


def _must_count(image: Any, result: Any, cval: Any) -> bool:
    """Counting changes no result where this finds no need for it. An array that is slow to read is not looked at."""
    values = values_of(image)
    if marking_of(image) is not PLAIN or not np.isfinite(cval):
        return True
    if image.dtype.kind in "biu" and result.dtype.kind in "biu":
        return False
    if is_fusing() or is_placeholder(values) or not (isinstance(values, np.ndarray) or is_off_host(values)):
        return True
    return bool(_survey[image.shape].reduce("sum", values) * _ZEROS_SHARE > math.prod(image.shape))


@az.kernel
def _survey(values: Any) -> Any:
    value = values[az.index()]
    return az.float32(value == 0) if value * 0 == 0 else az.float32(math.inf)


def _finite(value: Any, is_valid: Any, level: Any) -> Any:
    return value if is_valid & (value * 0 == 0) else 0


def _tally(value: Any, is_valid: Any, level: Any) -> Any:
    """A window's count is a number in the base `level`. Its digits, from the lowest, count the elements that are not
    zero, those that are not finite, and those that decide the result alone.
    """
    return level if value * 0 != 0 else az.float64(value != 0)


def _tally_nan(value: Any, is_valid: Any, level: Any) -> Any:
    return level * level if value != value else _tally(value, is_valid, level)


def _tally_gaps(value: Any, is_valid: Any, level: Any) -> Any:
    return _tally(value, is_valid, level) if is_valid else level * level


def _magnitude(value: Any) -> Any:
    return max(abs(value.real), abs(value.imag))


def _fraction(value: Any) -> Any:
    return max(abs(value.real - np.rint(value.real)), abs(value.imag - np.rint(value.imag)))


def _greatest(blocks: Blocks, source: Any, measure: Any) -> Any:
    """For each transform and lane of the results, the greatest measure of the numbers that went into it."""
    rows = math.gcd(blocks.points, _ROWS_AT_ONCE)
    by_rows = new_temporary(source, (*blocks.transforms, blocks.points // rows, blocks.lanes[0]), np.float64)
    _greatest_kernel(measure)[by_rows.shape](source, by_rows, rows)
    whole = new_temporary(source, (*blocks.transforms, blocks.lanes[1]), np.float64)
    _greatest_of_taps[whole.shape](by_rows, whole, blocks.taps)
    return whole


@lru_cache(maxsize=2)
def _greatest_kernel(measure: Any) -> Any:
    @az.kernel
    def greatest_of_rows(source: Any, target: Any, rows: int) -> None:
        block, part, lane = az.index()[:-2], az.index()[-2], az.index()[-1]
        found = az.float64(0)
        for row in range(rows):
            found = max(found, measure(load(source, block, part * rows + row, lane)))
        target[az.index()] = found

    return greatest_of_rows


@az.kernel
def _greatest_of_taps(source: Any, target: Any, taps: int) -> None:
    block, lane, found = az.index()[:-1], az.index()[-1], az.float64(0)
    for part in range(source.shape[-2]):
        for tap in range(taps):
            found = max(found, source[*block, part, lane + tap])
    target[az.index()] = found


@lru_cache(maxsize=64)
def _kernel(layout: Layout, access: Access, mode: str, sample: type, is_complex: bool) -> Any:
    work = np.complex128 if is_complex else np.float64
    sum_of = window_sum(mode, sample, work, Form(layout.rank))

    def read(array: Any, element: Any) -> Any:
        block, point, lane = element
        return load(array, block, point, lane) if is_complex else array[*block, point, lane]

    def read_greatest(array: Any, element: Any) -> Any:
        block, _, lane = element
        return array[block[0] if is_complex else block[0] // 2, *block[1:], lane]

    def exact(total: Any, quantum: Any) -> Any:
        """Adding 0 takes the sign from a zero."""
        real, imaginary = tuple(
            np.rint(part * (1 / quantum)) * quantum + 0.0 for part in (total.real, total.imag)
        )
        return complex(real, imaginary) if is_complex else real

    def is_settled(total: Any, error: Any, scale: Any, dtype: Any) -> Any:
        if dtype == np.float64 or dtype == np.complex128:
            return error <= _FLOAT64_SHARE * max(_magnitude(total), scale)
        margin = complex(error, error) if is_complex else error
        return converted(total - margin, dtype.type) == converted(total + margin, dtype.type)

    @az.kernel
    def check_blocks(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        weights: Any,
        cval: Any,
        sums: Any,
        peaks: Any,
        fractions: Any,
        counts: Any,
        norm: Any,
        unit_error: Any,
        quantum: Any,
        level: Any,
        side: int,
        a: int,
        b: int,
        c: int,
        d: int,
        h0: int,
        h1: int,
        h2: int,
        h3: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position, element = layout.result_position(), layout.element(side)
        if not all(place < results.shape[axis] for axis, place in enumerate(position)):
            return
        corner, total, peak = (
            shifted(position, (a, b, c, d)),
            read(sums, element) + 0.0,
            read_greatest(peaks, element),
        )
        error = unit_error * max(peak, _LEAST) if peak else 0
        scale = norm * _magnitude(sample(az.at(values, shifted(corner, (h0, h1, h2, h3)), mode, cval)))
        is_sure, is_whole = is_settled(total, error, scale, results.dtype) & (peak < _MOST), True
        if access.output.nodata is not None:  # the side of it on which the sum lies counts too
            is_sure &= abs(total.real - access.output.nodata.real) > error
        if fractions is not None and read_greatest(fractions, element) == 0 and 2 * error < quantum:
            total, is_sure = exact(total, quantum), True
        if counts is not None:
            count = read(counts, element).real
            if count > level * level - level / 2:
                total, is_sure, is_whole = work(math.nan), True, access.input.is_plain
            elif count > level - 0.5:
                is_sure = False
            elif count < 0.5 and _magnitude(total) <= error:
                total, is_sure = work(0), True
        if not is_sure:
            total, is_whole = sum_of(source, weights, corner, cval)
        store(target, position, converted(total, results.dtype.type), total, is_whole)

    return check_blocks
