import numpy as np
import pytest
from scipy import ndimage as scipy_ndimage

from anysize import ndimage


@pytest.mark.parametrize("rank", range(-1, 5))
def test_generated_structures_are_scipys(rank):
    for connectivity in range(-1, 6):
        expected = scipy_ndimage.generate_binary_structure(rank, connectivity)
        np.testing.assert_array_equal(
            ndimage.generate_binary_structure(rank, connectivity), expected, strict=True
        )


@pytest.mark.parametrize("shape", [(3,), (4,), (1, 3), (2, 5), (4, 4), (3, 2, 3)])
def test_iterated_structures_are_scipys(shape):
    structure = np.random.default_rng(0).integers(0, 3, shape)
    for iterations in range(5):
        expected = scipy_ndimage.iterate_structure(structure, iterations)
        np.testing.assert_array_equal(ndimage.iterate_structure(structure, iterations), expected, strict=True)
    assert ndimage.iterate_structure(structure, 3, -1)[1] == [-3] * len(shape)
