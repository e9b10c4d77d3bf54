"""The ten programs as a Numba user writes them for speed: parallel loops, fused by hand."""

import math

import numba
import numpy as np
from expressions_programs import STEPS
from numba import float32, prange

fast = numba.njit(parallel=True, fastmath=True, error_model="numpy")


@fast
def jacobi_2d(start):
    u, new = start.copy(), start.copy()
    for _ in range(STEPS):
        for y in prange(1, u.shape[0] - 1):
            for x in range(1, u.shape[1] - 1):
                new[y, x] = 0.25 * (u[y + 1, x] + u[y - 1, x] + u[y, x + 1] + u[y, x - 1])
        u, new = new, u
    return u


@fast
def jacobi_3d(start):
    u, new = start.copy(), start.copy()
    for _ in range(STEPS):
        for z in prange(1, u.shape[0] - 1):
            for y in range(1, u.shape[1] - 1):
                for x in range(1, u.shape[2] - 1):
                    total = u[z + 1, y, x] + u[z - 1, y, x] + u[z, y + 1, x] + u[z, y - 1, x]
                    new[z, y, x] = (total + u[z, y, x + 1] + u[z, y, x - 1]) / float32(6)
        u, new = new, u
    return u


@fast
def fdtd(start):
    ex, ey, hz = np.zeros_like(start), np.zeros_like(start), start.copy()
    height, width = hz.shape
    for _ in range(STEPS):
        for y in prange(height):
            for x in range(width if y else 0):
                ey[y, x] -= float32(0.5) * (hz[y, x] - hz[y - 1, x])
            for x in range(1, width):
                ex[y, x] -= float32(0.5) * (hz[y, x] - hz[y, x - 1])
        for y in prange(height - 1):
            for x in range(width - 1):
                hz[y, x] -= float32(0.7) * (ex[y, x + 1] - ex[y, x] + ey[y + 1, x] - ey[y, x])
    return hz


@fast
def softmax(x):
    out = np.empty_like(x)
    for y in prange(len(x)):
        largest, total = x[y].max(), float32(0)
        for k in range(x.shape[1]):
            out[y, k] = math.exp(x[y, k] - largest)
            total += out[y, k]
        for k in range(x.shape[1]):
            out[y, k] /= total
    return out


@fast
def layer_norm(x, gain, bias):
    out, width = np.empty_like(x), x.shape[1]
    for y in prange(len(x)):
        total = squares = float32(0)
        for k in range(width):
            total += x[y, k]
        mean = total / float32(width)
        for k in range(width):
            squares += (x[y, k] - mean) ** 2
        scale = float32(1 / math.sqrt(squares / width + 1e-5))
        for k in range(width):
            out[y, k] = (x[y, k] - mean) * scale * gain[k] + bias[k]
    return out


@fast
def black_scholes(spot, strike, years):
    out, rate, volatility, half = np.empty_like(spot), float32(0.02), float32(0.3), float32(0.5)
    for k in prange(len(spot)):
        spread = volatility * math.sqrt(years[k])
        d1 = (math.log(spot[k] / strike[k]) + (rate + half * volatility**2) * years[k]) / spread
        n1 = half + half * math.erf(d1 * math.sqrt(half))
        n2 = half + half * math.erf((d1 - spread) * math.sqrt(half))
        out[k] = spot[k] * n1 - strike[k] * math.exp(-rate * years[k]) * n2
    return out


@fast
def vegetation_index(nir, red):
    out = np.empty(nir.shape, np.float32)
    for y in prange(len(nir)):
        for x in range(nir.shape[1]):
            a, b = float32(nir[y, x]), float32(red[y, x])
            out[y, x] = (a - b) / (a + b) if a + b > 0 else float32(0)
    return out


@fast
def k_means_step(points, centres):
    parts, (count, rank) = 64, centres.shape
    sums, members = np.zeros((parts, count, rank)), np.zeros((parts, count, rank))
    for part in prange(parts):
        for i in range(part * len(points) // parts, (part + 1) * len(points) // parts):
            nearest, least = 0, 1e300
            for k in range(count):
                distance = 0.0
                for j in range(rank):
                    distance += (points[i, j] - centres[k, j]) ** 2
                if distance < least:
                    nearest, least = k, distance
            for j in range(rank):
                members[part, nearest, j] += 1
                sums[part, nearest, j] += points[i, j]
    return sums.sum(0) / members.sum(0)


@fast
def pairwise_distances(points):
    out, (x, y, z) = (
        np.empty((len(points), len(points)), points.dtype),
        (points[:, 0].copy(), points[:, 1].copy(), points[:, 2].copy()),
    )
    for i in prange(len(points)):
        for j in range(len(points)):
            out[i, j] = math.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2)
    return out


@fast
def conjugate_gradient(b):
    height, width = b.shape
    x, r, q, p = np.zeros_like(b), b.copy(), np.empty_like(b), np.zeros((height + 2, width + 2))
    p[1:-1, 1:-1] = b
    size = (r * r).sum()
    for _ in range(STEPS):
        curvature = new = 0.0
        for i in prange(height):
            for j in range(width):
                q[i, j] = 4 * p[i + 1, j + 1] - p[i + 2, j + 1] - p[i, j + 1] - p[i + 1, j + 2] - p[i + 1, j]
                curvature += p[i + 1, j + 1] * q[i, j]
        step = size / curvature
        for i in prange(height):
            for j in range(width):
                x[i, j] += step * p[i + 1, j + 1]
                r[i, j] -= step * q[i, j]
                new += r[i, j] ** 2
        ratio, size = new / size, new
        for i in prange(height):
            for j in range(width):
                p[i + 1, j + 1] = r[i, j] + ratio * p[i + 1, j + 1]
    return x
