import heapq

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_array_equal
from skimage import morphology, segmentation

import anysize as az
from anysize import ndimage
from anysize.ndimage.segmentation import flooding, visits

LOPSIDED = np.array([[0, 1, 0, 0, 1], [1, 0, 1, 1, 0], [0, 0, 1, 0, 0]], bool)


def scene(shape, count=4, seed=0):
    """Distinct heights, markers of which two share a label, and a mask."""
    random = np.random.default_rng(seed)
    markers = np.zeros(shape, np.int32)
    markers.flat[random.choice(markers.size, count, replace=False)] = [-2, *range(1, count - 1), 1]
    return random.permutation(markers.size).reshape(shape) / markers.size, markers, random.random(shape) < 0.9


@pytest.fixture
def small_blocks(interpreter, monkeypatch):
    monkeypatch.setattr(flooding, "_CPU_CELLS", 36)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((7, 9), {"connectivity": 2}),
        ((7, 9), {"connectivity": np.ones((2, 3)), "offset": (1, 1)}),
        ((7, 9), {"watershed_line": True, "connectivity": LOPSIDED}),
        ((2, 1, 3, 4), {}),
    ],
)
def test_a_watershed_without_ties_is_scikit_images(small_blocks, shape, options):
    image, markers, mask = scene(shape)
    expected = segmentation.watershed(image, markers, mask=mask, **options)
    assert_array_equal(ndimage.watershed(image, markers, mask=mask, **options), expected, strict=True)


def test_evenly_spaced_markers(interpreter):
    image, _, mask = scene((2, 30))
    assert_array_equal(
        ndimage.watershed(image, 4, mask=mask), segmentation.watershed(image, 4, mask=mask), strict=True
    )


def test_markers_at_the_minima(interpreter):
    image = np.array([[1, 1, 5, 3, 3, 3], [6, 7, 8, 3, 9, 2], [0, 10, 4, 11, 12, 13]])
    assert_array_equal(ndimage.watershed(image), segmentation.watershed(image), strict=True)
    assert not ndimage.watershed(np.ones(4)).any()


@pytest.mark.parametrize(
    ("image", "markers", "expected"),
    [
        ([0, 5, 5, 5, 5, 1], [1, 0, 0, 0, 0, 2], [1, 1, 1, 2, 2, 2]),  # the fewest steps
        ([0, 5, 5, 5, 1, 1], [2, 0, 0, 0, 1, 1], [2, 2, 2, 1, 1, 1]),  # the level before
        ([0, 5, 5, 5, 0, 0], [2, 0, 0, 0, 1, 1], [2, 2, 1, 1, 1, 1]),  # the least label
        ([0, np.nan, np.inf, -np.inf, np.inf, 0], [2**40, 0, 0, 0, 0, 1], [2**40] * 3 + [1] * 3),
        ([], [], []),
    ],
)
def test_the_rule_for_ties(interpreter, image, markers, expected):
    assert ndimage.watershed(np.array(image, float), np.array(markers, int)).tolist() == expected


def test_missing_elements_stop_the_water(interpreter):
    image = np.ma.masked_equal([0, 1, 9, 2, 3], 9)
    assert ndimage.watershed(image, [1, 0, 0, 0, 0]).tolist() == [1, 1, None, 0, 0]
    assert ndimage.reconstruction([0, 0, 0, 0, 3], image).tolist() == [0, 0, None, 2, 3]
    assert_array_equal(ndimage.reconstruction([2, 0, 0], [3, np.nan, 3]), [2, np.nan, 0])


@pytest.mark.parametrize(
    ("method", "dtype", "options"),
    [
        ("dilation", np.uint8, {}),
        ("erosion", np.float32, {"footprint": LOPSIDED}),
    ],
)
def test_a_reconstruction_is_scikit_images(small_blocks, method, dtype, options):
    image, markers, _ = scene((6, 9))
    mask = (image * 99).astype(dtype)
    seed = np.where(markers, mask, mask.min() if method == "dilation" else mask.max())
    expected = morphology.reconstruction(seed, mask, method, **options)
    assert_array_equal(ndimage.reconstruction(seed, mask, method, **options), expected, strict=True)


def test_the_offset_of_a_reconstruction(interpreter):
    found = ndimage.reconstruction(
        [[0, 4, 0], [0, 0, 0]], np.full((2, 3), 3) + np.eye(2, 3, 1), "dilation", np.ones((2, 2)), (0, 1)
    )
    assert found.tolist() == [[3, 4, 0], [3, 3, 0]]


def test_a_forest_without_ties_is_scipys(small_blocks):
    image, markers, _ = scene((60,), 5)
    image = (image**2 * 60000).astype(np.uint16)
    assert_array_equal(
        ndimage.watershed_ift(image, markers), scipy.ndimage.watershed_ift(image, markers), strict=True
    )


@pytest.fixture
def many_blocks(hardware, monkeypatch):
    """With queues that overflow, and lakes that are left for later."""
    monkeypatch.setattr(flooding, "_CPU_CELLS", 128)
    monkeypatch.setattr(visits, "_LAKE_CELLS", 4)
    with az.using(hardware):
        yield


@pytest.mark.parametrize("options", [{"watershed_line": True}, {"compactness": 0.01}], ids=str)
def test_in_many_blocks(many_blocks, options):
    for seed, count in enumerate([3, 40, 900]):
        image, markers, mask = scene((60, 70), count, seed)
        found = ndimage.watershed(image, markers, mask=mask, **options)
        assert_array_equal(found, segmentation.watershed(image, markers, mask=mask, **options))


def test_plateaus_are_split_by_the_rule_in_any_blocks(many_blocks):
    image, markers, mask = scene((60, 70), 9)
    image = np.round(image * 3)
    expected = np.zeros_like(markers)
    queue = sorted(
        (image[p], 0, image[p], (), markers[p], p) for p in zip(*np.nonzero(markers * mask), strict=True)
    )
    while queue:
        level, steps, before, _, label, (y, x) = heapq.heappop(queue)
        if not expected[y, x]:
            expected[y, x] = label
            for p in (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1):
                if 0 <= p[0] < 60 and 0 <= p[1] < 70 and mask[p]:
                    key = (image[p], 1, level) if image[p] > level else (level, steps + 2, before)
                    heapq.heappush(queue, (*key, (level, steps, before), label, p))
    assert_array_equal(ndimage.watershed(image, markers, mask=mask), expected)


def test_a_winding_valley_is_split_in_its_middle(many_blocks):
    mask, markers = np.ones((60, 70), bool), np.zeros((60, 70), np.int32)
    mask[1::4, :-1] = mask[3::4, 1:] = mask[-1] = False
    markers[0, 0], markers[58, 0] = 1, 2
    found = ndimage.watershed(np.zeros(mask.shape), markers, mask=mask)
    assert_array_equal(found, np.where(np.arange(60) < 30, 1, 2)[:, np.newaxis] * mask)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda a, m: ndimage.watershed(a, m[1:]), ValueError, "markers has the shape"),
        (lambda a, m: ndimage.watershed(a, m, mask=m[1:]), ValueError, "mask has the shape"),
        (lambda a, m: ndimage.watershed(a, a), TypeError, "must be integers"),
        (lambda a, m: ndimage.watershed(a, 0), ValueError, "at least 1"),
        (lambda a, m: ndimage.watershed(a, m, np.ones((2, 2))), ValueError, "odd"),
        (lambda a, m: ndimage.watershed(a, m, offset=(1, 3)), ValueError, "inside the footprint"),
        (lambda a, m: ndimage.reconstruction(a + 1, a), ValueError, "at most"),
        (lambda a, m: ndimage.reconstruction(a, a, "opening"), ValueError, "method"),
        (lambda a, m: ndimage.watershed_ift(a, m), TypeError, "uint8"),
        (lambda a, m: ndimage.watershed_ift(a.astype("u1"), a), RuntimeError, "integer"),
        (
            lambda a, m: ndimage.watershed_ift(a.astype("u1"), m * 99, output=np.int8),
            RuntimeError,
            "do not fit",
        ),
    ],
)
def test_refusals(interpreter, call, error, cause):
    with pytest.raises(error, match=cause):
        call(*scene((3, 4))[:2])
