"""float16 in the ops that SciPy refuses it in."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import anysize as az

HALVES = np.random.default_rng(0).random((9, 11)).astype(np.float16)
EXPECTED = ndimage.uniform_filter(HALVES.astype(np.float32), 3).astype(np.float16)


@pytest.mark.parametrize("kind", [np.asarray, np.asfortranarray, az.asarray, lambda a: da.from_array(a, 5)])
def test_a_filter_computes_in_float32_and_rounds_once(hardware, kind):
    with az.using(hardware):
        result = az.ops.uniform_filter(kind(HALVES), 3)
        assert result.dtype == np.float16
        np.testing.assert_allclose(np.asarray(result), EXPECTED, 2**-10)


@pytest.mark.usefixtures("interpreter")
def test_it_may_be_the_output_alone_or_have_missing_elements():
    out = az.ops.uniform_filter(HALVES.astype(np.float32), 3, output=np.float16)
    np.testing.assert_allclose(out, EXPECTED, 2**-10)
    masked = np.ma.masked_greater(HALVES, 0.9)
    found, single = (az.ops.uniform_filter(each, 3) for each in (masked, masked.astype(np.float32)))
    assert found.dtype == np.float16
    np.testing.assert_array_equal(found.mask, masked.mask)
    np.testing.assert_array_equal(found.compressed(), single.compressed().astype(np.float16))
