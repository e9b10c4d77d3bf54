"""The main job as other CPU libraries do it best."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import halide as hl
import numba
import numpy as np
import scipy.ndimage

CORES = len(os.sched_getaffinity(0))


def threaded_copy(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    pool = ThreadPoolExecutor(CORES)
    return lambda: list(pool.map(np.copyto, np.array_split(dst, CORES), np.array_split(src, CORES)))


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
def numba_edges_flat(src, dst, w, h):
    for i in numba.prange(w * h):
        x, y = i % w, i // w
        if not (x == 0 or y == 0 or x == w - 1 or y == h - 1):
            dst[i] = _packed_pixel(src, w, y, x)


@numba.njit(parallel=True)
def numba_edges_nest(src, dst, w, h):
    for y in numba.prange(1, h - 1):
        for x in range(1, w - 1):
            dst[y * w + x] = _packed_pixel(src, w, y, x)


@numba.njit(inline="always", fastmath=True)
def _magnitude(above, row, below, left, x, right):
    two = np.float32(2)
    gx = (above[right] - above[left]) + two * (row[right] - row[left]) + (below[right] - below[left])
    gy = (below[left] - above[left]) + two * (below[x] - above[x]) + (below[right] - above[right])
    return np.sqrt(gx * gx + gy * gy)


@numba.njit(parallel=True, fastmath=True)
def numba_sobel(src, dst):
    h, w = src.shape
    for y in numba.prange(h):
        above, row, below, out = src[max(y - 1, 0)], src[y], src[min(y + 1, h - 1)], dst[y]
        # Counting from zero lets Numba see that no index is negative, so that the loop vectorises.
        for x in range(w - 2):
            out[x + 1] = _magnitude(above, row, below, x, x + 1, x + 2)
        dst[y, 0] = _magnitude(above, row, below, 0, 0, 1)
        dst[y, w - 1] = _magnitude(above, row, below, w - 2, w - 1, w - 1)


def halide_sobel(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    x, y, strip, row = (hl.Var(name) for name in ("x", "y", "strip", "row"))
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(src))
    across = [image[x + 1, y + d] - image[x - 1, y + d] for d in (-1, 0, 1)]
    down = [image[x + d, y + 1] - image[x + d, y - 1] for d in (-1, 0, 1)]
    gx, gy = (a + 2 * b + c for a, b, c in (across, down))
    result = hl.Func("sobel")
    result[x, y] = hl.sqrt(gx * gx + gy * gy)
    result.split(y, strip, row, 32).parallel(strip).vectorize(x, 8)
    result.compile_jit()
    out = hl.Buffer(dst)
    return lambda: result.realize(out)


def opencv_sobel(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    cv2.setNumThreads(CORES)
    gx, gy = np.ones_like(src), np.ones_like(src)

    def run() -> None:
        cv2.Sobel(src, cv2.CV_32F, 1, 0, dst=gx, borderType=cv2.BORDER_REFLECT)
        cv2.Sobel(src, cv2.CV_32F, 0, 1, dst=gy, borderType=cv2.BORDER_REFLECT)
        cv2.magnitude(gx, gy, dst)

    return run


def scipy_sobel(src: np.ndarray, dst: np.ndarray) -> None:
    np.hypot(scipy.ndimage.sobel(src, 0), scipy.ndimage.sobel(src, 1), out=dst)
