"""What `az.create` does alike in every format."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from blurring import assert_blurred, noise
from numpy.testing import assert_array_equal

import anysize as az

VALUES = noise(5, 40, 50)
WITH_NODATA = ["a.nc", "a.h5", "a.zarr", "a.ome.zarr"]
NAMES = [*WITH_NODATA, "a.nii", "a.nii.gz", "a.mrc", "a.map.gz"]


@pytest.mark.parametrize("name", NAMES)
def test_values_spacing_and_zeros_come_back(name):
    axes = "xyz" if "nii" in name else "zyx"
    with az.create(name, VALUES.shape, np.float32, axes=axes, spacing=(0.3, 0.1, 2), units="µm") as out:
        out[1:4, ::2] = VALUES[1:4, ::2]
        assert_array_equal(out[:2, 0, 0], [0, VALUES[1, 0, 0]])
    expected = np.zeros_like(VALUES)
    expected[1:4, ::2] = VALUES[1:4, ::2]
    array = pickle.loads(pickle.dumps(az.open(name)))
    assert_array_equal(array, expected)
    unit, factor = ("Å", 1e4) if name in NAMES[-2:] else ("µm", 1)
    assert (array.axes, array.units, array.nodata) == (tuple(axes), (unit,) * 3, None)
    assert array.spacing == pytest.approx(np.multiply((0.3, 0.1, 2), factor), rel=1e-12)


@pytest.mark.parametrize("name", WITH_NODATA)
@pytest.mark.parametrize(("dtype", "nodata"), [("i2", -9999), ("u1", 0), ("f4", np.nan), ("f8", -1.5)])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_nodata_comes_back_and_what_is_not_written_is_zero(name, dtype, nodata, compression):
    chunks = None if compression == "none" else (8, 8)
    with az.create(
        name, (20, 30), dtype, axes="yx", nodata=nodata, chunks=chunks, compression=compression
    ) as out:
        out[3, 4] = 7
    assert_array_equal(out.nodata, nodata)
    assert np.asarray(out).sum() == 7


@pytest.mark.parametrize("name", ["a.nc", "a.h5", "a.zarr", "a.nii"])
@pytest.mark.parametrize("shape", [(7,), (1, 1), (2, 3, 1, 4, 5)])
def test_any_rank(name, shape):
    with az.create(name, shape, np.int32) as out:
        out[...] = noise(*shape, dtype=np.int32)
    assert_array_equal(az.open(name), noise(*shape, dtype=np.int32), strict=True)


@pytest.mark.parametrize("name", ["a.nc", "a.h5", "a.zarr"])
@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_a_scalar_or_no_elements(name, shape):
    with az.create(name, shape, np.int32) as out:
        out[...] = 5
    assert_array_equal(az.open(name), np.full(shape, 5, np.int32), strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_launch_replaces_its_own_input(name):
    with az.create(name, like=VALUES, axes="zyx") as source:
        source[...] = VALUES
    with az.using(az.device().limited(max_alloc=8192)), az.create(name, like=source) as out:
        az.ops.gaussian_filter(source, (0, 1, 1), output=out)
    assert_blurred(np.asarray(az.open(name)), VALUES)


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_leaves_nothing(name):
    with pytest.raises(KeyError), az.create(name, like=VALUES, axes="zyx") as out:
        out[0] = 1
        raise KeyError
    assert not list(Path().iterdir())
    with pytest.raises(az.Error, match="closed"):
        out[...] = 2


@pytest.mark.parametrize("name", [name for name in NAMES if "zarr" not in name])
def test_a_cut_file_is_an_error(name):
    with az.create(name, like=VALUES) as out:
        out[...] = VALUES
    out.close()
    Path(name).write_bytes(Path(name).read_bytes()[:-5])
    with pytest.raises(az.Error, match=r"cannot read .*truncated"):
        az.open(name)[0, 0, 0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.nc", {"dtype": np.complex64}, "NetCDF cannot hold complex64"),
        ("a.nii", {"dtype": bool}, "NIfTI cannot hold bool"),
        ("a.mrc", {"dtype": np.float64}, "Choose float32"),
        ("a.mrc", {"shape": 5}, "2 to 4 axes"),
        ("a.nii", {"nodata": 0}, "cannot declare no-data"),
        ("a.nii", {"compression": "gzip"}, r"\.nii\.gz"),
        ("a.h5", {"compression": "lzw"}, "Choose from: zlib"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(name, options, message):
    with pytest.raises(az.Error, match=message):
        az.create(name, like=VALUES, **options)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("source", ["a.nc", "a.h5", "a.ome.zarr", "a.nii", "a.mrc"])
@pytest.mark.parametrize("target", ["b.nc", "b.h5", "b.zarr", "b.ome.zarr", "b.nii.gz", "b.mrc", "b.ome.tif"])
def test_the_command_takes_a_volume_from_any_format_to_any_other(blur, source, target):
    order = "xyz" if source == "a.nii" else "zyx"
    sizes = {"z": 3.0, "y": 2.0, "x": 0.5}
    values = VALUES.T if source == "a.nii" else VALUES
    with az.create(source, like=values, axes=order, spacing=sizes, units="µm") as out:
        out[...] = values
    blur(source, target)
    result = az.open(target)
    result = result.transpose([result.axes.index(name) for name in "zyx"])
    assert_blurred(np.asarray(result), VALUES)
    factor = {"Å": 1e-4, "µm": 1}[result.units[0]]
    assert np.multiply(result.spacing, factor) == pytest.approx(list(sizes.values()))


@pytest.mark.parametrize(
    ("name", "extra"), [("a.nc", "netcdf"), ("a.h5", "hdf5"), ("a.nii", "nifti"), ("a.mrc", "mrc")]
)
def test_a_missing_library_names_its_extra(monkeypatch, name, extra):
    az.create(name, like=VALUES).close()
    for module in [each for each in sys.modules if each.startswith(f"anysize.io.{extra}")]:
        monkeypatch.delitem(sys.modules, module)
    for library in ("netCDF4", "h5py", "nibabel", "mrcfile"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(az.Error, match=rf"anysize\[{extra}\]"):
        az.open(name)
