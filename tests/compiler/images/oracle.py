"""OpenCL's conversion rules in NumPy, written from the specification and not from anysize's tables."""

import numpy as np
from scipy import ndimage

ORDERS = [
    *("R", "A", "RG", "RA", "RGB", "RGBA", "BGRA", "ARGB", "ABGR"),
    *("INTENSITY", "LUMINANCE", "DEPTH", "Rx", "RGx", "RGBx"),
]
DTYPES = {
    **{f"{name}_int{bits}": np.dtype(f"uint{bits}") for name, bits in [("unorm", 8), ("unorm", 16)]},
    **{f"snorm_int{bits}": np.dtype(f"int{bits}") for bits in (8, 16)},
    **{f"signed_int{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32)},
    **{f"unsigned_int{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32)},
    "half_float": np.dtype(np.float16),
    "float": np.dtype(np.float32),
}
_SPREAD = {"INTENSITY": "RGBA", "LUMINANCE": "RGB", "DEPTH": "R"}


def _letters(order):
    return "R" if order in _SPREAD else order


def random_pixels(shape, order, type, seed=0):
    rng, dtype, shape = np.random.default_rng(seed), DTYPES[type], (*shape, len(_letters(order)))
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    limits = np.iinfo(dtype)
    pixels = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    pixels.reshape(-1)[:2] = limits.min, limits.max
    return pixels


def colours_of(pixels, order, type):
    if "norm" in type:
        pixels = np.maximum(pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max), -1)
    colours = np.zeros((*pixels.shape[:-1], 4), np.int64 if "signed" in type else np.float32)
    colours[..., 3] = 1
    for channel, letter in enumerate(_letters(order)):
        for lane in _SPREAD.get(order, letter.strip("x")):
            colours[..., "RGBA".index(lane)] = pixels[..., channel]
    return colours


def pixels_of(colours, order, type):
    dtype = DTYPES[type]
    padded = np.concatenate([colours, np.zeros_like(colours[..., :1])], -1)
    values = padded[..., ["RGBAx".index(letter) for letter in _letters(order)]]
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    limits = np.iinfo(dtype)
    if "norm" in type:
        values = np.rint(np.nan_to_num(values * np.float32(limits.max)))
    return np.clip(values, limits.min, limits.max).astype(dtype)


def sampled(colours, points, filter="linear", mode="nearest", border=(0, 0, 0, 0)):
    """`points` has a first axis for the coordinates, with pixel centres at whole numbers."""
    points = np.asarray(points, np.float64)
    if filter == "nearest":
        points = np.floor(points + 0.5)
    mode = {"wrap": "grid-wrap", "constant": "grid-constant"}.get(mode, mode)
    lanes = [
        ndimage.map_coordinates(
            colours[..., k].astype(np.float64), points, order=1, mode=mode, cval=border[k]
        )
        for k in range(4)
    ]
    return np.stack(lanes, -1)
