"""On a CPU, each core takes a small cell through all of a block's launches. The results are those of NumPy."""

import itertools

import numpy as np
import pyopencl as cl
import pytest
from faults import RefusingDriver
from kernels import double, gather, histogram, numbers
from scipy import ndimage

import anysize as az

SHAPE = (331, 293)
TABLE = np.arange(7, dtype=np.int32) ** 2
_fresh = itertools.count(1)


@az.kernel
def cross(src, dst, weight):
    y, x = az.index()
    dst[y, x] = (
        az.at(src, (y - 1, x), mode="reflect") - az.at(src, (y + 1, x + 2), mode="reflect")
    ) + weight * src[y, x]


def crossed(a, *weights):
    for weight in weights:
        wide = np.pad(a, 2, "symmetric")
        a = (wide[1:-3, 2:-2] - wide[3:-1, 4:]) + a.dtype.type(weight) * a
    return a


@pytest.fixture(autouse=True)
def small_cells(hardware, monkeypatch):
    """On a device of its own, so that no plan is shared with another test."""
    if not hardware._hardware.is_pocl_cpu:
        pytest.skip("only PoCL's CPU device runs cells")
    monkeypatch.setattr("anysize.plan.cells.CELL_BYTES", 2**15)
    monkeypatch.setattr("anysize.plan.cells.WIDTHS", (128, 64))
    monkeypatch.setattr("anysize.fusion.running.CACHED_BYTES", 0)
    monkeypatch.setattr("anysize.fusion.celled._TILE_BYTES", 2**18 // hardware.compute_units)
    with az.using(hardware.limited(memory=2**28 + next(_fresh))):
        yield


def in_cells(run):
    return "each core runs all the launches" in str(run.report)


def run_crosses(a, out, *weights):
    with az.fuse() as run:
        for weight in weights[:-1]:
            between = az.temporary(a.shape, a.dtype)
            cross[a.shape](a, between, a.dtype.type(weight))
            a = between
        cross[a.shape](a, out, a.dtype.type(weights[-1]))
    return run


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32, np.float64])
def test_each_step_has_its_own_scalars_on_every_run(dtype):
    a, out = numbers(SHAPE, dtype), np.empty(SHAPE, dtype)
    for weights in (2, 3, 5), (7, 1, 4):
        assert in_cells(run_crosses(a, out, *weights))
        np.testing.assert_array_equal(out, crossed(a, *weights))


@pytest.mark.parametrize("kind", [np.asfortranarray, az.asarray, lambda a: a[::-1].copy()[::-1]])
def test_arrays_of_any_kind(kind):
    a, out = numbers(SHAPE), kind(np.zeros(SHAPE, np.int32))
    run_crosses(kind(a), out, 2, 3)
    np.testing.assert_array_equal(out, crossed(a, 2, 3))


@pytest.mark.parametrize("shape", [(1, 50_021), (50_021, 1), (2, 3), (65, 129), (4099, 17)])
def test_awkward_shapes(shape):
    a, out = numbers(shape), np.empty(shape, np.int32)
    run_crosses(a, out, 2, 3)
    np.testing.assert_array_equal(out, crossed(a, 2, 3))


@pytest.mark.parametrize(
    ("shape", "sigma"), [((200_003,), 2), ((310, 290, 3), (0.5, 0.5, 0)), ((60, 70, 80), (0, 0.3, 0.3))]
)
def test_ops_of_any_rank_give_the_bits_that_they_give_unfused(shape, sigma):
    a, out = numbers(shape, np.float32), np.empty(shape, np.float32)
    with az.fuse() as run:
        between = az.temporary(shape, np.float32)
        az.ops.gaussian_filter(a, sigma, output=between, mode="constant", cval=3)
        double[shape](between, out)
    assert in_cells(run)
    np.testing.assert_array_equal(out, 2 * az.ops.gaussian_filter(a, sigma, mode="constant", cval=3))
    np.testing.assert_allclose(out, 2 * ndimage.gaussian_filter(a, sigma, mode="constant", cval=3), 1e-5)


def test_grids_that_differ_and_a_transposed_temporary():
    @az.kernel
    def shrink(src, dst):
        y, x = az.index()
        dst[y, x] = src[2 * y, 2 * x] - src[2 * y + 1, 2 * x + 1]

    a, out = numbers((400, 600)), np.empty((300, 200), np.int32)
    with az.fuse() as run:
        between = az.temporary(a.shape, a.dtype)
        double[a.shape](a, between)
        shrink[out.shape](between.T, out)
    assert in_cells(run)
    np.testing.assert_array_equal(out, 2 * (a[::2, ::2] - a[1::2, 1::2]).T)


def test_a_histogram_and_a_sum_in_place_count_each_item_once():
    @az.kernel
    def accumulate(src, dst):
        y, x = az.index()
        dst[y, x] += src[y, x]

    a, counts, total = numbers(SHAPE), np.zeros(400, np.int32), numbers(SHAPE, seed=1)
    expected = total + crossed(2 * a, 3)
    with az.fuse() as run:
        first, second = az.temporary(SHAPE, np.int32), az.temporary(SHAPE, np.int32)
        double[SHAPE](a, first)
        histogram[SHAPE](first, counts)
        cross[SHAPE](first, second, 3)
        accumulate[SHAPE](second, total)
    assert in_cells(run)
    np.testing.assert_array_equal(counts, np.bincount(2 * a.ravel(), minlength=400))
    np.testing.assert_array_equal(total, expected)


def test_kernels_of_both_languages_keep_their_names_and_their_rounding():
    sources = [
        f"""__constant int table[2] = {{{low}, {low + 1}}};
        __kernel void shifted(__global const float *src, __global float *dst) {{
            int i = get_global_id(0);
            dst[i] = src[i] + table[i & 1];
        }}"""
        for low in (10, 30)
    ]

    def square_less_one(src, dst):
        i = az.index()
        dst[i] = src[i] * src[i] - 1

    exact, loose = az.kernel(square_less_one), az.kernel(fastmath=True)(square_less_one)
    kernels = [loose, exact, *(az.opencl_kernel(source, "shifted") for source in sources), exact]
    a = np.random.default_rng(0).random(100_000, np.float32)
    out, apart = np.empty_like(a), np.empty_like(a)
    with az.fuse() as run:
        arrays = [a, *(az.temporary(a.shape, a.dtype) for _ in kernels[1:]), out]
        for kernel, pair in zip(kernels, itertools.pairwise(arrays), strict=True):
            kernel[a.shape](*pair)
    loose[a.shape](a, apart)
    odd = np.arange(a.size, dtype=np.float32) % 2
    assert in_cells(run)
    np.testing.assert_array_equal(out, ((apart * apart - 1 + (10 + odd)) + (30 + odd)) ** 2 - 1)


@pytest.mark.parametrize(("bad", "message"), [(7, r"\b7\b.*table|table.*\b7\b"), (6, r"\b36\b")])
def test_a_failed_check_is_told_of_the_launch_that_made_it(bad, message):
    @az.kernel
    def look_up(squares, keys, out):
        i = az.index()
        out[i] = squares[keys[i]]

    def run_block(keys):
        with az.fuse() as run:
            between = az.temporary(keys.shape, np.int32)
            gather[keys.shape](TABLE, keys, between)
            look_up[keys.shape](np.arange(30, dtype=np.int32), between, out)
        return run

    keys, out = numbers(90_000, high=6), np.empty(90_000, np.int32)
    assert in_cells(run_block(keys))
    np.testing.assert_array_equal(out, keys**2)
    keys[70_000] = bad
    with pytest.raises(IndexError, match=message) as caught:
        run_block(keys)
    assert ("squares" in str(caught.value)) == (bad == 6)


def test_a_halo_that_wraps_runs_in_tiles():
    a, out = numbers(SHAPE, np.float32), np.empty(SHAPE, np.float32)
    with az.fuse() as run:
        between = az.temporary(SHAPE, np.float32)
        double[SHAPE](a, between)
        az.ops.sobel(between, output=out, mode="wrap")
    assert not in_cells(run)
    np.testing.assert_array_equal(out, ndimage.sobel(2 * a, mode="wrap"))


def test_limits_hold(hardware):
    a, out = numbers(SHAPE), np.empty(SHAPE, np.int32)
    with az.using(hardware.limited(max_alloc=2**16, memory=2**18)):
        run = run_crosses(a, out, 2, 3)
    assert in_cells(run) and run.report.tiles > 4 and run.report.peak_bytes <= 2**18
    np.testing.assert_array_equal(out, crossed(a, 2, 3))


@pytest.mark.parametrize("point", [1, 2, 3, 4])
def test_a_refusal_in_the_middle_leaves_the_answer_right(monkeypatch, point):
    a, out = numbers(SHAPE), np.empty(SHAPE, np.int32)
    driver = RefusingDriver(monkeypatch, lambda count, size: count == point, cl.mem_flags.USE_HOST_PTR)
    run_crosses(a, out, 2, 3)
    assert driver.refusals == 1
    np.testing.assert_array_equal(out, crossed(a, 2, 3))
