"""A 3×3 blur in plain Python, on a device too small for the picture."""

import numpy as np

import anysize as az


@az.kernel
def blur(src, dst):
    y, x = az.index()
    total = 0.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total += az.at(src, (y + dy, x + dx), mode="nearest")
    dst[y, x] = total / 9


picture = np.random.default_rng(0).random((3000, 4000), np.float32)
whole, tiled = np.empty_like(picture), np.empty_like(picture)

print(blur[picture.shape](picture, whole))
with az.using(az.device().limited(max_alloc="8MiB", memory="32MiB")):
    print(blur[picture.shape](picture, tiled))
assert np.array_equal(whole, tiled)
print("The two results have the same bits.")
