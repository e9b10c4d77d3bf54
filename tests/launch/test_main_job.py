import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernels import edges, edges_by_numpy, numbers, ramp

import anysize as az
from anysize.compiler.codegen.generate import generate


@pytest.mark.parametrize(("w", "h"), [(103, 101), (640, 3), (3, 640), (1, 1), (1009, 1), (3000, 5)])
def test_edges_equals_numpy(opencl, w, h):
    src, dst = numbers(w * h, high=2**31) & 0x7F1F1F1F, numbers(w * h, seed=1)
    expected = edges_by_numpy(src, dst, w, h)
    report = edges[w * h](src, dst, w, h)
    np.testing.assert_array_equal(dst, expected)
    assert report.largest_alloc <= opencl.max_alloc


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("n", [1, 640, 999, 1000, 1009])
def test_the_group_stays_within_the_kernels_limit(hardware, n, staged):
    out = np.zeros(n, np.int64)
    with az.using(hardware.limited(max_group=256, staged=staged)):
        report = ramp[n](out)
    assert out.sum() == n * (3 * n - 1) // 2
    assert report.group[0] <= 256


@pytest.mark.parametrize("out", [np.full(3, 7), np.empty(0, np.int64)])
def test_an_empty_launch_changes_nothing(device, out):
    before = out.copy()
    assert ramp[0](out).tiles == 0
    np.testing.assert_array_equal(out, before)


def test_a_plan_foretells_the_report(opencl):
    src, dst = numbers(103 * 101), numbers(103 * 101, seed=1)
    before = dst.copy()
    plan = edges[src.size].plan(src, dst, 103, 101)
    np.testing.assert_array_equal(dst, before)
    report = edges[src.size](src, dst, 103, 101)
    for figure in (
        "device",
        "strategy",
        "tiles",
        "group",
        "peak_bytes",
        "largest_alloc",
        "bytes_in",
        "bytes_out",
    ):
        assert getattr(plan, figure) == getattr(report, figure), figure
    assert plan.strategy == ("tiled" if opencl.max_alloc == 4096 else "whole")
    assert "src: reads [" in str(plan) and "dst: writes [" in str(plan)


def test_a_new_size_needs_no_new_program(hardware):
    def source(w, h):
        return edges[w * h].source(np.empty(w * h, np.int32), np.empty(w * h, np.int32), w, h)

    with az.using(hardware):
        first = source(103, 101)
        assert first == source(37, 2000)
        # A GPU has one more program, for grids that are large enough for patches.
        assert source(4001, 3001) == (first if hardware.kind == "cpu" else source(1500, 2003))
    assert "az_fail" not in first, "every index is provably in range"
    assert " % " not in first, "the flat index has become a row and a column"


def test_a_cpu_computes_in_the_arrays_themselves():
    src, dst = numbers(103 * 101), numbers(103 * 101)
    for limits in ({}, {"max_alloc": 4096}):
        with az.using(az.device("cpu").limited(**limits)):
            report = edges[src.size](src, dst, 103, 101)
        assert report.bytes_in == report.bytes_out == 0


FULL_SIZE = '''
import numpy as np, anysize as az
from kernels import *
side = 12000
src = np.random.default_rng(0).integers(0, 2**31, side * side, np.int32) & 0x7F1F1F1F
dst = np.full(side * side, -7, np.int32)
expected = edges_by_numpy(src, dst, side, side)
assert az.device().max_alloc == 256 * 2**20
assert edges[side * side](src, dst, side, side).strategy == "tiled"
assert np.array_equal(dst, expected)

keys = np.random.default_rng(1).permutation(2**20).astype(np.int32) * 137
out = np.empty_like(keys)
assert gather[keys.size](src, keys, out).strategy == "segmented"
assert np.array_equal(out, src[keys])
assert scatter[keys.size](out, keys, dst).strategy == "segmented"
expected[keys] = out
assert np.array_equal(dst, expected)

rows = """
__kernel void rows(__global const int *a, __global int *b, int w, int h) {
    int i = get_global_id(0), x = i % w, y = i / w;
    b[i] = y > 0 && y < h - 1 ? a[(y + 1) * w + x] - a[(y - 1) * w + x] : 0;
}"""
assert az.opencl_kernel(rows, "rows")[side * side](src, dst, side, side).strategy == "tiled"
assert np.array_equal(dst[side:-side], src[2 * side :] - src[: -2 * side])

# This array alone is larger than all of the driver's memory.
pattern, counts = numbers(10**6, np.uint8, 256), np.zeros(256, np.int64)
assert histogram[12 * 10**8](np.tile(pattern, 1200), counts).strategy == "tiled"
assert np.array_equal(counts, 1200 * np.bincount(pattern))
'''


def test_full_size_where_the_driver_itself_refuses_large_buffers():
    cpu = az.device("cpu")
    if "Portable" not in cpu.platform or not cpu.driver.startswith(("3.", "4.", "5.")):
        pytest.skip("POCL_MEMORY_LIMIT is PoCL's, and in PoCL 7 allows one buffer all of the memory")
    env = os.environ | {"POCL_MEMORY_LIMIT": "1", "ANYSIZE_DEVICE": "cpu"}
    subprocess.run([sys.executable, "-c", FULL_SIZE], cwd=Path(__file__).parents[1], env=env, check=True)


def test_tiny_launches_of_many_shapes_share_a_program(hardware):
    @az.kernel
    def row_sums(a, out):
        out[az.index()] = sum(a[az.index()])

    sources, generated = set(), generate.cache_info().misses
    for shape in itertools.product((1, 3), (1, 7), (1, 2, 9)):
        a, out = numbers(shape)[::-1], np.zeros(shape[:2], np.int32)
        with az.using(hardware):
            row_sums[out.shape](a, out)
            sources.add(row_sums[out.shape].source(a, out))
        np.testing.assert_array_equal(out, a.sum(2))
    assert len(sources) == 3
    assert generate.cache_info().misses - generated == 2
