"""The filters that pictures and volumes meet most, in each usual type, beside the library that is best at each."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from floors import threaded_copy
from harness import CORES, Scoreboard, medians, once, sized
from scipy import ndimage

import anysize as az
from anysize import ops

SIDE = sized(4096, 512)
ODD = sized((12007, 11993), (1201, 1193))
TYPES = ("uint8", "uint16", "float32")
MODES = ("reflect", "constant", "nearest", "mirror", "wrap")
WEIGHTS = np.random.default_rng(1).dirichlet(np.ones(49)).reshape(7, 7)
DISK = np.hypot(*np.ogrid[-25:26, -25:26]) <= 25
Filter = Callable[..., Any]


def cpu_rows(board: Scoreboard) -> None:
    import cv2

    cv2.setNumThreads(CORES)
    _sobel_rows(board)
    _linear_and_least_rows(board, cv2)
    _median_rows(board, cv2)
    _wide_median_row(board)
    _volume_row(board)


def gpu_rows(board: Scoreboard) -> None:
    for size in (5, 9, 21):
        picture = _picture((SIDE, SIDE), "uint16")
        _beside_cupy(board, f"median {size}, {SIDE}² uint16, resident", "median_filter", picture, size)
    picture, weights = _picture((2 * SIDE, 2 * SIDE), "float32"), WEIGHTS[:5, :5].copy()
    _beside_cupy(board, f"convolve 5×5, {2 * SIDE}² float32, resident", "convolve", picture, weights)


def _sobel_rows(board: Scoreboard) -> None:
    picture = _picture(ODD, "float32")
    out, copy = np.empty_like(picture), threaded_copy(picture, np.empty_like(picture))
    for mode in MODES:
        times = medians({"ours": partial(ops.sobel_magnitude, picture, out, mode), "copy": copy}, 7)
        # The first and last rows lie side by side here, so that wrapping finds the right neighbours.
        ends = np.concatenate([picture[:8], picture[-8:]])
        expected = np.hypot(*(ndimage.sobel(ends, axis, mode=mode) for axis in (0, 1)))
        assert np.allclose(out[np.r_[:7, -7:0]], expected[np.r_[:7, -7:0]], atol=1e-5)
        work = f"sobel_magnitude, {ODD[0]}×{ODD[1]} float32, {mode}"
        board.within(work, times["ours"], "a threaded copy", times["copy"], 1.4, 2 * picture.nbytes)


def _linear_and_least_rows(board: Scoreboard, cv2: Any) -> None:
    border = {"borderType": cv2.BORDER_REFLECT}
    pairs = {
        "Gaussian σ=2": (
            partial(ops.gaussian_filter, sigma=2),
            partial(cv2.GaussianBlur, ksize=(17, 17), sigmaX=2),
        ),
        "box 9": (partial(ops.uniform_filter, size=9), partial(cv2.blur, ksize=(9, 9))),
        "minimum 9": (
            partial(ops.minimum_filter, size=9),
            partial(cv2.erode, kernel=np.ones((9, 9), np.uint8)),
        ),
        "correlate 7×7": (
            partial(ops.correlate, weights=WEIGHTS),
            partial(cv2.filter2D, ddepth=-1, kernel=WEIGHTS),
        ),
    }
    for dtype, channels in itertools.product(TYPES, ((), (3,))):
        picture = _picture((SIDE // 2 if channels else SIDE, SIDE, *channels), dtype)
        for name, (ours, theirs) in pairs.items():
            # OpenCV's integer Gaussian has weights of few bits.
            slack = 0 if name == "minimum 9" else 1e-5 if dtype == "float32" else 2
            _beside_opencv(
                board, name, picture, ours, partial(theirs, **border), 1 if dtype == "uint8" else 1.2, slack
            )
    ours, theirs = (
        partial(ops.minimum_filter, footprint=DISK),
        partial(cv2.erode, kernel=DISK.astype(np.uint8), **border),
    )
    _beside_opencv(
        board, "minimum under a disk of radius 25", _picture((SIDE // 2,) * 2, "uint8"), ours, theirs, 1
    )


def _median_rows(board: Scoreboard, cv2: Any) -> None:
    for size, dtype in (*itertools.product((3, 5), TYPES), (15, "uint8")):
        picture = _picture((SIDE // 2 if size > 5 else SIDE,) * 2, dtype)
        ours, theirs = (
            partial(ops.median_filter, size=size, mode="nearest"),
            partial(cv2.medianBlur, ksize=size),
        )
        _beside_opencv(board, f"median {size}", picture, ours, theirs, 0.9)


def _beside_opencv(
    board: Scoreboard,
    name: str,
    picture: np.ndarray,
    ours: Filter,
    theirs: Filter,
    least: float,
    slack: float = 0,
) -> None:
    out, expected = np.zeros_like(picture), np.zeros_like(picture)
    runs = {
        "ours": partial(ours, picture, output=out, axes=(0, 1)),
        "OpenCV": partial(theirs, picture, dst=expected),
    }
    times = medians(runs, 7)
    assert (np.maximum(out, expected) - np.minimum(out, expected)).max() <= slack
    work = f"{name}, {picture.shape[0]}×{picture.shape[1]} {'RGB ' * (picture.ndim == 3)}{picture.dtype}"
    board.faster(work, times["ours"], "OpenCV", times["OpenCV"], least, 2 * picture.nbytes)


def _wide_median_row(board: Scoreboard) -> None:
    """Of 10 bits, which is as many as scikit-image's histogram takes without a warning that it is slow."""
    from skimage.filters import rank

    picture = _picture((SIDE // 4,) * 2, "uint16") >> 6
    out, expected, inner = np.zeros_like(picture), np.zeros_like(picture), np.s_[15:-15, 15:-15]
    ours = partial(ops.median_filter, picture, 31, output=out)
    times = medians(
        {"ours": ours, "theirs": partial(rank.median, picture, np.ones((31, 31), bool), expected)}, 3
    )
    assert np.array_equal(out[inner], expected[inner])  # at a border, its windows shrink
    board.faster(
        f"median 31, {len(picture)}² uint16", times["ours"], "skimage.filters.rank", times["theirs"], 2
    )


def _volume_row(board: Scoreboard) -> None:
    volume, weights = (
        _picture(sized((64, 128, 128), (32, 32, 32)), "float32"),
        _picture((15, 15, 15), "float32"),
    )
    out, expected = np.zeros_like(volume), np.zeros_like(volume)
    ours = medians({"ours": partial(ops.correlate, volume, weights, out)}, 3)["ours"]
    theirs = once(partial(ndimage.correlate, volume, weights, expected))
    assert np.array_equal(out, expected)
    board.faster(f"correlate 15³, {'×'.join(map(str, volume.shape))} float32", ours, "SciPy", theirs, 10)


def _beside_cupy(board: Scoreboard, work: str, name: str, picture: np.ndarray, window: Any) -> None:
    import cupy
    from cupyx.scipy import ndimage as cupy_ndimage

    source, out = az.asarray(picture), az.empty(picture.shape, picture.dtype)
    given, expected = cupy.asarray(picture), cupy.empty(picture.shape, picture.dtype)
    theirs = partial(
        getattr(cupy_ndimage, name),
        given,
        cupy.asarray(window) if np.ndim(window) else window,
        output=expected,
    )
    count = 1 if name == "median_filter" and window > 5 else 10  # of launches for each wait

    def repeated(run: Callable[[], object], wait: Callable[[], object]) -> None:
        for _ in range(count):
            run()
        wait()

    runs = {
        "ours": partial(repeated, partial(getattr(ops, name), source, window, output=out), az.synchronize),
        "CuPy": partial(repeated, theirs, cupy.cuda.Device().synchronize),
    }
    times = medians(runs, 3)
    assert np.allclose(out.numpy(), expected.get(), rtol=1e-6, atol=0)
    board.faster(work, times["ours"] / count, "CuPy", times["CuPy"] / count, 2, 2 * picture.nbytes)


def _picture(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    random = np.random.default_rng(0)
    if dtype == "float32":
        return random.random(shape, np.float32)
    return random.integers(0, np.iinfo(dtype).max, shape, np.dtype(dtype), endpoint=True)
