"""Access patterns that must tile, with no hint from the user."""

import numpy as np
import pytest
from kernels import gather, histogram, matmul, numbers

import anysize as az


@pytest.fixture(params=[False, True], ids=["in place", "staged"])
def small(request, hardware):
    with az.using(
        hardware.limited(max_alloc=4096, memory=16384, max_group=16, staged=request.param)
    ) as device:
        yield device


def assert_tiled(report, device):
    assert report.strategy == "tiled" and report.tiles > 1
    assert report.largest_alloc <= device.max_alloc and report.peak_bytes <= device.memory


def test_transpose(small):
    @az.kernel
    def transpose(a, b):
        y, x = az.index()
        b[y, x] = a[x, y]

    a, b = numbers((97, 131)), np.zeros((131, 97), np.int32)
    assert_tiled(transpose[b.shape](a, b), small)
    np.testing.assert_array_equal(b, a.T)


def test_flat_transpose(small):
    @az.kernel
    def transpose(a, b, w, h):
        i = az.index()
        b[i % w * h + i // w] = a[i]

    a, b = numbers(97 * 131), np.zeros(97 * 131, np.int32)
    report = transpose[a.size](a, b, 131, 97)
    assert_tiled(report, small)
    assert report.tiles < 100
    np.testing.assert_array_equal(b, a.reshape(97, 131).T.ravel())


def test_wrapping_and_negative_indices(small):
    @az.kernel
    def around(a, b):
        y, x = az.index()
        h, w = a.shape
        below = y + 1 if y < h - 1 else 0
        b[y, x] = a[y - 1, x] + 2 * a[below, (x + 2) % w] - a[0, 0]

    a, b = numbers((97, 61)), np.zeros((97, 61), np.int32)
    assert_tiled(around[a.shape](a, b), small)
    np.testing.assert_array_equal(b, np.roll(a, 1, 0) + 2 * np.roll(a, (-1, -2), (0, 1)) - a[0, 0])


def test_planes_of_a_flat_array(small):
    @az.kernel
    def add_planes(a, out, planes):
        i = az.index()
        out[i] = sum(a[k * len(out) + i] for k in range(planes))

    a, out = numbers(5 * 3001), np.zeros(3001, np.int32)
    assert_tiled(add_planes[out.size](a, out, 5), small)
    np.testing.assert_array_equal(out, a.reshape(5, -1).sum(0))


def test_a_window_with_a_run_time_radius(small):
    @az.kernel
    def window_sum(a, out, radius):
        i = az.index()
        total, j = 0, max(i - radius, 0)
        while j < min(i + radius + 1, len(a)):
            total += a[j]
            j += 1
        out[i] = total

    a, out = numbers(5003), np.zeros(5003, np.int32)
    assert_tiled(window_sum[a.size](a, out, 20), small)
    np.testing.assert_array_equal(out, np.convolve(a, np.ones(41, int), "same"))


def test_indices_from_floats(small):
    @az.kernel
    def shrink(a, b, scale):
        y, x = az.index()
        b[y, x] = a[int(y * scale), int(x * scale)]

    a, b = numbers((120, 90)), np.zeros((79, 59), np.int32)
    assert_tiled(shrink[b.shape](a, b, 1.5), small)
    np.testing.assert_array_equal(b, a[np.ix_(np.arange(79) * 3 // 2, np.arange(59) * 3 // 2)])


def test_a_uint8_reaches_only_256_entries_of_a_table(small):
    table, keys, out = numbers(100_000), numbers(9001, np.uint8, 256), np.zeros(9001, np.int32)
    assert_tiled(gather[keys.size](table, keys, out), small)
    np.testing.assert_array_equal(out, table[keys])


def test_gaps_keep_their_contents(small):
    @az.kernel
    def some(a, out):
        i = az.index()
        if a[i] > 50:
            out[2 * i + 1] = a[i]

    a, out = numbers(3001), numbers(6002, seed=1)
    expected = out.copy()
    expected[1::2][a > 50] = a[a > 50]
    assert_tiled(some[a.size](a, out), small)
    np.testing.assert_array_equal(out, expected)


def test_five_dimensions(small):
    @az.kernel
    def shift(a, b):
        p = az.index()
        b[p] = az.at(a, tuple(i - 1 for i in p), mode="wrap")

    a = numbers((5, 7, 6, 9, 11))
    b = np.zeros_like(a)
    assert_tiled(shift[a.shape](a, b), small)
    np.testing.assert_array_equal(b, np.roll(a, (1,) * 5, range(5)))


def test_a_product_whose_operands_each_exceed_the_memory_runs_in_blocks(small):
    a, b, c = numbers((150, 40)), numbers((40, 170), seed=1), np.zeros((150, 170), np.int32)
    report = matmul[c.shape](a, b, c)
    assert_tiled(report, small)
    np.testing.assert_array_equal(c, a @ b)
    # Sending both blocks for every tile would take 2 * 4096 bytes a tile, nearly.
    assert report.bytes_in < report.tiles * 4096 + max(a.nbytes, b.nbytes)


def test_a_product_of_flat_arrays_cuts_column_blocks(small):
    @az.kernel
    def square(a, c, n):
        row, col = az.index()
        c[row * n + col] = sum(a[row * n + k] * a[k * n + col] for k in range(n))

    a, c = numbers(90 * 90), np.zeros(90 * 90, np.int32)
    assert_tiled(square[90, 90](a, c, 90), small)
    np.testing.assert_array_equal(c.reshape(90, 90), a.reshape(90, 90) @ a.reshape(90, 90))


def test_a_histogram_stays_on_the_device(hardware):
    values, counts = numbers(50_000, np.uint8, 256), np.ones(256, np.int32)
    with az.using(hardware.limited(max_alloc=4096, staged=True)):
        report = histogram[values.size](values, counts)
    np.testing.assert_array_equal(counts, 1 + np.bincount(values))
    assert report.tiles > 10 and report.bytes_out == counts.nbytes


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_a_long_histogram_into_a_view_with_gaps(hardware, dtype):
    values, memory = numbers(3_000_017, np.uint8, 200), np.full(400, 5, dtype)
    with az.using(hardware):
        histogram[values.size](values, memory[::-2])
    np.testing.assert_array_equal(memory[::-2], 5 + np.bincount(values))
    assert (memory[::2] == 5).all()


def test_an_output_that_is_written_everywhere_is_not_uploaded(hardware):
    @az.kernel
    def either(a, out):
        y, x = az.index()
        for c in range(out.shape[2]):
            if a[y, x] > 50:
                out[y, x, c] = c
            else:
                out[y, x, c] = -c

    a, out = numbers((31, 37)), np.zeros((31, 37, 5), np.int32)
    with az.using(hardware.limited(max_alloc=4096, staged=True)):
        assert either[a.shape](a, out).bytes_in == a.nbytes
    np.testing.assert_array_equal(out, np.where(a > 50, 1, -1)[..., None] * np.arange(5))


def test_an_index_out_of_range_names_its_line_array_and_value(opencl):
    table, keys = numbers(100), numbers(5000)
    memory = np.zeros(5002, np.int32)
    keys[4321] = -101
    with pytest.raises(IndexError, match=r"kernels.py:\d+: index -101 .* 'table'"):
        gather[keys.size](table, keys, memory[1:-1])
    assert memory[0] == memory[-1] == 0
    keys[4321] = -100
    gather[keys.size](table, keys, memory[1:-1])
    np.testing.assert_array_equal(memory[1:-1], table[keys])
