"""The user's kernels as parallel Numba loops, with `fastmath` and with every constant kept in float32."""

import math

import numpy as np
from numba import float32 as f32
from numba import get_num_threads, njit, prange

parallel = njit(parallel=True, fastmath=True, error_model="numpy")


@parallel
def saxpy(a, x, y, out):
    for i in prange(len(out)):
        out[i] = a * x[i] + y[i]


@parallel
def stencil(u, out):
    depth, height, width = u.shape
    for z in prange(1, depth - 1):
        for y in range(1, height - 1):
            # Counting from zero lets Numba see that no index is negative, so that the loop vectorises.
            for x in range(width - 2):
                around = u[z - 1, y, x + 1] + u[z + 1, y, x + 1] + u[z, y - 1, x + 1] + u[z, y + 1, x + 1]
                out[z, y, x + 1] = f32(0.4) * u[z, y, x + 1] + f32(0.1) * (
                    around + u[z, y, x] + u[z, y, x + 2]
                )


@parallel
def mandelbrot(step, limit, out):
    height, width = out.shape
    threads = get_num_threads()
    for thread in prange(threads):  # rows differ in cost, so the threads take them in turn
        for row in range(thread, height, threads):
            for column in range(width):
                cx, cy = f32(column) * step - f32(2), f32(row) * step - f32(1.25)
                x = y = f32(0)
                count = 0
                while count < limit and x * x + y * y <= f32(4):
                    x, y = x * x - y * y + cx, f32(2) * x * y + cy
                    count += 1
                out[row, column] = count


@parallel
def nbody(position, mass, out):
    xs, ys, zs = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()  # so that it vectorises
    for i in prange(len(mass)):
        ax = ay = az = f32(0)
        for j in range(len(mass)):
            dx, dy, dz = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            squared = dx * dx + dy * dy + dz * dz + f32(0.01)
            pull = mass[j] / (squared * math.sqrt(squared))
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@njit(fastmath=True, inline="always")
def _normal(x):
    return f32(0.5) + f32(0.5) * math.erf(x * f32(0.7071067811865476))


@parallel
def black_scholes(spot, strike, years, rate, volatility, out):
    for i in prange(len(out)):
        spread = volatility * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + f32(0.5) * volatility * volatility) * years[i]) / spread
        out[i] = spot[i] * _normal(d1) - strike[i] * math.exp(-rate * years[i]) * _normal(d1 - spread)


@parallel
def histogram(values, out):
    threads, bins = get_num_threads(), len(out)
    counts = np.zeros((threads, bins), out.dtype)  # Numba has no atomics on a CPU
    for thread in prange(threads):
        own = counts[thread]
        for value in values[thread * len(values) // threads : (thread + 1) * len(values) // threads]:
            own[min(int(value * f32(bins)), bins - 1)] += 1
    for thread in range(threads):
        for k in range(bins):
            out[k] += counts[thread, k]


@parallel
def matmul(a, b, out):
    for i in prange(out.shape[0]):
        row = np.zeros(out.shape[1], f32)
        for k in range(a.shape[1]):  # with j innermost, the loop runs along rows and vectorises
            factor, along = a[i, k], b[k]
            for j in range(len(row)):
                row[j] += factor * along[j]
        out[i] = row


@parallel
def warp(src, cosine, sine, out):
    height, width = src.shape
    across, down = f32(width / 2), f32(height / 2)
    for y in prange(height):
        for x in range(width):
            u = cosine * (f32(x) - across) - sine * (f32(y) - down) + across
            v = sine * (f32(x) - across) + cosine * (f32(y) - down) + down
            left, top = math.floor(u), math.floor(v)
            value = f32(0)
            if 0 <= left < width - 1 and 0 <= top < height - 1:
                s, t = u - f32(left), v - f32(top)
                upper = src[top, left] * (f32(1) - s) + src[top, left + 1] * s
                lower = src[top + 1, left] * (f32(1) - s) + src[top + 1, left + 1] * s
                value = upper * (f32(1) - t) + lower * t
            out[y, x] = value
