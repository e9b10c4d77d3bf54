"""The main job on an NVIDIA card, NumPy arrays in and out, beside CuPy."""

import sys

import cupy
import cupyx.scipy.ndimage
import numpy as np
from harness import Scoreboard, medians, show_time
from workloads import SIDE, SMALL_CARD, assert_close, edges, edges_by_numpy, float_picture, packed_picture

import anysize as az


def by_cupy(image: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    on_card = cupy.asarray(image)
    slopes = [cupyx.scipy.ndimage.sobel(on_card, axis) for axis in (0, 1)]
    return cupy.hypot(*slopes).get(out=out)


def main() -> int:
    card = az.device("gpu")
    small = card.limited(**SMALL_CARD)
    board = Scoreboard(f"{card.name}, {SIDE}×{SIDE}")
    image = float_picture()
    ours, limited, theirs = (np.full_like(image, np.nan) for _ in range(3))

    def sobel(device, out):
        with az.using(device):
            return az.ops.sobel_magnitude(image, out)

    times = medians(
        {
            "ours": lambda: sobel(card, ours),
            "cupy": lambda: by_cupy(image, theirs),
            "ours, new": lambda: sobel(card, None),
            "cupy, new": lambda: by_cupy(image, None),
        }
    )
    times |= medians({"limited": lambda: sobel(small, limited)})
    assert_close(ours, theirs)
    assert np.array_equal(ours, limited)
    board.faster("sobel_magnitude, output given", times["ours"], "CuPy", times["cupy"], 3.5)
    board.faster("sobel_magnitude, output allocated", times["ours, new"], "CuPy", times["cupy, new"], 3.5)
    board.faster("output given, under 256 MiB / 1 GiB", times["limited"], "CuPy", times["cupy"], 3.5)

    src, dst = packed_picture(), np.full(SIDE * SIDE, -7, np.int32)
    with az.using(small):
        seconds = medians({"edges": lambda: edges[SIDE * SIDE](src, dst, SIDE, SIDE)}, 5)["edges"]
    exact = np.array_equal(dst, edges_by_numpy(src, SIDE, -7))
    board.row("edges, under 256 MiB / 1 GiB", show_time(seconds), "NumPy", "", "", "same bits", exact)
    board.print()
    return board.missed


if __name__ == "__main__":
    sys.exit(main())
