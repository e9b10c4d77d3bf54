"""The launches that take blocks to their spectra, weight those, and take them back.

Each pass transforms the highest digit of a point's number, and writes it as the lowest, as Pease arranged it. So one
kernel serves every pass along every axis. The way back is the transposed passes in reverse order, on the conjugate, so
the frequencies are never put in order.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import chain, in_chunks, is_off_host, is_placeholder, new_temporary
from anysize.opkit.missing import Marking, marking_of, mask_of, values_of
from anysize.ops.butterflies import butterfly
from anysize.ops.filters.access import device_for_tables
from anysize.ops.filters.fft.blocks import Blocks, Layout
from anysize.ops.filters.windows import shifted

# (value, whether it is valid, a number of the caller's) -> what is to be summed for it
Sample = Callable[[Any, Any, Any], Any]
# In straight code, a GPU's neighbouring lanes share their loads. An odd count of them meets no bank conflict.
_MOST_UNROLLED, _GPU_LANES = 64, 3
# Of the temporaries that a CPU holds whole, and of their chunks on Dask.
_MOST_WHOLE_BYTES = 2**30
_CHUNK_NUMBERS, _LEAST_CHUNK_LANES = 2**21, 128


class Tables(NamedTuple):
    twiddles: Any  # for each pass, the factor of each point that it writes
    spectrum: Any  # for each point, the weight of each tap


def tables_for(blocks: Blocks, weights: np.ndarray, target: Any) -> Tables:
    """They have the precision of the weights. Make them outside a fused block, so that a GPU can keep them."""
    return _tables(blocks, weights.tobytes(), weights.dtype, device_for_tables(target))


@lru_cache(maxsize=4)
def _tables(blocks: Blocks, weights: bytes, dtype: np.dtype, device: Any) -> Tables:
    window = np.frombuffer(weights, dtype).reshape(blocks.window)
    tables = (
        each.astype(np.result_type(dtype, 1j), order="C")
        for each in (_twiddles(blocks), _spectrum(blocks, window))
    )
    return Tables(*(tables if device is None else map(az.asarray, tables)))


def _twiddles(blocks: Blocks) -> np.ndarray:
    rows = []
    for radices in blocks.radices:
        for number, radix in enumerate(radices):
            left = math.prod(radices[number + 1 :])
            turns = np.outer(np.arange(left), np.arange(radix)) / (left * radix)
            factors = np.exp(-1j * math.tau * (turns - turns.round()))
            rows.append(np.repeat(factors, blocks.points // (left * radix), 0).ravel())
    return np.array(rows)


def _spectrum(blocks: Blocks, window: np.ndarray) -> np.ndarray:
    """In the order in which the passes leave the frequencies, which is that of their reversed digits."""
    axes = blocks.layout.transformed
    lines = np.moveaxis(window, axes, range(len(axes))).reshape(*(window.shape[axis] for axis in axes), -1)
    spectrum = np.fft.ifftn(lines.astype(np.complex128).conj(), blocks.sides, range(len(axes)))
    for axis, radices in enumerate(blocks.radices):
        spectrum = spectrum.take(np.arange(math.prod(radices)).reshape(radices, order="F").ravel(), axis)
    return spectrum.reshape(blocks.points, blocks.taps)


def chained(image: Any, result: Any, nbytes: int) -> AbstractContextManager[Any]:
    """For launches whose temporaries take `nbytes` at a time.

    No tile of whole blocks suits a CPU's caches. So where memory allows, whole arrays from the pool are faster.
    """
    parts = values_of(image), values_of(result)
    in_memory = all(
        type(each) is np.ndarray or (is_off_host(each) and not is_placeholder(each)) for each in parts
    )
    if in_memory and not hardware.is_gpu() and nbytes <= min(hardware.largest_window(), _MOST_WHOLE_BYTES):
        return nullcontext()
    return chain(parts[0])


def gathered(
    blocks: Blocks, image: Any, starts: tuple[int, ...], mode: str, cval: Any, sample: Sample, given: Any
) -> Any:
    """The conjugates of the blocks, in a temporary of the real type of `given`."""
    result = _new(values_of(image), blocks, blocks.lanes[0], given.dtype)
    kernel = _gather_kernel(
        blocks.layout, blocks.is_complex, marking_of(image), mode, cval.dtype.type, sample
    )
    ends = [
        length + start + size - 1
        for length, start, size in zip(blocks.shape, starts, blocks.window, strict=True)
    ]
    grid = *blocks.transforms, *blocks.sides, blocks.lanes[0]
    kernel[grid](values_of(image), mask_of(image), result, cval, given, (blocks.steps, starts, tuple(ends)))
    return result


def correlated(blocks: Blocks, source: Any, tables: Tables) -> Any:
    """From what `gathered` gives. The points of each block that lie within `blocks.steps` have the sums."""
    radices = [radix for each in blocks.radices for radix in each]
    for number, radix in enumerate(radices):
        source = _pass(blocks, source, radix, tables.twiddles, number, is_transposed=False)
    target = _new(source, blocks, blocks.lanes[1], source.dtype)
    unrolled = blocks.taps if hardware.is_gpu() and blocks.taps <= _MOST_UNROLLED else None
    width = _GPU_LANES if unrolled else 1
    grid = *blocks.transforms, blocks.points, -(-blocks.lanes[1] // width)
    _taps_kernel(unrolled, width)[grid](source, target, tables.spectrum)
    for number, radix in reversed(list(enumerate(radices))):
        target = _pass(
            blocks, target, radix, tables.twiddles, (number - 1) % len(radices), is_transposed=True
        )
    return target


def _new(like: Any, blocks: Blocks, lanes: int, dtype: Any) -> Any:
    """On Dask a chunk has whole transforms, so that a pass needs no other."""
    first, *others = blocks.transforms
    width = max(_CHUNK_NUMBERS // (2 * blocks.points), 4 * blocks.taps, _LEAST_CHUNK_LANES)
    width = -(-blocks.lanes[0] // max(blocks.lanes[1] // width, 1))
    chunk = (
        2 * max(_CHUNK_NUMBERS // (2 * blocks.points * width), 1),
        *[1] * len(others),
        blocks.points,
        width,
    )
    return in_chunks(new_temporary(like, (2 * first, *others, blocks.points, lanes), dtype), chunk)


def _pass(blocks: Blocks, source: Any, radix: int, twiddles: Any, number: int, is_transposed: bool) -> Any:
    target, count = _new(source, blocks, source.shape[-1], source.dtype), blocks.points // radix
    highest, lowest = (count, 1), (1, radix)
    strides = (*lowest, *highest) if is_transposed else (*highest, *lowest)
    _pass_kernel(radix)[*blocks.transforms, count, source.shape[-1]](
        source, target, twiddles, number, *strides
    )
    return target


@az.func
def load(array: Any, block: Any, point: Any, lane: Any) -> Any:
    return complex(
        array[2 * block[0], *block[1:], point, lane], array[2 * block[0] + 1, *block[1:], point, lane]
    )


@az.func
def _store(array: Any, block: Any, point: Any, lane: Any, value: Any) -> None:
    array[2 * block[0], *block[1:], point, lane] = value.real
    array[2 * block[0] + 1, *block[1:], point, lane] = value.imag


@az.func
def _plus_product(total: Any, a: Any, b: Any) -> Any:
    real = az.fma(-a.imag, b.imag, az.fma(a.real, b.real, total.real))
    return complex(real, az.fma(a.imag, b.real, az.fma(a.real, b.imag, total.imag)))


@lru_cache(maxsize=64)
def _gather_kernel(
    layout: Layout, is_complex: bool, marking: Marking, mode: str, work: type, sample: Sample
) -> Any:
    def element(source: Any, index: Any, place: Any) -> Any:
        (values, mask, cval, given), (steps, starts, ends) = source, place
        position = shifted(layout.position(index, steps), starts)
        value = sample(work(0), True, given)
        if all(each < ends[axis] for axis, each in enumerate(position)):
            is_valid = marking.is_valid(values, mask, position, mode)
            value = sample(work(az.at(values, position, mode, cval)), is_valid, given)
        return value

    @az.kernel
    def gather_blocks(values: Any, mask: Any, blocks: Any, cval: Any, given: Any, place: Any) -> None:
        index, source = az.index(), (values, mask, cval, given)
        if is_complex:
            value = element(source, index, place)
            real, imaginary = value.real, value.imag
        else:
            real, imaginary = tuple(element(source, (2 * index[0] + k, *index[1:]), place) for k in (0, 1))
        block, point, lane = layout.element(az.grid_shape()[-2])
        _store(blocks, block, point, lane, complex(real, -imaginary))

    return gather_blocks


@lru_cache(maxsize=16)
def _pass_kernel(radix: int) -> Any:
    transform = butterfly(radix, -1)

    @az.kernel
    def transform_digit(
        source: Any,
        target: Any,
        twiddles: Any,
        number: int,
        read: int,
        read_item: int,
        write: int,
        write_item: int,
    ) -> None:
        block, item, lane = az.index()[:-2], az.index()[-2], az.index()[-1]
        values = tuple(load(source, block, item * read_item + k * read, lane) for k in range(radix))
        for k, value in enumerate(transform(values)):
            point = item * write_item + k * write
            factor = twiddles[number, point]
            real = az.fma(value.real, factor.real, -value.imag * factor.imag)
            imaginary = az.fma(value.real, factor.imag, value.imag * factor.real)
            _store(target, block, point, lane, complex(real, imaginary))

    return transform_digit


@lru_cache(maxsize=16)
def _taps_kernel(unrolled: int | None, width: int) -> Any:
    """An item gives `width` lanes side by side. Those take `unrolled` taps, if they are more than one."""

    def give(target: Any, lane: Any, total: Any) -> None:
        _store(target, az.index()[:-2], az.index()[-2], lane, complex(total.real, -total.imag))

    @az.kernel
    def add_taps(source: Any, target: Any, spectrum: Any) -> None:
        block, point, first = az.index()[:-2], az.index()[-2], az.index()[-1] * width
        if unrolled is None:
            total = spectrum.dtype.type(0)
            for tap in range(spectrum.shape[1]):
                total = _plus_product(total, load(source, block, point, first + tap), spectrum[point, tap])
            give(target, first, total)
            return
        last, totals = source.shape[-1] - 1, tuple(spectrum.dtype.type(0) for _ in range(width))
        values = tuple(load(source, block, point, min(first + k, last)) for k in range(width - 1))
        for tap in tuple(range(unrolled)):
            values = (*values, load(source, block, point, min(first + len(values), last)))
            weight = spectrum[point, tap]
            totals = tuple(_plus_product(total, values[tap + k], weight) for k, total in enumerate(totals))
        for k, total in enumerate(totals):
            if first + k < target.shape[-1]:
                give(target, first + k, total)

    return add_taps
