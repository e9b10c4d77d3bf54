"""The filters that compile a function of the user's, beside SciPy, which calls it."""

from functools import partial

import numpy as np
import pytest
import scipy.ndimage
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az
from anysize import ndimage
from anysize.ndimage.filtering import line_callbacks

pytestmark = pytest.mark.usefixtures("interpreter")

IMAGE = np.random.default_rng(0).uniform(0, 100, (3, 4))
RING = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]])
RAMP = np.arange(6.0)


def check(name, image, *arguments, **options):
    expected = getattr(scipy.ndimage, name)(image, *arguments, **options)
    assert_allclose(getattr(ndimage, name)(image, *arguments, **options), expected, 1e-6, strict=True)


def count_above(window, level, scale=1):
    count = 0
    for value in window:
        if value > level:
            count += 1
    return count * scale


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (np.mean, {"mode": "constant", "cval": 3.5, "origin": (1, -1)}),
        (np.std, {"extra_keywords": {"ddof": 1}}),
        (np.percentile, {"extra_arguments": (30,), "mode": "wrap"}),
        (partial(np.quantile, q=0.2), {}),
        (max, {"mode": "mirror"}),
        (lambda w: w.max() - w.min(), {}),
        (lambda w: (w * RAMP).sum() / 15, {}),
        (lambda w, k: np.dot(w, k), {"extra_arguments": ([0, 1, 0, 0, 0.5, 0],)}),
        (lambda w: w[w >= w[2]].mean(), {}),
        (count_above, {"extra_arguments": (50,), "extra_keywords": {"scale": 2}}),
    ],
)
def test_generic_filter(function, options):
    check("generic_filter", IMAGE.astype(np.uint8), function, footprint=RING, **options)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (IMAGE, {"size": 5, "axes": 0}),
        (IMAGE[0], {"size": 2}),
        (IMAGE[:0], {"size": 3}),
        (IMAGE[0, 0], {"size": 3}),
    ],
)
def test_generic_filter_of_other_shapes(image, options):
    check("generic_filter", image, np.sum, **options)


@pytest.fixture(autouse=True)
def short_private_lines(monkeypatch):
    monkeypatch.setattr(line_callbacks, "_ROOM_STEP", 4)


def by_slices(line, results, weight):
    results[...] = line[:-2] + weight * line[1:-1] - line[2:]


def by_a_loop(line, results, weight):
    for k in range(len(results)):
        results[k] = line[k : k + 3].sum() + (weight * results[k - 1] if k else 0)


@pytest.mark.parametrize("function", [by_slices, by_a_loop])
@pytest.mark.parametrize(
    ("image", "options"),
    [
        (IMAGE, {"axis": 0, "origin": -1}),
        (IMAGE[0].astype(np.int16), {"mode": "constant", "cval": 7}),
        (IMAGE.reshape(2, 3, 2), {"axis": 1, "mode": "wrap"}),
        (IMAGE.reshape(2, 2, 3), {"origin": 1}),
        (IMAGE[:0], {}),
    ],
)
def test_generic_filter1d(function, image, options):
    check("generic_filter1d", image, function, 3, extra_arguments=(0.5,), **options)


@pytest.mark.parametrize(
    ("image", "function", "options"),
    [
        (IMAGE.astype(np.uint8), np.sum, {"size": (2, 3), "mode": "constant", "cval": 7, "origin": (0, 1)}),
        (IMAGE.astype(np.float32), np.median, {"footprint": RING}),
        (IMAGE.astype(np.float16), lambda w, **kw: np.max(w, **kw), {"size": 2}),
        (IMAGE * 1j, np.mean, {"size": 2, "axes": 0}),
        (IMAGE > 70, np.any, {"size": 2, "mode": "valid"}),
        (IMAGE, lambda w, axis: w[..., 2, 0] - w.mean(axis=axis), {"size": (3, 2), "axes": (1, 0)}),
        (IMAGE, np.argmax, {"footprint": RING[:2], "axes": (1, 0), "mode": "valid"}),
        (IMAGE[0, 0], np.mean, {"size": ()}),
    ],
)
def test_vectorized_filter(image, function, options):
    check("vectorized_filter", image, function, **options)


def test_a_missing_element_is_nan_and_spoils_the_results_that_are_nan():
    holes = np.ma.masked_equal([1, 2, -9, 4, 6, 8], -9)
    assert ndimage.generic_filter(holes, np.nanmax, 3).tolist() == [2, 2, None, 6, 8, 8]
    assert ndimage.generic_filter(holes, np.max, 3).tolist() == [2, None, None, None, 8, 8]
    assert ndimage.vectorized_filter(holes, np.nanmean, size=3, mode="valid").tolist() == [1.5, None, 5, 6]
    assert ndimage.generic_filter1d(holes, by_slices, 3, extra_arguments=(0,)).tolist() == [
        -1,
        None,
        None,
        None,
        -4,
        -2,
    ]


def test_axes_by_name_and_the_input_as_the_output():
    labelled = xr.DataArray(IMAGE, dims=("y", "x"), coords={"y": [1, 2, 3], "x": [1, 2, 3, 4]})
    result = ndimage.vectorized_filter(labelled, np.max, size=2, axes="x", mode="valid")
    assert result.dims == ("y", "x") and list(result.coords) == ["y"]
    assert_array_equal(result, np.maximum(IMAGE[:, 1:], IMAGE[:, :-1]))
    image = IMAGE.copy()
    ndimage.generic_filter(image, np.max, 3, output=image)
    assert_array_equal(image, scipy.ndimage.maximum_filter(IMAGE, 3))


def test_a_function_that_cannot_be_compiled_is_refused_before_the_output_is_touched():
    seen, output = [], np.zeros_like(IMAGE)
    with pytest.raises(az.KernelError, match="append"):
        ndimage.generic_filter(IMAGE, lambda w: seen.append(w) or 1, 3, output=output)
    with pytest.raises(RuntimeError, match="give a Python function"):
        ndimage.generic_filter(IMAGE, "mean", 3, output=output)
    assert not seen and not output.any()
