"""The main job on the CPU, beside its peers. An argument picks the device, such as one runtime of several."""

import sys

import numpy as np
import peers_cpu as peers
from harness import Scoreboard, medians
from workloads import SIDE, SMALL_CARD, assert_close, edges, edges_by_numpy, float_picture, packed_picture

import anysize as az


def packed_edges(board: Scoreboard) -> None:
    src = packed_picture()
    ours, flat, nest = (np.full(SIDE * SIDE, -7, np.int32) for _ in range(3))
    runs = {
        "ours": lambda: edges[SIDE * SIDE](src, ours, SIDE, SIDE),
        "flat": lambda: peers.numba_edges_flat(src, flat, SIDE, SIDE),
        "nest": lambda: peers.numba_edges_nest(src, nest, SIDE, SIDE),
    }
    times = medians(runs, 5)
    expected = edges_by_numpy(src, SIDE, -7)
    assert all(np.array_equal(result, expected) for result in (ours, flat, nest))
    board.faster("edges", times["ours"], "Numba, as written", times["flat"], 15)
    board.faster("edges", times["ours"], "Numba, as a loop nest", times["nest"], 2.5)


def float_sobel(board: Scoreboard) -> None:
    image = float_picture()
    names = ("ours", "limited", "Numba", "Halide", "OpenCV", "copy")
    out = {name: np.full_like(image, np.nan) for name in names}
    small = az.device().limited(**SMALL_CARD)

    def limited() -> None:
        with az.using(small):
            az.ops.sobel_magnitude(image, out["limited"])

    times = medians(
        {
            "OpenCV": peers.opencv_sobel(image, out["OpenCV"]),
            "copy": peers.threaded_copy(image, out["copy"]),
            "ours": lambda: az.ops.sobel_magnitude(image, out["ours"]),
            "limited": limited,
            "Halide": peers.halide_sobel(image, out["Halide"]),
            "Numba": lambda: peers.numba_sobel(image, out["Numba"]),
        },
        15,
    )
    times |= medians({"SciPy": lambda: peers.scipy_sobel(image, out["copy"])}, 1)
    for result in out.values():
        assert_close(out["ours"], result)
    assert np.array_equal(out["ours"], out["limited"])
    work, ours = "sobel_magnitude", times["ours"]
    board.within(work, ours, "Numba, hand-tuned", times["Numba"], 1.1)
    board.within(work, ours, "Halide, hand-scheduled", times["Halide"], 1.1)
    board.faster(work, ours, "OpenCV", times["OpenCV"], 5)
    board.faster(work, ours, "SciPy", times["SciPy"], 80)
    board.within(work, ours, "a threaded copy", times["copy"], 1.75)
    board.within(f"{work}, 256 MiB / 1 GiB", times["limited"], "itself, without limits", ours, 1.1)


def main() -> int:
    device = az.device(sys.argv[1] if len(sys.argv) > 1 else "cpu")
    board = Scoreboard(f"{device.name}, driver {device.driver}, {peers.CORES} cores, {SIDE}×{SIDE}")
    with az.using(device):
        packed_edges(board)
        float_sobel(board)
    board.print()
    return board.missed


if __name__ == "__main__":
    sys.exit(main())
