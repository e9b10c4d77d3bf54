"""Indices that come from data, on the real device, with arrays several times the size of its memory."""

import gc
import math
import weakref

import numpy as np
import pytest
import scipy.sparse.csgraph
from faults import ShortDriver
from kernels import gather, histogram, numbers

import anysize as az

SIZE, MEMORY = 6000, 8192


@pytest.fixture
def small(hardware):
    with az.using(hardware.limited(memory=MEMORY, staged=True)) as device:
        yield device


@az.kernel
def sparse_product(starts, columns, values, x, y):
    row = az.index()
    total = az.float32(0)
    for entry in range(starts[row], starts[row + 1]):
        total += values[entry] * x[columns[entry]]
    y[row] = total


def sparse(width, seed=0):
    random = np.random.default_rng(seed)
    starts = np.concatenate([[0], np.cumsum(random.integers(0, 9, SIZE))]).astype(np.int32)
    columns, values = random.integers(0, width, starts[-1], np.int32), random.random(starts[-1], np.float32)
    return starts, columns, values, random.random(width, np.float32)


def check_product(starts, columns, values, x):
    """SciPy adds each row in the same order."""
    y = np.zeros(SIZE, np.float32)
    report = sparse_product[SIZE](starts, columns, values, x, y)
    np.testing.assert_array_equal(y, scipy.sparse.csr_array((values, columns, starts), (SIZE, len(x))) @ x)
    assert report.peak_bytes <= MEMORY
    return report


def test_row_pointers_bound_a_sparse_matrix(small):
    arrays = sparse(100)
    report = check_product(*arrays)
    assert report.strategy == "tiled" and "the data bounds" in str(report)
    assert report.bytes_in + report.bytes_out < 1.1 * (sum(array.nbytes for array in arrays) + 4 * SIZE)


def test_a_plan_does_not_outlive_its_data(small):
    starts, columns, values, x = sparse(100)
    check_product(starts, columns, values, x)
    starts[:] = starts[-1] - starts[::-1]
    check_product(starts, columns, values, x)
    kept = weakref.ref(starts)
    del starts
    gc.collect()
    assert kept() is None


def test_a_sum_over_a_large_table_keeps_its_order(small):
    assert check_product(*sparse(SIZE)).strategy == "passes"


def test_a_projection_whose_matrix_is_an_argument(small):
    @az.kernel
    def project(image, m, out):
        y, x = az.index()
        w = m[2, 0] * y + m[2, 1] * x + m[2, 2]
        row, column = (m[0, 0] * y + m[0, 1] * x + m[0, 2]) / w, (m[1, 0] * y + m[1, 1] * x + m[1, 2]) / w
        out[y, x] = az.at(image, (math.floor(row), math.floor(column)), mode="nearest")

    image, m = numbers(90 * 100).reshape(90, 100), np.array([[0.8, 0.6, -9], [-0.6, 0.8, 30], [1e-4, 0, 1]])
    out, (y, x) = np.zeros_like(image), np.indices(image.shape)
    assert project[image.shape](image, m, out).strategy == "tiled"
    row, column, w = (a * y + b * x + c for a, b, c in m)
    places = (np.clip(np.floor(n / w), 0, last).astype(int) for n, last in ((row, 89), (column, 99)))
    np.testing.assert_array_equal(out, image[tuple(places)])


def test_a_gather_keeps_its_checks_and_tells_its_progress(small):
    table, keys, out = numbers(SIZE), numbers(SIZE, high=2 * SIZE) - SIZE, np.zeros(SIZE, np.int32)
    assert gather[SIZE].plan(table, keys, out).strategy == "passes" and not out.any()
    assert "__kernel" in gather[SIZE].source(table, keys, out)
    seen = []
    with az.using(progress=lambda done, total: seen.append((done, total))):
        gather[SIZE](table, keys, out)
    np.testing.assert_array_equal(out, table[keys])
    assert seen == sorted(seen) and len(seen) > 4 and seen[-1] == (SIZE, SIZE)
    keys[77] = SIZE
    with pytest.raises(IndexError, match=f"{SIZE}.*'table'"):
        gather[SIZE](table, keys, out)


def test_resident_arrays_in_a_fused_block(small):
    table, keys = numbers(SIZE, high=SIZE), numbers(SIZE, high=SIZE, seed=1)
    out = az.zeros(SIZE, np.int32)
    with az.fuse():
        between = az.temporary(SIZE, np.int32)
        gather[SIZE](az.asarray(table), az.asarray(keys), between)
        gather[SIZE](table, between, out)
    np.testing.assert_array_equal(np.asarray(out), table[table[keys]])


def test_files_beyond_host_memory(hardware, tmp_path):
    size = 2**18
    np.save(tmp_path / "keys.npy", keys := numbers(size, high=size))
    with (
        az.using(hardware.limited(memory="512KiB") if hardware.staged else hardware, host_memory="512KiB"),
        az.create(tmp_path / "counts.npy", (size,), np.int32) as counts,
    ):
        assert histogram[size](az.open(tmp_path / "keys.npy"), counts).strategy == "passes"
    np.testing.assert_array_equal(np.load(tmp_path / "counts.npy"), np.bincount(keys, minlength=size))


def test_a_table_that_the_driver_refuses_is_taken_in_parts(hardware, monkeypatch):
    table, keys, out = numbers(2**21), numbers(SIZE, high=2**21), np.zeros(SIZE, np.int32)
    driver = ShortDriver(monkeypatch, room=table.nbytes // 3)
    with az.using(hardware.limited(memory="64MiB", staged=True)):
        assert gather[SIZE](table, keys, out).strategy == "passes"
    np.testing.assert_array_equal(out, table[keys])
    assert driver.refusals


def test_a_search_that_follows_pointers_under_reduce(small):
    @az.kernel
    def root(parents):
        node = az.index()
        while parents[node] != node:
            node = parents[node]
        return node

    parents = (np.random.default_rng(0).random(SIZE) * np.arange(SIZE)).astype(np.int32)
    parents[:10] = np.arange(10)
    roots = parents
    for _ in range(8):
        roots = roots[roots]
    assert root[SIZE].reduce("sum", parents) == roots.sum()


SOURCE = """
kernel void level(global const int *starts, global const int *columns, global int *distances, int level) {
    int u = get_global_id(0);
    if (distances[u] != level) return;
    for (int e = starts[u]; e < starts[u + 1]; e++)
        if (distances[columns[e]] < 0) distances[columns[e]] = level + 1;
}
kernel void chase(global const int *next, global int *out) {
    local int shared[4];
    int k = get_global_id(0);
    while (next[k] > k) k = next[k];
    shared[get_local_id(0)] = k;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = shared[3 - get_local_id(0)];
}"""


@az.kernel
def visit(starts, columns, distances, level, changed):
    u = az.index()
    if distances[u] == level:
        for e in range(starts[u], starts[u + 1]):
            v = columns[e]
            if distances[v] < 0:
                distances[v] = level + 1
                changed[0] = 1


@az.kernel
def visit_and_count(starts, columns, distances, counts):
    u = az.index()
    for e in range(starts[u], starts[u + 1]):
        if distances[columns[e]] < 0:
            distances[columns[e]] = 1
            counts[u] += 1


def test_breadth_first_search_in_python(small):
    starts, columns, *_ = sparse(SIZE)
    graph = scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), (SIZE, SIZE))
    first = int(np.diff(starts).argmax())
    hops = scipy.sparse.csgraph.shortest_path(graph, unweighted=True, indices=first)
    distances, changed = np.where(np.arange(SIZE) == first, 0, -1).astype(np.int32), np.zeros(1, np.int32)
    for level in range(3):
        assert visit[SIZE](starts, columns, distances, level, changed).strategy == "passes"
    np.testing.assert_array_equal(distances, np.where(hops <= 3, hops, -1))
    assert changed[0] == 1
    # An edge that is listed twice would be counted twice.
    with pytest.raises(az.KernelError, match="may follow the work item's own write"):
        visit_and_count[SIZE](starts, columns, distances, np.zeros(SIZE, np.int32))


def test_a_level_of_breadth_first_search_in_c(small):
    starts, columns, *_ = sparse(SIZE)
    distances = np.where(np.arange(SIZE) % 7, -1, 0).astype(np.int32)
    reached = np.zeros(SIZE, bool)
    reached[columns[np.repeat(distances == 0, np.diff(starts))]] = True
    expected = np.where(reached & (distances < 0), 1, distances)
    assert az.opencl_kernel(SOURCE, "level")[SIZE](starts, columns, distances, 0).strategy == "passes"
    np.testing.assert_array_equal(distances, expected)


def test_a_group_that_cannot_wait_for_parts_is_refused_untouched(small):
    out = np.full(SIZE, 7, np.int32)
    with pytest.raises(
        az.TooLargeError, match=r"(?s)work-group may need any of the 23\.44 KiB of 'next'.*barrier"
    ):
        az.opencl_kernel(SOURCE, "chase")[SIZE].with_group(4)(numbers(SIZE, high=SIZE), out)
    assert (out == 7).all()
