"""Axes by name, beside SciPy on the same axes by number."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from anysize import ops

VALUES = np.random.default_rng(0).random((2, 6, 7))
CUBE = xr.DataArray(VALUES, dims=("t", "y", "x"))
WINDOW = np.array([[1, 0], [1, 1], [0, 1]])


@pytest.mark.parametrize(
    ("name", "by_name", "by_number"),
    [
        ("median_filter", {"size": (5, 1), "axes": ("x", "y")}, {"size": (1, 1, 5)}),
        ("median_filter", {"size": {"x": 3, "y": 2}, "mode": "wrap"}, {"size": (1, 2, 3), "mode": "wrap"}),
        (
            "median_filter",
            {"size": (3, 2, 1), "origin": (1, 0, 0), "axes": ["x", "y", "t"]},
            {"size": (1, 2, 3), "origin": (0, 0, 1)},
        ),
        ("minimum_filter", {"footprint": WINDOW, "axes": ("x", "y")}, {"footprint": WINDOW.T[None]}),
        (
            "maximum_filter",
            {"size": (3, 2), "mode": ("wrap", "mirror"), "axes": ("x", 1)},
            {"size": (1, 2, 3), "mode": ("wrap", "mirror", "wrap")},
        ),
        (
            "convolve",
            {"weights": WINDOW, "origin": {"x": 1}, "axes": ("x", "t")},
            {"weights": WINDOW.T[:, None], "origin": (0, 0, 1)},
        ),
        ("uniform_filter", {"size": {"y": 4}}, {"size": (1, 4, 1)}),
        (
            "gaussian_filter",
            {"sigma": (0.5, 1), "order": {"y": 1}, "axes": ("x", "y")},
            {"sigma": (0, 1, 0.5), "order": (0, 1, 0)},
        ),
        ("sobel", {"axis": "y", "mode": {"x": "wrap"}}, {"axis": 1, "mode": ("reflect", "reflect", "wrap")}),
    ],
)
def test_values_pair_with_the_names(interpreter, name, by_name, by_number):
    expected = getattr(ndimage, name)(VALUES, **by_number)
    np.testing.assert_allclose(getattr(ops, name)(CUBE, **by_name), expected, atol=1e-14)


def test_a_median_along_x(opencl):
    result = ops.median_filter(CUBE, size=(5, 1), axes=("x", "y"))
    np.testing.assert_array_equal(result, ndimage.median_filter(VALUES, (1, 1, 5)))


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (CUBE, {"axes": "z"}, "no axis 'z': its axes are"),
        (CUBE, {"size": {"x": 3}, "axes": "y"}, "among the axes"),
        (VALUES, {"axes": "x"}, "names no axis"),
        (VALUES, {"size": {"x": 3}}, "names none"),
    ],
)
def test_bad_names(array, options, message):
    with pytest.raises(ValueError, match=message):
        ops.uniform_filter(array, **options)
