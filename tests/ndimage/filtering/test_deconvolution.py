import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.restoration import richardson_lucy

from anysize import ndimage
from anysize.ops.filters.fft import blocks

pytestmark = pytest.mark.usefixtures("interpreter")
rng = np.random.default_rng(0)


def check(image, psf, **options):
    expected = richardson_lucy(image, psf, 2, **options)
    tolerance = 100 * np.finfo(expected.dtype).eps
    assert_allclose(ndimage.richardson_lucy(image, psf, 2, **options), expected, tolerance, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"clip": False, "filter_epsilon": 0.6}])
def test_beside_scikit_image(dtype, options):
    check(rng.uniform(0, 3, (3, 4)).astype(dtype), rng.random((2, 3)), **options)


def test_through_transforms(monkeypatch):
    for name, value in {"LEAST_DIRECT_TAPS": 0, "_DIRECT_TAP": 1e9, "LANE_STEP": 1}.items():
        monkeypatch.setattr(blocks, name, value)
    check(rng.random((5, 2), np.float32), rng.random((4, 2)), clip=False)


@pytest.mark.parametrize(
    ("image", "psf", "error"),
    [
        (np.ones((2, 2)), [1], ValueError),
        (np.ones(2), [], ValueError),
        (np.ones(2, complex), [1], TypeError),
        (np.ma.masked_equal([1.0, 2], 2), [1], ValueError),
    ],
)
def test_bad_arguments(image, psf, error):
    with pytest.raises(error):
        ndimage.richardson_lucy(image, psf)
