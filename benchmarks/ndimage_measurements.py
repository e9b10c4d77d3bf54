"""Labelling and measuring objects: beside SciPy, the packages that do one of these jobs, and CuPy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from harness import Scoreboard, medians, once
from ndimage_objects import blob_labels, blobs, checkerboard, maze, percolating, spiral
from ndimage_rows import SHAPES, Call, Shape, beside_cupy, beside_scipy, noise

import anysize as az
from anysize import ndimage

_IMAGES = {blobs: (2, 3), percolating: (2, 3), checkerboard: (2,), spiral: (2,), maze: (2,)}
_PROPERTIES = (
    *("label", "area", "bbox", "centroid", "centroid_weighted", "inertia_tensor", "axis_major_length"),
    *("axis_minor_length", "intensity_mean", "intensity_std", "intensity_min", "intensity_max"),
)
# CuPy makes a pass over the image for each object in some functions, which are therefore given only so many.
_FEW = 100


def _objects(shape: Shape) -> tuple[np.ndarray, ...]:
    labels, count = blob_labels(shape)
    return noise(shape), labels, np.arange(1, count + 1)


def _distinct(shape: Shape) -> tuple[np.ndarray, ...]:
    """SciPy breaks ties by an unstable sort."""
    return noise(shape, "float64"), *_objects(shape)[1:]


def _seeded(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    return blobs(shape) & (noise(shape) > 0.999), blobs(shape)


def _plain(result: Any) -> Any:
    """Nested lists of Python's values."""
    if isinstance(result, dict):
        return [(int(key), _plain(value)) for key, value in result.items()]
    if isinstance(result, list | tuple) or getattr(result, "dtype", None) == np.dtype(object):
        return [_plain(each) for each in result]
    if hasattr(result, "shape"):
        result = result.get() if hasattr(result, "get") else np.asarray(result)
        return result.tolist() if result.size < 100 else hash(result.astype(np.float64).tobytes())
    return result


def _same(ours: Any, theirs: Any) -> None:
    assert _plain(ours) == _plain(theirs)


def _close(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(_plain(ours), _plain(theirs), 1e-5)


def _measuring(name: str, arrays: Callable[[Shape], Any] = _objects, **options: Any) -> Call:
    return Call(name, lambda nd, *given: getattr(nd, name)(*given), arrays, **options)


def _calls(most: int | None) -> list[Call]:
    """The functions in which CuPy's time grows with the objects are given the `most` labels."""

    def few(shape: Shape, arrays: Callable[[Shape], Any] = _objects) -> tuple[np.ndarray, ...]:
        *images, index = arrays(shape)
        return *images, index[:most]

    return [
        *(
            Call(f"label, {make.__name__}", lambda nd, a: nd.label(a), make, ranks=ranks)
            for make, ranks in _IMAGES.items()
        ),
        Call("label, blobs, all neighbours", lambda nd, a: nd.label(a, np.ones((3,) * a.ndim)), blobs),
        Call("binary_fill_holes, blobs", lambda nd, a: nd.binary_fill_holes(a), blobs, shrink=4),
        Call(
            "binary_propagation, blobs", lambda nd, a, b: nd.binary_propagation(a, mask=b), _seeded, shrink=2
        ),
        Call(
            "find_objects", lambda nd, a: nd.find_objects(a), lambda shape: blob_labels(shape)[0], check=_same
        ),
        Call(
            "value_indices, 7 classes",
            lambda nd, a: nd.value_indices(a, ignore_value=0),
            lambda shape: blob_labels(shape)[0] % 8,
            check=_same,
        ),
        *(_measuring(name, few, tolerance=1e-5) for name in ("sum_labels", "mean")),
        *(_measuring(name, few, tolerance=1e-5, shrink=4) for name in ("variance", "standard_deviation")),
        *(_measuring(name, shrink=8) for name in ("minimum", "maximum")),
        _measuring("median", shrink=16),
        _measuring("center_of_mass", few, shrink=4, check=_close),
        *(
            _measuring(name, partial(few, arrays=_distinct), shrink=8, check=_same)
            for name in ("minimum_position", "extrema")
        ),
        Call(
            "histogram, 16 bins",
            lambda nd, a, *by: nd.histogram(a, 0, 1, 16, *by),
            few,
            shrink=4,
            check=_same,
        ),
        Call(
            "labeled_comprehension", lambda nd, *a: nd.labeled_comprehension(*a, len, int, 0), few, shrink=4
        ),
    ]


def cpu_rows(board: Scoreboard) -> None:
    beside_scipy(board, "Measurements", _calls(None))
    for shape in SHAPES:
        _label_rows(board, shape)
        _hole_row(board, shape)
        _table_row(board, (shape[0] // 4, *shape[1:]))
    _winding_rows(board, lambda image: image)
    with az.using(az.device().limited(memory=noise(SHAPES[1]).size // 2)):
        _winding_rows(board, lambda image: image, ", in tiles")


def gpu_rows(board: Scoreboard) -> None:
    calls = [each if each.work.startswith("label,") else replace(each, ranks=(2,)) for each in _calls(_FEW)]
    beside_cupy(board, "Measurements", calls)
    _winding_rows(board, az.asarray, ", resident")


def _named(work: str, shape: Shape) -> str:
    return f"{work}, {'×'.join(map(str, shape))}"


def _label_rows(board: Scoreboard, shape: Shape) -> None:
    """The package chooses the narrowest type for its labels, which saves it writing."""
    import cc3d

    for make in (make for make, ranks in _IMAGES.items() if len(shape) in ranks):
        image = make(shape)
        theirs = partial(cc3d.connected_components, image, connectivity=2 * image.ndim)
        assert np.array_equal(ndimage.label(image)[0], theirs())
        times = medians({"ours": partial(ndimage.label, image), "theirs": theirs}, 1)
        work = _named(f"label, {make.__name__}", shape)
        board.faster(work, times["ours"], "connected-components-3d", times["theirs"], 1)


def _hole_row(board: Scoreboard, shape: Shape) -> None:
    import fill_voids

    runs = {"ours": ndimage.binary_fill_holes, "theirs": fill_voids.fill}
    assert np.array_equal(*(run(blobs(shape)) for run in runs.values()))
    times = medians({name: partial(run, blobs(shape)) for name, run in runs.items()}, 1)
    board.faster(_named("binary_fill_holes, blobs", shape), times["ours"], "fill-voids", times["theirs"], 1)


def _table_row(board: Scoreboard, shape: Shape) -> None:
    from skimage import measure

    arguments, expected = (blob_labels(shape)[0], noise(shape), _PROPERTIES), {}
    seconds = once(lambda: expected.update(measure.regionprops_table(*arguments)))
    for name, column in ndimage.regionprops_table(*arguments).items():
        np.testing.assert_allclose(column, expected[name], 1e-5, 1e-5, err_msg=name)
    ours = medians({"ours": partial(ndimage.regionprops_table, *arguments)}, 3)["ours"]
    board.faster(_named("regionprops_table, 12 properties", shape), ours, "scikit-image", seconds, 10)


def _winding_rows(board: Scoreboard, placed: Callable[[np.ndarray], Any], where: str = "") -> None:
    def run(image: Any) -> None:
        ndimage.label(image)
        az.synchronize()

    times = medians(
        {make.__name__: partial(run, placed(make(SHAPES[1]))) for make in (blobs, spiral, maze)}, 3
    )
    for name in "spiral", "maze":
        board.within(_named(f"label, {name}", SHAPES[1]) + where, times[name], "blobs", times["blobs"], 3)
