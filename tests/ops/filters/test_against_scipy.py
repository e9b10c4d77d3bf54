"""Every option, on tiny arrays in the interpreter."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from anysize import ops
from anysize.ops.filters.network import selection_network

pytestmark = pytest.mark.usefixtures("interpreter")

PADDINGS = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
}
RING = np.array([[1, 1, 0, 1], [1, 0, 0, 1], [0, 1, 1, 1]])
WEIGHTS = RING * np.arange(-5.0, 7).reshape(3, 4) / 8
CALLS = [
    ("uniform_filter", {"size": (3, 4), "origin": (1, -2)}),
    ("gaussian_filter", {"sigma": (0.7, 1.1), "order": (0, 1), "radius": (None, 2)}),
    ("sobel", {"axis": 0}),
    ("correlate", {"weights": WEIGHTS, "origin": (1, -2)}),
    ("convolve", {"weights": WEIGHTS, "origin": (-1, 1)}),
    ("median_filter", {"size": (2, 3), "origin": (-1, 1)}),
    ("median_filter", {"footprint": RING}),
    ("minimum_filter", {"size": (5, 6), "origin": (2, 0)}),
    ("maximum_filter", {"size": (2, 3)}),
    ("minimum_filter", {"footprint": RING, "origin": (0, 1)}),
    ("maximum_filter", {"footprint": RING}),
]
each_call = pytest.mark.parametrize(("name", "options"), CALLS, ids=[name for name, _ in CALLS])


def noise(*shape):
    return np.random.default_rng(0).uniform(-100, 100, shape)


def check(name, array, **options):
    expected = getattr(ndimage, name)(array, **options)
    tolerance = 1e3 * np.finfo(expected.dtype).eps
    assert_allclose(getattr(ops, name)(array, **options), expected, tolerance, tolerance, strict=True)


@each_call
@pytest.mark.parametrize("mode", PADDINGS)
def test_modes(name, options, mode):
    check(name, noise(4, 5), mode=mode, cval=-3.5, **options)


@pytest.mark.parametrize(("name", "options"), CALLS[:3] + CALLS[5:9])
def test_edges_on_every_route(route, name, options):
    check(name, noise(7, 9), mode="constant", cval=-3.5, **options)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("uniform_filter", (4, 5), {"mode": ["grid-wrap", "grid-constant"], "cval": 2}),
        ("uniform_filter", (2, 3, 2, 3, 2), {"size": 2, "mode": "constant", "cval": 7}),
        ("uniform_filter", (4, 5, 3), {"size": np.array([4, 2]), "axes": (1, -3), "origin": [1, 0]}),
        ("uniform_filter", (4, 5), {"size": (0, 1)}),
        ("uniform_filter", (), {}),
        ("gaussian_filter", (5, 6), {"sigma": 1, "order": (2, 3), "mode": ["wrap", "grid-mirror"]}),
        ("gaussian_filter", (5, 6, 3), {"sigma": (1, 0.5, 0), "truncate": 2.5}),
        ("gaussian_filter", (5, 6), {"sigma": 1, "order": 1, "axes": (1, 0), "mode": "constant", "cval": 4}),
        ("gaussian_filter", (5,), {"sigma": 1, "radius": 0, "order": 2}),
        ("gaussian_filter", (5,), {"sigma": 1, "axes": ()}),
        ("gaussian_filter", (13, 19), {"sigma": 2, "radius": (1, 6), "mode": "constant", "cval": 9}),
        ("uniform_filter", (13, 19), {"size": (2, 3), "mode": "constant", "cval": 9}),
        ("sobel", (3, 4, 3), {"axis": 1, "mode": "constant", "cval": 5}),
        ("sobel", (3, 4, 2, 2), {"mode": ["wrap", "nearest", "constant", "mirror"]}),
        ("sobel", (5,), {}),
        ("correlate", (4, 2, 5), {"weights": WEIGHTS, "axes": (2, 0), "origin": (1, 0)}),
        ("correlate", (2, 2, 3, 2, 2), {"weights": noise(2, 1, 3, 1, 2)}),
        ("convolve", (4, 5), {"weights": WEIGHTS, "axes": (1, 0), "origin": (0, -2)}),
        ("convolve", (), {"weights": 3}),
        ("median_filter", (4, 2, 5), {"size": (3, 2), "axes": (2, 0)}),
        ("median_filter", (4, 5), {"size": (1, 2), "mode": ["wrap", "mirror"]}),
        ("median_filter", (4, 5), {"footprint": [[0, 0, 1]]}),
        ("median_filter", (9,), {"size": 4}),
        (
            "minimum_filter",
            (6, 2, 7),
            {"footprint": np.ones((6, 5)), "axes": (2, 0), "mode": ["wrap", "mirror"]},
        ),
        ("maximum_filter", (4, 5, 4), {"size": 4}),
        ("maximum_filter", (4, 2, 5), {"footprint": RING, "axes": (0, 2)}),
    ],
)
def test_options(route, name, shape, options):
    check(name, noise(*shape), **options)


@each_call
@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "i8", "u8"])
def test_integers_are_rounded_once_and_saturated(name, options, dtype):
    array = (abs(noise(4, 5)) > 50 if dtype == "?" else 2 * abs(noise(4, 5))).astype(dtype)
    options = {"mode": "constant", "cval": -1.25, **options}
    exact = getattr(ndimage, name)(array.astype(float), **options)
    limits = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    result = getattr(ops, name)(array, **options)
    assert result.dtype == array.dtype.newbyteorder("=")
    assert_allclose(result.astype(float), exact.clip(*limits), rtol=0, atol=0.5 + 1e-9)


@pytest.mark.parametrize("name", ["median_filter", "minimum_filter", "maximum_filter"])
@pytest.mark.parametrize("base", [np.int64(-(2**63)), np.uint64(2**64 - 101)])
def test_order_filters_keep_every_bit_of_large_integers(route, name, base):
    small = abs(noise(4, 5)).astype(base.dtype)
    assert_array_equal(getattr(ops, name)(base + small, 3), base + getattr(ndimage, name)(small, 3))


@each_call
def test_output_is_a_dtype_an_array_or_the_input(name, options):
    function, array = getattr(ops, name), noise(4, 5).round()
    expected = function(array, **options)
    assert_allclose(
        function(array.astype("i1"), output="f4", **options), expected.astype("f4"), atol=1e-4, strict=True
    )
    view = np.zeros((5, 8), ">f8").T[::-2]
    assert function(array, output=view, **options) is view
    assert function(array, output=array, **options) is array
    assert_array_equal(view, expected)
    assert_array_equal(array, expected)


@pytest.mark.parametrize("name", ["uniform_filter", "gaussian_filter", "minimum_filter"])
@pytest.mark.parametrize(("shape", "setting"), [((9,), 30), ((7, 9), 6), ((2, 3, 2), 4)])
def test_in_place_on_every_route(route, name, shape, setting):
    array, setting = noise(*shape), setting / 6 if name == "gaussian_filter" else setting
    expected = getattr(ops, name)(array, setting)
    assert_array_equal(getattr(ops, name)(array, setting, output=array), expected)


@pytest.mark.parametrize(("name", "options"), CALLS[:5])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_input(name, options, dtype):
    check(name, noise(4, 10).view(complex).astype(dtype), mode="constant", cval=2 - 3j, **options)


@pytest.mark.parametrize("name", ["correlate", "convolve"])
def test_complex_weights(name):
    weights = noise(2, 6).view(complex) / 100
    check(name, noise(4, 5).astype("f4"), weights=weights, mode="constant", cval=2)
    check(name, noise(4, 10).view(complex), weights=weights, mode="constant", cval=2 + 1j)
    with pytest.warns(UserWarning, match="promoting"):
        assert getattr(ops, name)(noise(4, 5), weights, np.float64).dtype == np.complex128


@each_call
def test_empty_input(name, options):
    assert getattr(ops, name)(np.zeros((3, 0)), **options).shape == (3, 0)


def test_float64_gaussian_has_scipys_bits(route):
    assert_array_equal(ops.gaussian_filter(noise(6, 7), 1.3), ndimage.gaussian_filter(noise(6, 7), 1.3))


@pytest.mark.parametrize("mode", PADDINGS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3)])
def test_windows_far_larger_than_the_array(mode, shape):
    array = noise(*shape)
    windows = sliding_window_view(np.pad(array, [(4, 4), (13, 13)], PADDINGS[mode]), (9, 27))
    assert_allclose(ops.uniform_filter(array, (9, 27), mode=mode), windows.mean((2, 3)))
    assert_allclose(ops.correlate(array, np.ones((9, 27)), mode=mode), windows.sum((2, 3)))
    assert_array_equal(ops.minimum_filter(array, (9, 27), mode=mode), windows.min((2, 3)))
    assert_array_equal(ops.median_filter(array, (9, 27), mode=mode), np.median(windows, (2, 3)))


@pytest.mark.parametrize(
    ("name", "options", "footprint"),
    [
        ("uniform_filter", {"size": (3, 4)}, np.ones((3, 4))),
        ("gaussian_filter", {"sigma": 1, "radius": 3}, np.ones((7, 7))),
        ("sobel", {}, np.ones((3, 3))),
        ("correlate", {"weights": WEIGHTS}, WEIGHTS),
        ("median_filter", {"footprint": RING}, RING),
        ("minimum_filter", {"footprint": RING}, RING),
        ("maximum_filter", {"size": (5, 6)}, np.ones((5, 6))),
    ],
)
def test_a_nan_spoils_exactly_its_own_windows(route, name, options, footprint):
    clean, array = noise(9, 11), noise(9, 11)
    array[4, 3] = np.nan
    spoilt = ndimage.maximum_filter(np.isnan(array), footprint=footprint)
    function = getattr(ops, name)
    assert_array_equal(function(array, **options), np.where(spoilt, np.nan, function(clean, **options)))


@pytest.mark.parametrize(("name", "setting"), [("uniform_filter", 5), ("gaussian_filter", 0.8)])
def test_huge_float32_values_do_not_overflow(route, name, setting):
    array = np.ones((6, 7), np.float32)
    array[:3] = np.finfo(np.float32).min * 0.99
    function = getattr(ops, name)
    assert_allclose(function(array, setting), function(array.astype(float), setting), rtol=1e-6)


def test_median_of_infinities_and_extremes(route):
    array = np.random.default_rng(0).choice([-np.inf, np.inf, 1.7e308, -1.7e308, 5e-324, 0, 1], (6, 7))
    assert_array_equal(ops.median_filter(array, 3), ndimage.median_filter(array, 3))


@pytest.mark.parametrize(
    "footprint", [np.ones((3, 3), bool), RING > 0, np.ones((5, 2), bool), np.ones((1, 13), bool)]
)
@pytest.mark.parametrize("stacked", [1, 2, 3])
def test_every_network_finds_every_rank(footprint, stacked):
    for rank in range(footprint.sum()):
        network = selection_network(footprint, 0, min(stacked, len(footprint)), range(rank, rank + 1))
        # A network that is right for all zeros and ones is right for any values.
        count = len(network.offsets)
        taps = list((np.arange(2**count) >> np.arange(count)[:, None] & 1).astype(bool))
        (exchanges, results, used), values = network.on_wires(), taps
        wires = taps + [None] * (used - count)
        for a, b, low, high in exchanges:
            wires[low], wires[high] = wires[a] & wires[b], wires[a] | wires[b]
        for minima, maxima, kept in network.layers():
            lows, highs = (
                [values[a] & values[b] for a, b in minima],
                [values[a] | values[b] for a, b in maxima],
            )
            values = lows + highs + [values[a] for a in kept]
        for window, wire in enumerate(results):
            zeros = sum(~tap for tap, bits in zip(taps, network.members, strict=True) if bits >> window & 1)
            assert_array_equal([wires[wire], values[window]], [zeros <= rank] * 2)


def test_size_beside_a_footprint_warns():
    with pytest.warns(UserWarning, match="ignoring size") as caught:
        result = ops.minimum_filter(noise(4, 5), 7, RING)
    assert caught[0].filename == __file__
    assert_array_equal(result, ndimage.minimum_filter(noise(4, 5), footprint=RING))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_filter", {"size": (3, 3, 3)}),
        ("uniform_filter", {"size": 4, "origin": (0, 2)}),
        ("uniform_filter", {"mode": ["wrap", "edge"]}),
        ("uniform_filter", {"axes": (0, -2)}),
        ("uniform_filter", {"axes": (1.5,)}),
        ("uniform_filter", {"axes": 2}),
        ("uniform_filter", {"cval": 1j}),
        ("uniform_filter", {"input": np.ones((4, 5), complex)}),
        ("uniform_filter", {"input": np.ones((5, 4))}),
        ("gaussian_filter", {"sigma": 1, "order": (0, -1)}),
        ("gaussian_filter", {"sigma": 1, "radius": (1, 1.5)}),
        ("gaussian_filter", {"sigma": 1, "truncate": -4}),
        ("sobel", {"axis": 2}),
        ("correlate", {"weights": [1, 2]}),
        ("correlate", {"weights": [[]]}),
        ("correlate", {"weights": WEIGHTS, "mode": ["wrap", "wrap"]}),
        ("correlate", {"weights": WEIGHTS * 1j}),
        ("convolve", {"weights": WEIGHTS, "origin": (0, 2)}),
        ("median_filter", {}),
        ("median_filter", {"size": 0}),
        ("median_filter", {"size": -1}),
        ("median_filter", {"size": 2.5}),
        ("median_filter", {"size": 3, "mode": ["wrap", "wrap"]}),
        ("median_filter", {"footprint": 0 * RING}),
        ("median_filter", {"size": 3, "input": np.ones((4, 5), complex)}),
        ("minimum_filter", {"footprint": 0 * RING}),
        ("minimum_filter", {"footprint": RING, "origin": 2}),
        ("maximum_filter", {"footprint": RING, "axes": 0}),
    ],
)
def test_bad_arguments_raise_as_in_scipy_and_leave_the_output(name, options):
    options, output = {"input": noise(4, 5), **options}, np.full((4, 5), 7.0)
    with pytest.raises((TypeError, ValueError, RuntimeError)) as theirs:
        getattr(ndimage, name)(output=output.copy(), **options)
    with pytest.raises(theirs.type):
        getattr(ops, name)(output=output, **options)
    assert (output == 7).all()


def test_a_window_with_too_many_taps_to_unroll(route):
    check("correlate", noise(2, 3), weights=noise(5, 11), mode="nearest")
