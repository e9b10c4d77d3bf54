"""NumPy's functions on an `az.Array` give what they give on NumPy's own, on a device that holds few of the arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az

rng = np.random.default_rng(0)
A = rng.normal(size=(37, 131)).astype(np.float32)
B = rng.normal(size=(131, 23)).astype(np.float32)
CUBE = rng.normal(size=(6, 7, 20))
KEYS = rng.integers(-9, 9, (37, 131), np.int16)
HOLES = np.where(KEYS > 6, np.nan, A)
PICKS = rng.integers(-37, 37, 50)


def assigned(array, index, values):
    array = array.copy()
    array[index] = values
    return array


# Each is a function, and the arrays that it takes.
EXACT = {
    "slices": (lambda a: a[2:, ::-1] - a[:-2] * a[0] + a[1:-1, :1], A),
    "integers": (lambda k: (k // 4 + k % 3 << 2 ^ ~k) * np.uint8(7) + (k > 300) - k // (k // 8), KEYS),
    "float16": (lambda a: a.astype(np.float16) * 3 + 0.1, A),
    "where": (lambda a, k: np.where(k > 0, a, k) + np.clip(a, -1, 0.5) + np.round(a, 1), A, KEYS),
    "reshape of a broadcast": (lambda a: (a[:, :1] * a[0]).reshape(131, 37)[1::2].T + 1, A),
    "seven axes": (lambda c: (x := c.reshape(2, 3, 7, 1, 2, 2, 5)).T.copy() * x.T + x.T[::-1], CUBE),
    "integer arrays": (lambda a, k: a[k, 5:9] + a[k[:, None], [1, 2, -3, 4]], A, PICKS),
    "arrays apart": (lambda c: c[[1, 2], :, [[3], [-4]]] + c[1, None, ..., [0, 1]].transpose(1, 0, 2), CUBE),
    "mask": (lambda a, k: (a * 2)[k > 3], A, KEYS),
    "assignment by a mask": (lambda a, k: assigned(assigned(a, k > 3, 7), k < 0, a[k < 0] * 2), A, KEYS),
    "the last assignment wins": (
        lambda a, k: assigned(a, (k, slice(3)), a.ravel()[:150].reshape(50, 3)),
        A,
        PICKS,
    ),
    "nonzero": (lambda k: np.stack(np.nonzero(k > 5)), KEYS),
    "roll and pad": (lambda a: np.pad(np.roll(a, (3, -200), (0, 1)), (2, 3), constant_values=(1, 2)), A),
    "pad by reflection": (
        lambda a: np.pad(a[:3], 7, "reflect") + np.pad(a[:3], 7, "symmetric") - np.pad(a[:3], 7, "edge"),
        A,
    ),
    "tile and repeat": (lambda k: np.tile(k[:2, :3], (2, 1, 2)).repeat(2, 1).repeat([1, 0, 3, 1], 1), KEYS),
    "extremes": (lambda a: np.concatenate([a.argmax(0), np.nanargmin(a, 1), a.argmin()[None]]), HOLES),
    "any and all": (lambda k: (k > 7).any(0) ^ np.all(k > -9, 0) ^ (np.count_nonzero(k, 0) > 34), KEYS),
    "scans": (lambda k: np.cumsum(k, 1) + np.maximum.accumulate(k.ravel()).reshape(k.shape), KEYS),
    "sort": (lambda a: np.sort(a) + np.sort(a, 0), HOLES),
    "argsort": (lambda k: np.argsort(k, None, "stable"), KEYS),
    "unique": (lambda k: np.concatenate([each.ravel() for each in np.unique(k, True, True, True)]), KEYS),
    "searchsorted": (
        lambda a, k: np.searchsorted(np.sort(a, None), a[3], "right") + np.isin(k[0], [1, 2]),
        A,
        KEYS,
    ),
    "differences": (lambda a: np.diff(a, 2, 0, prepend=0)[:, 1:] + np.diff(a)[1:], A),
    "histogram": (lambda k: np.histogram(k * 2, 5)[0] + np.bincount(abs(k).ravel())[:5], KEYS),
}
CLOSE = {
    "quantiles": (lambda a: np.percentile(a, [10, 50.5], 1) + np.median(a, 1) + np.nanmedian(a, 1), CUBE),
    "library": (lambda a: np.hypot(np.sin(a), np.exp(a) ** 1.5) + np.logaddexp(a, 1) + np.sqrt(a**4), A),
    "complex": (
        lambda c: np.log(np.arcsin(z := c + 1j * c[::-1]) / np.tanh(z) * np.sqrt(z) + z**z.imag),
        CUBE,
    ),
    "moments": (lambda a: (a - a.mean()) / a.std() + a.var(1, ddof=1, keepdims=True) + a[:3].prod(0), A),
    "nan moments": (lambda a: np.nanmean(a, 0) + np.nansum(a, 0) + np.nanstd(a, 0) + np.nanmax(a), HOLES),
    "matmul": (lambda a, b: a @ b + (a @ b[:, 0])[:, None] + np.dot(a[0], b), A, B),
    "einsum": (lambda c: np.einsum("ijk,ilk->ijl", c, c) + np.einsum("ii...", c[:, :6])[:7], CUBE),
    "gradient": (lambda c: sum(np.gradient(c, 2.0, np.arange(7.0) ** 2, 0.5, edge_order=2)), CUBE),
    "fft": (lambda c: np.fft.ifft(np.fft.fftn(c), 17), CUBE),
    "real fft": (lambda a: np.fft.irfft(np.fft.rfft(a, 128) * np.fft.rfftfreq(128).astype("f4"), 128), A),
}


@pytest.mark.parametrize("name", [*EXACT, *CLOSE])
def test_the_same_result(hardware, name):
    function, *arrays = (EXACT | CLOSE)[name]
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    with az.using(hardware.limited(max_alloc="12KiB")):
        result = function(*map(az.asarray, arrays))
        assert type(result) is az.Array
        if name in EXACT:
            assert_array_equal(result.numpy(), expected, strict=True)
        else:
            tolerance = 200 * np.finfo(expected.dtype).eps
            assert_allclose(result.numpy(), expected, tolerance, tolerance, strict=True)
