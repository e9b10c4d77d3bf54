"""Users' kernels, as workloads of the search for cliffs."""

import math
from typing import Any

import cliffs_spellings as k
import numpy as np
from cliffs_cases import (
    FLAT,
    SHAPES,
    VIEWS,
    Case,
    Workload,
    array_of,
    blank,
    corner,
    data,
    pick,
    spellings,
    types,
)
from harness import sized
from scipy import ndimage, special

_TYPES = types("uint8", "int16", "int32", "float64")
_RGB = SHAPES["channels last"]
_ROWS = pick(SHAPES, "odd sizes", "rows of 20") | {"rows of 3": {"tail": (3,)}} | VIEWS


def blend(kernel: Any = k.blend, **changes: Any) -> Case:
    a, b = data(**changes), data(**changes)
    grids = {k.blend_flat: a.size, k.blend_by_rows: len(a), k.blend_by_pixels: a.shape[:2]}
    return Case(kernel[grids.get(kernel, a.shape)], [a, b, blank(a)], a.size, 3 * a + b)


def stencil(kernel: Any = None, radius: int = 1, mode: str = "nearest", **changes: Any) -> Case:
    src, side = data(**changes), 2 * radius + 1
    small, compared = corner(src, radius)
    weights = np.ones((side, side), src.dtype)
    mode = "constant" if kernel in (k.box_guarded, k.box_of_ranges) else mode
    expected = ndimage.correlate(small, weights, mode=mode, axes=(0, 1))[compared]
    launch = (kernel or k.box(radius, mode))[src.shape[:2] if kernel is k.box_by_pixels else src.shape]
    window = {k.box_of_radius: [radius], k.box_of_weights: [weights]}.get(kernel, [])
    return Case(
        lambda a, out: launch(a, *window, out), [src, blank(src)], src.size * side**2, expected, compared
    )


def row_sums(kernel: Any = k.row_sums, **changes: Any) -> Case:
    a = data(**changes)
    out = np.zeros(len(a), a.dtype if a.itemsize >= 4 else np.int32)
    return Case(kernel[a.shape if kernel is k.row_sums_on_grid else len(a)], [a, out], a.size, a.sum(1))


def softmax(**changes: Any) -> Case:
    a = data(**changes)
    return Case(k.softmax[len(a)], [a, blank(a)], a.size, special.softmax(a[:9], 1), slice(9), 1e-3)


def running_sums(kernel: Any = k.running_sums, **changes: Any) -> Case:
    a = data(**changes)
    return Case(kernel[len(a)], [a, blank(a)], a.size, a.cumsum(1))


def product(
    kernel: Any = k.product, side: int = 1000, batch: tuple = (), dtype: str = "float32", view: str = ""
) -> Case:
    shape = (*batch, *[side if batch else sized(side, side // 4)] * 2)
    a, b = array_of(shape, dtype), array_of(shape, dtype, view)
    grid = {k.product_on_grid: (*shape, len(a)), k.product_by_rows: len(a)}.get(kernel, shape)
    return Case(kernel[grid], [a, b, blank(a)], a.size * shape[-1], a.astype(float) @ b.astype(float))


def pool(kernel: Any = None, side: int = 4, **changes: Any) -> Case:
    src = data(**changes)
    height, width, *rest = src.shape
    shape = height // side, width // side, *rest
    blocks = src[: shape[0] * side, : shape[1] * side].reshape(shape[0], side, shape[1], side, *rest)
    launch, given = (kernel or k.pool(side))[shape], [side] * bool(kernel)
    out = np.zeros(shape, src.dtype)
    return Case(lambda a, out: launch(a, *given, out), [src, out], src.size, blocks[:9].max((1, 3)), slice(9))


def _keys(shape: tuple[int, ...], count: int, dtype: str) -> np.ndarray:
    return np.random.default_rng(0).integers(0, count, shape, np.dtype(dtype))


def scatter(kernel: Any = k.scatter, bins: int = 256, **changes: Any) -> Case:
    values = data(**changes, part=2)
    keys, out = _keys(values.shape, bins, "int32"), np.zeros(bins, values.dtype)
    return Case(
        kernel[keys.shape], [keys, values, out], keys.size, np.bincount(keys.ravel(), values.ravel(), bins)
    )


def look_up(keys: str = "uint8", entries: int = 256, dtype: str = "float32", **changes: Any) -> Case:
    at, table = _keys(data(**changes).shape, entries, keys), array_of((entries,), dtype)
    return Case(k.look_up[at.shape], [at, table, blank(at, dtype)], at.size, table[at])


def dot(**changes: Any) -> Case:
    a, b = data(**changes), data(**changes)
    expected = np.sum(a * b, dtype=float)
    return Case(lambda a, b: k.dot[a.shape].reduce("sum", a, b), [a, b], math.prod(a.shape), expected)


WORKLOADS = [
    Workload(
        "pointwise",
        blend,
        _TYPES
        | SHAPES
        | FLAT
        | VIEWS
        | {"planes of 6×6": {"tail": (6, 6)}, "a loop over channels": {"kernel": k.blend_by_pixels, **_RGB}}
        | spellings(
            a_flat_index=k.blend_flat, a_loop_over_the_row=k.blend_by_rows, a_branch=k.blend_with_branch
        ),
    ),
    Workload(
        "stencil",
        stencil,
        _TYPES
        | SHAPES
        | VIEWS
        | {f"mode {mode}": {"mode": mode} for mode in ("reflect", "mirror", "wrap", "constant")}
        | {f"a window of {2 * radius + 1}": {"radius": radius} for radius in (2, 7)}
        | {"a loop over channels": {"kernel": k.box_by_pixels, **_RGB}}
        | spellings(
            the_radius_as_an_argument=k.box_of_radius,
            an_array_of_weights=k.box_of_weights,
            clamped_indices=k.box_clamped,
            guarded_reads=k.box_guarded,
            clamped_ranges=k.box_of_ranges,
        ),
    ),
    Workload(
        "row_sums",
        row_sums,
        _TYPES
        | _ROWS
        | spellings(
            in_place=k.row_sums_in_place,
            a_while_loop=k.row_sums_by_while,
            by_sum=k.row_sums_by_sum,
            on_the_grid=k.row_sums_on_grid,
        ),
    ),
    Workload("softmax", softmax, types("float64") | _ROWS),
    Workload(
        "running_sums",
        running_sums,
        types("int32", "float64") | _ROWS | spellings(in_place=k.running_sums_in_place),
    ),
    Workload(
        "product",
        product,
        types("int32", "float64")
        | pick(VIEWS, "a transposed view", "a strided view")
        | {f"a side of {side}": {"side": side} for side in (997, 1024)}
        | {f"batches of {n}×{n}": {"side": n, "batch": (2**22 // n**2,)} for n in (3, 8, 64)}
        | spellings(in_place=k.product_in_place, on_the_grid=k.product_on_grid, by_rows=k.product_by_rows),
    ),
    Workload(
        "pool",
        pool,
        _TYPES
        | pick(SHAPES, "odd sizes", "channels last")
        | VIEWS
        | {f"a window of {side}": {"side": side} for side in (2, 3, 5, 8, 16)}
        | spellings(the_side_as_an_argument=k.pool_of_side),
    ),
    Workload(
        "scatter",
        scatter,
        types("int32", "float64")
        | SHAPES
        | pick(VIEWS, "a strided view", "a transposed view")
        | {f"{bins:,} bins": {"bins": bins} for bins in (4, 2**16, 2**22)}
        | spellings(by_atomic_add=k.scatter_by_atomic, a_branch=k.scatter_with_branch),
    ),
    Workload(
        "look_up",
        look_up,
        types("uint8", "float64")
        | SHAPES
        | {f"{keys} keys": {"keys": keys} for keys in ("int32", "int64")}
        | {"65,536 entries": {"keys": "uint16", "entries": 65536}},
    ),
    Workload("dot", dot, types("uint8", "int32", "float64") | SHAPES | FLAT | VIEWS),
]
