"""`@az.kernel` and its options."""

import math

import numpy as np
import pytest

import anysize as az


def test_a_kernel_keeps_its_name_and_documentation():
    @az.kernel(fastmath=True)
    def fill(out):
        """Set every element."""
        out[az.index()] = 1

    assert (fill.__name__, fill.__doc__) == ("fill", "Set every element.")


@pytest.mark.parametrize(
    "options",
    [
        {"floats": az.int32},
        {"floats": "wide"},
        {"group": 0},
        {"group": []},
        {"group": (4, 2.5)},
        {"group": "8"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(az.KernelError, match=f"{next(iter(options))} must be"):
        az.kernel(**options)


def test_only_a_function_with_named_parameters_can_be_a_kernel():
    with pytest.raises(az.KernelError, match="plain Python function"):
        az.kernel(math.sqrt)
    with pytest.raises(az.KernelError, match=r"\*args"):
        az.kernel(lambda *arrays: None)


def test_python_floats_need_no_float64_on_the_device(hardware):
    @az.kernel
    def decay(a, dt, tau):
        a[az.index()] *= math.exp(-dt / tau)

    a = np.arange(5, dtype=np.float32)
    with az.using(hardware.limited(fp64=False)):
        decay[5](a, 0.1, 3)
    np.testing.assert_array_equal(a, np.arange(5, dtype=np.float32) * math.exp(-0.1 / 3))
