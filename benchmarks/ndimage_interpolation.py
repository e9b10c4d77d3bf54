"""The interpolation of `anysize.ndimage`, beside SciPy, OpenCV and CuPy."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from harness import CORES, Scoreboard, medians
from ndimage_rows import SHAPES, Call, Shape, beside_cupy, beside_scipy, noise

from anysize import ndimage

# Float32 sums, and on a GPU CuPy's float32 coordinates.
_CLOSE, _CLOSE_TO_CUPY = 1e-5, 1e-2


def _turned(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """A rotation of the last two axes by 17 degrees about the centre, with a little of every other axis."""
    matrix, centre = np.eye(len(shape)), np.array(shape) / 2
    matrix[-2:, -2:] = [[np.cos(0.3), np.sin(0.3)], [-np.sin(0.3), np.cos(0.3)]]
    matrix = 0.95 * matrix + 0.005
    return matrix, centre - matrix @ centre


def _affine(nd: Any, picture: Any, **options: Any) -> Any:
    return nd.affine_transform(picture, *_turned(picture.shape), **options)


def _affine_on_cupy(nd: Any, picture: Any, **options: Any) -> Any:
    import cupy

    matrix, offset = _turned(picture.shape)
    return nd.affine_transform(picture, cupy.asarray(matrix), offset.tolist(), **options)


@lru_cache(1)
def _with_a_wave(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    coordinates = np.indices(shape, np.float32)
    coordinates += 3 * np.sin(np.arange(shape[-1], dtype=np.float32) / 50)
    return noise(shape), coordinates


def _halved(shape: Shape) -> np.ndarray:
    return noise(tuple(length // 2 for length in shape))


def _sheared(p: tuple[int, ...]) -> tuple[float, float]:
    return p[0] + 0.1 * p[1], 0.9 * p[1]


def _calls(close: float) -> list[Call]:
    """CuPy rounds its coordinates, so it gets a mode in which no result jumps at the edge."""
    calls = [
        Call("spline_filter", lambda nd, a: nd.spline_filter(a), noise, close, shrink=4),
        Call("spline_filter1d", lambda nd, a: nd.spline_filter1d(a), noise, close, shrink=4),
    ]
    for order, shrink in ((1, 4), (3, 8)):
        options = {"order": order} if close == _CLOSE else {"order": order, "mode": "mirror"}
        row = partial(Call, tolerance=close, shrink=shrink)
        calls += [
            row(
                f"affine_transform, order {order}",
                partial(_affine, **options),
                noise,
                on_cupy=partial(_affine_on_cupy, **options),
            ),
            row(
                f"rotate, order {order}",
                lambda nd, a, o=options: nd.rotate(a, 17, (-2, -1), False, **o),
                noise,
            ),
            row(f"shift, order {order}", lambda nd, a, o=options: nd.shift(a, 1.3, **o), noise),
            row(f"zoom by 2, order {order}, to", lambda nd, a, o=options: nd.zoom(a, 2, **o), _halved),
            row(
                f"map_coordinates, order {order}",
                lambda nd, a, at, o=options: nd.map_coordinates(a, at, **o),
                _with_a_wave,
            ),
        ]
    sheared = Call(
        "geometric_transform, order 1",
        lambda nd, a: nd.geometric_transform(a, _sheared, order=1),
        noise,
        close,
        shrink=32,
        ranks=(2,),
        on_cupy=False,
    )
    return [*calls, sheared]


def cpu_rows(board: Scoreboard) -> None:
    for dtype in ("float32", "uint8"):
        _beside_opencv(board, noise(SHAPES[1], dtype))
    beside_scipy(board, "Interpolation", _calls(_CLOSE))


def gpu_rows(board: Scoreboard) -> None:
    beside_cupy(board, "Interpolation", _calls(_CLOSE_TO_CUPY))


def _beside_opencv(board: Scoreboard, picture: np.ndarray) -> None:
    import cv2

    cv2.setNumThreads(CORES)
    matrix, offset = _turned(picture.shape)
    ours, theirs = np.empty_like(picture), np.empty_like(picture)
    flipped, flags = np.c_[matrix[::-1, ::-1], offset[::-1]], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    runs = {
        "ours": partial(_affine, ndimage, picture, output=ours, order=1, mode="grid-constant"),
        "theirs": partial(cv2.warpAffine, picture, flipped, picture.shape[::-1], theirs, flags),
    }
    times = medians(runs, 7)
    # OpenCV's coordinates are float32, or in older versions multiples of 1/32.
    assert np.abs(np.subtract(ours, theirs, dtype=np.float32)).max() <= 0.04 * picture.max()
    work = f"affine_transform, order 1, {'×'.join(map(str, picture.shape))} {picture.dtype}"
    board.faster(work, times["ours"], "OpenCV", times["theirs"], 1, 2 * picture.nbytes)
