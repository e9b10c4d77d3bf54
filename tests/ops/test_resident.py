"""Ops on resident arrays, temporaries and arrays that can only be sliced."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import anysize as az
from anysize import ops
from anysize.launch.dispatch import recording

rng = np.random.default_rng(0)
PICTURE, KEYS = rng.random((5, 7), np.float32), rng.integers(0, 5, 35, np.int32)
GRAPH = rng.integers(0, 9, (5, 5)).astype(np.float32)


def flow(solid):
    fluid = ops.LatticeBoltzmann(solid, 0.1, lid_velocity=0.1)
    fluid.step(2)
    return fluid.velocity, fluid.density


CALLS = {
    "magnitude": (ops.sobel_magnitude, PICTURE),
    "box": (lambda a: ops.uniform_filter(a, 3), PICTURE),
    "complex": (lambda a: ops.sobel(a, 0), PICTURE + 1j * PICTURE[::-1]),
    "median": (lambda a: ops.median_filter(a, 3), PICTURE),
    "correlate": (lambda a: ops.correlate(a, np.eye(3)), PICTURE),
    "cumsum": (lambda a: ops.cumsum(a.T, exclusive=True), PICTURE),
    "half": (lambda a: ops.cumsum(a, 0), PICTURE.astype(np.float16)),
    "sum": (lambda a, where: ops.sum(a, 0, where=where), PICTURE, PICTURE[0] > 0.5),
    "empty": (lambda a: ops.max(a, 0, initial=3), PICTURE[:0]),
    "transpose": (ops.transpose, PICTURE),
    "bincount": (ops.bincount, KEYS, PICTURE.ravel()),
    "histogram": (lambda a: ops.histogram(a.T, 4), PICTURE),
    "density": (lambda a, w: ops.histogram(a, 4, weights=w, density=True), KEYS, PICTURE.ravel()),
    "paths": (lambda a: ops.floyd_warshall(a, return_predecessors=True), GRAPH),
    "eigenvalues": (lambda d, e: ops.eigvalsh_tridiagonal(d, e, "v", (0, 1)), PICTURE[0], PICTURE[1, 1:]),
    "options": (lambda spot: ops.binomial_option(spot, [[0.4], [0.6]], 1, 0.05, 0.3, 4), PICTURE[0]),
    "fluid": (flow, KEYS.reshape(5, 7) // 4),
}


def listed(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("name", CALLS)
class TestEveryOp:
    def test_input_that_a_fused_block_has_yet_to_write(self, name):
        op, *arrays = CALLS[name]
        late = [np.zeros_like(array) for array in arrays]
        with az.fuse():
            for target, source in zip(late, arrays, strict=True):
                copy_words[target.nbytes](source.copy().reshape(-1).view("u1"), target.reshape(-1).view("u1"))
            results = op(*late)
        for ours, expected in zip(listed(results), listed(op(*arrays)), strict=True):
            assert_array_equal(ours, expected, strict=True)


@az.kernel
def copy_words(source, target):
    target[az.index()] = source[az.index()]


@pytest.mark.usefixtures("interpreter")
class TestResident:
    def test_a_full_reduction_is_a_scalar(self):
        total = ops.sum(az.asarray(KEYS))
        assert type(total) is np.int64 and total == KEYS.sum()

    def test_out_of_either_kind(self):
        resident, host = az.empty(35, np.float32), np.empty(7)
        assert ops.cumsum(KEYS, out=resident) is resident
        assert ops.max(resident.reshape(5, 7), 0, out=host) is host
        assert_array_equal(host, np.cumsum(KEYS)[-7:])

    def test_in_place(self):
        picture = az.asarray(PICTURE)
        assert ops.gaussian_filter(picture, 1, output=picture) is picture
        assert_array_equal(picture.numpy(), ops.gaussian_filter(PICTURE, 1))

    @pytest.mark.parametrize(
        ("volatility", "message"), [(-1, "not be negative"), (np.nan, "finite"), (0.001, "2500 steps")]
    )
    def test_a_bad_option_is_named(self, volatility, message):
        with pytest.raises(ValueError, match=f"{message}.*index 1"):
            ops.binomial_option(1, 1, 1, 0.05, az.asarray([0.3, volatility]), 4)

    def test_a_bad_matrix_is_refused(self):
        with pytest.raises(ValueError, match="infs or NaNs"):
            ops.eigvalsh_tridiagonal(az.asarray([1, np.nan]), az.asarray([1.0]))

    def test_path(self):
        _, before = ops.floyd_warshall(az.asarray(np.eye(3, k=1)), return_predecessors=True)
        assert ops.path(before, 0, 2) == [0, 1, 2]


class Sliced:
    """Like an HDF5 dataset."""

    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, index):
        return self._array[index].copy()

    def __setitem__(self, index, values):
        self._array[index] = values


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("picture", [PICTURE, PICTURE + 1j * PICTURE[::-1]])
def test_sliced_input_and_output(picture):
    result = np.empty_like(picture)
    ops.uniform_filter(Sliced(picture), 3, Sliced(result))
    assert_allclose(result, ndimage.uniform_filter(picture, 3), rtol=1e-6)


def test_nothing_crosses_the_link(hardware):
    picture = rng.random((67, 131), np.float32)
    with az.using(hardware.limited(staged=True)):
        resident = az.asarray(picture)
        with recording() as reports:
            sums = ops.sum(ops.transpose(ops.sobel_magnitude(resident)), 0)
        assert reports and not any(report.bytes_in or report.bytes_out for report in reports)
        expected = np.hypot(ndimage.sobel(picture, 0), ndimage.sobel(picture, 1)).sum(1)
        assert_allclose(sums.numpy(), expected, rtol=1e-5)


def test_filters_in_a_fused_block(hardware):
    picture = rng.random((300, 257), np.float32)
    edges = np.empty_like(picture)
    with az.using(hardware.limited(max_alloc="64KiB", memory="256KiB", staged=True)):
        with az.fuse() as run:
            smooth = ops.gaussian_filter(picture, 1, output=az.temporary(picture.shape, np.float32))
            ops.sobel_magnitude(smooth, edges)
        assert_array_equal(edges, ops.sobel_magnitude(ops.gaussian_filter(picture, 1)))
    assert run.report.bytes_out == edges.nbytes
