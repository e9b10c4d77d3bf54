"""Morphology and distance transforms, beside SciPy, OpenCV, the edt package and CuPy."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from harness import CORES, Scoreboard, installed, medians
from ndimage_rows import SHAPES, Call, Shape, beside_cupy, beside_scipy, noise

from anysize import ndimage

_BLOB = 32  # about the radius of one
BYTES = partial(noise, dtype="uint8")


@lru_cache(2)
def blobs(shape: Shape) -> np.ndarray:
    """Noise on a coarse grid, interpolated, and cut so that about half of it is true."""
    values = np.random.default_rng(0).random([length // _BLOB + 2 for length in shape], np.float32)
    for axis, length in reversed(list(enumerate(shape))):
        before, rest = np.divmod(np.arange(length), _BLOB)
        share = np.expand_dims(np.float32(rest / _BLOB), tuple(range(1, len(shape) - axis)))
        slopes = np.diff(values, axis=axis).take(before, axis)
        values = values.take(before, axis)
        values += np.multiply(slopes, share, out=slopes)
    return values > 0.5


def _one_zero(shape: Shape) -> np.ndarray:
    """Its distances are as long as can be."""
    array = np.ones(shape, bool)
    array[tuple(length // 3 for length in shape)] = False
    return array


def _seeds_and_mask(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    return BYTES(shape) == 0, blobs(shape)


def _ball(array: Any, radius: int) -> Any:
    """As an array of the library that the function is from."""
    return _like(array, _squares(array.ndim, radius) <= radius**2)


def _dome(array: Any) -> Any:
    return _like(array, np.float32(_squares(array.ndim, 1) / -8))


def _squares(rank: int, radius: int) -> np.ndarray:
    return ((np.indices((2 * radius + 1,) * rank) - radius) ** 2).sum(0)


def _like(array: Any, window: np.ndarray) -> Any:
    return np.asarray(window, like=array) if hasattr(array, "__cuda_array_interface__") else window


def _check_nearest(ours: Any, theirs: Any) -> None:
    """CuPy chooses another of several nearest zeros."""
    assert np.array_equal(ours[0], theirs[0])
    assert not ours[0][tuple(ours[1][:, :8])].any()


BINARY = [
    Call("binary_erosion", lambda nd, a: nd.binary_erosion(a), blobs),
    Call("binary_opening", lambda nd, a: nd.binary_opening(a), blobs, shrink=2),
    Call(
        "binary_closing, a ball of radius 3", lambda nd, a: nd.binary_closing(a, _ball(a, 3)), blobs, shrink=8
    ),
    Call(
        "binary_dilation, 8 times in a mask",
        lambda nd, a, mask: nd.binary_dilation(a, None, 8, mask),
        _seeds_and_mask,
        shrink=4,
        on_cupy=lambda nd, a, mask: nd.binary_dilation(a, None, 8, mask, brute_force=True),
    ),
    Call("binary_hit_or_miss", lambda nd, a: nd.binary_hit_or_miss(a), blobs, shrink=4),
]
GREY = [
    Call("grey_erosion 5", lambda nd, a: nd.grey_erosion(a, 5), noise, shrink=4),
    Call(
        "grey_dilation, not flat",
        lambda nd, a: nd.grey_dilation(a, None, _dome(a) <= 0, _dome(a)),
        noise,
        1e-7,
        8,
    ),
    Call("grey_opening 5", lambda nd, a: nd.grey_opening(a, 5), BYTES, shrink=8),
    Call(
        "grey_closing, a ball of radius 2",
        lambda nd, a: nd.grey_closing(a, None, _ball(a, 2)),
        BYTES,
        shrink=8,
    ),
    Call("morphological_gradient 3", lambda nd, a: nd.morphological_gradient(a, 3), noise, shrink=8),
    Call("morphological_laplace 3", lambda nd, a: nd.morphological_laplace(a, 3), noise, shrink=8),
    Call("white_tophat 15", lambda nd, a: nd.white_tophat(a, 15), partial(noise, dtype="uint16"), shrink=8),
    Call("black_tophat 5", lambda nd, a: nd.black_tophat(a, 5), noise, shrink=8),
]
DISTANCES = [
    Call("distance_transform_edt", lambda nd, a: nd.distance_transform_edt(a), blobs, shrink=4),
    Call("distance_transform_edt, one zero", lambda nd, a: nd.distance_transform_edt(a), _one_zero, shrink=8),
    Call(
        "distance_transform_edt with sampling",
        lambda nd, a: nd.distance_transform_edt(a, (2.5, 1, 1)[: a.ndim]),
        blobs,
        shrink=8,
    ),
    Call(
        "distance_transform_edt with indices",
        lambda nd, a: nd.distance_transform_edt(a, return_indices=True),
        blobs,
        shrink=8,
        check=_check_nearest,
    ),
    Call(
        "distance_transform_cdt", lambda nd, a: nd.distance_transform_cdt(a), blobs, shrink=4, on_cupy=False
    ),
    Call(
        "distance_transform_cdt, taxicab",
        lambda nd, a: nd.distance_transform_cdt(a, "taxicab"),
        blobs,
        shrink=4,
        on_cupy=False,
    ),
    Call(
        "distance_transform_cdt with indices",
        lambda nd, a: nd.distance_transform_cdt(a, return_indices=True),
        blobs,
        shrink=4,
        on_cupy=False,
    ),
    Call(
        "distance_transform_bf",
        lambda nd, a: nd.distance_transform_bf(a),
        blobs,
        shrink=256,
        ranks=(2,),
        on_cupy=False,
    ),
]
FAMILIES = {"Binary morphology": BINARY, "Grey morphology": GREY, "Distance transforms": DISTANCES}


def cpu_rows(board: Scoreboard) -> None:
    _opencv_rows(board)
    if installed("edt"):
        _edt_rows(board)
    for family, calls in FAMILIES.items():
        beside_scipy(board, family, calls)


def gpu_rows(board: Scoreboard) -> None:
    for family, calls in FAMILIES.items():
        beside_cupy(board, family, calls)


def _opencv_rows(board: Scoreboard) -> None:
    import cv2

    def opened(picture: Any, window: Any, between: Any, out: Any, border: dict[str, Any]) -> None:
        """`morphologyEx` takes several times as long, since it dilates in place through a new copy."""
        cv2.dilate(cv2.erode(picture, window, between, **border), window, out, **border)

    cv2.setNumThreads(CORES)
    shape = SHAPES[1]
    windows = {
        "a cross": _squares(2, 1) <= 1,
        "a square of 5": np.ones((5, 5), bool),
        "a disk of radius 7": _squares(2, 7) <= 49,
    }
    binary = "binary_opening", {}, {"borderType": cv2.BORDER_CONSTANT, "borderValue": 0}
    grey = "grey_opening", {"size": None}, {"borderType": cv2.BORDER_REFLECT}
    for (name, ours, theirs), picture in ((binary, blobs(shape)), (grey, BYTES(shape)), (grey, noise(shape))):
        out, expected = np.zeros_like(picture), np.zeros_like(picture)
        given, filled = (each.view(np.uint8) if each.dtype == bool else each for each in (picture, expected))
        for described, window in windows.items():
            runs = {
                "ours": partial(getattr(ndimage, name), picture, *ours.values(), window, output=out),
                "theirs": partial(opened, given, np.uint8(window), np.zeros_like(given), filled, theirs),
            }
            times = medians(runs, 3)
            assert np.array_equal(out, expected)
            work = f"{name}, {described}, {shape[0]}×{shape[1]} {picture.dtype}"
            board.faster(work, times["ours"], "OpenCV", times["theirs"], 1, 2 * picture.nbytes)


def _edt_rows(board: Scoreboard) -> None:
    """The package gives float32, and so writes half as much."""
    import edt

    for shape in SHAPES:
        for sampling in (None, (2.5, 1, 1)[: len(shape)]):
            ours = partial(ndimage.distance_transform_edt, blobs(shape), sampling)
            theirs = partial(edt.edt, blobs(shape), sampling, parallel=CORES)
            times = medians({"ours": ours, "theirs": theirs}, 1)
            assert np.array_equal(np.float32(ours()), theirs())
            work = (
                f"distance_transform_edt{' with sampling' * bool(sampling)}, {'×'.join(map(str, shape))} bool"
            )
            board.faster(work, times["ours"], "edt", times["theirs"], 1.5)
