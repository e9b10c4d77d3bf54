"""The user's kernels in Taichi, which works in the NumPy arrays' own memory. Its `fast_math` is on by default.

Only the outermost axis is its parallel loop: a loop over several pays a division for each element.
"""

import taichi as ti
from harness import CORES

ti.init(arch=ti.cpu, cpu_max_num_threads=CORES, log_level=ti.ERROR)
Array = ti.types.ndarray()


@ti.kernel
def saxpy(a: float, x: Array, y: Array, out: Array):
    for i in out:
        out[i] = a * x[i] + y[i]


@ti.kernel
def stencil(u: Array, out: Array):
    for z in range(1, u.shape[0] - 1):
        for y in range(1, u.shape[1] - 1):
            for x in range(1, u.shape[2] - 1):
                around = u[z - 1, y, x] + u[z + 1, y, x] + u[z, y - 1, x] + u[z, y + 1, x]
                out[z, y, x] = 0.4 * u[z, y, x] + 0.1 * (around + u[z, y, x - 1] + u[z, y, x + 1])


@ti.kernel
def mandelbrot(step: float, limit: int, out: Array):
    for row, column in out:
        cx, cy = column * step - 2.0, row * step - 1.25
        x, y, count = 0.0, 0.0, 0
        while count < limit and x * x + y * y <= 4.0:
            x, y = x * x - y * y + cx, 2.0 * x * y + cy
            count += 1
        out[row, column] = count


@ti.kernel
def nbody(position: Array, mass: Array, out: Array):
    for i in mass:
        total = ti.Vector([0.0, 0.0, 0.0])
        for j in range(mass.shape[0]):
            apart = ti.Vector([position[j, axis] - position[i, axis] for axis in ti.static(range(3))])
            squared = apart.norm_sqr() + 0.01
            total += mass[j] / (squared * ti.sqrt(squared)) * apart
        for axis in ti.static(range(3)):
            out[i, axis] = total[axis]


@ti.func
def _normal(x):
    """Taichi has no erf, so its users take formula 26.2.17 of Abramowitz and Stegun, which is good to 1e-7."""
    t = 1 / (1 + 0.2316419 * abs(x))
    sum = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.3989422804014327 * ti.exp(-0.5 * x * x) * sum
    return ti.select(x > 0, 1 - tail, tail)


@ti.kernel
def black_scholes(spot: Array, strike: Array, years: Array, rate: float, volatility: float, out: Array):
    for i in out:
        spread = volatility * ti.sqrt(years[i])
        d1 = (ti.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
        out[i] = spot[i] * _normal(d1) - strike[i] * ti.exp(-rate * years[i]) * _normal(d1 - spread)


@ti.kernel
def histogram(values: Array, out: Array):
    for i in values:
        out[ti.min(int(values[i] * out.shape[0]), out.shape[0] - 1)] += 1


@ti.kernel
def matmul(a: Array, b: Array, out: Array):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.0
        for k in range(a.shape[1]):  # with j innermost, the loop runs along rows
            factor = a[i, k]
            for j in range(out.shape[1]):
                out[i, j] = out[i, j] + factor * b[k, j]


@ti.kernel
def warp(src: Array, cosine: float, sine: float, out: Array):
    height, width = src.shape
    for y in range(height):
        for x in range(width):
            u = cosine * (x - width / 2) - sine * (y - height / 2) + width / 2
            v = sine * (x - width / 2) + cosine * (y - height / 2) + height / 2
            left, top = ti.floor(u, int), ti.floor(v, int)
            value = 0.0
            if 0 <= left < width - 1 and 0 <= top < height - 1:
                s, t = u - left, v - top
                upper = src[top, left] * (1 - s) + src[top, left + 1] * s
                lower = src[top + 1, left] * (1 - s) + src[top + 1, left + 1] * s
                value = upper * (1 - t) + lower * t
            out[y, x] = value
