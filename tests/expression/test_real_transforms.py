"""Real Fourier transforms that take neighbouring numbers in pairs, as those of large arrays do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import anysize as az


@pytest.mark.parametrize(("length", "norm"), [(8, None), (12, "ortho"), (34, "forward")])
@pytest.mark.parametrize("name", ["rfft", "irfft", "hfft", "ihfft"])
def test_pairs_give_numpy_s_result(interpreter, monkeypatch, name, length, norm):
    monkeypatch.setattr("anysize.xp.fft._LEAST_PAIRED", 1)
    values, function = np.random.default_rng(0).random((11, 2)).T, getattr(np.fft, name)
    values = values + 1j * values[::-1] if name in ("irfft", "hfft") else values
    found = function(az.asarray(values), length, norm=norm)
    assert_allclose(found, function(values, length, norm=norm), atol=1e-13, strict=True)
