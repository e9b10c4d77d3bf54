import dask.array as da
import numpy as np
import pytest
from skimage import filters

from anysize import ndimage

VALUES = np.random.default_rng(0).normal([0, 5], 1, (30, 2))


@pytest.mark.parametrize(
    "image",
    [
        VALUES,
        VALUES.astype(np.float32),
        (VALUES * 9).astype(np.int8),
        (abs(VALUES) * 999).astype(np.uint16),
        np.full((2, 2), 7, np.uint8),
    ],
    ids=lambda image: str(image.dtype),
)
def test_it_is_scikit_images(interpreter, image):
    found, expected = ndimage.threshold_otsu(image, 32), filters.threshold_otsu(image, 32)
    assert (found, found.dtype) == (expected, expected.dtype)


def test_integers_too_far_apart_for_bins(interpreter):
    image = (VALUES * 9).astype(int)
    assert ndimage.threshold_otsu(image << 55) == filters.threshold_otsu(image) << 55


def test_bools(interpreter):
    assert ndimage.threshold_otsu(VALUES > 1) == 1 / 512


def test_missing_elements_are_passed_over(interpreter):
    masked = np.ma.masked_greater(VALUES, 4)
    expected = filters.threshold_otsu(masked.compressed())
    assert ndimage.threshold_otsu(masked) == expected
    assert ndimage.threshold_otsu(da.from_array(masked, 20, asarray=False)) == expected


def test_a_histogram_in_place_of_the_image():
    counts, centres = np.array([0, 4, 9, 1, 0, 2, 8, 0]), np.arange(8) / 2
    for hist in (counts, (counts, centres)):
        assert ndimage.threshold_otsu(hist=hist) == filters.threshold_otsu(hist=hist)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "needs an image"),
        (np.empty(0), "empty"),
        ([1, np.nan], "finite"),
        (np.ma.masked_all(3), "missing"),
    ],
)
def test_refusals(interpreter, image, cause):
    with pytest.raises(ValueError, match=cause):
        ndimage.threshold_otsu(image)
