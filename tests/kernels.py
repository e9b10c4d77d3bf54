"""Kernels that several test modules use. Sharing them also shares their builds."""

import numpy as np

import anysize as az


@az.kernel
def edges(src, dst, w, h):
    i = az.index()
    x, y = i % w, i // w
    if x == 0 or y == 0 or x == w - 1 or y == h - 1:
        return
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
    dst[i] = out


def edges_by_numpy(src, dst, w, h):
    result = dst.reshape(h, w).copy()
    result[1:-1, 1:-1] = 0
    for shift in (0, 8, 16):
        channel = ((src.reshape(h, w) >> shift) & 255).astype(np.int16)
        across, down = channel[:, 2:] - channel[:, :-2], channel[2:] - channel[:-2]
        gx = across[:-2] + 2 * across[1:-1] + across[2:]
        gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        result[1:-1, 1:-1] |= np.minimum(abs(gx) + abs(gy), 255).astype(np.int32) << shift
    return result.ravel()


@az.kernel
def ramp(out):
    i = az.index()
    out[i] = 3 * i + 1


@az.kernel
def double(src, dst):
    p = az.index()
    dst[p] = 2 * src[p]


@az.kernel
def gather(table, keys, out):
    i = az.index()
    out[i] = table[keys[i]]


@az.kernel
def scatter(values, keys, table):
    i = az.index()
    table[keys[i]] = values[i]


@az.kernel
def histogram(values, counts):
    counts[values[az.index()]] += 1


@az.kernel
def matmul(a, b, c):
    i, j = az.index()
    total = 0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total


def numbers(shape, dtype=np.int32, high=100, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)
