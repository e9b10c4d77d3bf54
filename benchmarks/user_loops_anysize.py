"""Kernels with inner loops or colliding updates, as a user would first write them."""

import math

import anysize as az


@az.kernel
def deposit(position, charge, density):
    i = az.index()
    density[int(position[i, 0]), int(position[i, 1])] += charge[i]


@az.kernel
def cluster_sums(points, labels, sums):
    i = az.index()
    k = labels[i]
    for j in range(points.shape[1]):
        sums[k, j] += points[i, j]


@az.kernel
def cluster_sums_on_grid(points, labels, sums):
    i, j = az.index()
    sums[labels[i], j] += points[i, j]


@az.kernel
def matvec(a, x, y):
    i = az.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * x[k]
    y[i] += total


@az.kernel
def matvec_on_grid(a, x, y):
    i, k = az.index()
    y[i] += a[i, k] * x[k]


@az.kernel
def small_products(a, b, out):
    n = az.index()
    for i in range(4):
        for j in range(4):
            total = 0.0
            for k in range(4):
                total += a[n, i, k] * b[n, k, j]
            out[n, i, j] = total


@az.kernel
def small_products_on_grid(a, b, out):
    n, i, j = az.index()
    total = 0.0
    for k in range(4):
        total += a[n, i, k] * b[n, k, j]
    out[n, i, j] = total


@az.kernel
def max_pool(src, out):
    y, x = az.index()
    best = src[8 * y, 8 * x]
    for dy in range(8):
        for dx in range(8):
            best = max(best, src[8 * y + dy, 8 * x + dx])
    out[y, x] = best


@az.kernel
def log_gamma(x, out):
    i = az.index()
    out[i] = math.lgamma(x[i])


@az.kernel
def power(a, p, out):
    i = az.index()
    out[i] = a[i] ** p


@az.kernel
def square(a, out):
    i = az.index()
    out[i] = a[i] ** 2


@az.kernel
def _laplacian(p, q):
    y, x = az.index()
    y, x = y + 1, x + 1
    q[y, x] = 4 * p[y, x] - p[y - 1, x] - p[y + 1, x] - p[y, x - 1] - p[y, x + 1]


@az.kernel
def _product(a, b):
    y, x = az.index()
    return a[y, x] * b[y, x]


@az.kernel
def _advance(alpha, p, q, u, r):
    y, x = az.index()
    u[y, x] += alpha * p[y, x]
    r[y, x] -= alpha * q[y, x]


@az.kernel
def _turn(beta, r, p):
    y, x = az.index()
    p[y, x] = r[y, x] + beta * p[y, x]


def conjugate_gradient(steps, u, r, p, q):
    """For Poisson's equation. The arrays have a border of zeros, and `r` and `p` start as the right side."""
    whole, inner = u.shape, tuple(n - 2 for n in u.shape)
    squared = _product[whole].reduce("sum", r, r)
    for _ in range(steps):
        _laplacian[inner](p, q)
        _advance[whole](squared / _product[whole].reduce("sum", p, q), p, q, u, r)
        squared, before = _product[whole].reduce("sum", r, r), squared
        _turn[whole](squared / before, r, p)
