"""A GPU's groups share the work of their items through local memory, and every bit stays as it was."""

import math

import numpy as np
import pytest

import anysize as az
from anysize.compiler.codegen.cooperative import choice


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(choice, "LEAST_WORK", 1)


def random(shape, dtype=np.float32):
    return (np.random.default_rng(0).random(shape) * 100).astype(dtype)


@az.kernel
def matrix_by_vector(a, x, y):
    i = az.index()
    for k in range(a.shape[1]):
        y[i] += a[i, k] * x[k]


@az.kernel
def normalise(a, out):
    i = az.index()
    most = a[i, 0]
    for k in range(1, a.shape[1]):
        if a[i, k] > most:
            most = a[i, k]
    total = 0.0
    for k in range(a.shape[1]):
        out[i, k] = math.sqrt(most - a[i, k])
        total += out[i, k]
    for k in range(a.shape[1]):
        out[i, k] /= total


@az.kernel
def scan_some_backwards(a, rows, out):
    i, j = az.index()
    row = rows[i] % len(a)
    if a[row, j, 0] < 30:
        return
    for turn in range(a.shape[1] - 1):
        total = az.int64(turn)
        for k in range(a.shape[2] - 1, 2, -2):
            total += 1000 // (a[row, j, k] + 1)
            out[i, j, k] += total


@az.kernel
def least_of_column(a, place):
    j = az.index()
    least, found = math.inf, -1
    for k in range(len(a)):
        if a[k, j] < least:
            least, found = a[k, j], k
    place[j] = found


@az.kernel
def product(a, b, out):
    n, i, j = az.index()
    for k in range(a.shape[2]):
        out[n, i, j] += a[n, i, k] * b[k, j]


@az.kernel
def nearest(points, others, out):
    i = az.index()
    least = math.inf
    for j in range(len(others)):
        least = min(least, abs(points[i, 0] - others[j, 0]) + abs(points[i, 1] - others[j, 1]))
    out[i] = least


def compare(hardware, kernel, grid, arrays, buffer):
    """With the same kernel in groups of a fixed size, which never cooperate."""
    expected = [array.copy() for array in arrays]
    kernel[grid].with_group((1,) * len(grid))(*expected)
    for most in (2**30, max(array.nbytes for array in arrays) // 2):
        found = [array.copy(order="K") for array in arrays]
        with az.using(hardware.limited(staged=True, max_alloc=most)):
            assert buffer in kernel[grid].source(*found)
            kernel[grid](*found)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)
    assert not np.array_equal(found[-1], arrays[-1])


@pytest.mark.parametrize(
    ("kernel", "grid", "arrays"),
    [
        (matrix_by_vector, (37,), [random((37, 4500)), random(4500), random(37)]),
        (normalise, (4099,), [random((4099, 70), np.float64), random((4099, 70), np.float64)]),
        (
            scan_some_backwards,
            (9, 3),
            [random((5, 3, 333), np.uint8), random(9, np.int32), random((9, 3, 333), np.int64)],
        ),
        (least_of_column, (45,), [random((1001, 45)), random(45, np.int32)]),
    ],
)
def test_a_group_takes_its_items_loops_together(hardware, kernel, grid, arrays):
    compare(hardware, kernel, grid, arrays, "trips_1")


@pytest.mark.parametrize("is_transposed", [False, True])
def test_neighbours_share_the_loads_of_a_product(hardware, is_transposed):
    b = random((515, 37)).T if is_transposed else random((37, 515))
    compare(hardware, product, (3, 301, 515), [random((3, 301, 37)), b, random((3, 301, 515))], "_next_")


def test_all_items_share_a_load(hardware):
    compare(hardware, nearest, (70_001,), [random((70_001, 2)), random((300, 2)), random(70_001)], "_next_")


@az.kernel
def summarise(keys, weights, counts, sums, greatest):
    p = az.index()
    counts[keys[p]] += 1
    if weights[p] > 10:
        sums[keys[p] % 7, keys[p] % 3] -= weights[p]
        az.atomic_max(greatest, keys[p] // 10, az.int32(weights[p]))


@pytest.mark.parametrize("shape", [(300_001,), (501, 301, 3)])
def test_a_group_updates_its_own_copy_of_a_table(hardware, shape):
    keys, weights = random(shape, np.int32), np.floor(random(shape)[::-1])
    tables = np.full(100, 2**40), np.ones((7, 3)), np.zeros(10, np.int32)
    counts, sums, greatest = (table.copy() for table in tables)
    np.add.at(counts, keys, 1)
    np.subtract.at(sums, (keys % 7, keys % 3), weights * (weights > 10))
    np.maximum.at(greatest, keys // 10, (weights * (weights > 10)).astype(np.int32))
    with az.using(hardware.limited(staged=True, max_alloc=keys.nbytes // 2)):
        assert summarise[shape].source(keys, weights, *tables).count("] __attribute__((aligned(16)))") == 3
        summarise[shape](keys, weights, *tables)
        for ours, theirs in zip(tables, (counts, sums, greatest), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        keys.flat[77_777] = 100
        with pytest.raises(IndexError, match="100"):
            summarise[shape](keys, weights, *tables)


@az.kernel
def sum_of_the_next(a, y):
    i = az.index()
    total = 0.0
    for k in range(a.shape[1]):
        if a[i, k] > 50 and k + 4_000 < a.shape[1]:
            total += a[i, k + 4_000]
    y[i] = total


@az.kernel
def gather_rows(places, table, y):
    i = az.index()
    total = 0.0
    for k in range(places.shape[1]):
        total += table[places[i, k]]
    y[i] = total


def test_a_load_under_a_branch_may_lie_past_its_array(hardware):
    compare(hardware, sum_of_the_next, (37,), [random((37, 4500)), random(37)], "trips_1")


def test_a_check_in_a_shared_loop_fails_the_launch(hardware):
    arrays = [random((37, 900), np.int32), random(100), random(37)]
    compare(hardware, gather_rows, (37,), arrays, "trips_1")
    arrays[0][30, 555] = 10**9
    with az.using(hardware.limited(staged=True)), pytest.raises(IndexError, match="1000000000"):
        gather_rows[37](*arrays)
