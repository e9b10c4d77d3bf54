"""Random places in memory for a launch's arrays."""

import numpy as np
from properties.cases import Placed

_GUARD_BYTES = 64


class Blocks:
    def __init__(self, rng, contiguous):
        self._rng, self._contiguous = rng, contiguous
        self.sizes = []

    def place(self, dtype, shape, may_broadcast=False):
        """An array in a block of its own."""
        rng, dtype = self._rng, np.dtype(dtype)
        plain = self._contiguous or rng.random() < 0.5
        order = list(range(len(shape))) if plain else rng.sample(range(len(shape)), len(shape))
        strides, span, offset = [0] * len(shape), dtype.itemsize, _GUARD_BYTES
        for axis in reversed(order):
            step = 1 if plain else rng.choice([1, 1, 1, -1, -1, 2, -2, 3] + [0] * may_broadcast)
            strides[axis] = span * step
            offset -= min(strides[axis], 0) * (shape[axis] - 1)
            span *= (abs(step) * shape[axis] or 1) + (not plain and rng.random() < 0.2)
        if not plain and rng.random() < 0.15:
            dtype = dtype.newbyteorder()
        offset += not plain and rng.random() < 0.15
        self.sizes.append((span // _GUARD_BYTES + 3) * _GUARD_BYTES)
        return Placed(len(self.sizes) - 1, offset, dtype.str, shape, tuple(strides))

    def place_together(self, dtype, shapes):
        """Views of one array: the same, shifted, reversed, transposed or interleaved."""
        rng, rank = self._rng, len(shapes[0])
        if len(set(shapes)) == 1 and rng.random() < 0.3:
            return [self.place(dtype, shapes[0])] * len(shapes)
        steps = [1] * rank
        steps[rng.randrange(rank)] = rng.choice([1, 1, 2, 3])
        parent = self.place(dtype, tuple(max(s[k] for s in shapes) * steps[k] + 2 for k in range(rank)))
        return [self._part(parent, shape, steps) for shape in shapes]

    def _part(self, parent, shape, steps):
        offset, strides = parent.offset, []
        for length, step, stride in zip(shape, steps, parent.strides, strict=True):
            backwards = self._rng.random() < 0.2
            offset += (self._rng.randrange(3) + backwards * (length - 1) * step) * stride
            strides.append(stride * (-step if backwards else step))
        if len(set(shape)) == 1 and self._rng.random() < 0.5:
            strides.reverse()
        return parent._replace(offset=offset, shape=shape, strides=tuple(strides))
