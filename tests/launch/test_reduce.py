import numpy as np
import pytest

import anysize as az


@az.kernel
def element(a):
    return a[az.index()]


def pairwise(values):
    """The documented order, in plain NumPy."""
    while len(values) > 1:
        padded = np.concatenate([values, np.full_like(values[: len(values) % 2], -0.0)])
        values = padded[::2] + padded[1::2]
    return values[0]


@pytest.mark.parametrize("n", [1, 1009, 300_007])
def test_a_float_sum_has_the_same_bits_under_any_tiling(opencl, n):
    a = np.random.default_rng(0).normal(size=n).astype(np.float32)
    assert element[n].reduce("sum", a).tobytes() == pairwise(a).tobytes()


def test_long_blocks_keep_the_order(hardware):
    a = np.random.default_rng(0).normal(size=2**25 + 77).astype(np.float32)
    with az.using(hardware):
        assert element[a.size].reduce("sum", a) == pairwise(a)


@pytest.mark.parametrize(("shape", "axis"), [((37, 101), 1), ((100_003, 3), 0)])
def test_a_grid_of_two_axes(opencl, shape, axis):
    a = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert element[shape].reduce("sum", a) == pairwise(pairwise(np.moveaxis(a, axis, 0)))


def test_min_and_max_pass_a_nan_on(device):
    a = np.random.default_rng(0).normal(size=1009).astype(np.float32)
    assert (element[1009].reduce("min", a), element[1009].reduce("max", a)) == (a.min(), a.max())
    a[500] = np.nan
    assert np.isnan(element[1009].reduce("max", a))


def test_a_large_grid_needs_no_array(hardware):
    @az.kernel
    def index():
        return az.index()

    n = 2**31 + 5
    with az.using(hardware.limited(memory="4MiB")):
        assert index[n].reduce("sum") == n * (n - 1) // 2


def test_an_item_does_not_see_the_writes_of_others_in_its_block(hardware):
    @az.kernel
    def shift(a):
        i = az.index()
        before = a[i - 1]
        a[i] = 0
        return before

    a = np.arange(300_007)
    with az.using(hardware):
        assert shift[a.size].reduce("sum", a) == 300_007 * 300_006 // 2
    assert not a.any()


def test_an_empty_grid_and_a_wrong_operation(device):
    a = np.zeros(0, np.float32)
    assert element[0].reduce("sum", a) == 0
    with pytest.raises(ValueError, match="empty grid"):
        element[0].reduce("min", a)
    with pytest.raises(az.KernelError, match='one of "sum", "prod", "min"'):
        element[0].reduce("mean", a)
