"""The Sobel magnitude as other libraries do it best. Each is imported only if it runs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from harness import CORES
from raw_opencl import RawProgram

# A row for each work item, in explicit vectors and with no call in its loop, which is slow under PoCL 3.
_OPENCL = """
typedef float16 __attribute__((aligned(4))) lanes;
#define AT(row, d) *(global const lanes *)(row + x + d)
static float magnitude(global const float *a, global const float *b, global const float *c, int l, int x, int r) {
    float gx = (a[r] - a[l]) + 2 * (b[r] - b[l]) + (c[r] - c[l]);
    float gy = (c[l] - a[l]) + 2 * (c[x] - a[x]) + (c[r] - a[r]);
    return __builtin_sqrtf(gx * gx + gy * gy);
}
kernel void sobel(global const float *restrict src, global float *restrict dst, int w, int h) {
    long y = get_global_id(0);
    global const float *b = src + y * w, *a = y ? b - w : b, *c = y < h - 1 ? b + w : b;
    global float *out = dst + y * w;
    for (int next = 1; next < w - 1; next += 16) {
        const int x = next < w - 17 ? next : w - 17;
        lanes gx = (AT(a, 1) - AT(a, -1)) + 2 * (AT(b, 1) - AT(b, -1)) + (AT(c, 1) - AT(c, -1));
        lanes gy = (AT(c, -1) - AT(a, -1)) + 2 * (AT(c, 0) - AT(a, 0)) + (AT(c, 1) - AT(a, 1));
        lanes sum = gx * gx + gy * gy;
        #pragma unroll
        for (int k = 0; k < 16; k++) sum[k] = __builtin_sqrtf(sum[k]);
        *(global lanes *)(out + x) = sum;
    }
    out[0] = magnitude(a, b, c, 0, 0, 1);
    out[w - 1] = magnitude(a, b, c, w - 2, w - 1, w - 1);
}
"""

# Four by four results for each thread, with loads and stores of four neighbours.
_CUDA = """
extern "C" __global__ void sobel(const float *__restrict__ src, float *__restrict__ dst, int w, int h) {
    const int x = 4 * (blockIdx.x * blockDim.x + threadIdx.x), top = 4 * blockIdx.y;
    if (x >= w) return;
    float v[6][6];
    #pragma unroll
    for (int j = 0; j < 6; j++) {
        const float *row = src + (size_t)min(max(top + j - 1, 0), h - 1) * w;
        const float4 four = *(const float4 *)(row + x);
        v[j][0] = row[max(x - 1, 0)], v[j][5] = row[min(x + 4, w - 1)];
        v[j][1] = four.x, v[j][2] = four.y, v[j][3] = four.z, v[j][4] = four.w;
    }
    #pragma unroll
    for (int j = 0; j < 4; j++) {
        const float *a = v[j], *b = v[j + 1], *c = v[j + 2];
        float out[4];
        #pragma unroll
        for (int i = 0; i < 4; i++) {
            const float gx = (a[i + 2] - a[i]) + 2 * (b[i + 2] - b[i]) + (c[i + 2] - c[i]);
            const float gy = (c[i] - a[i]) + 2 * (c[i + 1] - a[i + 1]) + (c[i + 2] - a[i + 2]);
            out[i] = sqrtf(gx * gx + gy * gy);
        }
        *(float4 *)(dst + (size_t)(top + j) * w + x) = make_float4(out[0], out[1], out[2], out[3]);
    }
}
"""
THREE_CALLS = "CuPy, sobel twice and hypot"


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
    lanes = hl.get_jit_target_from_environment().natural_vector_size(hl.Float(32))
    result.split(y, strip, row, 32).parallel(strip).vectorize(x, lanes)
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


def cupy_sobels() -> dict[str, Callable[[Any], Any]]:
    """Each takes an array on the GPU, whose sides are multiples of four, and allocates its result there."""
    import cupy
    from cupyx.scipy import ndimage

    kernel = cupy.RawKernel(_CUDA, "sobel")

    def by_hand(src: Any) -> Any:
        (height, width), dst = src.shape, cupy.empty_like(src)
        kernel((-(-width // 512), height // 4), (128,), (src, dst, np.int32(width), np.int32(height)))
        return dst

    return {
        THREE_CALLS: lambda src: cupy.hypot(ndimage.sobel(src, 0), ndimage.sobel(src, 1)),
        "CuPy, one hand-written kernel": by_hand,
    }


# The module that each needs, what prepares it, and how many times faster anysize must be.
SOBELS = {
    "Numba, hand-tuned": ("numba", numba_sobel, 1),
    "Halide, hand-scheduled": ("halide", halide_sobel, 1),
    "PyOpenCL, hand-written": ("pyopencl", opencl_sobel, None),
    "OpenCV": ("cv2", opencv_sobel, 5),
}
