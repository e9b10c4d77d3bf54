"""On a CPU, neighbouring items run their loops together. No bit may change for it."""

import numpy as np
import pytest
from drivers import is_vectorised
from kernels import matmul, numbers

import anysize as az


@az.kernel
def tangled(a, out, n):
    y, x = az.index()
    recent = az.private_array(n, a.dtype)
    total, best, shared = 0.0, -1, 0
    for k in range(n):
        if k % 3 == 1:
            continue
        value = az.at(a, (y, x + k - 2), mode="nearest")
        shared += k
        if value > 0.5:
            best = k
        recent[k] = total = total * 0.5 + value
        if shared > 20:
            break
    steps = 0
    while total > 0.1:
        total /= 3
        steps += 1
    k = n
    while k > 0:
        k -= 2
        total += recent[k] * shared
    out[y, x] = total + 10 * best + 1000 * steps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shared_and_own_control_flow_mixed(dtype):
    a = np.random.default_rng(0).random((5, 101)).astype(dtype)
    results = {name: np.zeros_like(a) for name in ("cpu", "python")}
    for name, out in results.items():
        with az.using(name):
            tangled[a.shape](a, out, 12)
    np.testing.assert_array_equal(*results.values())


def test_a_product_runs_in_lockstep():
    a, b, c = numbers((70, 50)), numbers((50, 101)), np.zeros((70, 101), np.int32)
    with az.using("cpu") as device:
        matmul[c.shape](a, b, c)
        assert ("_lanes" in matmul[c.shape].source(a, b, c)) == is_vectorised(device)
    np.testing.assert_array_equal(c, a @ b)


@az.kernel
def tall_sum(a, out):
    y, x = az.index()
    total = 0
    for dy in range(-3, 4):
        total += az.at(a, (y + dy, x + dy % 2), mode="wrap")
    out[y, x] = total


def test_the_rows_of_a_tall_stencil_run_together():
    shape = 45, 9001
    a, out = numbers(shape), np.zeros(shape, np.int32)
    with az.using("cpu") as device:
        tall_sum[shape](a, out)
        source = tall_sum[shape].source(a, out)
    np.testing.assert_array_equal(out, sum(np.roll(a, (-dy, -(dy % 2)), (0, 1)) for dy in range(-3, 4)))
    assert ("unstacked" in source) == is_vectorised(device)


FLAT_STENCIL = """
kernel void stencil(global const int *a, global int *out, int w, int h) {
    int x = get_global_id(0), y = get_global_id(1), i = y * PITCH + x;
    if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
    out[i] = a[i - PITCH - 1] + 2 * a[(y + 1) * PITCH + x] + 3 * a[x + 1 + PITCH * y] + 5 * a[i + PITCH + 1];
}"""


@pytest.mark.parametrize("pitch", ["w", "1201"])
def test_the_rows_of_a_flat_array_run_together(pitch):
    h, w = 23, 1201
    a, out = numbers((h, w)), np.zeros((h, w), np.int32)
    launch = az.opencl_kernel(FLAT_STENCIL, "stencil", options=f"-DPITCH={pitch}")[w, h]
    with az.using("cpu") as device:
        launch(a, out, w, h)
        source = launch.source(a, out, w, h)
    inner = a[:-2, :-2] + 2 * a[2:, 1:-1] + 3 * a[1:-1, 2:] + 5 * a[2:, 2:]
    np.testing.assert_array_equal(out, np.pad(inner, 1))
    assert ("unstacked" in source) == is_vectorised(device)


@pytest.mark.parametrize("huge", [3e9, -(2.0**31), np.inf, np.nan])
def test_a_float_too_large_for_32_bits_still_becomes_its_integer(huge):
    @az.kernel
    def add_whole(x, out):
        i = az.index()
        out[i] += int(x[i]) // 3 + int(x[i] * x[i])

    x = np.random.default_rng(0).uniform(-99, 99, 300).astype(np.float32)
    x[[70, 299]] = huge
    results = {name: np.ones(x.size, np.int64) for name in ("cpu", "python")}
    for name, out in results.items():
        with az.using(name):
            add_whole[x.size](x, out)
    np.testing.assert_array_equal(*results.values())


def test_a_loop_over_an_items_own_row_may_return():
    @az.kernel
    def first_large(a, out):
        i = az.index()
        for k in range(a.shape[1]):
            if a[i, k] > 0.9:
                out[i] = k
                return

    a, out = np.random.default_rng(0).random((100, 40)), np.zeros(100, np.int64)
    first_large[len(a)](a, out)
    np.testing.assert_array_equal(out, (a > 0.9).argmax(axis=1))


@az.kernel
def divided(a, b, quotient, remainder):
    i = az.index()
    quotient[i], remainder[i] = a[i] // b[i], a[i] % b[i]


@pytest.mark.parametrize(
    ("dtype", "fp64"), [("int16", True), ("int32", True), ("uint32", True), ("int64", True), ("int32", False)]
)
def test_quotients_next_to_a_whole_number_are_exact(dtype, fp64):
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    # In runs of one size, since one large lane sends a whole block the slow way.
    bits = np.arange(3, limits.bits - 1).repeat(128)
    b = rng.integers(1, 2 ** rng.integers(1, bits))
    a = rng.integers(2 ** (bits - 1), 2**bits) // b * b + rng.integers(-1, 2, b.size)
    a, b = ((each * rng.choice([-1 if limits.min else 1, 1], b.size)).astype(dtype) for each in (a, b))
    found = np.zeros((2, a.size), dtype)
    with az.using(az.device("cpu").limited(fp64=fp64)):
        divided[a.size](a, b, *found)
        assert fp64 or "double" not in divided[a.size].source(a, b, *found)
    np.testing.assert_array_equal(found, np.divmod(a, b))


@az.kernel
def life(cells, out):
    y, x = az.index()
    near = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            near += az.at(cells, (y + dy, x + dx), mode="wrap")
    out[y, x] = 1 if near == 3 or (near == 4 and cells[y, x] == 1) else 0


def test_branches_on_one_integer_run_in_lockstep():
    cells = np.random.default_rng(2).integers(0, 2, (23, 1100), dtype=np.uint8)
    out = np.zeros_like(cells)
    with az.using("cpu") as device:
        life[cells.shape](cells, out)
        source = life[cells.shape].source(cells, out)
    assert ("_lanes" in source) == is_vectorised(device)
    near = sum(np.roll(cells, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
    np.testing.assert_array_equal(out, (near == 3) | (near == 4) & (cells == 1))


@az.kernel
def row_sums(a, out):
    y = az.index()
    total = np.float32(0)
    for x in range(a.shape[1]):
        total += a[y, x]
    out[y] = total


def test_rows_that_are_summed_together_keep_their_order_of_additions():
    a, out = np.random.default_rng(3).random((37, 500), np.float32), np.zeros(37, np.float32)
    with az.using("cpu") as device:
        row_sums[len(a)](a, out)
        source = row_sums[len(a)].source(a, out)
    assert ("_lanes" in source) == is_vectorised(device)
    np.testing.assert_array_equal(out, a.cumsum(axis=1)[:, -1])


@az.kernel
def sweep(a, out):
    y = az.index()
    for x in range(1, a.shape[1]):
        out[y, x] = a[y, x] / (2 + out[y, x - 1])


def test_recurrences_along_rows_run_together():
    a = np.random.default_rng(4).random((37, 200))
    out, expected = np.ones((2, *a.shape))
    with az.using("cpu") as device:
        sweep[len(a)](a, out)
        source = sweep[len(a)].source(a, out)
    assert ("_lanes" in source) == is_vectorised(device)
    for x in range(1, a.shape[1]):
        expected[:, x] = a[:, x] / (2 + expected[:, x - 1])
    np.testing.assert_array_equal(out, expected)


@az.kernel
def add_turned(a, out):
    y, x = az.index()
    out[y, x] += a[x, y]


@pytest.mark.parametrize("shape", [(1, 5000), (40, 63), (333, 1001), (2000, 130)])
def test_short_strips_across_a_turned_array_visit_each_item_once(shape):
    a, out = numbers(shape[::-1]), np.ones(shape, np.int32)
    with az.using("cpu"):
        add_turned[shape](a, out)
    np.testing.assert_array_equal(out, a.T + 1)


@az.kernel
def second_difference(table, keys, out):
    i = az.index()
    k = keys[i]
    if 1 <= k < len(table) - 1:
        out[i] = (table[k] * 2 - table[k - 1] - table[k + 1]) * table[k] + table[k - 1] * table[k + 1]


def test_a_run_under_a_branch_is_read_only_where_the_branch_is_taken():
    table, keys = numbers(50), np.random.default_rng(5).integers(-20, 70, 3000).astype(np.int32)
    keys[::7] = 2**31 - 1
    results = {name: np.zeros(len(keys), table.dtype) for name in ("cpu", "python")}
    for name, out in results.items():
        with az.using(name):
            second_difference[len(keys)](table, keys, out)
    np.testing.assert_array_equal(*results.values())
    with az.using("cpu") as device:
        source = second_difference[len(keys)].source(table, keys, out)
    assert ("load_runs" in source) == is_vectorised(device)
