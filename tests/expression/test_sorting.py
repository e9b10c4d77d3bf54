"""Each way to sort, at the lengths that choose it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anysize as az


@pytest.mark.parametrize("shape", [(4, 30), (3, 700), (2, 33001)])
@pytest.mark.parametrize("is_gpu", [False, True])
def test_the_order_is_stable(shape, is_gpu, hardware, as_gpu):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32).round(2)
    values[0, :3] = np.nan, np.inf, -0.0
    with az.using(as_gpu if is_gpu else hardware):
        assert_array_equal(np.argsort(az.asarray(values)), np.argsort(values, kind="stable"))


def test_a_row_beyond_the_device_s_memory(hardware):
    values = np.random.default_rng(0).integers(-3000, 3000, 20000, np.int16)
    with az.using(hardware.limited(max_alloc="8KiB", memory="32KiB", staged=True)):
        assert_array_equal(np.sort(az.asarray(values)), np.sort(values))


@pytest.mark.parametrize("dtype", [np.float32, np.uint64])
def test_many_rows_go_through_a_network(hardware, dtype):
    for length in 129, 250, 512:
        values = np.random.default_rng(0).integers(-40, 40, (19, length)).astype(dtype)
        with az.using(hardware):
            assert_array_equal(np.argsort(az.asarray(values)), np.argsort(values, kind="stable"))


def test_integers_take_only_the_passes_that_their_span_needs(hardware):
    for low, high in (-300, 300), (7, 8), (-(2**63), 2**63):
        values = np.random.default_rng(0).integers(low, high, 40000)
        with az.using(hardware):
            assert_array_equal(np.sort(az.asarray(values)), np.sort(values))
