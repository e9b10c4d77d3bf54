"""Long windows along one axis, which a CPU keeps in two heaps."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from scipy.ndimage import rank_filter

import anysize as az
from anysize import ndimage
from anysize.ops.filters import running_ranks, selection

rng = np.random.default_rng(0)


@pytest.fixture
def short_windows(interpreter, monkeypatch):
    for name in ("_LEAST_SIZE", "_LEAST_BYTES", "_LEAST_BYTES_ACROSS_ROWS", "_WINDOWS_PER_STRETCH"):
        monkeypatch.setattr(running_ranks, name, 2)
    monkeypatch.setattr(running_ranks, "_CAPACITIES", (16,))
    monkeypatch.setattr(selection, "run_network", None)


@pytest.mark.parametrize(
    ("image", "rank", "options"),
    [
        (rng.random(40), 4, {"size": 9}),
        (rng.integers(0, 4, 40, np.uint8) * 85, 1, {"size": 16, "origin": -8, "mode": "wrap"}),
        (rng.random((20, 2)) > 0.5, -2, {"size": (4, 1), "mode": "constant", "cval": 1}),
        (rng.integers(-9, 9, (2, 7)), 5, {"size": 11, "axes": 1, "mode": "nearest"}),
    ],
)
def test_beside_scipy(short_windows, image, rank, options):
    assert_array_equal(
        ndimage.rank_filter(image, rank, **options), rank_filter(image, rank, **options), strict=True
    )


def test_a_nan_spoils_only_its_windows_whole_and_in_tiles(hardware):
    line = rng.standard_normal(9000).astype(np.float32)
    line[[0, 5000, 7000, 7001]] = np.nan, np.nan, np.inf, -np.inf
    expected = np.median(sliding_window_view(np.pad(line, 50, "symmetric"), 101), axis=1)
    for device in (hardware, hardware.limited(max_alloc="4KiB")):
        with az.using(device):
            assert_array_equal(ndimage.median_filter(line, 101), expected, strict=True)
