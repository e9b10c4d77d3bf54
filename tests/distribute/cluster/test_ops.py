"""Ops on Dask arrays are lazy, and have the bits that they have in memory. DataArrays keep their labels."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

import anysize as az
from anysize import ops

RANDOM = np.random.default_rng(0)
SMALL = RANDOM.random((5, 6))
LONG = RANDOM.random((2, 300), np.float32)
KEYS = RANDOM.integers(0, 4, 12)
# Sums of these cancel, so a chunk's rounded sum would not do.
WEIGHTS = np.tile([1e40, 1, 1e-40, -1e40], 3) * np.repeat([1, 3, 7], 4)


def chunked(array):
    return da.from_array(array, [max(length // 2 - 1, 1) for length in array.shape])


def assert_same_when_chunked(never_computes, op, arrays):
    with never_computes():
        lazy = op(*map(chunked, arrays))
    expected = op(*arrays)
    pairs = zip(lazy, expected, strict=True) if isinstance(lazy, tuple) else [(lazy, expected)]
    for result, wanted in pairs:
        assert isinstance(result, da.Array) and result.dtype == wanted.dtype
        np.testing.assert_array_equal(result.compute(), wanted, strict=True)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize(
    ("op", "arrays"),
    [
        (lambda a: ops.gaussian_filter(a, 0.5), [SMALL + 1j * SMALL[::-1]]),
        (lambda a: ops.median_filter(a, 3, output=np.float32), [SMALL]),
        (lambda a, mask: ops.sum(a, 0, where=mask, keepdims=True), [SMALL, SMALL > 0.5]),
        (lambda a: ops.sum(a, initial=3), [KEYS.astype(np.uint8)]),
        (ops.sum, [SMALL.astype(np.float16)]),
        (lambda a: ops.transpose(a, (1, -1, 0)), [SMALL.reshape(5, 2, 3)]),
        (lambda a: ops.histogram(a, 4, density=True), [SMALL]),
        (lambda w: ops.bincount(np.zeros(12, int), w, 2), [WEIGHTS]),
        (ops.bincount, [KEYS]),
    ],
)
def test_arguments_that_change_the_graph(never_computes, op, arrays):
    assert_same_when_chunked(never_computes, op, arrays)


@pytest.mark.parametrize("op", [lambda a: ops.uniform_filter(a, 7, axes=1), ops.sum])
def test_floats_are_added_in_blocks_that_ignore_the_chunks(never_computes, op):
    assert_same_when_chunked(never_computes, op, [LONG])


@pytest.mark.usefixtures("interpreter")
def test_an_output_is_filled_at_once(tmp_path):
    stored = zarr.create_array(tmp_path / "out.zarr", shape=SMALL.shape, dtype="f4", chunks=(2, 4))
    expected = ops.sobel(SMALL, output=np.float32)
    for output in (np.empty(SMALL.shape, np.float32), zarr.zeros(SMALL.shape, dtype="f4"), stored):
        assert ops.sobel(chunked(SMALL), output=output) is output
        assert np.array_equal(output[...], expected)
    with pytest.raises(az.KernelError, match="also an input"):
        ops.sobel(da.from_zarr(stored), output=stored)
    with pytest.raises(ValueError, match="cannot be changed"):
        ops.sobel(SMALL, output=chunked(SMALL))


@pytest.mark.usefixtures("interpreter")
def test_chunks_of_unknown_size_are_counted_and_summed_but_not_filtered():
    x = chunked(KEYS)
    total, (counts, _) = dask.compute(ops.sum(x[x > 1]), ops.histogram(x[x > 1], 2))
    assert (total, list(counts)) == (KEYS[KEYS > 1].sum(), list(np.bincount(KEYS)[2:]))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        ops.sobel(x[x > 1])


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("backing", [np.asarray, chunked])
def test_a_data_array_keeps_its_labels(never_computes, backing):
    coords = {"y": np.arange(5) * 10, "x": list("abcdef"), "height": ("y", SMALL[:, 0]), "day": 3}
    cube = xr.DataArray(backing(SMALL), coords, ("y", "x"), "heat", {"units": "K"})
    mask = xr.DataArray(SMALL[:, 0] > 0.5, dims="y")
    with never_computes():
        results = [
            ops.maximum_filter(cube, 3, axes="x"),
            ops.transpose(cube),
            ops.min(cube, "y"),
            ops.max(cube, "x", where=mask, initial=-1),
            ops.overlay(cube, cube.T, 0.5),
        ]
    expected = [
        cube.copy(data=ops.maximum_filter(SMALL, 3, axes=1)),
        cube.T,
        cube.min("y", keep_attrs=True),
        cube.where(mask, -1).max("x", keep_attrs=True),
        cube,
    ]
    for result, wanted in zip(results, expected, strict=True):
        assert type(result.data) is type(cube.data)
        xr.testing.assert_identical(result, wanted)
