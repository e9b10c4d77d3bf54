"""The Sobel magnitude as other libraries do it best. Each is imported only if it runs."""

from collections.abc import Callable

import numpy as np
from harness import CORES
from raw_opencl import RawProgram

# A row for each work item, and no call in its loop, which PoCL 3 could not vectorise.
_OPENCL = """
static float magnitude(global const float *a, global const float *b, global const float *c, int l, int x, int r) {
    float gx = (a[r] - a[l]) + 2 * (b[r] - b[l]) + (c[r] - c[l]);
    float gy = (c[l] - a[l]) + 2 * (c[x] - a[x]) + (c[r] - a[r]);
    return __builtin_sqrtf(gx * gx + gy * gy);
}
kernel void sobel(global const float *restrict src, global float *restrict dst, int w, int h) {
    long y = get_global_id(0);
    global const float *b = src + y * w, *a = y ? b - w : b, *c = y < h - 1 ? b + w : b;
    global float *out = dst + y * w;
    for (int x = 1; x < w - 1; x++) out[x] = magnitude(a, b, c, x - 1, x, x + 1);
    out[0] = magnitude(a, b, c, 0, 0, 1);
    out[w - 1] = magnitude(a, b, c, w - 2, w - 1, w - 1);
}
"""


def opencl_sobel(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    return RawProgram(_OPENCL).launch("sobel", src.shape[:1], (1,), src, dst, *map(np.int32, src.shape[::-1]))


def numba_sobel(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    from main_job_numba import sobel

    return lambda: sobel(src, dst)


def halide_sobel(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    import halide as hl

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
    import cv2

    cv2.setNumThreads(CORES)
    gx, gy = np.ones_like(src), np.ones_like(src)

    def run() -> None:
        cv2.Sobel(src, cv2.CV_32F, 1, 0, dst=gx, borderType=cv2.BORDER_REFLECT)
        cv2.Sobel(src, cv2.CV_32F, 0, 1, dst=gy, borderType=cv2.BORDER_REFLECT)
        cv2.magnitude(gx, gy, dst)

    return run


def scipy_sobel(src: np.ndarray, dst: np.ndarray) -> None:
    import scipy.ndimage

    np.hypot(scipy.ndimage.sobel(src, 0), scipy.ndimage.sobel(src, 1), out=dst)


def cupy_sobel(src: np.ndarray, dst: np.ndarray | None) -> np.ndarray:
    import cupy
    import cupyx.scipy.ndimage

    on_gpu = cupy.asarray(src)
    slopes = [cupyx.scipy.ndimage.sobel(on_gpu, axis) for axis in (0, 1)]
    return cupy.hypot(*slopes).get(out=dst)


# The module that each needs, what prepares it, and how many times faster anysize must be.
SOBELS = {
    "Numba, hand-tuned": ("numba", numba_sobel, 1),
    "Halide, hand-scheduled": ("halide", halide_sobel, 1),
    "PyOpenCL, hand-written": ("pyopencl", opencl_sobel, None),
    "OpenCV": ("cv2", opencv_sobel, 5),
}
