"""What `anysize filter gaussian:sigma=1` must give, by SciPy."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(0).uniform(1, 100, shape).astype(dtype)


def assert_blurred(result, source, axes=(-2, -1)):
    """Masked elements stay masked, and count for nothing."""
    missing, values = np.ma.getmaskarray(source), np.ma.filled(source, 0).astype(float)
    weights = ndimage.gaussian_filter((~missing).astype(float), 1, axes=axes)
    expected = ndimage.gaussian_filter(values, 1, axes=axes)[~missing] / weights[~missing]
    assert_array_equal(np.ma.getmaskarray(result), missing)
    rounding = 0.501 if result.dtype.kind in "iu" else 0
    assert_allclose(np.ma.getdata(result)[~missing], expected, atol=rounding + 1e-5 * np.abs(values).max())
