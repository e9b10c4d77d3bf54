"""The chamfer transform by its two sweeps, whose order decides which of several nearest zeros an element gets.

A sweep gives each element one more than the least of its neighbours that come before it in C order. Let an element's
*skewed* coordinate along each axis be its index plus the skewed coordinates before that axis. No such neighbour then
has a greater one. So cubes of skewed coordinates can be swept at once if their numbers have one sum, a *wavefront*.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working
from anysize.ops.filters.windows import shifted

# The elements of a cube. Smaller cubes make more launches, and more work items in each.
_CPU_CUBE, _GPU_CUBE = 2**16, 2**9
_FAR = 2**31 - 2


def chamfer(input: Any, missing: Any, structure: np.ndarray, distances: Any, indices: Sequence[Any]) -> None:
    """Fill `distances` unless it is None, and an array of `indices` for each axis unless there are none."""
    shape = tuple(input.shape)
    # A frame that no zero ever reaches saves each neighbour a test.
    framed = tuple(length + 2 for length in shape)
    steps = new_working(input, framed, np.int32)
    index_type = np.int32 if math.prod(shape) < 2**31 else np.int64
    sources = new_working(input, framed, index_type) if indices else None
    _start[framed](input, missing, steps, sources)
    neighbours = map(tuple, (np.argwhere(structure) - 1).tolist())
    earlier, side = tuple(each for each in neighbours if each < (0,) * len(shape)), _side(shape)
    counts = [coordinate // side + 1 for coordinate in _skewed(shape)]
    for is_backward in (False, True):
        launch = _sweeper(earlier, len(shape), side, is_backward)[tuple(counts[:-1]) or 1]
        for wavefront in range(sum(counts) - len(counts) + 1):
            # As a scalar it would steer the analysis, and each would prove other facts and get its own program.
            launch(steps, sources, np.array([wavefront], np.int32))
    if distances is not None:
        _finish[shape](steps, distances)
    for axis, target in enumerate(indices):
        _unravel[shape](sources, target, math.prod(shape[axis + 1 :]), shape[axis])


def _skewed(shape: Sequence[int]) -> list[int]:
    """The coordinates of the last element."""
    coordinates: list[int] = []
    for length in shape:
        coordinates.append(length - 1 + sum(coordinates))
    return coordinates


def _side(shape: Sequence[int]) -> int:
    side = 1 << ((_GPU_CUBE if hardware.is_gpu() else _CPU_CUBE).bit_length() - 1) // len(shape)
    while side > 1 and not hardware.has_room_for(
        4 * math.prod(min(length, (side << axis) + 2) for axis, length in enumerate(shape))
    ):
        side //= 2
    return side


@az.kernel
def _start(input: Any, missing: Any, steps: Any, sources: Any) -> None:
    p, flat = tuple(place - 1 for place in az.index()), 0
    is_zero = all(0 <= place < input.shape[k] for k, place in enumerate(p)) and input[p] == 0
    steps[az.index()] = 0 if is_zero and (missing is None or not missing[p]) else _FAR
    if sources is not None:
        for axis, place in enumerate(p):
            flat = flat * input.shape[axis] + place
        sources[az.index()] = flat


@lru_cache(maxsize=32)
def _sweeper(offsets: tuple[tuple[int, ...], ...], rank: int, side: int, is_backward: bool) -> Any:
    def actual(position: Any, shape: Any) -> Any:
        return tuple(shape[k] - 2 - place if is_backward else place + 1 for k, place in enumerate(position))

    def relax(steps: Any, sources: Any, _cube: Any, position: Any, _skew: Any) -> None:
        here = actual(position, steps.shape)
        least = steps[here] - 1
        if least <= 0:
            return
        source = 0 if sources is None else sources[here]
        for offset in offsets:
            beside = actual(shifted(position, offset), steps.shape)
            if sources is not None:
                candidate = sources[beside]
                source = candidate if steps[beside] < least else source
            least = min(least, steps[beside])
        steps[here] = least + 1
        if sources is not None:
            sources[here] = source

    def around(inner: Any, axis: int) -> Any:
        def loop(steps: Any, sources: Any, cube: Any, position: Any, skew: Any) -> None:
            for k in range(side):
                place = cube[axis] * side + k - skew
                if 0 <= place < steps.shape[axis] - 2:
                    inner(steps, sources, cube, (*position, place), 2 * skew + place)

        return loop

    nest = relax
    for axis in reversed(range(rank)):
        nest = around(nest, axis)

    @az.kernel
    def sweep(steps: Any, sources: Any, wavefront: Any) -> None:
        others = (*az.index(),)[: rank - 1]
        nest(steps, sources, (*others, wavefront[0] - sum(others)), (), 0)

    return sweep


@az.kernel
def _finish(steps: Any, distances: Any) -> None:
    count = steps[tuple(place + 1 for place in az.index())]
    distances[az.index()] = count if count < _FAR else -1


@az.kernel
def _unravel(sources: Any, target: Any, stride: int, length: int) -> None:
    target[az.index()] = sources[tuple(place + 1 for place in az.index())] // stride % length
