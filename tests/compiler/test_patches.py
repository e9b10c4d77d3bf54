"""A GPU's work items take patches of indices. Every index must still run once, whatever the shape and the tiling."""

import numpy as np
import pytest
from scipy import ndimage

import anysize as az
from anysize.compiler.codegen import generate
from anysize.compiler.codegen.patches import in_patches


@az.kernel
def add_neighbours(src, dst):
    here = (az.index(),) if dst.ndim == 1 else az.index()
    total = src[here]
    for axis in range(dst.ndim):
        for step in (-1, 1):
            total += az.at(src, (*here[:axis], here[axis] + step, *here[axis + 1 :]), mode="nearest")
    dst[here] += total


@pytest.mark.parametrize(
    ("shape", "dtype", "vector"),
    [
        ((300_004,), np.uint8, "uint4"),
        ((520, 520), np.uint8, "uint2"),
        ((515, 532), np.float32, "float4"),
        ((515, 533), np.float32, None),
        ((35, 61, 132), np.int64, "long2"),
        ((301, 299, 3), np.int16, None),
        ((90_001, 3), np.int32, None),
        ((2, 3, 333, 136), np.int32, "int4"),
    ],
)
def test_every_index_runs_once(hardware, shape, dtype, vector):
    src = np.random.default_rng(0).integers(0, 20, shape).astype(dtype)
    cross = ndimage.generate_binary_structure(len(shape), 1)
    expected = ndimage.correlate(src, cross, mode="nearest") + 1
    for most in (src.nbytes // 3, src.nbytes * 2):
        dst = np.ones_like(src)
        with az.using(hardware.limited(staged=True, max_alloc=most)):
            add_neighbours[shape](src, dst)
            source = add_neighbours[shape].source(src, dst)
        np.testing.assert_array_equal(dst, expected)
    assert "patch_load" in source
    assert f"__global {vector} *" in source if vector else " run = " not in source


def test_a_resident_view_may_start_anywhere(hardware):
    length = 300_004
    values = np.random.default_rng(0).integers(0, 20, length + 4).astype(np.uint8)
    with az.using(hardware.limited(staged=True)):
        src = az.asarray(values)
        for start in range(3):
            dst = az.zeros(length, np.uint8)
            add_neighbours[length](src[start : start + length], dst)
            expected = ndimage.correlate(values[start : start + length], [1, 1, 1], mode="nearest")
            np.testing.assert_array_equal(dst.numpy(), expected)


@az.kernel
def life_and_slope(cells, alive, slope):
    y, x = az.index()
    around = -cells[y, x] % 2
    across = 7
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            around += az.at(cells, (y + dy, x + dx), mode="wrap")
            across -= (5 * dx + 100 * dy + 3) * az.at(cells, (y + dy, x + dx), mode="wrap")
    alive[y, x] = 1 if around % 5 == 3 or (around % 5 == 2 and cells[y, x] > 99) else 0
    slope[y, x] = across % 251


@pytest.mark.parametrize("width", [528, 531])
def test_sums_of_bytes_and_short_branches(hardware, monkeypatch, width):
    monkeypatch.setattr(generate, "in_patches", lambda *args: in_patches(*args[:-1], has_dots=True))
    cells = np.random.default_rng(0).integers(0, 256, (515, width), np.uint8)
    alive, slope, wide = np.empty_like(cells), np.empty_like(cells), cells.astype(int)
    around = ndimage.correlate(wide, np.ones((3, 3)), mode="wrap") + wide % 2
    weights = np.add.outer([-100, 0, 100], [-2, 3, 8])
    with az.using(hardware.limited(staged=True)):
        life_and_slope[cells.shape](cells, alive, slope)
        source = life_and_slope[cells.shape].source(cells, alive, slope)
    assert ("az_dot4" in source) == (" = (uint" in source.replace(" = (uint)", "")) == (width == 528)
    np.testing.assert_array_equal(alive, (around % 5 == 3) | ((around % 5 == 2) & (cells > 99)))
    np.testing.assert_array_equal(slope, (7 - ndimage.correlate(wide, weights, mode="wrap")) % 251)
