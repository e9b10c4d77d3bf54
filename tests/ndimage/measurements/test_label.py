"""Labelling, and what is made from it, against SciPy. Small slabs stand for an image that passes the memory."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage as scipy

import anysize as az
from anysize import ndimage
from anysize.ndimage.measurements import bitmap, seams


@pytest.fixture
def random(slab, monkeypatch, interpreter):
    """A generator, for a test whose slabs have at most `slab` words."""
    monkeypatch.setattr(bitmap, "_most_words", lambda *_: slab)
    monkeypatch.setattr(seams.hardware, "largest_window", lambda: 64 * slab)
    monkeypatch.setattr(bitmap, "_layout", bitmap._layout.__wrapped__)
    monkeypatch.setattr(bitmap, "_LEAST_STRIP", 1)
    monkeypatch.setattr(bitmap, "_LEAST_STRIP_THICKNESS", 2)
    return np.random.default_rng(slab)


def symmetric(random, shape):
    structure = random.random(shape) < 0.3
    return structure | np.flip(structure)


def assert_labels_as_scipy(image, structure=None):
    (labels, count), (expected, wanted) = ndimage.label(image, structure), scipy.label(image, structure)
    assert_array_equal(labels, expected, strict=True)
    assert count == wanted and type(count) is int


@pytest.mark.parametrize(
    ("shape", "slab", "connectivity"),
    [
        ((130,), 1, 1),
        ((5, 67), 1, 2),
        ((9, 67), 8, 0),
        ((4, 3, 5), 3, 3),
        ((2, 2, 2, 3), 99, 0),
        ((7, 1), 3, 1),
    ],
    ids=str,
)
def test_any_rank_and_structure(random, shape, connectivity):
    structure = scipy.generate_binary_structure(len(shape), connectivity)
    assert_labels_as_scipy(
        random.random(shape) < 0.45, structure if connectivity else symmetric(random, structure.shape)
    )


def test_items_that_race(hardware, as_gpu):
    image = np.random.default_rng(0).random((600, 520)) < 0.5927
    for device in hardware, as_gpu:
        with az.using(device):
            assert_labels_as_scipy(image)
            assert_labels_as_scipy(image, np.ones((3, 3)))


@pytest.mark.parametrize(("shape", "slab"), [((3, 3), 6), ((5, 3), 99), ((1, 7), 98)], ids=str)
def test_propagation_and_holes(random, shape):
    structure = symmetric(random, shape)
    structure[shape[0] // 2, shape[1] // 2] = True
    mask, seeds = random.random((6, 66)) < 0.5, random.random((6, 66)) < 0.03
    assert_array_equal(ndimage.binary_fill_holes(mask, structure), scipy.binary_fill_holes(mask, structure))
    options = {3: {"mask": mask}, 5: {"mask": mask, "border_value": 1}, 1: {}}[shape[0]]
    expected = scipy.binary_propagation(seeds, structure, **options)
    assert_array_equal(ndimage.binary_propagation(seeds, structure, **options), expected, strict=True)


@pytest.mark.usefixtures("interpreter")
class TestInInterpreter:
    def test_holes_of_each_plane(self):
        image = np.random.default_rng(0).random((2, 5, 6)) < 0.7
        expected = scipy.binary_fill_holes(image, axes=(1, 2))
        assert_array_equal(ndimage.binary_fill_holes(image, axes=(1, 2)), expected)

    def test_steps_that_lead_one_way(self):
        image, structure = np.random.default_rng(0).random((5, 6)) < 0.5, [[0, 1, 0], [0, 1, 1], [0, 0, 0]]
        assert_array_equal(
            ndimage.binary_fill_holes(image, structure), scipy.binary_fill_holes(image, structure)
        )

    def test_nan_and_tiny_values_are_objects(self):
        assert_labels_as_scipy(np.array([np.nan, 0, 1e-320, -0.0, -np.inf]))

    @pytest.mark.parametrize(("dtype", "most"), [(bool, 1), (np.int8, 127), (np.float16, 2048)])
    def test_a_narrow_output_is_an_error(self, dtype, most):
        image, output = np.arange(2 * most + 2) % 2, np.zeros(2 * most + 2, dtype)
        assert ndimage.label(image[:-2], output=dtype)[0].max() == most
        with pytest.raises(RuntimeError, match=f"{most + 1} objects"):
            ndimage.label(image, output=output)
        assert not output.any()

    def test_an_asymmetric_structure(self):
        with pytest.raises(AssertionError, match="symmetric"):
            ndimage.label(np.ones(3), [1, 1, 0])

    def test_a_missing_element_connects_nothing(self):
        labels, count = ndimage.label(np.ma.masked_equal([1, 9, 1, 0], 9))
        assert (labels.tolist(), count) == ([1, None, 2, 0], 2)

    def test_no_label_becomes_no_data(self, tmp_path):
        image = np.array([[1, 0, 1, 0, 1]], np.uint8)
        with az.create(tmp_path / "zero.zarr", (1, 5), np.uint8, nodata=0) as output:
            ndimage.label(image, output=output)
            assert np.asarray(output).tolist() == [[1, 0, 2, 0, 3]]
        output = az.create(tmp_path / "two.zarr", (1, 5), np.uint8, nodata=2)
        with output, pytest.raises(RuntimeError, match="no-data value, 2"):
            ndimage.label(image, output=output)


@pytest.mark.parametrize("function", [ndimage.label, ndimage.binary_fill_holes, ndimage.remove_small_objects])
def test_too_little_scratch_space_is_an_error_before_the_work(function, hardware, tmp_path, monkeypatch):
    class Unread:
        shape, dtype = (2**12, 2**14), np.dtype(bool)

        def __getitem__(self, index):
            part = np.broadcast_to(False, self.shape)[index]
            assert not part.size, "the work has started"
            return part

    # There is room for any one of the working arrays, and not for all.
    disk = SimpleNamespace(f_blocks=1, f_bavail=10, f_frsize=2**20)
    monkeypatch.setattr("os.fstatvfs", lambda _: disk)
    output = {"out" if function is ndimage.remove_small_objects else "output": np.empty(Unread.shape, bool)}
    limits = az.using(hardware.limited(memory="1MiB"), host_memory="1MiB", scratch=tmp_path)
    with limits, pytest.raises(az.TooLargeError, match="only 10"):
        function(Unread(), **output)
    assert not list(tmp_path.iterdir())
