"""The measurements of objects against SciPy's, and against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import ndimage as scipy
from skimage import morphology

import anysize as az
from anysize import ndimage
from anysize.ndimage.measurements import objects

pytestmark = pytest.mark.usefixtures("interpreter")

random = np.random.default_rng(0)
LABELS = random.integers(0, 5, (3, 23)).repeat(3, axis=1)
DISTINCT = random.permutation(LABELS.size).reshape(LABELS.shape) - 100
NAMES = ["sum_labels", "variance", "center_of_mass", "extrema", "median"]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, tuple | list):
        for each, wanted in zip(ours, theirs, strict=True):
            assert_same(each, wanted)
    else:
        assert_allclose(ours, theirs, rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("dtype", "labels", "index"),
    [
        ("f4", LABELS, [4, 1, 1, 0]),
        ("i1", LABELS, None),
        ("i8", LABELS * 10**12 - 5, [-5, 10**12 - 5]),
        (">f8", LABELS[0] / 2, 1.5),
        ("u2", None, None),
    ],
    ids=["sequence", "all above 0", "far apart", "floats that broadcast", "no labels"],
)
def test_as_scipy(name, dtype, labels, index):
    values = DISTINCT.astype(dtype)
    ours, theirs = (getattr(module, name)(values, labels, index) for module in (ndimage, scipy))
    assert_same(ours, theirs)


def test_objects_without_elements():
    values, index = DISTINCT[0, :9].astype(float), [9, -1]
    labels = LABELS[0, :9]
    assert_equal(ndimage.extrema(values, labels, index), ([0, 0], [0, 0], [(0,), (0,)], [(0,), (0,)]))
    assert_array_equal(ndimage.sum_labels(values, labels, index), 0)
    assert np.isnan([ndimage.mean(values, labels, index), ndimage.median(values, labels, index)]).all()
    assert ndimage.mean(values, labels, []).shape == (0,)
    with pytest.raises(ValueError, match="no elements"):
        ndimage.minimum(values, labels, 9)


@pytest.mark.parametrize("name", ["sum_labels", "minimum", "maximum", "median"])
@pytest.mark.parametrize("index", [[1, 2, 3], 1])
def test_nan_and_infinities(name, index):
    values, labels = np.array([1, np.nan, 2, np.inf, 3, -np.inf, np.inf]), np.array([1, 1, 1, 2, 2, 3, 3])
    with np.errstate(invalid="ignore"):
        expected = getattr(scipy, name)(values, labels, index)
    assert_array_equal(getattr(ndimage, name)(values, labels, index), expected)


def test_runs_are_added_exactly_however_far_apart_their_sizes():
    values = np.array([1e300, 1e-300, 1.0, -1e300, 2.0**-60, -1.0])[:, np.newaxis]
    assert ndimage.sum_labels(values, np.ones(values.shape, int), [1]) == [math.fsum(values.ravel())]
    assert ndimage.sum_labels(np.array([2**62, 1, -(2**62), 2**53])) == 2**53 + 1


def test_a_variance_loses_nothing_to_an_offset():
    assert ndimage.variance(1e9 + np.arange(4.0)) == Fraction(5, 4)


def test_complex_sums():
    values = DISTINCT[0, :9] * (1 + 2j)
    for name in "sum_labels", "mean":
        assert_same(getattr(ndimage, name)(values), getattr(scipy, name)(values))
    assert ndimage.variance(values) == pytest.approx(values.var())


def test_ties_go_to_the_first():
    assert ndimage.extrema([[1, 2], [1, 2]], [[1, 1], [1, 1]], [1])[2:] == ([(0, 0)], [(0, 1)])


def test_missing_elements_are_passed_over():
    values, labels = (
        np.ma.masked_equal([1.0, 99, 3, 5, 7], 99),
        np.ma.masked_equal([1, 1, 1, 2**30, 2], 2**30),
    )
    assert ndimage.mean(values, labels, [1, 2]).tolist() == [2, 7]
    assert ndimage.find_objects(labels) == [(slice(0, 3),), (slice(4, 5),)]


def test_tables_too_large_for_the_host(monkeypatch):
    monkeypatch.setattr(objects, "_MOST_ROWS_ON_HOST", 0)
    values, labels = DISTINCT[0, :9].astype("f4"), np.arange(9) // 4
    index = np.unique(labels)[::-1]
    for name in "variance", "extrema", "median":
        assert_same(
            getattr(ndimage, name)(values, labels, index), getattr(scipy, name)(values, labels, index)
        )


def test_histogram():
    values = DISTINCT / 10
    for index in [3, 9, 0], 2, None:
        assert_equal(
            *(list(module.histogram(values, -3, 7, 10, LABELS, index)) for module in (ndimage, scipy))
        )


@pytest.mark.parametrize("scale", [1, -(2**40)])
def test_value_indices(scale):
    ours = ndimage.value_indices(LABELS * scale, ignore_value=0)
    assert list(ours) == sorted(scale * np.arange(1, 5))
    for value, places in ours.items():
        assert_equal(places, np.nonzero(LABELS * scale == value))


def test_labeled_comprehension():
    def first(values, places):
        return values[0], places[0]

    found = ndimage.labeled_comprehension(DISTINCT, LABELS, [2, 9], first, object, None, pass_positions=True)
    assert found.tolist() == [(DISTINCT[LABELS == 2][0], np.argmax(LABELS == 2)), None]


def test_find_objects(monkeypatch):
    monkeypatch.setattr("anysize.ndimage.measurements.boxes._SHORT", 1)
    labels = np.where(LABELS == 2, -1, LABELS).reshape(3, 3, 23)
    assert ndimage.find_objects(labels) == scipy.find_objects(labels)
    assert ndimage.find_objects(az.asarray(labels), 2) == scipy.find_objects(labels, 2)


@pytest.mark.parametrize(("image", "most"), [(LABELS > 2, 6), (LABELS, 41)], ids=["bool", "labels"])
def test_remove_small_objects(image, most):
    expected = morphology.remove_small_objects(image, connectivity=2, max_size=most)
    assert 0 < np.count_nonzero(expected) < np.count_nonzero(image)
    assert_array_equal(
        ndimage.remove_small_objects(image, connectivity=2, max_size=most), expected, strict=True
    )


@pytest.mark.parametrize("scale", [1, 10**9], ids=["in a range", "far apart"])
def test_tables_that_no_tile_holds(monkeypatch, scale):
    monkeypatch.setattr("anysize.opkit.hardware.largest_window", lambda: 48)
    values, labels = DISTINCT[:, :4], scale * np.array([[1, 1, 2, 0], [3, 1, 4, 4], [7, 7, 1, 0]])
    index = scale * np.array([7, 1, 2, 3, 4])
    assert_same(ndimage.mean(values, labels, index), scipy.mean(values, labels, index))
    assert_same(
        *(each.labeled_comprehension(values, labels, index, np.ptp, int, 0) for each in (ndimage, scipy))
    )
