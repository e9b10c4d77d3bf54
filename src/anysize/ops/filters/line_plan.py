"""Laying out line buffers: the patch that a work item takes, and where each tap of each step lies in its memory.

The item goes *down* one axis. At each turn it reads one *slab* of the input into a ring, and each step makes one
slab of its own from the rings before it. A slab is one row *along* the fastest axis, with its channels, or for a
window of three axes several rows *across*.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import has_temporaries, is_off_host, is_placeholder
from anysize.opkit.missing import values_of
from anysize.ops.filters.patches import even_share
from anysize.sizes import CACHE_LINE

# A smaller array is filtered in less time than a program made for its windows takes to build.
LEAST_SPECIALISED, _USUAL_TAPS = 2**17, 27
# The sizes of private arrays are compiled in. With so few, most windows share a program.
MEMORY_BYTES = (2**16, 2**18, 2**20)
ROW_BYTES = 2**15
MOST_TAPS = (2**10, 2**14)  # of one step
# Rows are made shorter, down to a point, so that the rings stay in the first-level cache.
_CACHED_BYTES, _LEAST_ROW_BYTES = 2**15, 2**11
_SLAB_ROW_BYTES = 2**10
_MOST_CHANNELS = 32
_USUAL_ROWS, _LEAST_ROWS = 512, 32
_PATCHES_PER_CORE = 4
_MOST_SHRINKING = 4


class Step(NamedTuple):
    """The taps from which one buffer is made. Buffer 0 is the input, and buffer k + 1 the result of step k."""

    offsets: np.ndarray  # a row for each tap, from the window's first corner
    sources: Any = -1  # a buffer for each tap. Only the last step may read several, and only the first 0.


class Axes(NamedTuple):
    down: int | None
    across: int | None
    along: int
    channel: int | None
    channels: int


@dataclass(frozen=True, eq=False, slots=True)
class Window:
    """Plans are kept by its identity."""

    steps: Sequence[Step]
    stacked: int = 1  # the last step gives this many results at once, which lie down from each other


class Layout(NamedTuple):
    """What is compiled in. The sizes count elements."""

    axes: Axes
    ring: int  # for the input: a power of two
    memory: int  # the same, for the other rings
    longest_row: int
    most_taps: int
    steps: int  # 3 stands for any more


@dataclass(frozen=True, slots=True)
class Lines:
    layout: Layout
    patch: tuple[int, ...]  # down, across and along, as are the two below
    start: tuple[int, ...]
    reach: tuple[int, ...]  # the window's size, less one
    pitch: int
    stacked: int
    # For each step: its count of taps, the depth of the rings that it reads, where its own ring starts, that
    # ring's depth, and how much of the window the steps up to it have used up down, across and along.
    steps: np.ndarray
    # For each step: each tap's position in its ring's first slab, and how many turns ago its slab was made.
    taps: np.ndarray


class _Room(NamedTuple):
    """What a plan depends on of the device and of the arrays."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...] | None
    is_cut: bool
    cores: int
    memory_bytes: int
    itemsizes: tuple[int, int]


def plan_lines(
    source: Any, target: Any, axes: Axes, window: Window, starts: Sequence[int], itemsizes: tuple[int, int]
) -> Lines | None:
    """None if they do not fit. `itemsizes` are the bytes of an element in the input's ring, and in the others."""
    arrays = values_of(source), values_of(target)
    chunk = tuple(arrays[0]._store.chunk_shape) if is_placeholder(arrays[0]) else None
    memory = max((size for size in MEMORY_BYTES if 2 * size <= hardware.private_bytes()), default=0)
    room = _Room(tuple(target.shape), chunk, is_cut(arrays), az.device().compute_units, memory, itemsizes)
    lines = _planned(room, axes, window, tuple(starts))
    if lines is None:
        return None
    read = math.prod(map(operator.add, lines.patch, lines.reach)) * axes.channels
    return lines if hardware.has_room_for(read * max(each.dtype.itemsize for each in arrays)) else None


@lru_cache(maxsize=128)
def _planned(room: _Room, axes: Axes, window: Window, starts: tuple[int, ...]) -> Lines | None:
    # An axis that is lacking is taken from a last column.
    columns, steps = [-1 if axis is None else axis for axis in axes[:3]], window.steps
    offsets = [np.pad(step.offsets, [(0, 0), (0, 1)])[:, columns] for step in steps]
    sources = [np.broadcast_to(step.sources, len(step.offsets)) % (k + 1) for k, step in enumerate(steps)]
    used, ages, depths = _rings(offsets, sources)
    reach = (used[-1] - (window.stacked - 1, 0, 0)).tolist()
    # What the input's ring and the others take for each element of a slab.
    weights = int(depths[0]) * room.itemsizes[0], int(depths[1:].sum()) * room.itemsizes[1]
    patch = _patch(room, axes, reach, window.stacked, weights)
    if patch is None or max(map(len, offsets)) > MOST_TAPS[-1]:
        return None
    pitch = _pitch((patch[2] + reach[2]) * axes.channels, room)
    slab = (patch[1] + reach[1]) * pitch
    rings, most = np.cumsum([0, 0, *depths[1:]]) * slab, max(map(len, offsets))
    rows, taps = [], np.zeros((len(steps), 2, most), np.int32)
    for k, read in enumerate(sources):
        rows.append((len(read), depths[read[0]], rings[k + 1], [*depths, 1][k + 1], *used[k + 1]))
        taps[k, :, : len(read)] = rings[read] + offsets[k] @ (0, pitch, axes.channels), ages[k]
    ring, memory = (_at_least(slab * weights[k], MEMORY_BYTES) // room.itemsizes[k] for k in (0, 1))
    most_taps = _at_least(most, MOST_TAPS)
    return Lines(
        Layout(axes, ring, memory, ROW_BYTES // room.itemsizes[1], most_taps, min(len(steps), 3)),
        patch,
        tuple([*starts, 0][column] for column in columns),
        tuple(reach),
        pitch,
        window.stacked,
        np.array(rows, np.int32),
        taps,
    )


def _at_least(wanted: int, sizes: Sequence[int]) -> int:
    return next(size for size in sizes if size >= wanted)


def _patch(
    room: _Room, axes: Axes, reach: list[int], stacked: int, weights: tuple[int, int]
) -> tuple[int, ...] | None:
    lengths = [1 if axis is None else room.shape[axis] for axis in axes[:3]]
    slab = _slab(room, lengths, reach, weights, axes.channels)
    if slab is None:
        return None
    patch = _rows(room, lengths[0], reach[0], math.prod(slab) * axes.channels, stacked), *slab
    if room.chunk is None:
        return patch
    chunk = [1 if axis is None else room.chunk[axis] for axis in axes[:3]]
    return tuple(map(_dividing, patch, chunk, (stacked, 1, 1)))


def is_cut(arrays: Sequence[Any]) -> bool:
    """Tiles are made of whole patches. A fused job's and a file's are small, and have margins."""
    return has_temporaries() or not all(isinstance(each, np.ndarray) or is_off_host(each) for each in arrays)


def is_large(shape: Sequence[int], taps: int) -> bool:
    """Whether a program made for the window would pay for its build."""
    return math.prod(shape) * max(taps // _USUAL_TAPS, 1) >= LEAST_SPECIALISED


def suits_lines(shape: Sequence[int], taps: int) -> bool:
    """A fused block's tile is in the cache already, and for a small window whole patches would only overhang it."""
    return is_large(shape, taps) and not hardware.is_gpu() and not (has_temporaries() and taps <= _USUAL_TAPS)


def choose_axes(array: Any, window: Sequence[int]) -> Axes | None:
    """None if a window of this shape has too many axes."""
    windowed = {axis for axis, size in enumerate(window) if size > 1}
    shape, strides = array.shape, getattr(array, "strides", None) or range(len(array.shape), 0, -1)
    order = sorted(range(len(shape)), key=lambda axis: (shape[axis] == 1, abs(strides[axis]) or math.inf))
    channel = None
    if not shape:
        return None
    if (
        len(order) > 1
        and order[0] not in windowed
        and shape[order[0]] <= min(_MOST_CHANNELS, shape[order[1]])
    ):
        channel = order.pop(0)
    channels = 1 if channel is None else shape[channel]
    along = max(order, key=lambda axis: min(shape[axis] * channels, _MOST_CHANNELS))
    order.remove(along)
    others = [axis for axis in reversed(order) if axis in windowed] or order[:1]
    down, across, *rest = *others, None, None
    return None if len(rest) > 2 else Axes(down, across, along, channel, channels)


def _rings(offsets: list[np.ndarray], sources: list[np.ndarray]) -> tuple[np.ndarray, list[Any], np.ndarray]:
    """How much of the window each buffer has used up, the age of each tap's slab, and each ring's depth."""
    used, ages = np.zeros((len(offsets) + 1, 3), int), []
    depths = np.ones(len(offsets), int)
    for k, (taps, read) in enumerate(zip(offsets, sources, strict=True)):
        ends = used[read] + taps
        used[k + 1] = ends.max(0)
        ages.append(used[k + 1, 0] - ends[:, 0])
        depths[read] = max(ages[-1].max() + 1, depths[read].max())
    return used, ages, depths


def _pitch(count: int, room: _Room) -> int:
    """An odd number of cache lines, so that rows do not compete for one set of the cache."""
    line = CACHE_LINE // room.itemsizes[0]
    return (-(-count // line) | 1) * line


def _slab(
    room: _Room, lengths: list[int], reach: list[int], weights: tuple[int, int], channels: int
) -> tuple[int, int] | None:
    """The patch across and along."""
    pixel = room.itemsizes[1] * channels
    # The smaller of the two memories has a quarter as much room.
    area = room.memory_bytes // max(max(weights), 4 * min(weights))
    wanted = (
        _SLAB_ROW_BYTES // pixel
        if reach[1]
        else max(_CACHED_BYTES // (sum(weights) * channels), _LEAST_ROW_BYTES // pixel)
    )
    columns = min(max(wanted, 4 * reach[2], 1), ROW_BYTES // pixel - reach[2])
    # Margins are read and not given, so a patch is no smaller than its window unless the array is.
    while columns >= min(max(reach[2], 1), lengths[2]):
        share = _share(room, lengths[2], columns, min(CACHE_LINE, columns))
        rows = area // _pitch((share + reach[2]) * channels, room) - reach[1]
        if rows >= min(max(reach[1], 1), lengths[1]):
            return _share(room, lengths[1], min(rows, _USUAL_ROWS), 1), share
        columns = columns * 3 // 4
    return None


def _share(room: _Room, length: int, most: int, step: int) -> int:
    """Powers of two line up with a file's chunks."""
    return min(1 << most.bit_length() - 1 if room.is_cut else even_share(length, most, step), length)


def _rows(room: _Room, length: int, reach: int, slab: int, stacked: int) -> int:
    """Many times the window, unless that would leave cores with nothing to do."""
    if room.is_cut:
        return max(_LEAST_ROWS, stacked, 1 << reach.bit_length())
    shared = math.prod(room.shape) // (slab * _PATCHES_PER_CORE * room.cores)
    return even_share(length, max(min(max(_USUAL_ROWS, 16 * reach), shared), _LEAST_ROWS, stacked), stacked)


def _dividing(most: int, chunk: int, step: int) -> int:
    """A smaller side that fills a chunk exactly, so that the results need no new chunks."""
    return next((side for side in range(most, most // _MOST_SHRINKING, -step) if chunk % side == 0), most)
