"""Ten programs as a NumPy user writes them. `xp` is NumPy, or a library that copies its functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from harness import sized

STEPS = 10


def put(array: Any, index: Any, values: Any) -> Any:
    """`array[index] = values`, which JAX spells in its own way."""
    if hasattr(array, "at"):
        return array.at[index].set(values)
    array[index] = values
    return array


def add(array: Any, index: Any, values: Any) -> Any:
    if hasattr(array, "at"):
        return array.at[index].add(values)
    array[index] += values
    return array


def jacobi_2d(xp: Any, u: Any) -> Any:
    u = u.copy()
    for _ in range(STEPS):
        u = put(u, np.s_[1:-1, 1:-1], 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]))
    return u


def jacobi_3d(xp: Any, u: Any) -> Any:
    u, i = u.copy(), slice(1, -1)
    for _ in range(STEPS):
        u = put(
            u,
            (i, i, i),
            (u[2:, i, i] + u[:-2, i, i] + u[i, 2:, i] + u[i, :-2, i] + u[i, i, 2:] + u[i, i, :-2]) / 6,
        )
    return u


def fdtd(xp: Any, hz: Any) -> Any:
    ex, ey, hz = xp.zeros_like(hz), xp.zeros_like(hz), hz.copy()
    for _ in range(STEPS):
        ey = add(ey, np.s_[1:], -0.5 * (hz[1:] - hz[:-1]))
        ex = add(ex, np.s_[:, 1:], -0.5 * (hz[:, 1:] - hz[:, :-1]))
        hz = add(hz, np.s_[:-1, :-1], -0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]))
    return hz


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def layer_norm(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    return (x - x.mean(1, keepdims=True)) / xp.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias


def black_scholes(xp: Any, spot: Any, strike: Any, years: Any) -> Any:
    erf = getattr(xp, "erf", scipy.special.erf)
    rate, volatility = 0.02, 0.3
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    n1, n2 = (0.5 + 0.5 * erf(d / math.sqrt(2)) for d in (d1, d1 - spread))
    return spot * n1 - strike * xp.exp(-rate * years) * n2


def vegetation_index(xp: Any, nir: Any, red: Any) -> Any:
    nir, red = nir.astype(np.float32), red.astype(np.float32)
    return xp.where(nir + red > 0, (nir - red) / (nir + red), 0)


def k_means_step(xp: Any, points: Any, centres: Any) -> Any:
    nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
    members = (nearest == xp.arange(len(centres))[:, None]).astype(points.dtype)
    return members @ points / members.sum(1, keepdims=True)


def pairwise_distances(xp: Any, points: Any) -> Any:
    return xp.sqrt(((points[:, None] - points) ** 2).sum(2))


def conjugate_gradient(xp: Any, b: Any) -> Any:
    """For the Laplacian of a grid whose edge is held at zero."""

    def product(p: Any) -> Any:
        padded = xp.pad(p, 1)
        return 4 * p - padded[2:, 1:-1] - padded[:-2, 1:-1] - padded[1:-1, 2:] - padded[1:-1, :-2]

    x, r, p = xp.zeros_like(b), b, b
    size = (r * r).sum()
    for _ in range(STEPS):
        q = product(p)
        step = size / (p * q).sum()
        x, r = x + step * p, r - step * q
        size, before = (r * r).sum(), size
        p = r + size / before * p
    return x


def inputs(scale: int) -> dict[Callable[..., Any], list[np.ndarray]]:
    """The long side of each is `scale` times that for a CPU."""
    rng, side = np.random.default_rng(0), sized(2048, 64)

    def random(*shape: int, dtype: Any = np.float32) -> np.ndarray:
        return rng.random(shape, dtype)

    rows, bands = (
        random(side * scale, 2 * side),
        rng.integers(0, 4096, (2, 2 * side * scale, 2 * side), np.uint16),
    )
    points = random(side * scale * 128, 8, dtype=np.float64)
    return {
        jacobi_2d: [random(side * scale, side, dtype=np.float64)],
        jacobi_3d: [random(side * scale // 8, side // 8, side // 8)],
        fdtd: [random(side * scale, side)],
        softmax: [rows],
        layer_norm: [rows, random(2 * side), random(2 * side)],
        black_scholes: [random(side * scale * side) + 0.5 for _ in range(3)],
        vegetation_index: list(bands),
        k_means_step: [points, points[:16].copy()],
        pairwise_distances: [random(2 * side * math.isqrt(scale), 3)],
        conjugate_gradient: [random(side * scale // 2, side // 2, dtype=np.float64)],
    }
