"""Views of an array that can only be sliced, beside the same views of a NumPy array."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anysize.opkit.arrays import streamed, viewed


class Sliced:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.elements_read = array, array.shape, array.dtype, 0

    def __getitem__(self, index):
        self.elements_read += self.array[index].size
        return self.array[index].copy()

    def __setitem__(self, index, values):
        self.array[index] = values


def random_view(rng, shape):
    """A function that takes a view of an array of this shape."""
    match rng.integers(3):
        case 0:
            order = rng.permutation(len(shape)).tolist()
            return lambda a: a.transpose(order)
        case 1:
            index = [
                slice(int(rng.integers(n // 2 + 1)), None, int(rng.choice([1, 1, 2, -1]))) for n in shape
            ]
            return lambda a: a[*index]
    size = math.prod(shape)
    side = int(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
    return lambda a: a.reshape(side, -1)


@pytest.mark.parametrize("seed", range(4))
def test_views_read_and_write_what_numpy_s_do(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        shape = rng.integers(1, 9, rng.integers(1, 5))
        whole = np.arange(shape.prod()).reshape(shape) * (1 + 2j)
        source = Sliced(whole.copy())
        ours, theirs = streamed(source), whole
        for _ in range(4):
            change = random_view(rng, theirs.shape)
            if np.shares_memory(change(theirs), whole):
                ours, theirs = change(ours), change(theirs)
        assert_array_equal(np.asarray(ours), theirs)
        assert source.elements_read <= 4 * theirs.size
        for view in (np.imag, lambda a: a[..., None].view("u4"), lambda a: np.broadcast_to(a, (3, *a.shape))):
            assert_array_equal(np.asarray(viewed(ours, view)), view(theirs))
        theirs[...] = values = rng.random(theirs.shape) * 1j
        ours._part().write(tuple(map(range, ours.shape)), values)
        assert_array_equal(source.array, whole)
