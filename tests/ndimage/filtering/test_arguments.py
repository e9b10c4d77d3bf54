"""The arguments of the filters that `anysize.ops` lacks, beside SciPy, on tiny arrays in the interpreter."""

import numpy as np
import pytest
import scipy.ndimage
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from anysize import ndimage, ops

pytestmark = pytest.mark.usefixtures("interpreter")

RING = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]])
CALLS = [
    ("correlate1d", {"weights": [1, -2.5, 3, 4], "axis": 0, "origin": -1, "mode": "mirror"}),
    ("correlate1d", {"weights": [-1, 0.5, 1], "mode": "constant", "cval": 2}),
    ("correlate1d", {"weights": [1j, 2, 1j]}),
    ("convolve1d", {"weights": [1, 2j, 3, 4], "origin": 1, "mode": "wrap"}),
    ("convolve1d", {"weights": [-1, 0, 1], "axis": -2}),
    ("gaussian_filter1d", {"sigma": 0.8, "axis": 0, "order": 1, "radius": 2}),
    ("uniform_filter1d", {"size": 4, "origin": -2, "mode": "nearest"}),
    ("prewitt", {"axis": 0, "mode": ["constant", "wrap"], "cval": 3}),
    ("laplace", {"mode": ["constant", "mirror"], "cval": 3}),
    ("laplace", {"axes": (-1,)}),
    ("laplace", {"axes": ()}),
    ("gaussian_laplace", {"sigma": (0.6, 0.9), "truncate": 2, "mode": ["wrap", "nearest"]}),
    ("gaussian_laplace", {"sigma": 0.6, "axes": 1}),
    ("gaussian_gradient_magnitude", {"sigma": 0.6, "radius": 1, "axes": (0,)}),
    ("generic_gradient_magnitude", {"derivative": scipy.ndimage.sobel, "mode": "constant", "cval": 1}),
    ("generic_laplace", {"derivative2": scipy.ndimage.prewitt}),
]
OF_REAL_NUMBERS = [
    ("minimum_filter1d", {"size": 3, "axis": 0, "origin": 1}),
    ("maximum_filter1d", {"size": 7, "mode": "constant", "cval": 20}),
    ("rank_filter", {"rank": 1, "footprint": RING, "origin": (1, 0)}),
    ("rank_filter", {"rank": -1, "size": 2, "mode": ["wrap", "nearest"]}),
    ("rank_filter", {"rank": -3, "size": 3, "axes": (0,)}),
    ("percentile_filter", {"percentile": -30, "size": (2, 3)}),
    ("percentile_filter", {"percentile": 100, "footprint": RING}),
]


def noise(shape, dtype=np.float64):
    real, imaginary = np.random.default_rng(0).uniform(-100, 100, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def check(name, array, **options):
    expected = getattr(scipy.ndimage, name)(array, **options)
    tolerance = 1e3 * np.finfo(expected.dtype).eps
    assert_allclose(getattr(ndimage, name)(array, **options), expected, 0, tolerance, strict=True)


def test_the_filters_of_ops_are_the_same_objects():
    shared = set(ops.__all__) & set(ndimage.filtering.__all__)
    assert len(shared) == 8 and all(getattr(ops, name) is getattr(ndimage, name) for name in shared)


@pytest.mark.parametrize(("name", "options"), CALLS + OF_REAL_NUMBERS)
def test_real(name, options):
    check(name, noise((3, 4)), **options)
    check(name, noise((0, 4), np.float32), **options)


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_complex(name, options):
    check(name, noise((2, 3), np.complex64), **options)


@pytest.mark.parametrize(("name", "options"), [CALLS[k] for k in (0, 4, 8, 11, 13)])
def test_an_integer_result_is_rounded_once_and_may_replace_the_input(name, options):
    image = noise((3, 4), np.int8)
    expected = getattr(scipy.ndimage, name)(image.astype(float), **options).round().clip(-128, 127)
    assert getattr(ndimage, name)(image, output=image, **options) is image
    assert_array_equal(image, expected)


@pytest.mark.parametrize(("name", "options"), [CALLS[k] for k in (1, 4, 7, 8, 11, 13)])
def test_a_derivative_is_missing_where_a_nan_would_reach(name, options):
    image = noise((4, 7))
    image[0, 1] = np.nan
    expected = np.ma.masked_invalid(getattr(scipy.ndimage, name)(image, **options))
    result = getattr(ndimage, name)(np.ma.masked_invalid(image), **options)
    assert_array_equal(result.mask, expected.mask)
    assert_allclose(result.compressed(), expected.compressed(), atol=1e-12)
    check(name, image, **options)


def test_axes_by_name():
    labelled = xr.DataArray(image := noise((3, 4)), dims=("y", "x"))
    result = ndimage.gaussian_laplace(labelled, {"x": 0.5}, axes="x", truncate=2)
    assert result.dims == ("y", "x")
    assert_allclose(result, scipy.ndimage.gaussian_laplace(image, 0.5, axes=1, truncate=2))
    assert_allclose(ndimage.uniform_filter1d(labelled, 2, "y"), scipy.ndimage.uniform_filter1d(image, 2, 0))


@pytest.mark.parametrize(
    "name", ["fourier_gaussian", "fourier_uniform", "fourier_shift", "fourier_ellipsoid"]
)
@pytest.mark.parametrize(
    ("shape", "dtype", "widths", "options"),
    [
        ((6,), np.int16, 2.5, {}),
        ((4, 5), np.complex64, (1.5, 0.25), {"n": 7, "axis": 0}),
        ((3, 9), np.float32, (-1, 30), {"n": 17, "output": np.complex128}),
        ((2, 1, 3), np.complex128, (0, 2, 1), {}),
        ((3, 0), np.float32, 1, {}),
    ],
)
def test_fourier(name, shape, dtype, widths, options):
    image = noise(shape, dtype)
    expected = getattr(scipy.ndimage, name)(image, widths, **options)
    result = getattr(ndimage, name)(image, widths, **options)
    assert_allclose(result, expected, 0, 1e4 * np.finfo(expected.dtype).eps, strict=True)


def test_the_transforms_of_disks_and_balls_are_accurate_at_every_radius():
    from scipy.special import j1, spherical_jn

    for size in (0.02, 15, 500):
        radii = np.arange(1, 40) * np.pi * size / 78
        disk, ball = (ndimage.fourier_ellipsoid(np.ones((1,) * k + (40,)), size, 78).ravel() for k in (1, 2))
        assert_allclose(disk[1:], 2 * j1(radii) / radii, 0, 1e-14)
        assert_allclose(ball[1:], 3 * spherical_jn(1, radii) / radii, 0, 1e-13)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("correlate1d", ([],), {}),
        ("correlate1d", ([[1, 2]],), {}),
        ("correlate1d", ([1, 2], 2), {}),
        ("convolve1d", ([1, 2],), {"origin": 1}),
        ("gaussian_filter1d", (0,), {}),
        ("gaussian_filter1d", (-1,), {}),
        ("uniform_filter1d", (0,), {}),
        ("uniform_filter1d", (2.5,), {}),
        ("minimum_filter1d", (1,), {"origin": 1}),
        ("maximum_filter1d", (3,), {"mode": ["wrap"]}),
        ("rank_filter", (4, 2), {}),
        ("rank_filter", (1.0, 2), {}),
        ("percentile_filter", (101, 2), {}),
        ("laplace", (), {"mode": ["wrap"]}),
        ("gaussian_laplace", (1,), {"size": 2}),
        ("fourier_gaussian", ((1, 2, 3),), {}),
        ("fourier_shift", (1,), {"output": np.float64}),
        ("fourier_uniform", (1,), {"output": np.int32}),
    ],
)
def test_bad_arguments_raise_what_scipy_raises(name, arguments, options):
    with pytest.raises(Exception) as expected:
        getattr(scipy.ndimage, name)(np.ones((2, 2)), *arguments, **options)
    with pytest.raises(expected.type):
        getattr(ndimage, name)(np.ones((2, 2)), *arguments, **options)
