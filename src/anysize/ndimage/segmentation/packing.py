"""The kernels that move arrays into blocks, and a result out of them. A work item takes one block.

`inner` and `outer` have the shapes of a block without its halo and with it.
"""

from functools import cache
from typing import Any

import anysize.public as az
from anysize.ndimage.segmentation.blocks import block_kernel, cells_of, flat
from anysize.ndimage.segmentation.rules import Rule


@cache
def pack_kernel(rule: Rule, is_gpu: bool, rank: int) -> Any:
    def pack(floats: Any, integers: Any, inner: Any, outer: Any, first: Any, second: Any, third: Any) -> None:
        block, width = cells_of(floats, integers, flat(az.index(), az.grid_shape())), outer.shape[-1]
        for row in range(outer.size // width):
            start = _row_start(row, outer.shape)
            for x in range(width):
                local = _past_halo((*start, x), -1, inner, outer)
                place, inputs = _in_array(local, inner), (first, second, third)
                rule.fill(block, row * width + x, inputs, place, _has(first, place), _has(inner, local))

    return block_kernel(pack, is_gpu, rank)


@cache
def unpack_kernel(rule: Rule, is_gpu: bool, rank: int) -> Any:
    def unpack(floats: Any, integers: Any, inner: Any, outer: Any, output: Any) -> None:
        block, width = cells_of(floats, integers, flat(az.index(), az.grid_shape())), inner.shape[-1]
        for row in range(inner.size // width):
            start = _row_start(row, inner.shape)
            for x in range(width):
                place = _in_array((*start, x), inner)
                if _has(output, place):
                    output[place] = rule.result(
                        block, flat(_past_halo((*start, x), 1, inner, outer), outer.shape)
                    )

    return block_kernel(unpack, is_gpu, rank)


def _row_start(row: Any, shape: Any) -> Any:
    """The place of a row along all axes but the last."""
    place: Any = ()
    for length in reversed(shape[:-1]):
        place = (row % length, *place)
        row //= length
    return place


def _past_halo(place: Any, sign: int, inner: Any, outer: Any) -> Any:
    return tuple(k + sign * ((outer.shape[axis] - inner.shape[axis]) // 2) for axis, k in enumerate(place))


def _in_array(local: Any, inner: Any) -> Any:
    return tuple(az.index()[axis] * inner.shape[axis] + k for axis, k in enumerate(local))


def _has(array: Any, place: Any) -> Any:
    found = True
    for axis, k in enumerate(place):
        found &= (k >= 0) & (k < array.shape[axis])
    return found
