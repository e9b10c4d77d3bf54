"""Running an array operation under each set of limits that it must not notice."""

import numpy as np
from conftest import HARDWARE

import anysize as az

SMALL = {"max_alloc": "64KiB", "max_group": 16}
TINY_GPU = {"max_alloc": 4096, "max_group": 16, "memory": "64KiB", "staged": True}


def under_limits(operation, *, gpu=False, hardware=None):
    """The result on the real device, once a small device has given the same bits.

    `gpu` tries a tiny GPU as well, for which every program is built again.
    """
    hardware = hardware or az.device(HARDWARE)
    with az.using(hardware):
        plain = operation()
    for limits in (SMALL, TINY_GPU) if gpu else (SMALL,):
        with az.using(hardware.limited(**limits)):
            assert np.asarray(operation()).tobytes() == np.asarray(plain).tobytes(), limits
    return plain


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    np.testing.assert_array_equal(ours, theirs, strict=True)


def whole_numbers(shape, dtype, low=0, high=100):
    """Small enough that their sums are exact in any order."""
    rng = np.random.default_rng(0)
    values = rng.integers(low, high, shape)
    return np.asarray(
        values + 1j * rng.integers(low, high, shape) if np.dtype(dtype).kind == "c" else values
    ).astype(dtype)
