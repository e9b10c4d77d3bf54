"""The table of objects against scikit-image's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import measure

import anysize as az
from anysize import ndimage
from anysize.ndimage.measurements import objects
from anysize.ndimage.measurements.regions import NEEDS

pytestmark = pytest.mark.usefixtures("interpreter")

random = np.random.default_rng(0)
PLANE, VOLUME = random.choice([0, -1, 1, 2, 5], (5, 7)), random.choice([0, 3, 7], (3, 4, 5)).astype(np.uint8)


def assert_as_skimage(labels, *arguments, **options):
    ours, theirs = (module.regionprops_table(labels, *arguments, **options) for module in (ndimage, measure))
    assert list(ours) == list(theirs)
    for name, column in theirs.items():
        if column.dtype == object:
            assert_array_equal(ours[name], column, name)
        else:
            assert_allclose(ours[name], column, 1e-10, 1e-12, err_msg=name, strict=True)


def test_every_property_of_a_plane():
    assert_as_skimage(PLANE, random.random(PLANE.shape), list(NEEDS), spacing=(0.5, 3))


def test_a_volume_with_channels_and_tables_too_large_for_the_host(monkeypatch):
    monkeypatch.setattr(objects, "_MOST_ROWS_ON_HOST", 0)
    names = [
        "label",
        "equivalent_diameter_area",
        "inertia_tensor_eigvals",
        "axis_minor_length",
        "centroid_weighted",
    ]
    image = random.integers(0, 2**16, (*VOLUME.shape, 2), np.uint16)
    assert_as_skimage(VOLUME, image, [*names, "intensity_std"], spacing=(2, 1, 0.3), separator="_")


def test_no_objects():
    assert_as_skimage(np.zeros((2, 2), int), None, ["label", "bbox", "area"])


def test_extra_properties():
    def quartiles(mask, values):
        return np.percentile(values[mask], [25, 75])

    assert_as_skimage(PLANE, random.random(PLANE.shape), ["label"], extra_properties=[quartiles])


def test_labels_far_apart():
    table = ndimage.regionprops_table(np.array([[2**40, 0, 3, 3]]), properties=["label", "area"])
    assert {name: each.tolist() for name, each in table.items()} == {"label": [3, 2**40], "area": [2, 1]}


def test_a_file_gives_its_spacing(tmp_path):
    with az.create(
        tmp_path / "a.zarr", (1, 3), np.uint8, axes="yx", spacing=(2, 500), units=("um", "nm")
    ) as file:
        file[...] = [[1, 1, 0]]
    assert ndimage.regionprops_table(az.open(tmp_path / "a.zarr"), properties=["area"])[
        "area"
    ] == pytest.approx(2e6)


def test_a_missing_intensity_leaves_the_area():
    image = np.ma.masked_equal([[1.0, 9, 9]], 9)
    table = ndimage.regionprops_table(
        np.array([[1, 1, 2]]), image, ["area", "intensity_mean", "intensity_max"]
    )
    assert_array_equal(list(table.values()), [[2, 1], [1, np.nan], [1, np.nan]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((PLANE > 0,), TypeError, "ndimage.label"),
        ((PLANE, None, ["solidity"]), AttributeError, "These are measured"),
        ((PLANE, None, ["intensity_mean"]), AttributeError, "intensity_image"),
        ((PLANE, PLANE.T), ValueError, "must match"),
        ((VOLUME, None, ["orientation"]), NotImplementedError, "3D"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        ndimage.regionprops_table(*arguments)
