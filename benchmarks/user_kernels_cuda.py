"""The user's kernels in CUDA, through CuPy's `RawKernel`: one thread for each index, in blocks of 256.

The histogram is counted in each block's shared memory, as CUDA's users know to do.
"""

from collections.abc import Callable

import cupy
import numpy as np

_HISTOGRAM_BLOCKS = 2048
# The grid's lengths come before a kernel's own arguments, and are its arrays' too.
_MODULE = cupy.RawModule(
    code=r"""
#define KERNEL extern "C" __global__ void
#define IN const float *__restrict__
#define INDEX(name, length) const int name = blockIdx.x * blockDim.x + threadIdx.x; if (name >= length) return

KERNEL saxpy(int n, float a, IN x, IN y, float *out) {
    INDEX(i, n);
    out[i] = a * x[i] + y[i];
}
KERNEL stencil(int depth, int height, int width, IN u, float *out) {
    INDEX(x, width - 1);
    const int y = blockIdx.y, z = blockIdx.z, plane = height * width, i = z * plane + y * width + x;
    if (x > 0 && y > 0 && y < height - 1 && z > 0 && z < depth - 1)
        out[i] = 0.4f * u[i] + 0.1f * (u[i - plane] + u[i + plane] + u[i - width] + u[i + width] + u[i - 1] + u[i + 1]);
}
KERNEL mandelbrot(int height, int width, float step, int limit, int *out) {
    INDEX(column, width);
    const float cx = column * step - 2, cy = blockIdx.y * step - 1.25f;
    float x = 0, y = 0;
    int count = 0;
    for (; count < limit && x * x + y * y <= 4; count++) {
        const float next = x * x - y * y + cx;
        y = 2 * x * y + cy, x = next;
    }
    out[blockIdx.y * width + column] = count;
}
KERNEL nbody(int n, const float3 *__restrict__ position, IN mass, float3 *out) {
    INDEX(i, n);
    float3 own = position[i], total = {0, 0, 0};
    for (int j = 0; j < n; j++) {
        const float dx = position[j].x - own.x, dy = position[j].y - own.y, dz = position[j].z - own.z;
        const float squared = dx * dx + dy * dy + dz * dz + 0.01f, pull = mass[j] / (squared * sqrtf(squared));
        total.x += pull * dx, total.y += pull * dy, total.z += pull * dz;
    }
    out[i] = total;
}
__device__ float normal(float x) { return 0.5f + 0.5f * erff(x * 0.70710678f); }
KERNEL black_scholes(int n, IN spot, IN strike, IN years, float rate, float volatility, float *out) {
    INDEX(i, n);
    const float spread = volatility * sqrtf(years[i]);
    const float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
    out[i] = spot[i] * normal(d1) - strike[i] * expf(-rate * years[i]) * normal(d1 - spread);
}
KERNEL histogram(int n, IN values, int *out) {
    __shared__ int counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256)
        atomicAdd(counts + min((int)(values[i] * 256), 255), 1);
    __syncthreads();
    atomicAdd(out + threadIdx.x, counts[threadIdx.x]);
}
KERNEL matmul(int rows, int n, IN a, IN b, float *out) {
    INDEX(j, n);
    float total = 0;
    for (int k = 0; k < n; k++) total += a[blockIdx.y * n + k] * b[k * n + j];
    out[blockIdx.y * n + j] = total;
}
KERNEL warp(int height, int width, IN src, float cosine, float sine, float *out) {
    INDEX(x, width);
    const float across = x - width / 2.0f, down = blockIdx.y - height / 2.0f;
    const float u = cosine * across - sine * down + width / 2.0f, v = sine * across + cosine * down + height / 2.0f;
    const int left = floorf(u), top = floorf(v);
    float value = 0;
    if (left >= 0 && left < width - 1 && top >= 0 && top < height - 1) {
        const float s = u - left, t = v - top, *at = src + top * width + left;
        value = (at[0] * (1 - s) + at[1] * s) * (1 - t) + (at[width] * (1 - s) + at[width + 1] * s) * t;
    }
    out[blockIdx.y * width + x] = value;
}
"""
)


def launcher(name: str, grid: tuple[int, ...], *args: object) -> Callable[[], None]:
    kernel, blocks = _MODULE.get_function(name), (-(-grid[-1] // 256), *grid[-2::-1])
    blocks = (_HISTOGRAM_BLOCKS,) if name == "histogram" else blocks
    values = (*map(np.int32, grid), *args)
    return lambda: kernel(blocks, (256,), values)
