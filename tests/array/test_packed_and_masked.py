"""A foreign array means what its slices say, and a missing element is never taken for a number."""

from functools import partial

import netCDF4
import numpy as np
import pytest
from kernels import double, numbers
from scipy import ndimage

import anysize as az

SHAPE = (40, 50)


@pytest.fixture
def variable(tmp_path):
    """Packed, and with nothing written yet."""
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", SHAPE[0]), file.createDimension("x", SHAPE[1])
        packed = file.createVariable("a", "i2", ("y", "x"), fill_value=-9999)
        packed.scale_factor = 0.1
        yield packed


def test_a_packed_variable_is_read_unpacked(device, variable):
    variable[...], out = 12.7, np.zeros(SHAPE)
    double[SHAPE](variable, out)
    np.testing.assert_allclose(out, 25.4)
    np.testing.assert_allclose(az.asarray(variable).numpy(), 12.7)


def test_ops_and_dask_read_it_so_too(variable):
    variable[...] = numbers(SHAPE) / 10
    values = variable[...].data
    np.testing.assert_allclose(az.ops.gaussian_filter(variable, 1), ndimage.gaussian_filter(values, 1))
    np.testing.assert_allclose(az.ops.sum(variable), values.sum())
    np.testing.assert_allclose(double[SHAPE].lazy(variable, az.temporary(SHAPE)).compute(), 2 * values)
    az.ops.maximum_filter(values, 3, output=variable)
    np.testing.assert_allclose(variable[...], ndimage.maximum_filter(values, 3))


def test_writing_packs_and_leaves_the_other_elements_missing(device, variable):
    @az.kernel
    def alternate(out):
        y, x = az.index()
        if (y + x) % 2:
            out[y, x] = 12.7

    alternate[SHAPE](variable)
    np.testing.assert_array_equal(variable[...].mask, np.indices(SHAPE).sum(0) % 2 == 0)
    np.testing.assert_allclose(variable[...].compressed(), 12.7)


def test_a_block_reads_back_what_was_stored(opencl, variable):
    out = np.zeros(SHAPE)
    with az.fuse():
        double[SHAPE](np.full(SHAPE, 0.61), variable)
        double[SHAPE](variable, out)
    np.testing.assert_allclose(out, 2.4)


def test_a_missing_element_of_a_slice_is_refused(device, variable):
    variable[:-1] = 1
    for output in np.zeros(SHAPE), variable:
        with pytest.raises(az.KernelError, match=r"missing elements(?s:.*)az\.open"):
            double[SHAPE](variable, output)


def test_a_slice_that_its_dtype_cannot_hold_is_refused(device):
    class Uneven:
        shape, dtype = (3,), np.dtype(np.int32)

        def __getitem__(self, box):
            return np.array([1, 2.5, 3])[box] if box[0].stop > 1 else np.ones(1, np.int32)

    with pytest.raises(az.KernelError, match="cannot hold a slice of float64"):
        double[3](Uneven(), np.zeros(3))


def test_masked_arrays(device):
    in_c = az.opencl_kernel(
        "__kernel void f(__global const int *a, __global int *b) { int i = get_global_id(0); b[i] = 2 * a[i]; }",
        "f",
    )
    whole, out = np.ma.masked_equal(np.array([1, 2, 3], np.int32), 0), np.ma.zeros(3, np.int32)
    holed = np.ma.masked_equal(whole, 2)
    for kernel in double, in_c:
        out[:] = 0
        kernel[3](whole, out)
        assert out.tolist() == [2, 4, 6]
        for arguments in (holed, out), (whole, holed):
            with pytest.raises(az.KernelError, match=r"argument \d has masked(?s:.*)filled"):
                kernel[3](*arguments)
    assign = partial(az.zeros(3).__setitem__, ...)
    for use in az.asarray, assign, lambda a: az.Image(a, "1d", "R", "signed_int32"):
        with pytest.raises(TypeError, match="masked"):
            use(holed)
