"""The main job in Numba."""

import numba
import numpy as np


@numba.njit(inline="always")
def _packed_pixel(src, w, y, x):
    out = 0
    for shift in range(0, 24, 8):
        gx = gy = 0
        for d in range(-1, 2):
            k = 2 - abs(d)
            gx += k * (
                ((src[(y + d) * w + x + 1] >> shift) & 255) - ((src[(y + d) * w + x - 1] >> shift) & 255)
            )
            gy += k * (
                ((src[(y + 1) * w + x + d] >> shift) & 255) - ((src[(y - 1) * w + x + d] >> shift) & 255)
            )
        out |= min(abs(gx) + abs(gy), 255) << shift
    return out


@numba.njit(parallel=True)
def edges_flat(src, dst, w, h):
    for i in numba.prange(w * h):
        x, y = i % w, i // w
        if not (x == 0 or y == 0 or x == w - 1 or y == h - 1):
            dst[i] = _packed_pixel(src, w, y, x)


@numba.njit(parallel=True)
def edges_nest(src, dst, w, h):
    for y in numba.prange(1, h - 1):
        for x in range(1, w - 1):
            dst[y * w + x] = _packed_pixel(src, w, y, x)


@numba.njit
def _edges_of_bytes(above, row, below, out):
    """In 16-bit lanes, with each byte's neighbours four bytes away."""
    i16 = np.int16
    for x in range(len(row) - 8):
        rising, falling = i16(below[x + 8]) - i16(above[x]), i16(above[x + 8]) - i16(below[x])
        gx = i16(rising + falling + 2 * (i16(row[x + 8]) - i16(row[x])))
        gy = i16(rising - falling + 2 * (i16(below[x + 4]) - i16(above[x + 4])))
        out[x + 4] = min(i16(i16(abs(gx)) + i16(abs(gy))), i16(255))


@numba.njit(parallel=True)
def edges_tuned(src, dst):
    for y in numba.prange(1, len(src) - 1):
        out = dst[y]
        _edges_of_bytes(
            src[y - 1].view(np.uint8), src[y].view(np.uint8), src[y + 1].view(np.uint8), out.view(np.uint8)
        )
        for x in range(len(out) - 2):
            out[x + 1] &= 0xFFFFFF


@numba.njit(inline="always", fastmath=True)
def _magnitude(above, row, below, left, x, right):
    two = np.float32(2)
    gx = (above[right] - above[left]) + two * (row[right] - row[left]) + (below[right] - below[left])
    gy = (below[left] - above[left]) + two * (below[x] - above[x]) + (below[right] - above[right])
    return np.sqrt(gx * gx + gy * gy)


@numba.njit(parallel=True, fastmath=True)
def sobel(src, dst):
    h, w = src.shape
    for y in numba.prange(h):
        above, row, below, out = src[max(y - 1, 0)], src[y], src[min(y + 1, h - 1)], dst[y]
        # Counting from zero lets Numba see that no index is negative, so that the loop vectorises.
        for x in range(w - 2):
            out[x + 1] = _magnitude(above, row, below, x, x + 1, x + 2)
        dst[y, 0] = _magnitude(above, row, below, 0, 0, 1)
        dst[y, w - 1] = _magnitude(above, row, below, w - 2, w - 1, w - 1)
