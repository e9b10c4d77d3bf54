"""Filters of arrays with missing elements, beside windows that NumPy works out one by one."""

from itertools import cycle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import anysize as az
from anysize import ops
from anysize.opkit.missing import Incomplete
from anysize.ops.filters import ranks

PADDING = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
}
RING = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 1]], bool)
WEIGHTS = np.array([[0, 1.0, 0], [2, -4, 1], [0, 1, 3]])


def holed(shape, dtype=np.float64, share=0.3):
    """What lies under the mask would spoil any result that it reached."""
    random = np.random.default_rng(1)
    missing = random.random(shape) < share
    values = random.uniform(1, 100, shape).astype(dtype)
    values[missing] = np.nan if values.dtype.kind in "fc" else 127
    return np.ma.MaskedArray(values, missing)


def by_window(function, array, window, mode="reflect", cval=0):
    """`function` of the valid values of each window, and of their weights."""
    widths = [(n // 2, (n - 1) // 2) for n in window.shape]
    values, valid = (
        sliding_window_view(
            np.pad(part, widths, PADDING[mode], **({"constant_values": fill} if mode == "constant" else {})),
            window.shape,
        )
        for part, fill in ((array.data.astype(float), cval), (~array.mask, True))
    )
    result = np.ma.masked_all(array.shape)
    for p in zip(*np.nonzero(~array.mask), strict=True):
        if (taken := valid[p] & (window != 0)).any():
            result[p] = function(values[p][taken], window[taken])
    return result


def mean(values, weights):
    return np.average(values, weights=weights)


def median(values, _):
    return np.sort(values)[len(values) // 2]


def bell(sigma, radius):
    line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(line, line)


def assert_same(result, expected, tolerance=1e-12):
    assert isinstance(result, np.ma.MaskedArray)
    np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    np.testing.assert_allclose(result.compressed(), expected.compressed(), tolerance, tolerance)


USING_THE_VALID = {
    "box": (lambda a, **k: ops.uniform_filter(a, (4, 3), **k), mean, np.ones((4, 3))),
    "gaussian": (lambda a, **k: ops.gaussian_filter(a, 1.5, radius=2, **k), mean, bell(1.5, 2)),
    "wide gaussian": (lambda a, **k: ops.gaussian_filter(a, 2, radius=4, **k), mean, bell(2, 4)),
    "median": (lambda a, **k: ops.median_filter(a, 3, **k), median, np.ones((3, 3))),
    "even median": (lambda a, **k: ops.median_filter(a, (2, 3), **k), median, np.ones((2, 3))),
    "ring median": (lambda a, **k: ops.median_filter(a, footprint=RING, **k), median, RING),
    "minimum": (lambda a, **k: ops.minimum_filter(a, 3, **k), lambda v, _: v.min(), np.ones((3, 3))),
    "wide maximum": (lambda a, **k: ops.maximum_filter(a, 6, **k), lambda v, _: v.max(), np.ones((6, 6))),
    "ring maximum": (lambda a, **k: ops.maximum_filter(a, footprint=RING, **k), lambda v, _: v.max(), RING),
}
NEEDING_ALL = {
    "sobel": (ops.sobel, np.ones((3, 3))),
    "magnitude": (ops.sobel_magnitude, np.ones((3, 3))),
    "derivative": (lambda a, **k: ops.gaussian_filter(a, 1, (0, 1), radius=(1, 2), **k), np.ones((3, 5))),
    "correlate": (lambda a, **k: ops.correlate(a, WEIGHTS, **k), WEIGHTS != 0),
    "convolve": (lambda a, **k: ops.convolve(a, WEIGHTS, **k), WEIGHTS[::-1, ::-1] != 0),
}
FILTERS = {name: row[0] for name, row in (USING_THE_VALID | NEEDING_ALL).items()}


def test_a_box_is_the_mean_of_the_valid_elements(opencl):
    result = ops.uniform_filter(np.ma.masked_equal([1.0, -9, 3, 5], -9), 3)
    assert result.tolist() == [1, None, 4, 13 / 3] and result.fill_value == -9


@pytest.mark.parametrize(("name", "mode"), list(zip(USING_THE_VALID, cycle(["constant", "reflect"]))))
def test_filters_that_use_the_valid_elements(route, name, mode):
    run, function, window = USING_THE_VALID[name]
    array = holed((7, 9), share=0.45)
    assert_same(run(array, mode=mode, cval=7), by_window(function, array, window, mode, 7))


@pytest.mark.parametrize(("name", "mode"), list(zip(NEEDING_ALL, cycle(["constant", "wrap"]))))
def test_filters_that_need_the_whole_window(route, name, mode):
    (run, window), array = NEEDING_ALL[name], holed((7, 9), share=0.05)
    spoiled = array.mask | ndimage.maximum_filter(array.mask, footprint=window, mode=mode)
    assert_same(
        run(array, mode=mode, cval=7), np.ma.array(run(array.filled(0), mode=mode, cval=7), mask=spoiled), 0
    )


@pytest.mark.parametrize("name", ["box", "wide gaussian"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_full_window_has_the_bits_of_the_plain_filter(route, name, dtype):
    array = holed((24, 7), dtype, share=0)
    array[10, 3] = np.ma.masked
    result, plain = (FILTERS[name](each, mode="constant", cval=3) for each in (array, array.data))
    np.testing.assert_array_equal(result.data[np.r_[:6, 15:24]], plain[np.r_[:6, 15:24]])
    assert_same(result, by_window(mean, array, USING_THE_VALID[name][2], "constant", 3), 1e-6)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.uint64])
def test_medians_of_each_kind_of_integer(interpreter, dtype):
    array = np.ma.array(holed((5, 6), int).data % 2, dtype, mask=holed((5, 6)).mask)
    assert_same(ops.median_filter(array, 3), by_window(median, array, np.ones((3, 3))))


def test_a_median_by_bisection(interpreter, monkeypatch):
    monkeypatch.setattr(ranks, "WIRES", (2,))
    array = holed((6, 7), np.int16, share=0.5)
    assert_same(FILTERS["ring median"](array), by_window(median, array, RING))


def test_a_mode_for_each_of_three_axes(route):
    array, modes = holed((4, 5, 6)), ("mirror", "nearest", "wrap")
    total, weight = (
        ndimage.gaussian_filter(each, 0.6, mode=modes) for each in (array.filled(0), 1.0 - array.mask)
    )
    assert_same(ops.gaussian_filter(array, 0.6, mode=modes), np.ma.array(total / weight, mask=array.mask))


def test_complex_values(interpreter):
    real = holed((5, 6))
    assert_same(ops.uniform_filter(real * (1 + 2j)), by_window(mean, real, np.ones((3, 3))) * (1 + 2j))


@pytest.mark.parametrize("name", ["box", "gaussian", "median", "minimum"])
def test_an_undeclared_nan_is_a_number(interpreter, name):
    result = FILTERS[name](np.ma.array([[1, np.nan, 3, 4, 5, 6, 7]], mask=[[0, 0, 0, 0, 0, 0, 1]]))
    assert np.isnan(result[0, 2]) and np.isfinite(result[0, 4]) and result.count() == 6


@pytest.mark.parametrize("name", ["box", "gaussian", "median", "minimum", "ring maximum", "magnitude"])
def test_in_place(route, name):
    array = holed((7, 9), share=0.1)
    expected = FILTERS[name](array)
    assert FILTERS[name](array, output=array) is array
    assert_same(array, expected, 0)


class TestOutputs:
    @pytest.fixture(autouse=True)
    def _interpreted(self, interpreter):
        self.array = np.ma.masked_equal(np.int16([-3, 2, 99, 3, -2]), 99)

    def test_integers_are_rounded_once(self):
        assert ops.uniform_filter(self.array).tolist() == [-1, 0, None, 0, 0]

    def test_no_valid_result_is_stored_as_no_data(self):
        output = Incomplete(np.ones(5, np.int16), nodata=0)
        ops.uniform_filter(self.array, output=output)
        assert output.values.tolist() == [-1, -1, 0, 1, -1]

    @pytest.mark.parametrize(
        ("dtype", "nodata", "nearest"), [("u1", 255, 254), ("u1", 0, 1), ("f4", 1, 1 + 2**-23)]
    )
    def test_nor_is_that_of_a_plain_input(self, dtype, nodata, nearest):
        output = Incomplete(np.empty(3, dtype), nodata)
        ops.median_filter(np.full(3, nodata, dtype), 3, output=output)
        assert output.values.tolist() == [nearest] * 3

    def test_a_plain_float_gets_nan(self):
        assert (
            np.isnan(ops.maximum_filter(self.array, 3, output=np.zeros(5))).tolist()
            == self.array.mask.tolist()
        )

    def test_a_plain_integer_is_refused_untouched(self):
        output = np.full(5, 7)
        with pytest.raises(ValueError, match="use a masked array"):
            ops.uniform_filter(self.array, output=output)
        assert (output == 7).all()
        assert ops.maximum_filter(Incomplete(np.arange(5), -1), 3, output=output).tolist() == [1, 2, 3, 4, 4]

    def test_a_masked_output_loses_its_old_mask(self):
        assert ops.sobel(np.arange(5.0), output=np.ma.masked_all(5)).tolist() == [1, 2, 2, 2, 1]

    def test_a_part_of_a_masked_output(self):
        whole = np.ma.masked_all((2, 5))
        ops.uniform_filter(self.array, 1, whole[1])
        assert whole[1].tolist() == self.array.tolist()
        with pytest.raises(ValueError, match="masked_all"):
            ops.uniform_filter(self.array, 1, np.ma.zeros((2, 5))[1])

    def test_nothing_masked_still_gives_a_masked_array(self):
        assert_same(ops.uniform_filter(np.ma.array([3.0, 6])), np.ma.array([4.0, 5]))

    def test_nothing_to_filter(self):
        assert_same(ops.gaussian_filter(self.array, 0), self.array)
        assert ops.uniform_filter(np.ma.array(1.0, mask=True)).mask

    def test_missing_weights_are_refused(self):
        with pytest.raises(ValueError, match=r"weights has missing.*filled"):
            ops.convolve(np.ones(9), self.array)


@pytest.mark.parametrize("name", ["box", "wide gaussian", "median", "magnitude"])
def test_the_same_bits_tiled_resident_and_fused(hardware, name):
    run, array = FILTERS[name], holed((400, 410), np.float32, share=0.01)
    stored = array.filled(-9999)
    with az.using(hardware):
        expected = run(array)
        resident = run(Incomplete(az.asarray(stored), -9999))
        assert_same(np.ma.array(resident.values.numpy(), mask=resident.mask.numpy()), expected, 0)
    with az.using(hardware.limited(max_alloc=2**18)), az.fuse():
        between = Incomplete(az.temporary(array.shape, np.float32), np.nan)
        run(array, output=between)
        tiled = ops.uniform_filter(between, 1, output=np.ma.zeros(array.shape, np.float32))
    assert_same(tiled, expected, 0)
    if name in USING_THE_VALID:
        _, function, window = USING_THE_VALID[name]
        assert_same(expected[:20, :20], by_window(function, array[:30, :30], window)[:20, :20], 1e-6)
