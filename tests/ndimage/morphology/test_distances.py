from functools import partial

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import ndimage as scipy_ndimage

import anysize as az
from anysize import ndimage

LOPSIDED = np.array([[0, 0, 1], [1, 1, 0], [0, 0, 0]], bool)
TRANSFORMS = [
    ("edt", None),
    ("edt", 0.5),
    ("cdt", "taxicab"),
    ("cdt", "chessboard"),
    ("bf", "euclidean"),
    ("bf", "taxicab"),
    ("bf", "chessboard"),
]


def check(name, *args, **kwargs):
    ours, theirs = (
        getattr(module, f"distance_transform_{name}")(*args, **kwargs) for module in (ndimage, scipy_ndimage)
    )
    for result, expected in zip(*(x if isinstance(x, tuple) else (x,) for x in (ours, theirs)), strict=True):
        assert_array_equal(result, expected, strict=True)


def sparse(shape, zeros):
    array = np.ones(shape, bool)
    array.flat[np.random.default_rng(0).choice(array.size, zeros, replace=False)] = False
    return array


@pytest.mark.parametrize(("name", "setting"), TRANSFORMS)
def test_distances_and_ties_are_scipys(interpreter, name, setting):
    for shape, zeros in (((21,), 4), ((9, 8), 5), ((4, 5, 4), 5), ((2, 3, 2), 0), ((1, 1), 1), ((0, 2), 0)):
        check(name, sparse(shape, zeros), setting, return_indices=True)
    check(name, sparse((2, 3, 2), 0), setting)


def test_five_axes_and_none(interpreter):
    check("edt", sparse((2, 3, 2, 2, 3), 3).T, (1, 2, 0.5, 3, 1.5), return_indices=True)
    check("edt", False)
    check("edt", [np.nan, 0, 1j, 2])


def test_lines_of_three_levels(hardware):
    with az.using(hardware):
        for zeros in (1, 40, 9000):
            check("edt", sparse((20, 1100), zeros), return_indices=True)


def test_a_line_that_is_longer_than_memory(hardware, tmp_path):
    np.save(tmp_path / "line.npy", line := sparse(100_003, 7))
    with az.using(hardware, host_memory="64KiB"):
        distances = ndimage.distance_transform_edt(az.open(tmp_path / "line.npy"))
        assert_array_equal(distances.numpy(), scipy_ndimage.distance_transform_edt(line))


def test_sampling(hardware):
    with az.using(hardware):
        check("edt", sparse((45, 100), 12), (0.7, 0.3))


def test_a_gpus_words_and_spans(as_gpu, monkeypatch):
    monkeypatch.setattr("anysize.ndimage.morphology.line_search._LEAST_ITEMS", 1)
    with az.using(as_gpu):
        check("edt", sparse((70, 61), 9))


def test_a_chamfer_in_tiles(hardware):
    with az.using(hardware.limited(max_alloc=4096, staged=True)):
        check("cdt", sparse((20, 50), 40), LOPSIDED, return_distances=False, return_indices=True)


def test_a_metric_of_any_type(interpreter):
    image, diagonal = sparse((5, 6), 4), np.eye(3, dtype=bool)
    expected = scipy_ndimage.distance_transform_cdt(image, diagonal)
    assert (expected == -1).any()
    assert_array_equal(ndimage.distance_transform_cdt(image, diagonal * 1.0), expected, strict=True)


@pytest.mark.parametrize("given", [np.asarray, partial(da.from_array, chunks=3)], ids=["numpy", "dask"])
def test_filling_files(interpreter, tmp_path, given):
    image = sparse((5, 6), 3)
    with (
        az.create(tmp_path / "distances.zarr", (5, 6), np.float64) as distances,
        az.create(tmp_path / "indices.zarr", (2, 5, 6), np.int32) as indices,
    ):
        assert ndimage.distance_transform_edt(given(image), None, True, True, distances, indices) is None
    expected = scipy_ndimage.distance_transform_edt(image, return_indices=True)
    for name, wanted in zip(("distances", "indices"), expected, strict=True):
        assert_array_equal(np.asarray(az.open(tmp_path / f"{name}.zarr")), wanted)


def test_filling_the_input_itself(interpreter):
    image = np.array([1.0, 1, 0, 1])
    indices = ndimage.distance_transform_edt(image, return_indices=True, distances=image)
    assert image.tolist() == [2, 1, 0, 1] and indices.tolist() == [[2, 2, 2, 2]]


def test_a_missing_element_is_no_zero(interpreter):
    image = np.ma.masked_array([0, 1, 0, 1], [0, 0, 1, 0])
    for transform in (ndimage.distance_transform_edt, ndimage.distance_transform_cdt):
        distances, indices = transform(image, return_indices=True)
        assert distances.tolist() == transform(image).tolist() == [0, 1, None, 3]
        assert indices.tolist() == [[0, 0, 0, 0]]


def test_distances_keep_an_xarrays_labels(interpreter):
    image = xr.DataArray([1, 1, 0], {"x": [5, 6, 7]})
    distances, _ = ndimage.distance_transform_edt(image, return_indices=True)
    xr.testing.assert_identical(distances, image.copy(data=[2.0, 1, 0]))


@pytest.mark.parametrize("name", ["edt", "cdt", "bf"])
@pytest.mark.parametrize(
    "bad",
    [
        {"return_distances": False},
        {"indices": np.ones((2, 3, 3), np.int32)},
        {"indices": np.ones((2, 3, 3), np.int64), "return_indices": True},
        {"distances": np.ones((3, 3), np.float32)},
        {"distances": np.ones(3)},
        {"sampling": (1, 2, 3)},
        {"metric": "crow"},
    ],
    ids=",".join,
)
def test_bad_arguments_raise_what_scipy_raises(name, bad):
    with pytest.raises(Exception) as theirs:
        getattr(scipy_ndimage, f"distance_transform_{name}")(np.eye(3), **bad)
    with pytest.raises(theirs.type):
        getattr(ndimage, f"distance_transform_{name}")(np.eye(3), **bad)
