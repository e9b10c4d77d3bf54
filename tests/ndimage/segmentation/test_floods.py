import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_array_equal
from skimage import morphology, segmentation

import anysize as az
from anysize import ndimage
from anysize.ndimage.segmentation import flooding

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
        ((50,), {}),
        ((7, 9), {"connectivity": 2}),
        ((7, 9), {"connectivity": LOPSIDED}),
        ((7, 9), {"connectivity": np.ones((2, 3)), "offset": (1, 1)}),
        ((7, 9), {"watershed_line": True}),
        ((7, 9), {"watershed_line": True, "connectivity": LOPSIDED}),
        ((7, 9), {"compactness": 0.1}),
        ((2, 1, 3, 4), {}),
    ],
)
def test_a_watershed_without_ties_is_scikit_images(small_blocks, shape, options):
    image, markers, mask = scene(shape)
    expected = segmentation.watershed(image, markers, mask=mask, **options)
    assert_array_equal(ndimage.watershed(image, markers, mask=mask, **options), expected, strict=True)


@pytest.mark.parametrize("shape", [(6, 7), (1, 30)])
def test_evenly_spaced_markers(interpreter, shape):
    image, _, mask = scene(shape)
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
        ([0, 5, 5, 5, 5, 0], [2, 0, 0, 0, 0, 1], [2, 2, 2, 1, 1, 1]),  # the fewest steps
        ([0, 5, 5, 5, 1], [2, 0, 0, 0, 1], [2, 2, 2, 1, 1]),  # the level before
        ([0, 5, 5, 5, 0], [2, 0, 0, 0, 1], [2, 2, 1, 1, 1]),  # the least label
        ([0, np.nan, np.inf, -np.inf, np.inf, 0], [2**40, 0, 0, 0, 0, 1], [2**40] * 3 + [1] * 3),
        ([], [], []),
        (3, 7, 1),
    ],
)
def test_the_rule_for_ties(interpreter, image, markers, expected):
    markers = np.array(markers, int) if np.ndim(markers) else markers
    assert ndimage.watershed(np.array(image), markers).tolist() == expected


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
        ("dilation", np.float16, {}),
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


@pytest.mark.parametrize("options", [{"watershed_line": True}, {"compactness": 0.01}], ids=str)
def test_no_tiling_changes_a_tie(hardware, options):
    image, markers, mask = scene((70, 90), 9)
    plateaus = np.round(image * 3)
    with az.using(hardware):
        whole = ndimage.watershed(plateaus, markers, mask=mask, **options)
    with az.using(hardware.limited(max_alloc="12KiB")):
        assert_array_equal(ndimage.watershed(plateaus, markers, mask=mask, **options), whole)
        found = ndimage.watershed(image, markers, mask=mask, **options)
    assert_array_equal(found, segmentation.watershed(image, markers, mask=mask, **options))
    assert np.mean(whole != segmentation.watershed(plateaus, markers, mask=mask, **options)) < 0.1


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
