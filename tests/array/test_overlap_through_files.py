"""Two ways to one file's elements behave as one array does."""

import contextlib
import mmap
import os

import dask
import dask.array as da
import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from kernels import double, numbers
from scipy import ndimage

import anysize as az

SHAPE = (70, 90)
VALUES = numbers(SHAPE, np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:.*[Cc]onsolidated")


@az.kernel
def shift(src, dst):
    y, x = az.index()
    dst[y, x] = src[y - 1, x - 1] + 1


def shifted(a):
    return np.roll(a, (1, 1), (0, 1)) + 1


def mapped(path, mode):
    return np.load(path, mmap_mode=mode)


def linked(link, path):
    link(path, other := path.with_name("link" + path.suffix))
    return other


def raw_map(path):
    with open(path, "rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.frombuffer(memory, np.float32, offset=len(memory) - VALUES.nbytes).reshape(SHAPE)


def npy(reader):
    def handles(folder, stack):
        np.save(path := folder / "a.npy", VALUES)
        return reader(path), mapped(path, "r+")

    return handles


def in_zarr(reader):
    def handles(folder, stack):
        data = xr.Dataset({"a": (("y", "x"), VALUES)})
        data.to_zarr(folder / "g.zarr", encoding={"a": {"chunks": (16, 32)}})
        return reader(folder / "g.zarr"), zarr.open_group(folder / "g.zarr", mode="r+")["a"]

    return handles


def hdf5(reader):
    def handles(folder, stack):
        file = stack.enter_context(h5py.File(folder / "a.h5", "w"))
        file["link"] = file.create_dataset("a", data=VALUES, chunks=(16, 32))
        layout = h5py.VirtualLayout(SHAPE, np.float32)
        layout[...] = h5py.VirtualSource(".", "a", SHAPE)
        file.create_virtual_dataset("virtual", layout)
        return reader(stack.enter_context(h5py.File(folder / "a.h5", "r+"))), file["a"]

    return handles


def netcdf(reader):
    def handles(folder, stack):
        xr.Dataset({"a": (("y", "x"), VALUES)}).to_netcdf(folder / "a.nc", format="NETCDF3_64BIT")
        written = stack.enter_context(netCDF4.Dataset(folder / "a.nc", "r+"))["a"]
        return stack.enter_context(reader(folder / "a.nc"))["a"], written

    return handles


def in_memory(reader):
    return lambda folder, stack: (reader(array := VALUES.copy()), array)


PAIRS = {
    "two maps": npy(lambda path: mapped(path, "r")),
    "a private map": npy(lambda path: mapped(path, "c")),
    "a plain view of a map": npy(lambda path: np.asarray(mapped(path, "r"))),
    "mmap": npy(raw_map),
    "a hard link": npy(lambda path: mapped(linked(os.link, path), "r")),
    "a symbolic link": npy(lambda path: mapped(linked(os.symlink, path), "r+")),
    "az.open and a map": npy(lambda path: az.open(linked(os.link, path))),
    "xarray over a map": npy(lambda path: xr.DataArray(mapped(path, "r"))),
    "two Zarr handles": in_zarr(lambda path: zarr.open_array(linked(os.symlink, path) / "a", mode="r")),
    "az.open and Zarr": in_zarr(lambda path: az.open(path / "a")),
    "az.open of a group": in_zarr(lambda path: az.open(path, "a")),
    "xarray and Zarr": in_zarr(lambda path: xr.open_zarr(path, chunks=None)["a"]),
    "two HDF5 handles": hdf5(lambda file: file["link"]),
    "az.open and HDF5": hdf5(lambda file: file.flush() or az.open(file.filename, "a")),
    "a virtual dataset": hdf5(lambda file: file["virtual"]),
    "two netCDF4 handles": netcdf(netCDF4.Dataset),
    "az.open and netCDF4": netcdf(lambda path: contextlib.nullcontext({"a": az.open(path)})),
    "xarray and netCDF4": netcdf(xr.open_dataset),
    "xarray in memory": in_memory(xr.DataArray),
}


@pytest.fixture(params=PAIRS)
def pair(request, tmp_path):
    with contextlib.ExitStack() as stack:
        yield PAIRS[request.param](tmp_path, stack)


@pytest.fixture(params=["whole", "tiled"])
def sized(request, hardware):
    tiled = hardware.limited(max_alloc=8192, staged=True)
    with az.using(*[tiled] * (request.param == "tiled"), host_memory="1MiB"):
        yield


def test_a_kernel_reads_the_elements_as_they_were(sized, pair):
    shift[SHAPE](VALUES.copy(), np.empty_like(VALUES))  # a plan for arrays that lie apart must not serve
    shift[SHAPE](*pair)
    np.testing.assert_array_equal(pair[1][...], shifted(VALUES))


def test_a_filter(sized, pair):
    az.ops.gaussian_filter(pair[0], 2, output=pair[1])
    np.testing.assert_allclose(pair[1][...], ndimage.gaussian_filter(VALUES, 2), rtol=1e-5)


def test_a_block_that_reads_early_and_writes_late(sized, pair):
    with az.fuse():
        between = az.temporary(SHAPE, np.float32)
        shift[SHAPE](pair[0], between)
        shift[SHAPE](between, pair[1])
    np.testing.assert_array_equal(pair[1][...], shifted(shifted(VALUES)))


@pytest.mark.parametrize("name", ["two maps", "two Zarr handles", "two HDF5 handles", "a virtual dataset"])
def test_a_block_that_reads_what_it_wrote(sized, tmp_path, name):
    first, out = numbers(SHAPE, np.float32, seed=1), np.empty_like(VALUES)
    with contextlib.ExitStack() as stack:
        read, written = PAIRS[name](tmp_path, stack)
        with az.fuse():
            shift[SHAPE](first, written)
            shift[SHAPE](read, out)
    np.testing.assert_array_equal(out, shifted(shifted(first)))


def test_an_opened_file_shows_what_a_launch_beside_it_wrote(sized, tmp_path):
    read, written = PAIRS["az.open and Zarr"](tmp_path, None)
    shift[SHAPE](read, written)
    with az.fuse():
        shift[SHAPE](read, between := az.temporary(SHAPE, np.float32))
        shift[SHAPE](between, written)
    np.testing.assert_array_equal(read, shifted(shifted(shifted(VALUES))))


def test_the_valid_elements_of_a_file_that_is_being_overwritten(sized, tmp_path):
    with az.create(path := tmp_path / "a.tif", like=VALUES, nodata=7) as file:
        file[...] = VALUES
    shift[SHAPE](az.open(path).valid, written := tifffile.memmap(path, mode="r+"))
    np.testing.assert_array_equal(written, shifted(VALUES != 7))


def test_a_file_larger_than_the_host_s_memory(tmp_path):
    values = numbers((600, 600), np.float32)
    np.save(path := tmp_path / "a.npy", values)
    with az.using(host_memory="1MiB"):
        az.ops.gaussian_filter(az.open(path), 2, output=mapped(path, "r+"))
    np.testing.assert_allclose(np.load(path), ndimage.gaussian_filter(values, 2), rtol=1e-5)


@pytest.mark.parametrize("offsets", [(0, 4), (8, 0), (5000, 9000), (9000, 5000)])
@pytest.mark.parametrize("dtype", [np.int32, np.int16])
def test_maps_at_other_offsets_and_of_other_types(opencl, tmp_path, offsets, dtype):
    n, before = 3000, numbers(6000)
    before.tofile(path := tmp_path / "raw")
    double[n](np.memmap(path, dtype, "r", offsets[0], n), np.memmap(path, np.int32, "r+", offsets[1], n))
    expected = before.copy()
    expected[offsets[1] // 4 :][:n] = 2 * np.frombuffer(before, dtype, n, offsets[0])
    np.testing.assert_array_equal(np.fromfile(path, np.int32), expected)


@az.kernel
def running_sum(src, dst):
    y = az.index()
    for x in range(1, src.shape[1]):
        dst[y, x] = src[y, x - 1] + src[y, x]


def test_an_item_sees_its_own_writes_or_is_refused(sized, pair):
    try:
        running_sum[SHAPE[0]](*pair)
    except az.KernelError as error:
        assert "overlapping parts" in str(error)
        np.testing.assert_array_equal(pair[1][...], VALUES)
    else:
        np.testing.assert_array_equal(pair[1][...], VALUES.cumsum(1))


def test_what_does_not_overlap_is_not_taken_to(tmp_path):
    np.save(path := tmp_path / "a.npy", VALUES)
    old, expected = mapped(path, "r"), np.zeros_like(VALUES)
    expected[:, 1:] = VALUES[:, 1:] + VALUES[:, :-1]
    running_sum[SHAPE[0]](old, private := mapped(path, "c"))
    np.save(tmp_path / "b.npy", np.zeros_like(VALUES))
    os.replace(tmp_path / "b.npy", path)
    running_sum[SHAPE[0]](old, mapped(path, "r+"))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"], file["b"] = VALUES, np.zeros_like(VALUES)
        running_sum[SHAPE[0]](file["a"], file["b"])
        for result in private, np.load(path), file["b"]:
            np.testing.assert_array_equal(result[:, 1:], expected[:, 1:])


def test_dask_over_the_output(sized, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = VALUES
        shift[SHAPE](da.from_array(file["a"], (16, 32)) + 0, file["a"])
        np.testing.assert_array_equal(file["a"], shifted(VALUES))
        with pytest.raises(az.KernelError, match="also an input"):
            az.ops.sobel(da.from_array(file["a"], (16, 32)), output=file["a"])


def test_a_task_that_opens_the_output_by_name(tmp_path):
    name = str(tmp_path / "a.zarr")
    out = zarr.create_array(name, data=VALUES)
    lazy = da.from_delayed(dask.delayed(lambda: zarr.open_array(name)[...])(), SHAPE, np.float32)
    with pytest.raises(az.KernelError, match="reads it"):
        shift[SHAPE](lazy, out)
