"""An op that is only a declaration and a kernel takes every kind of array."""

import inspect

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal

import anysize as az
from anysize import ops
from anysize.cli import main
from anysize.opkit import REDUCED, Command, Kind, Setting, like_input, op
from anysize.opkit.arrays import new_working

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)
CLIPPED = np.minimum(VALUES, 5)

pytestmark = pytest.mark.usefixtures("interpreter")


@op(
    "input",
    result=like_input(),
    missing="elementwise",
    command=Command("clip", Kind.RANK, Setting("high", 1.0, 0, 10**9)),
)
def clip(input, high=1.0, output=None):
    _clip[output.shape](input, high, output)


@az.kernel
def _clip(input, high, output):
    output[az.index()] = min(input[az.index()], high)


@op("a", "b", result=like_input(np.float64))
def rise(a, b, axis=0, output=None):
    """From each element of `a` to the next of `b`."""
    _rise[output.shape](a, b, *np.eye(2, dtype=int)[axis], output)


@az.kernel
def _rise(a, b, down, across, output):
    y, x = az.index()
    output[y, x] = az.at(b, (y + down, x + across), "wrap") - a[y, x]


@op("a", result=REDUCED)
def ends(a, axis=1):
    """The sum of the first and the last element of each row."""
    result = new_working(a, a.shape[:1], a.dtype)
    _ends[result.shape](a, result)
    return result


@az.kernel
def _ends(a, result):
    result[az.index()] = a[az.index(), 0] + a[az.index(), -1]


def test_an_op_that_makes_its_own_result():
    for array in (VALUES.tolist(), da.from_array(VALUES, 2), az.asarray(VALUES)):
        assert np.asarray(ends(array)).tolist() == [3, 11, 19]
    assert ends(xr.DataArray(VALUES, dims=("y", "x")), "x").dims == ("y",)


def test_arrays_of_every_kind(tmp_path):
    np.save(tmp_path / "in.npy", VALUES)
    dataset = h5py.File(tmp_path / "in.h5", "w").create_dataset("data", data=VALUES)
    for array in (VALUES, VALUES.tolist(), az.open(tmp_path / "in.npy"), dataset):
        result = clip(array, 5)
        assert type(result) is (az.Array if type(array) is az.Array else np.ndarray)
        assert np.array_equal(result, CLIPPED)
    assert_array_equal(clip(az.asarray(VALUES), 5).numpy(), CLIPPED)
    assert_array_equal(clip(da.from_array(VALUES, 2), 5).compute(), CLIPPED)
    assert_array_equal(rise(VALUES, da.from_array(VALUES, 2)).compute(), np.roll(VALUES, -1, 0) - VALUES)


def test_outputs(tmp_path):
    assert_array_equal(clip(VALUES, 5, np.float64), CLIPPED.astype(float), strict=True)
    for array in (VALUES, da.from_array(VALUES, 2)):
        with az.create(tmp_path / f"{type(array).__name__}.zarr", VALUES.shape, np.float32) as file:
            assert clip(array, 5, output=file) is file
            assert_array_equal(np.asarray(file), CLIPPED)


def test_labels_and_axes_by_name():
    cube = xr.DataArray(VALUES, {"x": list("abcd")}, ("y", "x"), "heat", {"units": "K"})
    xr.testing.assert_identical(rise(cube, cube.T, "x"), cube.copy(data=np.roll(VALUES, -1, 1) - VALUES))


def test_missing_elements():
    masked = np.ma.masked_equal(VALUES, 7)
    assert clip(masked, 5).tolist() == np.ma.minimum(masked, 5).tolist()
    assert clip(da.from_array(masked, 2, asarray=False), 5).compute().tolist() == clip(masked, 5).tolist()
    declared = xr.DataArray(VALUES, attrs={"_FillValue": 7})
    assert_array_equal(clip(declared, 5), np.where(VALUES == 7, 7, CLIPPED))
    with pytest.raises(az.Error, match="b has missing"):
        rise(VALUES, masked)


def test_the_line_that_exports_it_puts_it_in_the_command(monkeypatch, tmp_path):
    monkeypatch.setattr(ops, "clip", clip, raising=False)
    monkeypatch.setattr(ops, "__all__", [*ops.__all__, "clip"])
    tifffile.imwrite(source := tmp_path / "in.tif", VALUES, photometric="minisblack")
    arguments = ["filter", "--device", "python", "clip:high=5", str(source), str(tmp_path / "out.tif")]
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    assert_array_equal(tifffile.imread(tmp_path / "out.tif"), CLIPPED)


def test_mistakes_are_named():
    assert list(inspect.signature(clip).parameters) == ["input", "high", "output"]
    for call in (clip, lambda: clip(VALUES, low=1), lambda: clip(VALUES, 1, high=2)):
        with pytest.raises(TypeError, match=r"clip\(\)"):
            call()
    with pytest.raises(ValueError, match="b has the shape"):
        rise(VALUES, VALUES.T)
    with pytest.raises(TypeError, match="across a picture's channels"):
        op("input", result=like_input(), command=Command("edges", Kind.EDGES))(lambda input, output: None)
    with pytest.raises(TypeError, match="output"):
        op("input", result=like_input())(lambda input: None)
