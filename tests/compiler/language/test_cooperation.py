"""Work items together: groups, barriers, atomics, random numbers and reductions."""

import numpy as np
import pytest

import anysize as az

pytestmark = pytest.mark.usefixtures("device")


def test_a_transpose_through_local_memory():
    @az.kernel(group=(4, 4))
    def transpose(src, dst):
        gh, gw = az.group_shape()
        tile = az.local_array((gh, gw + 1), src.dtype)
        y, x = az.index()
        ly, lx = az.local_index()
        by, bx = az.group_index()
        h, w = az.grid_shape()
        if y < h and x < w:
            tile[ly, lx] = src[y, x]
        az.barrier()
        if bx * gw + ly < w and by * gh + lx < h:
            dst[bx * gw + ly, by * gh + lx] = tile[lx, ly]

    src, dst = np.arange(37 * 41, dtype=np.float32).reshape(37, 41), np.zeros((41, 37), np.float32)
    transpose[src.shape](src, dst)
    np.testing.assert_array_equal(dst, src.T)


def test_sums_of_blocks_with_barriers_in_a_loop_and_a_local_atomic():
    @az.kernel(group=8)
    def block_sums(a, out):
        i, k = az.index(), az.local_index()
        partial = az.local_array(az.group_shape(), az.int64)
        odd = az.local_array(1, az.int32)
        partial[k] = a[i] if i < len(a) else 0
        if k == 0:
            odd[0] = 0
        az.barrier()
        az.atomic_add(odd, 0, partial[k] & 1)
        stride = az.group_shape() // 2
        while stride > 0:
            az.barrier()
            if k < stride:
                partial[k] += partial[k + stride]
            stride //= 2
        if k == 0:
            out[az.group_index()] = partial[0], odd[0]

    a, out = np.arange(1001) ** 2 // 7, np.zeros((126, 2), np.int64)
    block_sums[len(a)](a, out)
    starts = range(0, 1001, 8)
    np.testing.assert_array_equal(out.T, [np.add.reduceat(a, starts), np.add.reduceat(a & 1, starts)])


def test_atomics():
    @az.kernel
    def gather(a, hist, ints, wide, floats, tickets):
        i = az.index()
        v = a[i]
        hist[v % 5] += 1
        tickets[i] = az.atomic_add(ints, 0, 1)
        az.atomic_min(ints, 1, v)
        az.atomic_max(ints, 2, v)
        az.atomic_and(ints, 3, v | 1)
        az.atomic_or(ints, 4, v)
        az.atomic_xor(ints, 5, v)
        if az.atomic_cas(ints, 6, 0, 7) == 0:
            az.atomic_sub(ints, 7, 1)
        az.atomic_add(wide, 0, v << 32)
        az.atomic_add(wide, 2, az.atomic_exchange(wide, 1, 5))
        az.atomic_add(floats, 0, v / 4)
        az.atomic_max(floats, 1, -v)

    a = np.random.default_rng(2).integers(3, 1000, 700)
    hist, ints = np.zeros(5, np.uint32), np.array([0, 999, 0, -1, 0, 0, 0, 0], np.int32)
    wide, floats, tickets = np.zeros(3, np.int64), np.array([0, -np.inf], np.float32), np.zeros(700, np.int32)
    gather[700](a, hist, ints, wide, floats, tickets)
    bits = np.bitwise_and.reduce(a | 1), np.bitwise_or.reduce(a), np.bitwise_xor.reduce(a)
    assert hist.tolist() == np.bincount(a % 5).tolist()
    assert ints.tolist() == [700, a.min(), a.max(), *bits, 7, -1]
    assert wide.tolist() == [int(a.sum()) << 32, 5, 699 * 5]
    assert floats.tolist() == [a.sum() / 4, -a.min()]
    assert sorted(tickets) == list(range(700))


def test_random_numbers():
    @az.kernel
    def draw(out, seed):
        i = az.index()
        out[i] = (
            az.random_uniform(seed, i),
            az.random_uniform(seed, i, 1, az.float32),
            az.random_normal(seed, i, 2),
        )

    out = np.zeros((1500, 3))
    draw[1500](out, 0)
    # Philox4x32-10 gives 6627e8d5 e169c58d ... for a counter and a key of zeros.
    assert out[0, 0] == (0x6627E8D5E169C58D >> 11) / 2**53
    assert out[:, :2].min() >= 0
    assert out[:, :2].max() < 1
    np.testing.assert_allclose(out.mean(axis=0), [0.5, 0.5, 0], atol=0.07)
    np.testing.assert_allclose(np.cov(out.T), np.diag([1 / 12, 1 / 12, 1]), atol=0.08)


def test_reduce_combines_what_each_item_returns():
    @az.kernel
    def positive_part(a, floor):
        value = a[az.index()]
        if value < floor:
            return 0
        return value

    a = np.arange(-300, 700, dtype=np.int32)
    assert positive_part[len(a)].reduce("sum", a, 10) == a[a >= 10].sum()
