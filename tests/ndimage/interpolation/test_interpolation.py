import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage as scipy

import anysize as az
from anysize import ndimage
from anysize.launch.dispatch import recording

MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]


def noise(*shape, dtype="f8"):
    values = np.random.default_rng(0).uniform(0, 100, (2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def check(name, *args, atol=1e-11, **kwargs):
    ours, theirs = (getattr(module, name)(*args, **kwargs) for module in (ndimage, scipy))
    assert_allclose(ours, theirs, rtol=0, atol=atol, strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_each_order_and_mode_far_past_both_ends(interpreter, order, mode):
    places = np.r_[-45:66:1.5, 19, 19.5, 0.3, -0.2, 19.4][None]
    check("map_coordinates", noise(20), places, order=order, mode=mode, cval=7)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("length", [1, 2, 3])
def test_ties_and_short_axes(interpreter, length, mode):
    for order in (0, 1):
        check("map_coordinates", noise(length), [np.r_[-8:9:0.5]], order=order, mode=mode, cval=7)


@pytest.mark.parametrize("mode", ["mirror", "reflect", "grid-wrap"])
def test_the_spline_passes_through_the_elements_of_a_short_axis(interpreter, mode):
    assert_allclose(ndimage.map_coordinates(noise(3), [[0, 1, 2]], order=5, mode=mode), noise(3), atol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4", "c8", "c16", ">f8"])
def test_types(interpreter, dtype):
    atol = 1e-4 if dtype in ("f4", "c8") else 1e-11
    check("zoom", noise(3, 4, dtype=dtype), (5 / 3, 2.5), order=1, atol=atol)
    check("shift", noise(5, dtype=dtype), 0.3, mode="grid-constant", cval=9, atol=atol)


def test_integers_round_away_from_zero_and_saturate(interpreter):
    check("shift", np.array([-3.0, -2, 2, 3, 900, -2000]), -0.5, np.int8, order=1, cval=2.5)


def test_order_0_keeps_every_digit_of_a_label(interpreter):
    labels = np.array([2**62 + 1, 3])
    assert_array_equal(ndimage.zoom(labels, 2, order=0), labels.repeat(2))


def test_other_ranks_and_planes(interpreter):
    check("rotate", noise(3, 2, 4), -40, axes=(2, 0), order=2, prefilter=False)
    check("affine_transform", noise(2, 3, 2, 3), noise(4, 2) / 100, 0.1, (2, 2), prefilter=False)
    check("affine_transform", noise(3, 4), [[1, 0, 0], [0.2, 0.5, 0.1], [0, 0, 1]], order=1)
    check("zoom", noise(3, 4, 3), (2, 0.5, 1), order=1, mode="grid-wrap", grid_mode=True)


@pytest.mark.parametrize("cval", [0, 7])
def test_a_volume_is_zoomed_one_axis_at_a_time_unless_cval_would_be_rounded(interpreter, cval):
    options = {"order": 2, "cval": cval, "prefilter": False}
    check("affine_transform", noise(3, 4, 2), (0.7, 1.2, 0.5), -0.1, (4, 3, 3), **options)
    assert ndimage.shift(noise(2, 3, 3), 0.3, **options)[0, 1, 1] == cval


def test_an_axis_that_does_not_move_mixes_nothing(interpreter):
    picture = noise(4, 2)
    picture[:, 1] = np.nan
    assert_allclose(ndimage.zoom(picture, (2, 1))[:, 0], scipy.zoom(picture[:, 0], 2))


def test_coordinates_that_name_no_place(interpreter):
    places = [[np.nan, np.inf, -np.inf, 1e300]]
    assert ndimage.map_coordinates(noise(4), places, order=1, mode="wrap", cval=7).tolist() == [7] * 4
    assert ndimage.map_coordinates([1.0, 2], places, order=1, mode="nearest", cval=7).tolist() == [7, 2, 1, 2]


def test_empty_arrays(interpreter):
    assert ndimage.zoom(np.ones((0, 3)), 2).shape == (0, 6)
    assert ndimage.affine_transform(np.ones(0), [1], output_shape=(2,), mode="wrap", cval=7).tolist() == [
        7,
        7,
    ]


def test_in_place(interpreter):
    values = noise(6)
    assert ndimage.shift(values, 1.5, values, order=1) is values
    assert_array_equal(values, scipy.shift(noise(6), 1.5, order=1))


def test_a_callback_takes_arrays_and_keywords(interpreter):
    def displaced(p, field, gain=1.0, bias=0.0):
        return (p[0] + gain * field[p[0]] + bias,)

    extras = {"extra_arguments": (noise(6) / 100,), "extra_keywords": {"bias": -0.25}}
    check("geometric_transform", noise(6), displaced, order=1, **extras)


def test_missing_elements(interpreter):
    values = np.ma.masked_array(noise(50), np.arange(50) == 2)
    assert np.flatnonzero(ndimage.shift(values, 1, order=1).mask).tolist() == [3]
    result = ndimage.shift(values, 0.5)
    assert np.flatnonzero(result.mask).tolist() == [2, 3]
    assert_allclose(result[4:20], scipy.shift(values.data, 0.5, order=1)[4:20])
    assert_allclose(result[35:], scipy.shift(values.data, 0.5)[35:])


def test_an_xarray_keeps_the_coordinates_that_still_hold(interpreter):
    picture = xr.DataArray(noise(2, 3), {"y": [5, 6], "x": [1, 2, 3]})
    result = ndimage.zoom(picture, (1, 2), order=0)
    assert (result.dims, list(result.coords)) == (("y", "x"), ["y"])


@pytest.mark.parametrize(
    ("error", "name", "args", "kwargs"),
    [
        (RuntimeError, "shift", [1], {"order": 6}),
        (RuntimeError, "shift", [1], {"mode": "edge"}),
        (RuntimeError, "shift", [(1, 2, 3)], {}),
        (RuntimeError, "zoom", [2], {"output": np.empty((3, 3))}),
        (ValueError, "zoom", [-1], {}),
        (RuntimeError, "spline_filter", [1], {}),
        (RuntimeError, "map_coordinates", [[[0]]], {}),
        (TypeError, "map_coordinates", [[[0j], [0j]]], {}),
        (RuntimeError, "affine_transform", [np.eye(4)], {}),
        (ValueError, "affine_transform", [np.ones((3, 3))], {}),
        (ValueError, "rotate", [10, (0, 2)], {}),
    ],
)
def test_bad_arguments_raise_what_scipy_raises(error, name, args, kwargs):
    for module in (ndimage, scipy):
        with pytest.raises(error):
            getattr(module, name)(np.ones((3, 3)), *args, **kwargs)


@pytest.mark.parametrize(
    ("mode", "order", "dtype"),
    [("constant", 1, "u1"), ("reflect", 0, "i4"), ("wrap", 1, "f8"), ("grid-wrap", 3, "f8")],
)
def test_an_affine_map_is_tiled_by_its_footprint(hardware, mode, order, dtype):
    """Several copies of the array away, and across the seams between them."""
    picture, matrix = noise(90, 110, dtype=dtype), [[0.9, 0.3], [-0.3, 0.9]]
    offset = (-9.5, 20) if mode == "constant" else (-400.5, 530)
    options = {"order": order, "mode": mode, "prefilter": False}
    with az.using(hardware):
        whole = ndimage.affine_transform(picture, matrix, offset, **options)
    with az.using(hardware.limited(max_alloc=4096)), recording() as reports:
        assert_array_equal(ndimage.affine_transform(picture, matrix, offset, **options), whole)
    assert [report.strategy for report in reports] == ["tiled"]
    assert reports[0].tiles < 400
    expected = scipy.affine_transform(picture, matrix, offset, **options)
    assert_allclose(whole, expected, rtol=0, atol=1e-10)


def test_a_volume_at_random_places(hardware):
    volume, places = noise(14, 15, 16, dtype="f4"), noise(3, 200) / 5 - 2
    with az.using(hardware):
        whole = ndimage.map_coordinates(volume, places, order=2, mode="mirror")
    with az.using(hardware.limited(max_alloc=8192)):
        assert_array_equal(ndimage.map_coordinates(volume, places, order=2, mode="mirror"), whole)
    assert_allclose(whole, scipy.map_coordinates(volume, places, order=2, mode="mirror"), atol=1e-3)
