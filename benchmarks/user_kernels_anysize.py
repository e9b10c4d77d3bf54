"""Eight kernels as a user would first write them. None is an operation of the library, and none is tuned."""

import math

import anysize as az


@az.kernel
def saxpy(a, x, y, out):
    i = az.index()
    out[i] = a * x[i] + y[i]


@az.kernel
def stencil(u, out):
    z, y, x = az.index()
    depth, height, width = u.shape
    if 0 < z < depth - 1 and 0 < y < height - 1 and 0 < x < width - 1:
        around = (
            u[z - 1, y, x]
            + u[z + 1, y, x]
            + u[z, y - 1, x]
            + u[z, y + 1, x]
            + u[z, y, x - 1]
            + u[z, y, x + 1]
        )
        out[z, y, x] = 0.4 * u[z, y, x] + 0.1 * around


@az.kernel
def mandelbrot(step, limit, out):
    row, column = az.index()
    cx, cy = column * step - 2.0, row * step - 1.25
    x = y = 0.0
    count = 0
    while count < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    out[row, column] = count


@az.kernel
def nbody(position, mass, out):
    i = az.index()
    ax = ay = az_ = 0.0
    for j in range(len(mass)):
        dx = position[j, 0] - position[i, 0]
        dy = position[j, 1] - position[i, 1]
        dz = position[j, 2] - position[i, 2]
        squared = dx * dx + dy * dy + dz * dz + 0.01
        pull = mass[j] / (squared * math.sqrt(squared))
        ax += pull * dx
        ay += pull * dy
        az_ += pull * dz
    out[i, 0] = ax
    out[i, 1] = ay
    out[i, 2] = az_


def _normal(x):
    return 0.5 + 0.5 * math.erf(x * 0.7071067811865476)


@az.kernel
def black_scholes(spot, strike, years, rate, volatility, out):
    i = az.index()
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    out[i] = spot[i] * _normal(d1) - strike[i] * math.exp(-rate * years[i]) * _normal(d1 - spread)


@az.kernel
def histogram(values, out):
    i = az.index()
    out[min(int(values[i] * len(out)), len(out) - 1)] += 1


@az.kernel
def matmul(a, b, out):
    i, j = az.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


@az.kernel
def warp(src, cosine, sine, out):
    y, x = az.index()
    height, width = src.shape
    u = cosine * (x - width / 2) - sine * (y - height / 2) + width / 2
    v = sine * (x - width / 2) + cosine * (y - height / 2) + height / 2
    left, top = math.floor(u), math.floor(v)
    value = 0.0
    if 0 <= left < width - 1 and 0 <= top < height - 1:
        s, t = u - left, v - top
        upper = src[top, left] * (1 - s) + src[top, left + 1] * s
        lower = src[top + 1, left] * (1 - s) + src[top + 1, left + 1] * s
        value = upper * (1 - t) + lower * t
    out[y, x] = value
