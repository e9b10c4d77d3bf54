"""The GPU arrays of CuPy, PyTorch and JAX. Each test needs its library and a GPU that the library can use."""

import numpy as np
import pytest
from kernels import double
from numpy.testing import assert_array_equal

import anysize as az

VALUES = np.arange(3000, dtype=np.float32)


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    """A function that puts an array on the GPU, and one that fetches it."""
    module = pytest.importorskip(request.param)
    if not module.cuda.is_available():
        pytest.skip("it has no GPU")
    if request.param == "cupy":
        return module.asarray, module.asnumpy
    return lambda array: module.asarray(array, device="cuda"), lambda tensor: tensor.cpu().numpy()


def test_arguments_and_outputs(library, opencl):
    put, fetch = library
    out = put(np.zeros(6000, np.float32))
    report = double[3000](put(VALUES), out[::2])
    assert_array_equal(fetch(out).reshape(-1, 2), np.c_[2 * VALUES, 0 * VALUES])
    assert report.bytes_in >= VALUES.nbytes and report.bytes_out == VALUES.nbytes


def test_views_that_overlap(library, opencl):
    put, fetch = library
    array = put(VALUES)
    double[2999](array[:-1], array[1:])
    assert_array_equal(fetch(array)[1:], 2 * VALUES[:-1])


def test_ops_and_expressions(library):
    put, fetch = library
    picture = VALUES.reshape(50, 60)
    az.ops.gaussian_filter(put(picture), 1, output=(out := put(0 * picture)))
    assert_array_equal(fetch(out), az.ops.gaussian_filter(picture, 1))
    assert az.ops.sum(put(picture).T) == picture.sum() and az.asarray(put(picture)[1, 2]) == 62
    resident = az.asarray(put(picture))
    resident[1:] = put(picture)[:-1]
    assert_array_equal((resident + put(picture))[1:], picture[1:] + picture[:-1])
    assert_array_equal(az.xp.from_dlpack(put(picture)), picture)


def test_jax_is_read_and_never_written():
    jax = pytest.importorskip("jax")
    if jax.default_backend() == "cpu":
        pytest.skip("it has no GPU: see JAX_PLATFORMS")
    double[3000](tensor := jax.numpy.asarray(VALUES), out := np.zeros_like(VALUES))
    assert_array_equal(out, 2 * VALUES)
    with pytest.raises(az.Error, match="cannot be assigned to"):
        double[3000](VALUES, tensor)
