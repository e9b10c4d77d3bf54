"""Views that give arrays of any rank and strides the few shapes that a kernel is written for."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from anysize.opkit.arrays import is_streamed, viewed
from anysize.runtime.host import host_memory_limit

# How far merged axes of a file may run. Along axes that stay apart, tiles line up with its chunks. Along merged ones,
# a tile takes a row of chunks, and each is decoded many times if that row does not fit in memory.
Across = Literal["one chunk", "few chunks", "any chunks"]
_ROW_SHARE = 8  # of `host_memory`, for a few chunks
# Where the order must not follow the chunks, a large array's innermost run still ends once it is this long. So a
# volume is walked a plane at a time wherever it lies, and a tile of a file needs only one row of its chunks.
_LONG_RUN, _LARGE = 2**16, 2**22


class Run(NamedTuple):
    """Axes that can be walked as one."""

    axes: tuple[int, ...]
    length: int


NO_AXES = Run((), 1)


def runs(arrays: Sequence[Any], axes: Sequence[int], across: Across = "few chunks") -> list[Run]:
    """`axes` in the first array's memory order, slowest first, merged wherever every array allows it."""
    stored = list(filter(is_streamed, arrays)) if across != "any chunks" else []
    shape, strides = arrays[0].shape, [array.strides for array in arrays]
    merged: list[Run] = []
    ordered = sorted((axis for axis in axes if shape[axis] > 1), key=lambda axis: -abs(strides[0][axis]))
    apart = _start_of_inner_run(shape, ordered) if across == "any chunks" else None
    for axis in ordered:
        joins = (
            merged
            and axis != apart
            and all(each[merged[-1].axes[-1]] == each[axis] * shape[axis] for each in strides)
        )
        if joins and stored:
            room = host_memory_limit() // _ROW_SHARE if across == "few chunks" else 0
            walked = (_chunks_walked(array, (*merged[-1].axes, axis)) for array in stored)
            joins = all(count == 1 or nbytes <= room for count, nbytes in walked)
        before = merged.pop() if joins else NO_AXES
        merged.append(Run((*before.axes, axis), before.length * shape[axis]))
    return merged


def longest_of(merged: Sequence[Run]) -> Run:
    """Of two that are as long, the inner."""
    return max(reversed(merged), key=lambda run: run.length, default=NO_AXES)


def _start_of_inner_run(shape: Sequence[int], ordered: Sequence[int]) -> int | None:
    lengths = list(itertools.accumulate((shape[axis] for axis in reversed(ordered)), operator.mul))
    if not lengths or lengths[-1] <= _LARGE:
        return None
    return next(axis for axis, length in zip(reversed(ordered), lengths, strict=True) if length >= _LONG_RUN)


def _chunks_walked(array: Any, axes: Sequence[int]) -> tuple[int, int]:
    """If these axes are walked as one, the last fastest: how many chunks are in use at once, and their bytes."""
    chunks = array._store.grain or (1,) * array.ndim
    outer = next((k for k, axis in enumerate(axes) if chunks[axis] > 1), len(axes))
    count = math.prod(-(-array.shape[axis] // chunks[axis]) for axis in axes[outer + 1 :])
    return count, count * math.prod(chunks) * array.itemsize


def along(arrays: Sequence[Any], merged: Sequence[Run], leading: int) -> list[Any]:
    """Views in which the `leading` axes have become one for each run. Those in no run have a length of 1."""
    order = [axis for run in merged for axis in run.axes]
    order += [axis for axis in range(leading) if axis not in order]
    lengths = [run.length for run in merged]

    def view(array: Any) -> Any:
        permuted = array.transpose(*order, *range(leading, array.ndim)) if order != sorted(order) else array
        return permuted.reshape((*lengths, *array.shape[leading:]))

    return [viewed(array, view) for array in arrays]


def batches(arrays: Sequence[Any], leading: int, rank: int) -> Iterator[list[Any]]:
    """Views in which the `leading` axes, which the arrays share, have become exactly `rank` axes.

    There is one batch, unless more than `rank` axes resist merging: then the shortest are stepped through.
    """
    if not math.prod(arrays[0].shape[:leading]):
        return
    if len(merged := runs(arrays, range(leading), "one chunk")) > rank:
        merged = runs(arrays, range(leading))
    stepped = sorted(merged, key=lambda run: run.length)[: max(len(merged) - rank, 0)]
    kept = [NO_AXES] * (rank - len(merged)) + [run for run in merged if run not in stepped]
    views = along(arrays, stepped + kept, leading)
    for index in itertools.product(*(range(run.length) for run in stepped)):
        yield [view[index] for view in views] if index else views


def blocks(arrays: Sequence[Any], size: int) -> Iterator[tuple[int, list[Any]]]:
    """The last axis as (block, element): the whole blocks, then the short one, each with its first's number."""
    count, rest = divmod(arrays[0].shape[-1], size)
    if count:
        whole = np.s_[..., : count * size]
        yield 0, [viewed(array, lambda a: a[whole].reshape((*a.shape[:-1], count, size))) for array in arrays]
    if rest:
        yield count, [array[..., np.newaxis, count * size :] for array in arrays]
