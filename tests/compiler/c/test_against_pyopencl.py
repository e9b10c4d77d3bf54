"""The same source gives the same bits here as through plain PyOpenCL."""

from typing import NamedTuple

import numpy as np
import pytest
from compiler.c.reference import assert_same_bits, run_ours, run_plain
from pyopencl import cltypes

import anysize as az

ITEMS = 48
I, U, F = np.int32, np.uint32, np.float32  # noqa: E741
rng = np.random.default_rng(7)


def integers(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def floats(*shape):
    return rng.normal(0, 2, shape).astype(F)


def awkward_floats():
    """Ordinary numbers of many sizes, among the special ones."""
    values = floats(ITEMS, 16) * F(10) ** rng.integers(-8, 6, (ITEMS, 16)).astype(F)
    specials = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -2.5, 65519, 65520, 1e-7, 3, -1]
    values[: len(specials), 0] = values[len(specials) : 2 * len(specials), 1] = specials
    return values


# The results of library.cl in which Intel's runtime is no judge, by kernel. Other runtimes check them.
UNJUDGED_ON_INTEL = {
    # It does not ignore the high bits of a shuffle's mask, as the specification asks.
    "integers": [105, 106, 107, 108, 112],
    # `mad` and `cross` may round once. `step(NaN, x)` is 1 by the specification, and 0 here.
    "exact": [12, 71, 19],
    # `vstorea_half3` overwrites the fourth element.
    "halves": [19],
    # `rsqrt` may be 2 ulps off, and the native functions have any precision.
    "inexact": [3, *range(24, 34)],
    # `normalize` of zeros is zeros by the specification, and NaN here. `fast_normalize` has 12 bits.
    "geometry": [26, *range(15, 19)],
}


def both_results(file, name, args, device, group=None):
    found, _ = run_ours(file, name, (ITEMS,), group, args, device)
    expected = run_plain(file, name, (ITEMS,), group, args)
    if az.device("cpu")._hardware.is_intel_cpu and (columns := UNJUDGED_ON_INTEL.get(name)):
        found[1][:, columns] = expected[1][:, columns] = 0
    return found, expected


def compare(*arguments):
    assert_same_bits(*both_results(*arguments))


@pytest.mark.parametrize("device", ["python", "cpu"])
@pytest.mark.parametrize(
    "name", ["arithmetic", "side_effects", "loops", "jumps", "vectors", "aggregates", "pointers"]
)
def test_language(name, device):
    compare("language.cl", name, [integers(I, ITEMS, 16), np.zeros((ITEMS, 64), I)], device)


@pytest.mark.parametrize("device", ["python", "cpu"])
@pytest.mark.parametrize(
    ("name", "data", "result", "group"),
    [
        ("integers", integers(np.int64, ITEMS, 16), np.int64, None),
        ("exact", awkward_floats(), F, None),
        ("halves", np.nan_to_num(awkward_floats(), posinf=np.inf, neginf=-np.inf), np.uint16, None),
        ("wide_atomics", integers(I, ITEMS), I, None),
        ("atomics", integers(I, ITEMS), I, (8,)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_exact_library(name, data, result, group, device):
    compare("library.cl", name, [data, np.zeros((ITEMS, 128), result)], device, group)


def test_inexact_functions_are_the_drivers_own():
    compare("library.cl", "inexact", [floats(ITEMS, 16), np.zeros((ITEMS, 128), F)], "cpu")


@pytest.mark.parametrize(
    ("name", "device"), [("inexact", "python"), ("geometry", "python"), ("geometry", "cpu")]
)
def test_inexact_functions_are_close(name, device):
    args = [floats(ITEMS, 16), np.zeros((ITEMS, 128), F)]
    (_, found), (_, expected) = both_results("library.cl", name, args, device)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


class Case(NamedTuple):
    grid: tuple
    args: list
    group: tuple | None = None


def nearest_case():
    records = np.zeros(700, [("lat", F), ("lng", F), ("id", I)])
    records["lat"], records["lng"] = floats(2, 700)
    layout = np.dtype([("centre", cltypes.float2), ("metric", np.int8), ("scale", np.float64)], align=True)
    query = np.array(((1, 2), 0, 0.3), layout)[()]
    return Case((30, 24), [records, np.zeros(700, F), I(700), cltypes.make_int2(5, 2)[()], query])


def frontier_case():
    nodes = np.zeros(900, [("first", I), ("edges", I)])
    nodes["first"], nodes["edges"] = np.arange(900), rng.integers(0, 3, 900)
    mask, flags = rng.random(900) < 0.3, np.zeros(900, np.int8)
    return Case((928,), [nodes, rng.integers(0, 900, 902, I), mask, flags, np.zeros(1, np.int8), I(900)])


W, H = 44, 36
SUITES = {
    "aparapi": Case((W * H,), [integers(I, H, W), np.zeros((H, W), I), I(W), I(H), I(0)]),
    "gemm": Case((48, 40), [floats(H, 5), floats(5, W), floats(H, W), F(1.5), I(H), I(W), I(5)]),
    "pixel_sobel": Case((W, H), [integers(np.uint8, H, W, 4), np.zeros((H, W, 4), np.uint8)]),
    "clamped_blur": Case((W, H), [floats(H, W), np.zeros((H, W), F), floats(9), I(W), I(H)]),
    "strided_saxpy": Case((500,), [floats(1777), floats(1777), F(0.3), I(1777)]),
    "row_sums": Case((150,), [floats(150, 13), np.zeros(150, F), U(13)]),
    "nearest": nearest_case(),
    "transpose": Case((W, H), [np.zeros((W, H), F), floats(H, W), I(W), I(H)], (4, 4)),
    "reduce": Case((256,), [integers(U, 512, 4), np.zeros(32, cltypes.uint4), az.LocalMemory(128)], (8,)),
    "scan": Case(
        (1280,), [integers(I, 1280) >> 8, np.zeros(1280, I), az.LocalMemory(32), az.LocalMemory(32)], (8,)
    ),
    "histogram": Case((4500,), [integers(np.uint8, 4500), np.zeros(256, U), np.zeros(4, F)]),
    "frontier": frontier_case(),
    "pitched": Case((W - 3, H), [floats(H, W), I(4 * W), np.zeros((H, W - 1), F), I(4 * W - 4)]),
    "lanes": Case((1600,), [floats(400, 4), floats(1600)]),
}


@pytest.mark.parametrize("where", ["python", "whole", "tiled"])
@pytest.mark.parametrize("name", SUITES)
def test_benchmark_kernel(name, where):
    grid, args, group = SUITES[name]
    device = {"python": "python", "whole": "cpu"}.get(where) or az.device("cpu").limited(
        max_alloc=4096, staged=True
    )
    found, report = run_ours("suites.cl", name, grid, group, args, device)
    expected = run_plain("suites.cl", name, grid, group, args)
    if name == "row_sums":  # Intel's compiler reorders these sums, though nothing allows it to
        expected[1] = np.cumsum(args[0], axis=1)[:, -1]
    assert_same_bits(found, expected)
    if where == "tiled":
        assert report.strategy == "tiled" and report.tiles > 1
