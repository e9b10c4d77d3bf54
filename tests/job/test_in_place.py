"""A read sees the array as it was when the launch began, plus the work item's own writes."""

import numpy as np
import pytest
from kernels import double, numbers
from properties.cases import define

import anysize as az


def test_reversing_in_place(device):
    @az.kernel
    def reverse(a):
        i = az.index()
        a[i] = a[len(a) - 1 - i]

    a = numbers(3001)
    expected = a[::-1].copy()
    reverse[a.size](a)
    np.testing.assert_array_equal(a, expected)


def test_a_stencil_given_one_array_twice(device):
    @az.kernel
    def rows(src, dst):
        y, x = az.index()
        dst[y, x] = az.at(src, (y - 1, x), mode="wrap") + az.at(src, (y + 1, x + 1), mode="wrap")

    a = numbers((61, 47))
    expected = np.roll(a, 1, 0) + np.roll(a, (-1, -1), (0, 1))
    rows[a.shape](a, a)
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("shift", [-1, 1])
def test_overlapping_views(device, shift):
    a = numbers(3001)
    src, dst = (a[:-1], a[1:])[::shift]
    expected = 2 * src
    double[3000](src, dst)
    np.testing.assert_array_equal(dst, expected)


def test_an_item_sees_its_own_write_but_no_other(device):
    @az.kernel
    def peek(a, steps, seen):
        i = az.index()
        a[i] = -1
        seen[i] = a[max(i - steps[i], 0)]

    a, steps, seen = numbers(3001), numbers(3001, np.uint8, 3), np.zeros(3001, np.int32)
    source = np.maximum(np.arange(3001) - steps, 0)
    expected = np.where(source == np.arange(3001), -1, a[source])
    peek[a.size](a, steps, seen)
    np.testing.assert_array_equal(seen, expected)


def test_an_own_write_is_seen_through_another_view(device):
    @az.kernel
    def through(ahead, behind, seen):
        i = az.index()
        ahead[i] = -1
        seen[i] = 1000 * behind[i + 1] + behind[i]

    a, seen = numbers(3002), np.zeros(3000, np.int32)
    expected = a[:3000] - 1000
    through[3000](a[1:], a[:-1], seen)
    np.testing.assert_array_equal(seen, expected)


def test_red_black_relaxation_needs_no_snapshot(opencl):
    @az.kernel
    def relax(u, colour):
        y, x = az.index()
        if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1 and (x + y) % 2 == colour:
            u[y, x] = (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]) // 4

    u = numbers((61, 47))
    expected, (y, x) = u.copy(), np.mgrid[1:60, 1:46]
    mean = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) // 4
    np.copyto(expected[1:-1, 1:-1], mean, where=(x + y) % 2 == 1)
    assert "snapshot" not in str(relax[u.shape](u, 1))
    np.testing.assert_array_equal(u, expected)


def test_an_update_of_the_items_own_element_is_not_atomic(opencl):
    @az.kernel
    def bump(a, w):
        i = az.index()
        a[i // w * w + (i + 1) % w] += 1

    a = np.zeros(3000, np.int32)
    bump[3000](a, 50)
    assert (a == 1).all()

    @az.kernel
    def own(a):
        a[az.index()] += 1

    assert "atom" not in own[3000].source(a)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32])
def test_a_racing_sum_is_atomic(device, dtype):
    @az.kernel
    def total(out):
        out[1] += az.index()

    out = np.array([5, 0, 6], dtype)
    total[50](out)
    np.testing.assert_array_equal(out, np.array([5, 1225, 6]).astype(dtype))


def test_a_racing_sum_spelled_out_is_refused(device):
    @az.kernel
    def total(out):
        out[0] = out[0] + az.index()

    out = np.zeros(1, np.int64)
    with pytest.raises(az.KernelError, match=r"out\[k\] \+= value"):
        total[50](out)
    assert out[0] == 0


def test_own_writes_in_a_loop_that_others_may_meet_are_refused(device):
    @az.kernel
    def smear(a, n):
        i = az.index()
        for k in range(n):
            a[(i + k + 1) % len(a)] = a[(i + k) % len(a)]

    with pytest.raises(az.KernelError, match="own write"):
        smear[10](numbers(10), 3)


def in_place_lines(count, line):
    return az.kernel(
        define("def kernel(a):\n    i = az.index()\n" + "".join(map(line.format, range(count))), az)
    )


@pytest.mark.parametrize(
    "line",
    [
        "    a[i] = a[i] // 2 + a[(i + {0}) % a.size]\n",
        "    a[i * 50 + {0}] = a[i * 50 + {0} // 2] + az.at(a, i * 50 + {0} - 70)\n",
        "    a[i * 50 + {0} % 2 * (i % 3)] = az.at(a, i * 50 + i % 3 - {0}) + {0}\n",
    ],
    ids=["one element", "a block", "two that may be one"],
)
def test_code_grows_only_as_the_lines_that_work_in_place(hardware, line):
    few, many = in_place_lines(4, line), in_place_lines(20, line)
    a, expected = np.arange(2000) % 97, np.arange(2000) % 97
    with az.using("python"):
        many[40](expected)
    with az.using(hardware):
        sizes = [len(kernel[40].source(a)) for kernel in (few, many)]
        many[40](a)
    np.testing.assert_array_equal(a, expected)
    assert sizes[1] < 7 * sizes[0]


def test_one_array_given_twice_to_a_short_loop_round_a_long_one(device):
    @az.kernel
    def sums(src, dst, length):
        i = az.index()
        for column in range(6):
            total = 0.0
            for k in range(length):
                total += src[(i + k + 1) % len(src), column]
            dst[i, column] = total

    a = np.arange(600.0).reshape(100, 6)
    expected = sum(np.roll(a, -k, 0) for k in (1, 2, 3))
    sums[len(a)](a, a, 3)
    np.testing.assert_array_equal(a, expected)


def test_a_short_loop_round_a_long_one_reads_back_what_it_stored(device):
    @az.kernel
    def sums(src, dst, length):
        i = az.index()
        for column in range(1, 7):
            total = src[i, column - 1]
            for k in range(length):
                total += src[(i + k + 1) % len(src), column - 1]
            dst[i, column] = total

    a = np.arange(700.0).reshape(100, 7)
    expected = a.copy()
    for column in range(1, 7):
        others = sum(np.roll(a[:, column - 1], -k) for k in (1, 2, 3))
        expected[:, column] = expected[:, column - 1] + others
    sums[len(a)](a, a, 3)
    np.testing.assert_array_equal(a, expected)


def test_skewed_tiles_of_one_wavefront_need_no_snapshot(opencl):
    @az.kernel
    def sweep(a, wavefront):
        p, q = az.index()
        for i in range(2):
            for j in range(2):
                for k in range(2):
                    z = 2 * p + i
                    y = 2 * q + j - z
                    x = 2 * (wavefront[0] - p - q) + k - y - 2 * z
                    if 1 <= z < 4 and 0 <= y < 4 and 0 <= x < 5:
                        a[z, y, x] += a[z - 1, y + 1, x + 1]

    a = numbers((4, 5, 6))
    expected = a.copy()
    for z in range(1, 4):
        expected[z, :4, :5] += expected[z - 1, 1:, 1:]
    for wavefront in range(11):
        sweep[2, 4](a, np.array([wavefront]))
    np.testing.assert_array_equal(a, expected)
