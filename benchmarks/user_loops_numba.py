"""The same in Numba's best form. It has no atomics on a CPU, so each thread adds to an array of its own."""

import numpy as np
from numba import float32 as f32
from numba import get_num_threads, prange
from user_kernels_numba import parallel


@parallel
def deposit(position, charge, density):
    threads, count = get_num_threads(), len(charge)
    own = np.zeros((threads, density.shape[0], density.shape[1]), density.dtype)
    for thread in prange(threads):
        mine = own[thread]
        for i in range(thread * count // threads, (thread + 1) * count // threads):
            mine[int(position[i, 0]), int(position[i, 1])] += charge[i]
    for thread in range(threads):
        density += own[thread]


@parallel
def cluster_sums(points, labels, sums):
    threads, count = get_num_threads(), len(labels)
    own = np.zeros((threads, sums.shape[0], sums.shape[1]), sums.dtype)
    for thread in prange(threads):
        mine = own[thread]
        for i in range(thread * count // threads, (thread + 1) * count // threads):
            k = labels[i]
            for j in range(points.shape[1]):
                mine[k, j] += points[i, j]
    for thread in range(threads):
        sums += own[thread]


@parallel
def small_products(a, b, out):
    for n in prange(len(out)):
        for i in range(4):
            for j in range(4):
                total = f32(0)
                for k in range(4):
                    total += a[n, i, k] * b[n, k, j]
                out[n, i, j] = total


@parallel
def max_pool(src, out):
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            best = src[8 * y, 8 * x]
            for dy in range(8):
                for dx in range(8):
                    best = max(best, src[8 * y + dy, 8 * x + dx])
            out[y, x] = best


@parallel
def _laplacian(p, q):
    for y in prange(1, p.shape[0] - 1):
        for x in range(p.shape[1] - 2):
            q[y, x + 1] = 4 * p[y, x + 1] - p[y - 1, x + 1] - p[y + 1, x + 1] - p[y, x] - p[y, x + 2]


@parallel
def _dot(a, b):
    total = 0.0
    for y in prange(a.shape[0]):
        for x in range(a.shape[1]):
            total += a[y, x] * b[y, x]
    return total


@parallel
def _advance(alpha, p, q, u, r):
    for y in prange(u.shape[0]):
        for x in range(u.shape[1]):
            u[y, x] += alpha * p[y, x]
            r[y, x] -= alpha * q[y, x]


@parallel
def _turn(beta, r, p):
    for y in prange(p.shape[0]):
        for x in range(p.shape[1]):
            p[y, x] = r[y, x] + beta * p[y, x]


def conjugate_gradient(steps, u, r, p, q):
    squared = _dot(r, r)
    for _ in range(steps):
        _laplacian(p, q)
        _advance(squared / _dot(p, q), p, q, u, r)
        squared, before = _dot(r, r), squared
        _turn(squared / before, r, p)
