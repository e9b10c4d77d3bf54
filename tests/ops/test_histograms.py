import math

import numpy as np
import pytest
from array_limits import assert_same, under_limits, whole_numbers

from anysize.ops import bincount, histogram


def check_histogram(*args, **options):
    for ours, theirs in zip(histogram(*args, **options), np.histogram(*args, **options), strict=True):
        assert_same(ours, theirs)


@pytest.mark.usefixtures("interpreter")
class TestBincount:
    @pytest.mark.parametrize("dtype", [*"?lL", ">i4"])
    @pytest.mark.parametrize("minlength", [0, 12])
    def test_dtypes(self, dtype, minlength):
        keys = whole_numbers(20, dtype, high=9)
        assert_same(bincount(keys, minlength=minlength), np.bincount(keys, minlength=minlength))

    @pytest.mark.parametrize("weights", [None, []])
    def test_empty(self, weights):
        assert_same(bincount([], weights, 3), np.bincount([], weights, 3))

    def test_weights_are_added_exactly(self):
        rng = np.random.default_rng(0)
        groups = [
            [1e20, 1, -1e20],
            [5e-324, 1e-310],
            [0.1, 0.2],
            [-0.3],
            [0.0],
            [],
            [1.7e308, -1e308, 1e-300],
        ]
        groups += [list(rng.normal(size=9) * 10.0 ** rng.integers(-20, 20, 9)) for _ in range(20)]
        keys = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        assert bincount(keys, np.concatenate(groups)).tolist() == [math.fsum(group) for group in groups]

    def test_weights_that_are_not_finite(self):
        keys = [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]
        weights = [np.inf, 1, -np.inf, 1, np.inf, -np.inf, np.nan, 1, -1e308, -1e308, 2]
        assert_same(bincount(keys, weights), np.array([np.inf, -np.inf, np.nan, np.nan, -np.inf, 2]))

    @pytest.mark.parametrize(
        ("args", "error"),
        [
            (([1, -1],), ValueError),
            (([[1]],), ValueError),
            ((2,), ValueError),
            ((np.array([1.0]),), TypeError),
            ((np.array([2**63], np.uint64),), ValueError),
            (([1], [1, 2]), ValueError),
            (([1], np.array([1j])), TypeError),
            (([1], None, -1), ValueError),
            (([1], None, "2"), TypeError),
        ],
    )
    def test_refusals(self, args, error):
        for function in (np.bincount, bincount):
            with pytest.raises(error):
                function(*args)


@pytest.mark.usefixtures("interpreter")
class TestHistogram:
    @pytest.mark.parametrize("dtype", [*"Bled"])
    @pytest.mark.parametrize("bins", [7, "auto", [3, 10, 10, 50.5, 81], [-np.inf, 20, np.inf], [1, 90, 90]])
    def test_dtypes_and_bins(self, dtype, bins):
        check_histogram(whole_numbers((5, 6), dtype).T, bins)

    @pytest.mark.parametrize("dtype", "fd")
    def test_values_on_and_beside_the_edges(self, dtype):
        edges = np.linspace(0.1, 0.9, 24, dtype=dtype)
        a = np.concatenate(
            [edges, np.nextafter(edges, 0), np.nextafter(edges, 1), [np.nan, np.inf]], dtype=dtype
        )
        check_histogram(a, 23, (0.1, 0.9))

    @pytest.mark.parametrize("a", [[], 3, [2.5, 2.5], np.array([-(2**63) + 4, 2**63 - 4])])
    def test_odd_inputs(self, a):
        check_histogram(a, 2)

    def test_integer_edges_are_compared_exactly(self):
        check_histogram(2**60 + np.arange(9), 2**60 + np.array([1, 2, 5]))
        check_histogram([-(2**63), 0, 5], [-(2**63), 1, 2**63 - 1])

    def test_dates(self):
        days = np.datetime64("2000-01-01") + np.array([0, 1, 2, 9, 30])
        check_histogram(days, days[[0, 2, 3]].astype("M8[s]"))

    @pytest.mark.parametrize("rule", ["doane", "fd", "rice", "scott", "sqrt", "sturges"])
    def test_rules_for_the_bins(self, rule):
        values = np.random.default_rng(0).exponential(size=41) - 1
        for limits in (None, (-1, 0.5)):
            assert np.array_equal(
                histogram(values, rule, limits)[1], np.histogram_bin_edges(values, rule, limits)
            )

    @pytest.mark.parametrize("dtype", "dB")
    def test_quartiles_of_many_values_that_crowd_into_one_bin(self, dtype):
        random = np.random.default_rng(0)
        values = np.append(50 + random.random(40_000) * 2, random.random(4000) * 2).astype(dtype)
        values[0] = 255 if dtype == "B" else 10_000
        assert np.array_equal(histogram(values, "fd")[1], np.histogram_bin_edges(values, "fd"))

    def test_booleans_warn(self):
        with pytest.warns(RuntimeWarning, match="Converting input"):
            check_histogram([True, False, True])

    @pytest.mark.parametrize("dtype", "befD")
    @pytest.mark.parametrize("density", [False, True])
    def test_weights(self, dtype, density):
        a = np.asfortranarray(whole_numbers((4, 5), float))
        check_histogram(a, 3, weights=whole_numbers((4, 5), dtype, high=6), density=density)

    @pytest.mark.parametrize(
        ("a", "options", "error"),
        [
            ([1, np.nan], {}, ValueError),
            ([1, np.inf], {}, ValueError),
            ([1], {"bins": 0}, ValueError),
            ([1], {"bins": 2.5}, TypeError),
            ([1], {"bins": [2, 1]}, ValueError),
            ([1], {"bins": [[1, 2]]}, ValueError),
            ([1], {"bins": "best"}, ValueError),
            ([1], {"range": (2, 1)}, ValueError),
            ([1], {"weights": [1, 2]}, ValueError),
            ([1], {"weights": [1], "bins": "auto"}, TypeError),
        ],
    )
    def test_refusals(self, a, options, error):
        for function in (np.histogram, histogram):
            with pytest.raises(error):
                function(a, **options)


@pytest.mark.parametrize(("length", "bins"), [(0, 3), (10_007, 20_011)])
def test_counts_under_limits(length, bins):
    keys = whole_numbers(length, np.int32, high=bins)
    assert_same(under_limits(lambda: bincount(keys), gpu=bins > 3), np.bincount(keys))


def test_weighted_histogram_under_limits():
    a, weights = np.random.default_rng(0).normal(size=(2, 2**12 - 1))
    sums = under_limits(lambda: histogram(a, 301, (-2, 2), weights=weights)[0], gpu=True)
    np.testing.assert_allclose(sums, np.histogram(a, 301, (-2, 2), weights=weights)[0], atol=1e-12)
