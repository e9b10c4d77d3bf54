"""Users' kernels for the search for cliffs. The first of each group is plain, and the rest are its spellings."""

import math

import anysize as az


@az.kernel
def blend(a, b, out):
    at = az.index()
    out[at] = 3 * a[at] + b[at]


@az.kernel
def blend_flat(a, b, out):
    y, x = divmod(az.index(), a.shape[1])
    out[y, x] = 3 * a[y, x] + b[y, x]


@az.kernel
def blend_by_rows(a, b, out):
    y = az.index()
    for x in range(a.shape[1]):
        out[y, x] = 3 * a[y, x] + b[y, x]


@az.kernel
def blend_by_pixels(a, b, out):
    y, x = az.index()
    for c in range(a.shape[2]):
        out[y, x, c] = 3 * a[y, x, c] + b[y, x, c]


@az.kernel
def blend_with_branch(a, b, out):
    y, x = az.index()
    if a[y, x] > 7:
        out[y, x] = 3 * a[y, x] + b[y, x]
    else:
        out[y, x] = b[y, x] + a[y, x] * 3


def box(radius, mode):
    @az.kernel
    def box(src, out):
        y, x, *rest = az.index()
        total = 0
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                total += az.at(src, (y + dy, x + dx, *rest), mode=mode)
        out[y, x, *rest] = total

    return box


@az.kernel
def box_of_radius(src, radius, out):
    y, x = az.index()
    total = 0
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            total += az.at(src, (y + dy, x + dx), mode="nearest")
    out[y, x] = total


@az.kernel
def box_of_weights(src, weights, out):
    y, x = az.index()
    height, width = weights.shape
    total = 0
    for j in range(height):
        for i in range(width):
            total += weights[j, i] * az.at(src, (y + j - height // 2, x + i - width // 2), mode="nearest")
    out[y, x] = total


@az.kernel
def box_clamped(src, out):
    y, x = az.index()
    height, width = src.shape
    total = 0
    for j in range(y - 1, y + 2):
        for i in range(x - 1, x + 2):
            total += src[min(max(j, 0), height - 1), min(max(i, 0), width - 1)]
    out[y, x] = total


@az.kernel
def box_guarded(src, out):
    y, x = az.index()
    total = 0
    for dy in (-1, 0, 1):
        for dx in (-1, 0, 1):
            if 0 <= y + dy < src.shape[0] and 0 <= x + dx < src.shape[1]:
                total += src[y + dy, x + dx]
    out[y, x] = total


@az.kernel
def box_of_ranges(src, out):
    y, x = az.index()
    total = 0
    for j in range(max(y - 1, 0), min(y + 2, src.shape[0])):
        for i in range(max(x - 1, 0), min(x + 2, src.shape[1])):
            total += src[j, i]
    out[y, x] = total


@az.kernel
def box_by_pixels(src, out):
    y, x = az.index()
    for c in range(src.shape[2]):
        total = 0
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                total += az.at(src, (y + dy, x + dx, c), mode="nearest")
        out[y, x, c] = total


@az.kernel
def row_sums(a, out):
    i = az.index()
    total = 0
    for k in range(a.shape[1]):
        total += a[i, k]
    out[i] = total


@az.kernel
def row_sums_in_place(a, out):
    i = az.index()
    for value in a[i]:
        out[i] += value


@az.kernel
def row_sums_by_while(a, out):
    i = az.index()
    total = k = 0
    while k < a.shape[1]:
        total += a[i, k]
        k += 1
    out[i] = total


@az.kernel
def row_sums_by_sum(a, out):
    out[az.index()] = sum(a[az.index()])


@az.kernel
def row_sums_on_grid(a, out):
    i, k = az.index()
    out[i] += a[i, k]


@az.kernel
def softmax(a, out):
    i = az.index()
    most = a[i, 0]
    for k in range(a.shape[1]):
        most = max(most, a[i, k])
    total = 0.0
    for k in range(a.shape[1]):
        out[i, k] = math.exp(a[i, k] - most)
        total += out[i, k]
    for k in range(a.shape[1]):
        out[i, k] /= total


@az.kernel
def running_sums(a, out):
    i = az.index()
    total = 0
    for k in range(a.shape[1]):
        total += a[i, k]
        out[i, k] = total


@az.kernel
def running_sums_in_place(a, out):
    i = az.index()
    out[i, 0] = a[i, 0]
    for k in range(1, a.shape[1]):
        out[i, k] = out[i, k - 1] + a[i, k]


@az.kernel
def product(a, b, out):
    *batch, i, j = az.index()
    total = 0
    for k in range(a.shape[-1]):
        total += a[*batch, i, k] * b[*batch, k, j]
    out[*batch, i, j] = total


@az.kernel
def product_in_place(a, b, out):
    i, j = az.index()
    for k in range(a.shape[1]):
        out[i, j] += a[i, k] * b[k, j]


@az.kernel
def product_on_grid(a, b, out):
    i, j, k = az.index()
    out[i, j] += a[i, k] * b[k, j]


@az.kernel
def product_by_rows(a, b, out):
    i = az.index()
    for k in range(a.shape[1]):
        for j in range(b.shape[1]):
            out[i, j] += a[i, k] * b[k, j]


def pool(side):
    @az.kernel
    def pool(src, out):
        y, x, *rest = az.index()
        best = src[side * y, side * x, *rest]
        for dy in range(side):
            for dx in range(side):
                best = max(best, src[side * y + dy, side * x + dx, *rest])
        out[y, x, *rest] = best

    return pool


@az.kernel
def pool_of_side(src, side, out):
    y, x = az.index()
    best = src[side * y, side * x]
    for dy in range(side):
        for dx in range(side):
            best = max(best, src[side * y + dy, side * x + dx])
    out[y, x] = best


@az.kernel
def scatter(keys, values, out):
    at = az.index()
    out[keys[at]] += values[at]


@az.kernel
def scatter_by_atomic(keys, values, out):
    at = az.index()
    az.atomic_add(out, keys[at], values[at])


@az.kernel
def scatter_with_branch(keys, values, out):
    at = az.index()
    if values[at] > 0:
        out[keys[at]] += values[at]


@az.kernel
def look_up(keys, table, out):
    at = az.index()
    out[at] = table[keys[at]]


@az.kernel
def dot(a, b):
    return a[az.index()] * b[az.index()]
