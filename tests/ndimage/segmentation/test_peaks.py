import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import feature

import anysize as az
from anysize import ndimage

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(0, 5, (8, 9)).astype(np.float32)
LABELS = np.kron([[1, 0, 3], [4, 4, 1]], np.ones((4, 3), int))
SLANTED = np.array([[1, 0, 0, 0], [0, 0, 1, 1], [0, 1, 0, 0]], bool)
SMALL = np.ones((3, 3), bool)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_distance": 2, "exclude_border": (0, 1), "num_peaks": 3},
        {"min_distance": 4, "footprint": SMALL, "p_norm": 3, "exclude_border": False},
        {"min_distance": 2.5, "footprint": SLANTED, "p_norm": 2, "exclude_border": 0, "threshold_rel": 0.5},
        {"footprint": np.ones((1, 1)), "threshold_abs": 2},
        {"exclude_border": 5},
        {"labels": LABELS, "min_distance": 2, "exclude_border": 1},
        {"labels": LABELS, "footprint": SLANTED, "exclude_border": 0, "num_peaks_per_label": 2},
        {"labels": LABELS, "min_distance": 3, "footprint": SMALL, "exclude_border": 0, "num_peaks": 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_they_are_scikit_images(interpreter, options):
    assert_array_equal(
        ndimage.peak_local_max(IMAGE, **options), feature.peak_local_max(IMAGE, **options), strict=True
    )


@pytest.mark.parametrize("labels", [None, LABELS, LABELS > 0])
def test_a_flat_image(interpreter, labels):
    options = {"threshold_abs": 0, "labels": labels, "exclude_border": False}
    flat = np.ones(LABELS.shape, np.uint8)
    assert_array_equal(ndimage.peak_local_max(flat, **options), feature.peak_local_max(flat, **options))


def test_a_missing_element_is_no_peak_and_hides_none(interpreter):
    image = np.ma.masked_equal([1, 3, 9, 1, 2, 1], 9)
    assert ndimage.peak_local_max(image).tolist() == [[1], [4]]


def test_plateaus_with_more_points_than_the_device_holds(hardware):
    image = np.kron(RANDOM.integers(0, 3, (4, 5)), np.ones((14, 13))).astype(np.float32)
    expected = feature.peak_local_max(image, 3)
    for device in (hardware, hardware.limited(max_alloc="8KiB")):
        with az.using(device):
            assert_array_equal(ndimage.peak_local_max(image, 3), expected)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"exclude_border": -1}, ValueError),
        ({"exclude_border": (1,)}, ValueError),
        ({"exclude_border": 1.0}, TypeError),
        ({"footprint": [1, 1, 1]}, ValueError),
        ({"labels": IMAGE}, TypeError),
        ({"labels": LABELS[1:]}, ValueError),
        ({"p_norm": 0.5}, ValueError),
    ],
)
def test_refusals(options, error):
    with pytest.raises(error, match=next(iter(options))):
        ndimage.peak_local_max(IMAGE, **options)
