"""Indexing, boundary modes, what a read sees, private arrays and vectors."""

import numpy as np
import pytest
from scipy import ndimage

import anysize as az

pytestmark = pytest.mark.usefixtures("device")

MODES = ("reflect", "constant", "nearest", "mirror", "grid-wrap")


@pytest.mark.parametrize("shapes", [[(13,), (1,), (2,)], [(5, 7), (1, 3)]], ids=["1d", "2d"])
def test_at_extends_an_array_as_scipy_does_in_a_kernel_of_any_rank(shapes):
    taps = [((-4, 1), 1), ((0, 0), 10), ((3, -4), 100)]

    @az.kernel
    def correlate(src, dst, cval):
        p = az.index()
        for k, mode in enumerate(MODES):
            dst[p][k] = sum(
                weight * az.at(src, tuple(i + d for i, d in zip(p, offset, strict=False)), mode, cval=cval)
                for offset, weight in taps
            )

    for shape in shapes:
        src = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        dst = np.zeros((*shape, len(MODES)))
        correlate[shape](src, dst, -0.5)
        for k, mode in enumerate(("symmetric", "constant", "edge", "reflect", "wrap")):
            padded = np.pad(src.astype(float), 4, mode, **({"constant_values": -0.5} if k == 1 else {}))
            windows = [
                tuple(slice(4 + d, 4 + d + n) for d, n in zip(o, shape, strict=False)) for o, _ in taps
            ]
            expected = sum(weight * padded[window] for window, (_, weight) in zip(windows, taps, strict=True))
            np.testing.assert_array_equal(dst[..., k], expected, MODES[k])


def test_a_read_sees_the_start_of_the_launch_and_the_items_own_writes():
    @az.kernel
    def shuffle(a, shifted, b):
        i = az.index()
        a[i] = a[len(a) - 1 - i]
        a[i] += 100
        b[i] = a[i] + az.at(shifted, i, mode="nearest")

    a, b = np.arange(9), np.zeros(9, np.int64)
    shuffle[9](a, a[1:], b)
    assert a.tolist() == list(range(108, 99, -1))
    assert b.tolist() == [109] * 8 + [200]


def test_a_blur_in_place():
    @az.kernel
    def blur(src, dst):
        y, x = az.index()
        total = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                total += az.at(src, (y + dy, x + dx), mode="nearest")
        dst[y, x] = total

    a = np.arange(23 * 31, dtype=np.int32).reshape(23, 31) % 17
    expected = ndimage.correlate(a, np.ones((3, 3)), mode="nearest")
    blur[a.shape](a, a)
    np.testing.assert_array_equal(a, expected)


def insertion_sort(values):
    for k in range(1, len(values)):
        while k > 0 and values[k - 1] > values[k]:
            values[k - 1], values[k] = values[k], values[k - 1]
            k -= 1


def test_private_arrays_start_as_zeros_and_rows_are_views():
    @az.kernel
    def statistics(a, out, n, scale):
        y = az.index()
        row = a[y]
        window = az.private_array(n, a.dtype)
        counts = az.private_array((2, 2), az.uint8)
        for k in range(n):
            window[k] = row[k]
            counts[row[k] & 1, -1] += 100
        insertion_sort(window)
        out[y] = window[n // 2] * scale[()], counts[0][1], counts[1, 0], max(window)

    a, out = np.random.default_rng(1).integers(-50, 50, (20, 7), np.int16), np.zeros((20, 4), np.int32)
    statistics[20](a, out, 7, np.array(2))
    evens = (a % 2 == 0).sum(axis=1)
    np.testing.assert_array_equal(
        out.T, [2 * np.median(a, axis=1), evens * 100 % 256, 0 * evens, a.max(axis=1)]
    )


def test_vectors():
    @az.kernel
    def compute(flat, pixels, out, moved):
        i = az.index()
        v = az.vload(4, flat, i)
        total = az.float4(0)
        for k in range(3):
            total += v * k
        total.x = -1
        total.zw = total.wz
        total[i & 1] += 0.5
        az.vstore(total, moved, i)
        r, g, b = pixels[i]
        colour = az.uchar4(az.int3(pixels[i]) * 2, 255)
        out[i] = *colour.wzyx, r + g + b, np.dot(v, v), sum(abs(v.lo - 9)), any(v > 10), max(v, 5).s1

    flat, pixels = np.arange(24, dtype=np.float32), np.arange(18, dtype=np.uint8).reshape(6, 3) * 14
    out, moved = np.zeros((6, 9), np.float32), np.zeros(24, np.float32)
    compute[6](flat, pixels, out, moved)
    v = flat.reshape(6, 4)
    total = (3 * v)[:, [0, 1, 3, 2]]
    total[:, 0] = -1
    total[np.arange(6), np.arange(6) & 1] += 0.5
    np.testing.assert_array_equal(moved, total.ravel())
    rest = pixels.sum(1), (v * v).sum(1), abs(v[:, :2] - 9).sum(1), (v > 10).any(1), np.maximum(v[:, 1], 5)
    np.testing.assert_array_equal(out.T, [[255] * 6, *(pixels * np.uint8(2)).T[::-1], *rest])
    with pytest.raises(
        IndexError, match="vector 5 of 4 lanes is out of range for axis 0 of 'flat', of length 23"
    ):
        compute[6](flat[:23], pixels, out, moved)
    with pytest.raises(ValueError, match="axis 1 of 'pixels' has length 2, but 3 values are needed"):
        compute[6](flat, pixels[:, :2].copy(), out, moved)


@az.kernel
def look_up(table, keys, out):
    p = az.index()
    out[p] = table[keys[p]]


@pytest.mark.parametrize("item", [(1234,), (17, 3), (2, 0, 5, 1, 3)], ids=["1d", "2d", "5d"])
def test_an_index_error_names_the_work_item(item):
    keys = np.zeros([i + 9 * (i > 4) + 2 for i in item], np.int32)
    keys[item] = 10
    grid = keys.shape if len(item) != 2 else np.s_[1:20:2, -1:4]
    with pytest.raises(IndexError) as caught:
        look_up[grid](np.zeros(10, np.int32), keys, np.zeros_like(keys))
    assert f"of length 10, in work item {item if len(item) > 1 else item[0]}\n" in str(caught.value)
