"""Watersheds, reconstruction, peaks and Otsu's threshold, beside scikit-image and SciPy.

These peers take minutes on the other families' arrays, so these are a sixteenth to a quarter of their size. No GPU
library has a watershed, so on a GPU too the peers run on the CPU.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.ndimage
from harness import Scoreboard, medians, once, sized
from ndimage_objects import spiral
from ndimage_rows import Shape, noise
from skimage import feature, filters, morphology, segmentation

import anysize as az
from anysize import ndimage, ops

LARGE: tuple[Shape, ...] = sized(((4096, 4096), (256, 256, 256)), ((512, 512), (32, 64, 128)))
MEDIUM: tuple[Shape, ...] = sized(((2048, 2048), (64, 256, 256)), ((256, 256), (16, 64, 64)))
_PEERS = {
    "watershed": segmentation,
    "reconstruction": morphology,
    "peak_local_max": feature,
    "threshold_otsu": filters,
    "watershed_ift": scipy.ndimage,
}


class Case(NamedTuple):
    function: str
    work: str
    shape: Shape
    arguments: Callable[[Shape], dict[str, Any]]
    least: float = 1.5
    # The share of the elements that may differ from the peer's, at ties.
    differing: float = 0


@lru_cache(2)
def cells(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Markers at random places, and balls around them that touch and fill half the array."""
    markers = np.zeros(shape, np.int32)
    count = markers.size // (1200 if len(shape) == 2 else 8000)
    markers.flat[np.random.default_rng(0).choice(markers.size, count, replace=False)] = np.arange(
        1, count + 1
    )
    return markers, ndimage.distance_transform_edt(markers == 0) < (15 if len(shape) == 2 else 11)


def distance(shape: Shape) -> dict[str, Any]:
    markers, inside = cells(shape)
    return {"image": -ndimage.distance_transform_edt(inside), "markers": markers, "mask": inside}


def gradient(shape: Shape, **options: Any) -> dict[str, Any]:
    markers, inside = cells(shape)
    image = ndimage.gaussian_gradient_magnitude(inside + noise(shape), 1)
    return {"image": image, "markers": markers, **options}


def valley(shape: Shape) -> dict[str, Any]:
    markers = np.zeros(shape, np.int32)
    markers[0, 0] = 1
    return {"image": ~spiral(shape) + noise(shape) / 2, "markers": markers}


def forest(shape: Shape) -> dict[str, Any]:
    """A frame of walls keeps SciPy from joining the ends of rows."""
    image = np.minimum(gradient(shape)["image"] * 2**16, 2**15).astype(np.uint16)
    image[..., 0] = image[..., 0, :] = 2**16 - 1
    return {"input": image, "markers": cells(shape)[0]}


def domes(shape: Shape) -> dict[str, Any]:
    image = ops.gaussian_filter(noise(shape), 2)
    return {"seed": image - np.float32(0.03), "mask": image}


def holes(shape: Shape) -> dict[str, Any]:
    image = (ops.gaussian_filter(noise(shape), 2) * 255).astype(np.uint8)
    seed = image.copy()
    seed[(slice(1, -1),) * len(shape)] = 255
    return {"seed": seed, "mask": image, "method": "erosion"}


def summits(shape: Shape, is_labelled: bool = False) -> dict[str, Any]:
    labels = ndimage.label(cells(shape)[1])[0] if is_labelled else None
    return {"image": -distance(shape)["image"], "min_distance": 5, "labels": labels}


def cases(large: tuple[Shape, ...]) -> Iterator[Case]:
    for shape in large:
        yield Case("watershed", "a distance in a mask", shape, distance, 3, 0.01)
        yield Case("watershed", "a noisy gradient", shape, gradient, 3, 0.001)
    plane = MEDIUM[0]
    yield Case("watershed", "with lines", plane, partial(gradient, watershed_line=True), 1.5, 0.001)
    yield Case("watershed", "compact", plane, partial(gradient, compactness=0.001), 1.5, 0.001)
    for shape in MEDIUM:
        yield Case("reconstruction", "domes", shape, domes)
        yield Case("reconstruction", "holes in uint8", shape, holes)
        yield Case("peak_local_max", "of a distance", shape, summits)
    yield Case("watershed_ift", "a noisy gradient", plane, forest, 1.5, 0.05)
    yield Case("peak_local_max", "by label", plane, partial(summits, is_labelled=True))
    yield Case("peak_local_max", "of noise", plane, lambda shape: {"image": noise(shape)})
    for dtype in ("uint16", "float32"):
        yield Case(
            "threshold_otsu", dtype, large[0], lambda shape, dtype=dtype: {"image": noise(shape, dtype)}
        )


def _row(board: Scoreboard, case: Case, is_resident: bool) -> None:
    work = f"{case.function}, {case.work}, {'×'.join(map(str, case.shape))}"
    if not re.search(os.environ.get("ANYSIZE_BENCH_ONLY", ""), work):
        return
    arguments, found = case.arguments(case.shape), []
    seconds = once(lambda: found.append(getattr(_PEERS[case.function], case.function)(**arguments)))
    if is_resident:
        arguments = {name: az.asarray(each) if np.ndim(each) else each for name, each in arguments.items()}

    def ours() -> Any:
        result = getattr(ndimage, case.function)(**arguments)
        az.synchronize()
        return result

    result = np.asarray(ours())
    assert result.shape == found[0].shape and np.mean(result != found[0]) <= case.differing, work
    peer = "SciPy" if case.function == "watershed_ift" else "scikit-image"
    if is_resident:
        board.faster(f"{work}, resident", once(ours), f"{peer} on the CPU", seconds)
    else:
        board.faster(work, medians({"ours": ours}, 1)["ours"], peer, seconds, case.least)


def cpu_rows(board: Scoreboard) -> None:
    for case in (*cases(LARGE), Case("watershed", "a spiral valley", MEDIUM[0], valley, 0, 0.001)):
        _row(board, case, is_resident=False)


def gpu_rows(board: Scoreboard) -> None:
    for case in cases(MEDIUM):
        if len(case.shape) == 2 and case.work in (
            "a distance in a mask",
            "a noisy gradient",
            "domes",
            "of a distance",
        ):
            _row(board, case, is_resident=True)
