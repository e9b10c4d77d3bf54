"""Laying out line buffers: the patch that a work item takes, and where each tap of each step lies in its memory.

The item goes *down* one axis. At each turn it reads one *slab* of the input into a ring, and each step makes one
slab of its own from the rings before it. A slab is one row *along* the fastest axis, with its channels, or for a
window of three axes several rows *across*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import is_fusing, is_off_host, is_placeholder
from anysize.ops.filters.patches import even_share
from anysize.sizes import CACHE_LINE

# The sizes of private arrays are compiled in. With so few, most windows share a program.
MEMORY_BYTES = (2**17, 2**20)
LONGEST_ROW = 2**13
MOST_TAPS = 2**14
# Rows are made shorter, down to a point, so that the rings stay in the first-level cache.
_CACHED_BYTES, _LEAST_ROW_BYTES = 2**15, 2**11
_SLAB_ROW_BYTES = 2**10
_MOST_CHANNELS = 32
_USUAL_ROWS, _LEAST_ROWS = 256, 32
_PATCHES_PER_CORE = 4
_MOST_SHRINKING = 4


class Step(NamedTuple):
    """The taps from which one buffer is made. Buffer 0 is the input, and buffer k + 1 the result of step k."""

    offsets: np.ndarray  # a row for each tap, from the window's first corner
    sources: Any = -1  # a buffer for each tap. Only the last step may read any but the one before its own.


class Axes(NamedTuple):
    down: int | None
    across: int | None
    along: int
    channel: int | None
    channels: int


@dataclass(frozen=True, slots=True)
class Lines:
    axes: Axes
    patch: tuple[int, ...]  # down, across and along, as are the two below
    start: tuple[int, ...]
    reach: tuple[int, ...]  # the window's size, less one
    pitch: int
    memory: int  # a power of two, which counts elements
    steps: np.ndarray  # a row for each, with the columns of `StepRow`
    taps: np.ndarray  # each one's position in its ring's first slab, and how many turns ago its slab was made


class StepRow(NamedTuple):
    first_tap: int
    taps: int
    depth: int  # of the rings that it reads
    ring: int  # where its results go
    ring_depth: int
    # How much of the window the steps up to this one have used up.
    down: int
    across: int
    along: int


def plan_lines(
    arrays: Sequence[Any], steps: Sequence[Step], starts: Sequence[int], itemsize: int, stacked: int = 1
) -> Lines | None:
    """For a source and a target. The last step gives `stacked` results at once, which lie down from each other.

    None if the window has too many axes, or does not fit.
    """
    shape, windowed = arrays[0].shape, np.flatnonzero(sum(step.offsets.max(0) for step in steps)).tolist()
    axes = choose_axes(arrays[0], {*windowed, *np.flatnonzero(starts).tolist()})
    if axes is None or max(len(step.offsets) for step in steps) > MOST_TAPS:
        return None
    # An axis that is lacking is taken from a last column, of zeros.
    columns = [-1 if axis is None else axis for axis in axes[:3]]
    offsets = [np.pad(step.offsets, [(0, 0), (0, 1)])[:, columns] for step in steps]
    sources = [np.broadcast_to(step.sources, len(step.offsets)) % (k + 1) for k, step in enumerate(steps)]
    used, ages, depths = _rings(offsets, sources)
    reach = used[-1] - (stacked - 1, 0, 0)
    lengths = np.array([*shape, 1])[columns].tolist()
    is_short = is_cut(arrays)
    slab = _slab(lengths, reach.tolist(), int(depths.sum()) * itemsize, axes.channels, itemsize, is_short)
    if slab is None:
        return None
    side_by_side = math.prod(shape) // (lengths[0] * math.prod(slab) * axes.channels)
    patch = _rows(lengths[0], int(reach[0]), side_by_side, stacked, is_short), *slab
    if is_placeholder(arrays[0]):
        chunk = np.array([*arrays[0].chunk_shape, 1])[columns].tolist()
        patch = tuple(map(_dividing, patch, chunk, (stacked, 1, 1)))
    if not hardware.has_room_for(int(math.prod(patch + reach)) * axes.channels * 8):
        return None
    pitch = _pitch((patch[2] + int(reach[2])) * axes.channels, itemsize)
    rings = np.cumsum([0, *depths]) * (patch[1] + reach[1]) * pitch
    firsts = np.cumsum([0, *map(len, offsets)])
    rows = [
        StepRow(firsts[k], len(each), depths[each[0]], rings[k + 1], [*depths, 1][k + 1], *used[k + 1])
        for k, each in enumerate(sources)
    ]
    positions = rings[np.concatenate(sources)] + np.concatenate(offsets) @ (0, pitch, axes.channels)
    return Lines(
        axes,
        patch,
        tuple(np.array([*starts, 0])[columns].tolist()),
        tuple(reach.tolist()),
        pitch,
        next(size for size in MEMORY_BYTES if size >= rings[-1] * itemsize) // itemsize,
        np.array(rows, np.int32),
        np.array([positions, np.concatenate(ages)], np.int32),
    )


def is_cut(arrays: Sequence[Any]) -> bool:
    """Tiles are made of whole patches. A fused job's and a file's are small, and have margins."""
    return is_fusing() or not all(isinstance(each, np.ndarray) or is_off_host(each) for each in arrays)


def choose_axes(array: Any, windowed: set[int]) -> Axes | None:
    shape, strides = array.shape, getattr(array, "strides", None) or range(len(array.shape), 0, -1)
    order = sorted(range(len(shape)), key=lambda axis: (shape[axis] == 1, abs(strides[axis]) or math.inf))
    channel = None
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


def _pitch(count: int, itemsize: int) -> int:
    """An odd number of cache lines, so that rows do not compete for one set of the cache."""
    return (-(-count * itemsize // CACHE_LINE) | 1) * CACHE_LINE // itemsize


def _slab(
    lengths: list[int], reach: list[int], depth_bytes: int, channels: int, itemsize: int, is_short: bool
) -> tuple[int, int] | None:
    """The patch across and along. `depth_bytes` is what all the rings take for one element of a slab."""
    room = MEMORY_BYTES[-1] // depth_bytes
    wanted = _SLAB_ROW_BYTES if reach[1] else max(_CACHED_BYTES * itemsize // depth_bytes, _LEAST_ROW_BYTES)
    columns = min(max(wanted // (itemsize * channels), 4 * reach[2], 1), LONGEST_ROW // channels - reach[2])
    # Margins are read and not given, so a patch is no smaller than its window unless the array is.
    while columns >= min(max(reach[2], 1), lengths[2]):
        share = _share(lengths[2], columns, min(max(CACHE_LINE // itemsize, 16), columns), is_short)
        rows = room // _pitch((share + reach[2]) * channels, itemsize) - reach[1]
        if rows >= min(max(reach[1], 1), lengths[1]):
            return _share(lengths[1], min(rows, _USUAL_ROWS), 1, is_short), share
        columns = columns * 3 // 4
    return None


def _share(length: int, most: int, step: int, is_short: bool) -> int:
    """Powers of two line up with a file's chunks."""
    return min(1 << most.bit_length() - 1 if is_short else even_share(length, most, step), length)


def _rows(length: int, reach: int, side_by_side: int, stacked: int, is_short: bool) -> int:
    """Many times the window, unless that would leave cores with nothing to do."""
    if is_short:
        return max(_LEAST_ROWS, stacked, 1 << reach.bit_length())
    shared = length * max(side_by_side, 1) // (_PATCHES_PER_CORE * az.device().compute_units)
    return even_share(length, max(min(max(_USUAL_ROWS, 16 * reach), shared), _LEAST_ROWS, stacked), stacked)


def _dividing(most: int, chunk: int, step: int) -> int:
    """A smaller side that fills a chunk exactly, so that the results need no new chunks."""
    return next((side for side in range(most, most // _MOST_SHRINKING, -step) if chunk % side == 0), most)
