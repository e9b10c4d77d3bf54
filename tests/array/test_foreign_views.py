"""Files and other libraries' arrays have NumPy's views, so kernels in either language stream them in any shape."""

from contextlib import ExitStack

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import anysize as az
from anysize import ops

SWAP = "__kernel void swap(__global uchar4 *a, __global uchar4 *b) { int i = get_global_id(0); b[i] = a[i].zyxw; }"
BYTES = "__kernel void third(__global char *a) { ((__global short *)a)[3 * get_global_id(0)] += 1; }"
PIXELS = np.random.default_rng(0).integers(0, 256, (37, 41, 4), np.uint8)


@pytest.fixture(params=["file", "hdf5", "zarr"])
def stored(request, tmp_path):
    files = ExitStack()

    def store(name, values):
        chunks = tuple(min(n, 10) for n in values.shape)
        if request.param == "hdf5":
            return h5py.File(tmp_path / name, "w").create_dataset("data", data=values, chunks=chunks)
        if request.param == "zarr":
            return zarr.create_array(tmp_path / name, data=values, chunks=chunks)
        array = files.enter_context(
            az.create(tmp_path / f"{name}.zarr", values.shape, values.dtype, chunks=chunks)
        )
        array[...] = values
        return array

    with files:
        yield store


def test_a_pointer_streams_an_array_of_any_rank(hardware, stored):
    source, target = stored("in", PIXELS), stored("out", np.zeros_like(PIXELS))
    with az.using(hardware.limited(max_alloc="2KiB")):
        assert az.opencl_kernel(SWAP, "swap")[37 * 41](source, target).tiles > 1
    assert_array_equal(np.asarray(target), PIXELS[..., [2, 1, 0, 3]])


def test_a_pointer_may_write_parts_of_elements(hardware, stored):
    expected = PIXELS.view(np.int32)[..., 0].copy()
    target = stored("out", expected)
    expected.reshape(-1).view(np.int16)[:3000:3] += 1
    with az.using(hardware.limited(max_alloc="1KiB")):
        az.opencl_kernel(BYTES, "third")[1000](target)
    assert_array_equal(np.asarray(target), expected)


@az.kernel
def conjugate_turned(a, b):
    y, x = az.index()
    b[x, y] = a[y, x].conjugate()


def test_complex_elements(hardware, stored):
    values = PIXELS[..., 0] + np.complex64(1j) * PIXELS[..., 1]
    target = stored("out", np.zeros_like(values.T))
    with az.using(hardware.limited(max_alloc="2KiB")):
        conjugate_turned[values.shape](stored("in", values), target)
    assert_array_equal(np.asarray(target), values.T.conj())


def test_a_file_s_views_compose_as_numpy_s_do(tmp_path):
    np.save(tmp_path / "pixels.npy", PIXELS)
    for view in (
        lambda a: a.view(np.uint32),
        lambda a: a.reshape(41, -1).T.reshape(-1)[5::7],
        lambda a: a.reshape(-1)[2:-2].view(np.uint16)[::-3],
    ):
        assert_array_equal(view(az.open(tmp_path / "pixels.npy")).numpy(), view(PIXELS))


def test_ops_that_broadcast_leave_a_lazy_xarray_unloaded(hardware, tmp_path):
    base = xr.DataArray(PIXELS[..., 0].astype(np.float32), {"y": np.arange(37)}, ("y", "x"))
    xr.Dataset({"base": base, "top": 2 * base.T}).to_netcdf(tmp_path / "pair.nc")
    with xr.open_dataset(tmp_path / "pair.nc") as opened, az.using(hardware):
        blend = ops.overlay(opened.base, opened.top, 0.5)
        assert not (opened.base.variable._in_memory or opened.top.variable._in_memory)
    xr.testing.assert_equal(blend, 1.5 * base)
