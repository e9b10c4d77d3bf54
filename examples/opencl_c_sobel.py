"""Run a Sobel filter written in plain OpenCL C on an image that is larger than the device allows.

python examples/opencl_c_sobel.py [size]
"""

import sys

import numpy as np

import anysize as az

SOURCE = """
__kernel void sobel(__global const float *src, __global float *dst, int w, int h) {
    int i = get_global_id(0);
    int x = i % w, y = i / w;
    if (x == 0 || y == 0 || x == w - 1 || y == h - 1) {
        dst[i] = 0;
        return;
    }
    float gx = 0, gy = 0;
    for (int d = -1; d <= 1; d++) {
        float weight = d ? 1 : 2;
        gx += weight * (src[(y + d) * w + x + 1] - src[(y + d) * w + x - 1]);
        gy += weight * (src[(y + 1) * w + x + d] - src[(y - 1) * w + x + d]);
    }
    dst[i] = sqrt(gx * gx + gy * gy);
}
"""


def main(size: int) -> None:
    h, w = size, size + 1
    src = np.random.default_rng(0).random((h, w), np.float32)
    whole, tiled = np.empty_like(src), np.empty_like(src)

    sobel = az.opencl_kernel(SOURCE, "sobel")
    sobel[w * h](src, whole, w, h)

    # The same launch, on a device that cannot allocate more than a quarter of the image.
    with az.using(az.devices()[0].limited(max_alloc=src.nbytes // 4)):
        print(sobel[w * h].plan(src, tiled, w, h))
        report = sobel[w * h](src, tiled, w, h)

    print(f"{report.tiles} tiles in {report.seconds:.2f} s; same bits: {np.array_equal(whole, tiled)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
