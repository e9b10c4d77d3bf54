"""Views that give arrays of any rank and strides the few shapes that a kernel is written for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided


class Run(NamedTuple):
    """Axes that can be walked as one."""

    length: int
    strides: tuple[int, ...]  # one for each array


def runs(arrays: Sequence[np.ndarray], axes: Sequence[int]) -> list[Run]:
    """`axes` in the first array's memory order, slowest first, merged wherever every array allows it."""
    first = arrays[0]
    merged: list[Run] = []
    for axis in sorted(axes, key=lambda axis: -abs(first.strides[axis])):
        length, strides = first.shape[axis], tuple(array.strides[axis] for array in arrays)
        if length == 1:
            continue
        if merged and merged[-1].strides == tuple(stride * length for stride in strides):
            length *= merged.pop().length
        merged.append(Run(length, strides))
    return merged


def along(arrays: Sequence[np.ndarray], axes: Sequence[Run]) -> list[np.ndarray]:
    """Views of the arrays with one axis for each run."""
    shape = [run.length for run in axes]
    return [as_strided(array, shape, [run.strides[k] for run in axes]) for k, array in enumerate(arrays)]


def batches(arrays: Sequence[np.ndarray], leading: int, rank: int) -> Iterator[list[np.ndarray]]:
    """Views in which the `leading` axes, which the arrays share, have become exactly `rank` axes.

    There is one batch, unless more than `rank` axes resist merging: then the shortest are stepped through.
    """
    merged = runs(arrays, range(leading))
    merged = [Run(1, (0,) * len(arrays))] * (rank - len(merged)) + merged
    stepped = sorted(range(len(merged)), key=lambda k: merged[k].length)[: len(merged) - rank]
    ordered = [merged[k] for k in stepped] + [run for k, run in enumerate(merged) if k not in stepped]
    views = [
        as_strided(
            array,
            (*(run.length for run in ordered), *array.shape[leading:]),
            (*(run.strides[k] for run in ordered), *array.strides[leading:]),
        )
        for k, array in enumerate(arrays)
    ]
    for index in np.ndindex(*(merged[k].length for k in stepped)):
        yield [view[index] for view in views]


def blocks(arrays: Sequence[np.ndarray], size: int) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """The last axis as (block, element): first the whole blocks, then the short one. The slice numbers them."""
    count, rest = divmod(arrays[0].shape[-1], size)
    if count:
        yield slice(0, count), [a[..., : count * size].reshape(*a.shape[:-1], count, size) for a in arrays]
    if rest:
        yield slice(count, count + 1), [a[..., np.newaxis, count * size :] for a in arrays]
