"""An assignment that reads its own array takes one pass, and the array's views and readers cannot tell."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernels import double
from numpy.testing import assert_array_equal

import anysize as az
from anysize.launch.dispatch import recording


def heat(u):
    u[1:-1, 1:-1] += 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def shifted(u):
    u[2:] = u[:-2] * 0.5


def whole(u):
    u[...] = u[::-1] + u


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.float64])
@pytest.mark.parametrize("step", [heat, shifted, whole])
@pytest.mark.parametrize("order", "CF")
def test_views_and_readers(step, dtype, order, interpreter):
    def program(u):
        row, seen = u[3, ::-1], []
        for _ in range(2):
            seen += [u + 0, u[2, 2:4] * 1]
            step(u)
            row[:2] = 1
        return u, row, *seen

    values = np.asarray(np.random.default_rng(0).random((6, 7)), dtype, order)
    for ours, theirs in zip(program(az.asarray(values)), program(values.copy()), strict=True):
        assert_array_equal(ours, theirs)


def test_one_pass_between_repeated_launches(opencl):
    expected = np.random.default_rng(0).random((130, 131), np.float32)
    u = az.asarray(expected)
    row = u[0]
    for _ in range(5):
        with recording() as reports:
            heat(u)
        assert len(reports) == 1
        double[131](row, row)
        heat(expected)
        expected[0] *= 2
    assert_array_equal(u, expected)


def test_the_right_side_keeps_its_value(interpreter):
    u = az.asarray(np.arange(8.0))
    u[1:-1] = right = u[2:] + u[:-2]
    u[1:] = 2 * u[:-1]
    assert right.tolist() == [2, 4, 6, 8, 10, 12] and u.tolist() == [0, 0, 4, 8, 12, 16, 20, 24]


def test_memory_that_others_have_stays(hardware):
    with az.using(hardware):
        u, v = az.asarray(np.arange(8.0)), az.asarray(np.arange(8.0))
        ThreadPoolExecutor(1).submit(u.numpy).result()
        theirs, serial = np.from_dlpack(v), u._allocation.serial
        for each in (u, v):
            each[1:] = each[:-1] + 10
        assert u._allocation.serial == serial and u.tolist() == v.tolist() == [0, *range(10, 17)]
        assert hardware.staged or theirs.tolist() == v.tolist()
