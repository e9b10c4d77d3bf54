import itertools

import numpy as np
import pytest
from array_limits import assert_same, under_limits, whole_numbers

import anysize as az
from anysize.ops import transpose


def check(a, axes=None):
    result = transpose(a, axes)
    assert_same(result, np.transpose(a, axes))
    assert result.flags.c_contiguous and not np.shares_memory(result, a)


@pytest.mark.parametrize("dtype", [*"?bhefdgFDGO", ">i4", "S3", "U5", "m8[s]", "u1,f8", "T"])
def test_any_dtype(dtype):
    with az.using("python"):
        check(whole_numbers((3, 5), int).astype(dtype))


@pytest.mark.parametrize("axes", [None, (-1, 0, 1), *itertools.permutations(range(3))])
def test_axes(axes):
    with az.using("python"):
        check(whole_numbers((4, 3, 5), int)[::-2], axes)


@pytest.mark.parametrize(
    "a", [5, [1, 2], np.zeros((0, 3)), np.broadcast_to([1, 2], (3, 2)), whole_numbers((2,) * 7, int)]
)
def test_odd_inputs(a):
    with az.using("python"):
        check(a)


@pytest.mark.parametrize("axes", [(0, 0), (0,), (0, 2)])
def test_bad_axes(axes):
    with pytest.raises(ValueError):
        transpose(np.ones((2, 3)), axes)


@pytest.mark.parametrize("shape", [(1, 1009), (127, 129), (769, 257)])
def test_rectangles_under_limits(shape):
    a = whole_numbers(shape, np.float32, high=2**24)
    assert_same(under_limits(lambda: transpose(a), gpu=True), a.T)


def test_a_picture_keeps_its_channels(hardware):
    with az.using(hardware):
        check(whole_numbers((256, 512, 3), np.uint8), (1, 0, 2))


@pytest.mark.parametrize("staged", [False, True])
def test_ragged_tiles(hardware, staged):
    with az.using(hardware.limited(staged=staged)):
        check(whole_numbers((1283, 517), np.float32, high=2**24))
