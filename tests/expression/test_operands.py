"""Expressions of files, of arrays with missing elements, of xarray's arrays and of Dask's."""

import dask
import dask.array as da
import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import anysize as az
from anysize import ops
from anysize.distribute.cluster import DaskArray
from anysize.expression import node
from anysize.io.zarr.store import ZarrStore
from anysize.launch.dispatch import recording
from anysize.runtime.scratch import Scratch

rng = np.random.default_rng(0)
COUNTS = rng.integers(1, 9, (4, 5), np.int16)
GONE = (rng.random((4, 5)) > 0.7) | (np.arange(5) == 2)


@pytest.fixture
def no_scratch(monkeypatch):
    monkeypatch.setattr(Scratch, "reserve", lambda *_: pytest.fail("a scratch file was used"))


def test_a_volume_is_standardised_in_three_passes(hardware, tmp_path, monkeypatch, no_scratch):
    values, decoded, decode = rng.random((48, 300, 300), np.float32), [], ZarrStore._decode
    az.save(tmp_path / "in.zarr", values, chunks=(4, 32, 32), compression="none")
    monkeypatch.setattr(
        ZarrStore, "_decode", lambda store, chunk: decoded.append(chunk) or decode(store, chunk)
    )
    with az.using(hardware, host_memory="8MiB"), az.open(tmp_path / "in.zarr") as a:
        az.save(tmp_path / "out.zarr", (a - (mean := a.mean())) / a.std())
        assert len(decoded) < 4 * len(set(decoded))
    with az.using(hardware):
        assert mean == az.asarray(values).mean()
    assert_allclose(az.open(tmp_path / "out.zarr"), (values - values.mean()) / values.std(), atol=1e-5)


def test_an_expression_goes_through_a_wide_filter_in_tiles(hardware, tmp_path, no_scratch):
    np.save(tmp_path / "in.npy", values := rng.random((1500, 1000), np.float32))
    with az.using(hardware, host_memory="4MiB"), az.create(tmp_path / "out.npy", like=values) as out:
        ops.correlate(np.exp(np.sin(az.open(tmp_path / "in.npy"))), np.ones((7, 7)), output=out)
    assert_allclose(out, ndimage.correlate(np.exp(np.sin(values)), np.ones((7, 7))), rtol=1e-5)


def test_borders_and_classes_of_an_expression_need_no_scratch(interpreter, tmp_path, monkeypatch):
    np.save(tmp_path / "in.npy", values := rng.random((2, 7, 9)))
    monkeypatch.setattr(node, "_MOST_KEPT_SHARE", 2**62)

    def program(a):
        first, second = a.astype(np.float32) * a[0, :1]
        return np.digitize(
            np.gradient(first + 1, axis=0) + np.pad(second.T, 1, "edge").T[2:, :-2], [0.1, 0.4]
        )

    with recording() as reports:
        assert_array_equal(program(az.open(tmp_path / "in.npy")), program(values))
    assert len(reports) == 1


def test_dask_arrays_are_computed_only_by_tasks(interpreter, tmp_path, monkeypatch):
    monkeypatch.setattr(DaskArray, "read", lambda *_: pytest.fail("a Dask array was read a tile at a time"))
    values = rng.normal(size=(9, 12))
    programs = [
        lambda a: np.exp(a)[2:, ::-2] - a[:-2, :6] * a[0, 1::2] + a.T[:6, 3],
        lambda a: (a - a.mean()) / a.std(0) + (a > 0).any(1, keepdims=True) + a.argmax(0),
        lambda a: abs((a * 1j)[1:] + np.roll(a, 1, 1)[1:]),
    ]
    with dask.config.set(scheduler="synchronous"):
        a = az.asarray(da.from_array(values, (5, 4)), copy=False)
        for program in programs:
            assert_allclose(program(a), program(values))
        assert float((a * a).sum()) == float((az.asarray(values) ** 2).sum())
        ops.correlate(np.exp(np.sin(a)), np.ones((7, 7)), output=(sums := np.empty(a.shape)))
        assert_allclose(sums, ndimage.correlate(np.exp(np.sin(values)), np.ones((7, 7))))
        for name in ("out.zarr", "out.npy"):
            az.save(tmp_path / name, programs[0](a))
            assert_allclose(az.open(tmp_path / name), programs[0](values))


def assigned(array, index, values):
    array[index] = values
    return array


def leaves_its_operand(a):
    first = a + 1
    assigned(first + 1, 0, 5)
    return first


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize(
    "program",
    [
        lambda a, _: assigned(a + 1, 0, 5),
        lambda a, _: assigned(a + 1, GONE, 5),
        lambda a, _: assigned(a + 1, [0], a[1]),
        lambda a, _: assigned(a.copy(), ~GONE, a[::-1][~GONE]),
        lambda a, _: leaves_its_operand(a),
        lambda a, _: (a * 1).__iadd__(a[::-1]),
        lambda a, _: a.copy().__imul__(a[::-1]),
        lambda a, module: module.median(a, 0) + module.average(a, 0, np.arange(1, 5)) + a.std(0),
    ],
)
def test_missing_elements_behave_as_masked_ones(interpreter, tmp_path, dtype, program):
    az.save(tmp_path / "a.tif", np.where(GONE, -1, COUNTS).astype(dtype), nodata=-1)
    expected = program(np.ma.array(COUNTS, dtype, mask=GONE, copy=True), np.ma)
    result = program(az.open(tmp_path / "a.tif"), np)
    assert_array_equal(result.valid, ~expected.mask)
    assert_allclose(result.filled(0), expected.filled(0), rtol=1e-6)


@pytest.mark.parametrize(
    "program",
    [
        lambda a: (a[0] - a[1]) / (a[0] + a[1]),
        lambda a: np.stack([a[2], a[0] * 2]),
        lambda a: a[[2, 0]],
        lambda a: a.std(0) + 1,
        lambda a: a.argmax(0).astype(np.uint8),
        lambda a: np.median(a, 0),
        lambda a: np.gradient(a[0], axis=1),
        lambda a: az.asarray(np.arange(30.0))[a[0]],
        lambda a: assigned(np.zeros_like(a[0]), a[0] > 4, 1),
    ],
)
def test_a_result_on_the_same_map_is_saved_as_a_geotiff(interpreter, tmp_path, program):
    bands, place = (
        np.stack([COUNTS, COUNTS[::-1], COUNTS * 2]),
        rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000),
    )
    options = {"width": 5, "height": 4, "count": 3, "dtype": "int16", "crs": "EPSG:32633", "transform": place}
    with rasterio.open(tmp_path / "in.tif", "w", "GTiff", interleave="band", **options) as file:
        file.write(bands)
    az.save(tmp_path / "out.tif", result := program(az.open(tmp_path / "in.tif")))
    with rasterio.open(tmp_path / "out.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, place)
        assert_array_equal(file.read().squeeze(), result)


def test_xarray_fills_keeps_and_writes(interpreter, tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    a = xr.DataArray(az.open(tmp_path / "a.npy"), dims=("y", "x"), name="a")
    kept = (a + xr.ones_like(a)).persist()
    kept.to_netcdf(tmp_path / "b.nc")
    assert type(kept.data) is az.Array
    assert_array_equal(xr.load_dataarray(tmp_path / "b.nc"), COUNTS + 1)
