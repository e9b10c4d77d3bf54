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
from anysize.opkit import hardware
from anysize.opkit.arguments import MAX_RANK
from anysize.opkit.arrays import is_placeholder, with_views
from anysize.opkit.missing import mapped, values_of
from anysize.ops.filters.access import Access, beside, operands, store
from anysize.ops.filters.copying import apart
from anysize.ops.filters.fft.blocks import Blocks, Layout, Shape, faster_blocks
from anysize.ops.filters.fft.counts import base_for, digit_for, highest_digit, must_count
from anysize.ops.filters.fft.extremes import fraction, greatest, magnitude
from anysize.ops.filters.fft.passes import chained, correlated, gathered, load, tables_for
from anysize.ops.filters.samples import converted
from anysize.ops.filters.window_sums import window_sum
from anysize.ops.filters.windows import Form, shifted

# In units of 2⁻⁵³ times the weights' summed magnitudes times a block's greatest value, the transforms were out by up to
# 36, on constants, square waves, spikes and random signs. A sum of n terms is out by at most n, and by about its root.
_ERROR_UNITS = 96
# Up to here the bound has all of n, so the results are the same either way, and a GPU or Dask may choose otherwise.
_MOST_PROVEN_TAPS = 512
# Beside the transforms, a GPU's loop over a window takes this many times as long as a CPU's.
_GPU_TAP = 3
# No float64 is beyond doubt. One is kept if its bound is this share of what the window's own values could add up to.
_FLOAT64_SHARE = 2.0**-36
# Between these magnitudes, no sum of products overflows or loses digits to underflow.
_LEAST, _MOST = 2.0**-400, 2.0**400
# The sums of integers are exact multiples of a power of two that divides all the weights. A finer one is of no use.
_FINEST_QUANTUM = 2.0**-28


def correlate_checked(
    image: Any, weights: np.ndarray, starts: Any, result: Any, mode: str, cval: Any
) -> bool:
    """False if the direct sums are faster. `weights` and `cval` are float64 or complex128."""
    shape, work = tuple(image.shape), np.complex128 if result.dtype.kind == "c" else np.float64
    stepped = _stepped_axes(shape, weights.shape)
    kept = [axis for axis in range(len(shape)) if axis not in stepped]
    window, taps = weights.squeeze(stepped), int(np.count_nonzero(weights))
    if taps <= _MOST_PROVEN_TAPS and result.dtype.char not in "dD":
        taps = 0 if is_placeholder(values_of(image)) else taps * _GPU_TAP if hardware.is_gpu() else taps
    blocks = faster_blocks(tuple(shape[axis] for axis in kept), window.shape, taps, work)
    if blocks is None or not _LEAST < _summed_magnitudes(window) < _MOST:
        return False
    run = partial(_correlate, blocks, window, tuple(starts[axis] for axis in kept), mode, cval)
    if not stepped:
        run(image, result)
        return True
    places: list[Any] = [range(n) if axis in stepped else [slice(None)] for axis, n in enumerate(shape)]
    with apart(image, result) as image:
        for index in product(*places):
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
    blocks: Blocks, weights: np.ndarray, starts: Shape, mode: str, cval: Any, image: Any, result: Any
) -> None:
    norm, taps = np.float64(_summed_magnitudes(weights)), int(np.count_nonzero(weights))
    base, quantum = base_for(taps), _quantum(weights, norm)
    tables, direct = tables_for(blocks, weights, result), beside(result, weights)
    ones = tables_for(blocks, (weights != 0) * 1.0, result) if must_count(image, result, cval) else None
    heaviest = tuple(map(int, np.unravel_index(np.abs(weights).argmax(), weights.shape)))
    units = _ERROR_UNITS + blocks.taps + (taps if taps <= _MOST_PROVEN_TAPS else math.sqrt(taps))
    numbers = norm, norm * units * 2**-53, quantum, base
    gather = partial(gathered, blocks, image, starts, mode, cval, given=base)
    access, arrays = operands(image, result)
    kernel = _kernel(blocks.layout, access, mode, cval.dtype.type, blocks.is_complex)
    with chained(image, result, (4 if ones else 3) * blocks.numbers * norm.itemsize):
        finite = gather(_finite)
        extremes = (
            greatest(blocks, finite, magnitude),
            greatest(blocks, finite, fraction) if quantum else None,
        )
        sums = correlated(blocks, finite, tables)
        counts = correlated(blocks, gather(digit_for(image, blocks.is_complex)), ones) if ones else None
        window = direct, starts, heaviest, cval
        kernel[blocks.results](tuple(arrays), window, sums, counts, *extremes, numbers, blocks.sides[-1])


def _quantum(weights: np.ndarray, norm: float) -> np.float64:
    """The greatest power of two that divides every weight, or 0."""
    finest = 2.0 ** math.frexp(norm * _FINEST_QUANTUM)[1]
    multiples = np.concatenate([weights.real, weights.imag], None) / finest
    if (multiples != multiples.round()).any():
        return np.float64(0)
    bits = int(np.bitwise_or.reduce(multiples.astype(np.int64)))
    return np.float64((bits & -bits) * finest)


def _finite(value: Any, is_valid: Any, _: Any) -> Any:
    return value if is_valid & (value * 0 == 0) else 0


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
        """`scale` is the summed weights times one of the window's own values."""
        if dtype == np.float64 or dtype == np.complex128:
            return error <= _FLOAT64_SHARE * max(magnitude(total), scale)
        margin = complex(error, error) if is_complex else error
        return converted(total - margin, dtype.type) == converted(total + margin, dtype.type)

    @az.kernel
    def check_blocks(
        arrays: Any, window: Any, sums: Any, counts: Any, peaks: Any, fractions: Any, numbers: Any, side: int
    ) -> None:
        (source, target), results = access.ends(*arrays), arrays[3]
        (weights, starts, heaviest, cval), (norm, unit_error, quantum, base) = window, numbers
        position, element = layout.result_position(), layout.element(side)
        if not all(place < results.shape[axis] for axis, place in enumerate(position)):
            return
        corner, peak = shifted(position, starts), read_greatest(peaks, element)
        total, error = read(sums, element) + 0.0, unit_error * max(peak, _LEAST) if peak else 0
        scale = norm * magnitude(sample(az.at(source[0], shifted(corner, heaviest), mode, cval)))
        is_sure, is_whole = is_settled(total, error, scale, results.dtype) & (peak < _MOST), True
        if access.output.nodata is not None:  # the side of it on which the sum lies counts too
            is_sure &= abs(total.real - access.output.nodata.real) > error
        if fractions is not None and read_greatest(fractions, element) == 0 and 2 * error < quantum:
            total, is_sure = exact(total, quantum), True
        if counts is not None:
            digit = highest_digit(read(counts, element).real, base)
            if digit == 3:
                total, is_sure, is_whole = work(math.nan), True, access.input.is_plain
            elif digit == 2:
                is_sure = False
            elif digit == 0 and magnitude(total) <= error:
                total, is_sure = work(0), True
        if not is_sure:
            total, is_whole = sum_of(source, weights, corner, cval)
        store(target, position, converted(total, results.dtype.type), total, is_whole)

    return check_blocks
