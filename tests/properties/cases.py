"""One launch as plain data: its `repr` can be pasted into a test, and it gives fresh arrays on request."""

import linecache
import math
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

import numpy as np

import anysize as az

_ODD_FLOATS = [math.nan, math.inf, -math.inf, -0.0, 3e9, -3e9, 1e19, -1e30, 2.0**24]


class Placed(NamedTuple):
    """An array as a view of one of the case's blocks of memory. `offset` and `strides` are in bytes."""

    block: int
    offset: int
    dtype: str
    shape: tuple
    strides: tuple


@dataclass(frozen=True)
class Case:
    source: str
    grid: tuple
    arrays: dict
    scalars: dict
    blocks: tuple  # the size of each
    seed: int = 0
    extremes: bool = True  # whether the data holds NaN, infinities and the ends of the integer types
    group: tuple | None = None
    reduction: str | None = None
    limits: tuple = field(default=())  # keyword arguments for `Device.limited`

    @property
    def kernel(self):
        return _kernel(self.source)

    @property
    def launch(self):
        launch = self.kernel[self.grid]
        return launch.with_group(self.group) if self.group else launch


class Memory:
    """A case's arrays as they are before the launch. Random bytes lie around and between their elements."""

    def __init__(self, case):
        rng = np.random.default_rng(case.seed)
        self.bytes = rng.integers(0, 256, sum(case.blocks), np.uint8)
        self._case = case
        self.arrays = self.views(self.bytes)
        for array in self.arrays.values():
            array[...] = _values(rng, array, case.extremes)
        self.arguments = self.arrays | case.scalars

    def views(self, memory):
        return {
            name: np.ndarray(shape, dtype, memory, sum(self._case.blocks[:block]) + offset, strides)
            for name, (block, offset, dtype, shape, strides) in self._case.arrays.items()
        }

    def settled(self):
        """The bytes, with one NaN in place of all: IEEE leaves a NaN's sign and payload open."""
        memory = self.bytes.copy()
        for array in self.views(memory).values():
            if array.dtype.kind == "f":
                array[np.isnan(array)] = math.nan
        return memory


def _values(rng, array, extremes):
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind == "b":
        return rng.random(array.shape) < 0.5
    if dtype.kind == "f":
        values, odd = (rng.random(array.shape) * 24 - 6).astype(dtype), np.array(_ODD_FLOATS, dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = rng.integers(max(low, -6), 40, array.shape, dtype)
        odd = np.array([low, low + 1, high, high - 1, high // 2, high // 2 + 1], dtype)
    return np.where(rng.random(array.shape) < 0.15 * extremes, rng.choice(odd, array.shape), values)


def define(source, language):
    """The function `kernel`, with its source kept where a notebook keeps a cell's."""
    file = f"<generated {sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names = {"az": language, "math": math, "np": np}
    exec(compile(source, file, "exec"), names)
    return names["kernel"]


@lru_cache(maxsize=8)
def _kernel(source):
    if source.startswith("__kernel"):
        return az.opencl_kernel(source, "generated")
    return az.kernel(define(source, az))
