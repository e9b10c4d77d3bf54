"""Every op, on every kind of array and under limits, has the bits that it has on NumPy arrays without any."""

import h5py
import numpy as np
import pytest
from array_kinds import KINDS, as_kind, assert_same_bits
from numpy.testing import assert_array_equal

import anysize as az
from anysize import ops
from anysize.io.raw import RawStore

rng = np.random.default_rng(0)
PICTURE = rng.random((96, 131), np.float32)
CUBE, LINE = PICTURE.reshape(8, 12, 131), PICTURE.ravel()
KEYS = rng.integers(0, 5, LINE.size, np.int32)
GRAPH = rng.integers(0, 9, (48, 48)).astype(float)
# Each node's predecessor is the one before it.
CHAIN = np.tile(np.arange(-1, 99, dtype=np.int32), (100, 1))


def flow(solid):
    fluid = ops.LatticeBoltzmann(solid, 0.1, lid_velocity=0.1, dtype=np.float32)
    fluid.step(2)
    return fluid.velocity, fluid.density


# For each op, a call and its arrays. Each array is larger than the device's largest buffer.
CASES = {
    "LatticeBoltzmann": (flow, np.tile(PICTURE > 0.9, (2, 1))),
    "bincount": (ops.bincount, KEYS),
    "binomial_option": (lambda spot: ops.binomial_option(spot, [[0.4], [0.6]], 1, 0.05, 0.3, 4), LINE[:5000]),
    "convolve": (lambda a: ops.convolve(a, np.eye(3)), PICTURE),
    "correlate": (lambda a: ops.correlate(a, np.tri(3)), PICTURE),
    "cumsum": (lambda a: ops.cumsum(a, exclusive=True), CUBE),
    "eigvalsh_tridiagonal": (
        lambda d, e: ops.eigvalsh_tridiagonal(d, e, "i", (1, 1)),
        PICTURE.reshape(32, -1),
        PICTURE.reshape(32, -1)[:, 1:],
    ),
    "floyd_warshall": (lambda a: ops.floyd_warshall(a, return_predecessors=True), GRAPH),
    "gaussian_filter": (lambda a: ops.gaussian_filter(a, 0.5), PICTURE),
    "histogram": (lambda a: ops.histogram(a, 7), CUBE),
    "max": (lambda a: ops.max(a, (0, 2)), CUBE.astype(np.float16)),
    "maximum_filter": (lambda a: ops.maximum_filter(a, (1, 3)), PICTURE),
    "median_filter": (lambda a: ops.median_filter(a, 3), PICTURE),
    "min": (lambda a, where: ops.min(a, 0, where=where, initial=2), PICTURE, PICTURE > 0.5),
    "minimum_filter": (lambda a: ops.minimum_filter(a, (3, 1)), PICTURE),
    "overlay": (lambda a, alpha: ops.overlay(a, PICTURE[0], alpha), PICTURE, PICTURE[::-1].astype(float)),
    "path": (lambda before: ops.path(before, 0, 9), CHAIN),
    "sobel": (lambda a: ops.sobel(a, 0), PICTURE),
    "sobel_magnitude": (ops.sobel_magnitude, PICTURE),
    "sum": (ops.sum, CUBE),
    "transpose": (lambda a: ops.transpose(a, (2, 0, 1)), CUBE),
    "uniform_filter": (lambda a: ops.uniform_filter(a, (1, 7)), PICTURE),
}
NOT_LAZY = ("LatticeBoltzmann", "path")


@pytest.fixture
def reads(monkeypatch):
    """For each read of a file, the share of its array that was read."""
    shares, read_raw, read_hdf5 = [], RawStore.read, h5py.Dataset.__getitem__

    def raw(store, box, out):
        shares.append(out.size / np.prod(store.shape))
        read_raw(store, box, out)

    def hdf5(dataset, index):
        values = read_hdf5(dataset, index)
        shares.append(values.size / dataset.size)
        return values

    monkeypatch.setattr(RawStore, "read", raw)
    monkeypatch.setattr(h5py.Dataset, "__getitem__", hdf5)
    return shares


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ops.__all__)
def test_the_same_bits(hardware, reads, tmp_path, name, kind):
    call, *arrays = CASES[name]
    with az.using(hardware):
        expected = call(*map(np.ascontiguousarray, arrays))
    with az.using(hardware.limited(max_alloc="12KiB"), host_memory="64KiB"):
        results = call(*(as_kind(kind, each, tmp_path / str(k)) for k, each in enumerate(arrays)))
        assert_same_bits(results, expected, None if name in NOT_LAZY else kind)
    assert bool(reads) == (kind in ("file", "foreign")) and max(reads, default=0) < 1


@pytest.mark.parametrize("kind", ["resident", "file", "foreign"])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, out: ops.cumsum(a, 1, out=out),
        lambda a, out: ops.transpose(a, out=out),
        lambda a, out: ops.sum(a, 0, out=out),
        lambda a, out: ops.overlay(a, a[::-1], 0.25, out=out),
    ],
)
def test_out_of_every_kind(hardware, tmp_path, call, kind):
    with az.using(hardware):
        expected = call(CUBE, None)
    for number, source in enumerate([as_kind("file", CUBE, tmp_path / "in"), as_kind("dask", CUBE, None)]):
        if kind == "file":
            out = az.create(
                tmp_path / f"{number}.zarr",
                expected.shape,
                expected.dtype,
                chunks=[n // 2 + 1 for n in expected.shape],
            )
        else:
            out = as_kind(kind, np.zeros_like(expected), tmp_path / str(number))
        with az.using(hardware, host_memory="64KiB"):
            assert call(source, out) is out
        if kind == "file":
            out.close()
        assert_array_equal(np.asarray(out), expected, strict=True)


def test_float16_is_converted_as_numpy_converts_it(hardware):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65520, -1e9, np.inf, np.nan]))
    singles = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with az.using(hardware), np.errstate(over="ignore"):
        for values, dtype in ((halves, np.float32), (singles, np.float16)):
            assert_array_equal(ops.transpose(values, out=np.empty(len(values), dtype)), values.astype(dtype))


@pytest.mark.parametrize("name", ops.__all__)
def test_without_float64_or_its_atomics(hardware, name):
    call, *arrays = CASES[name]
    arrays = [each.astype(np.float32) if each.dtype == float else each for each in arrays]
    with az.using(hardware):
        expected = call(*arrays)
    with az.using(hardware.limited(fp64=False, atomics64=False)):
        results = call(*arrays)
    for pair in zip(results, expected, strict=True) if type(results) is tuple else [(results, expected)]:
        # Some ops add in float32 there.
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6, strict=True)
