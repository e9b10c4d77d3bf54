"""The main job's kernel and data, with answers computed by NumPy."""

import numpy as np
from harness import sized

import anysize as az

SIDE = sized(12000, 1500)
SMALL_GPU = {"max_alloc": "256MiB", "memory": "1GiB", "max_group": 256}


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


def packed_picture(side: int = SIDE) -> np.ndarray:
    # Small steps between pixels, so that few results saturate.
    return np.random.default_rng(1).integers(0, 2**31, side * side, np.int32) & 0x7F1F1F1F


def float_picture(side: int = SIDE) -> np.ndarray:
    return np.random.default_rng(2).random((side, side), np.float32)


def edges_by_numpy(src: np.ndarray, side: int, border: int) -> np.ndarray:
    result = np.full((side, side), border, np.int32)
    result[1:-1, 1:-1] = 0
    for shift in (0, 8, 16):
        channel = src.view(np.uint8)[shift // 8 :: 4].reshape(side, side).astype(np.int16)
        across, down = channel[:, 2:] - channel[:, :-2], channel[2:] - channel[:-2]
        gx = across[:-2] + 2 * across[1:-1] + across[2:]
        gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        result[1:-1, 1:-1] |= np.minimum(abs(gx) + abs(gy), 255).astype(np.int32) << shift
    return result.ravel()


def assert_close(ours: np.ndarray, theirs: np.ndarray) -> None:
    """To float32's rounding; peers add in other orders."""
    worst = max(float(np.abs(a - b).max()) for a, b in zip(ours, theirs, strict=True))
    assert worst < 1e-5, f"the results differ by {worst}"
