"""The library's operations, as workloads of the search for cliffs."""

from functools import partial
from typing import Any

import numpy as np
from cliffs_cases import FLAT, MODES, SHAPES, VIEWS, Case, Workload, array_of, blank, corner, data, types
from scipy import ndimage

from anysize import ops

_PICTURES = types("uint8", "uint16", "int32", "float64") | SHAPES | VIEWS | MODES
_ARRAYS = types("uint8", "int32", "float64") | SHAPES | VIEWS


def _sobel_magnitude(a: np.ndarray, mode: str, axes: tuple[int, ...]) -> np.ndarray:
    planes = [a] if len(axes) == a.ndim else np.moveaxis(a, -1, 0)
    sizes = [ndimage.generic_gradient_magnitude(each, ndimage.sobel, mode=mode) for each in planes]
    return sizes[0] if len(axes) == a.ndim else np.stack(sizes, -1)


def filtered(name: str, size: int, is_separable: bool, mode: str = "reflect", **changes: Any) -> Case:
    """`size` is the side of the window."""
    src = data(**changes, part=1 if is_separable else 4)
    axes = (0, 1) if src.shape[-1] == 3 else tuple(range(src.ndim))
    window = {
        "gaussian_filter": [(size - 1) / 8],
        "correlate": [array_of((size,) * len(axes)) / (8 * size ** len(axes))],
        "sobel_magnitude": [],
    }.get(name, [size])
    small, compared = corner(src, size // 2)
    oracle = _sobel_magnitude if name == "sobel_magnitude" else getattr(ndimage, name)
    expected = oracle(small.astype(float), *window, mode=mode, axes=axes)
    out = blank(src, np.float32 if name == "sobel_magnitude" and src.dtype.kind != "f" else None)

    def action(src: np.ndarray, out: np.ndarray) -> object:
        return getattr(ops, name)(src, *window, output=out, mode=mode, axes=axes)

    operations = src.size * (size * len(axes) if is_separable else size ** len(axes))
    tolerance = 1e-5 if out.dtype.kind == "f" else 0.08  # an integer is rounded
    return Case(action, [src, out], operations, expected[compared], compared, tolerance)


def _filter(name: str, size: int, is_separable: bool, *other_sizes: int) -> Workload:
    windows = {f"a window of {other}": {"size": other} for other in other_sizes}
    case = partial(filtered, name, size=size, is_separable=is_separable)
    return Workload(name, case, _PICTURES | windows | (FLAT if other_sizes else {}))


def along(name: str, axis: int | None, **changes: Any) -> Case:
    src = data(**changes)
    expected = getattr(np, name)(src.astype(float) if name != "max" else src, axis)
    if name != "cumsum":
        return Case(partial(getattr(ops, name), axis=axis), [src], src.size, np.asarray(expected))
    out = blank(expected, np.cumsum(src[:1], 0).dtype)
    return Case(lambda a, out: ops.cumsum(a, axis, out=out), [src, out], src.size, expected)


def counted(name: str, bins: int = 256, **changes: Any) -> Case:
    src = data(**changes)
    if name == "histogram":
        expected = np.histogram(src, bins, (0, 16))[0]
        return Case(lambda a: ops.histogram(a, bins, (0, 16))[0], [src], src.size, expected)
    return Case(partial(ops.bincount, minlength=bins), [src], src.size, np.bincount(src, minlength=bins))


def transposed(**changes: Any) -> Case:
    src = data(**changes)
    return Case(lambda a, out: ops.transpose(a, out=out), [src, blank(src.T)], src.size, src.T)


_AXES = {"axis 0": {"axis": 0}, "the last axis": {"axis": -1}}
WORKLOADS = [
    _filter("gaussian_filter", 17, True, 5, 65),
    _filter("uniform_filter", 9, True, 3, 51),
    _filter("minimum_filter", 9, True, 3, 51),
    _filter("median_filter", 3, False, 5, 9),
    _filter("correlate", 5, False, 3, 15),
    _filter("sobel_magnitude", 3, True),
    Workload("sum", partial(along, "sum", axis=None), _ARRAYS | _AXES | FLAT),
    Workload("sum_axis_0", partial(along, "sum", axis=0), _ARRAYS),
    Workload("sum_last_axis", partial(along, "sum", axis=-1), _ARRAYS),
    Workload("max", partial(along, "max", axis=None), _ARRAYS | _AXES),
    Workload("cumsum", partial(along, "cumsum", axis=-1), _ARRAYS | {"axis 0": {"axis": 0}} | FLAT),
    Workload("histogram", partial(counted, "histogram"), _ARRAYS | {"65,536 bins": {"bins": 65536}}),
    Workload(
        "bincount",
        partial(counted, "bincount", dtype="int32", tail=()),
        types("uint8", "int64") | {"65,536 bins": {"bins": 65536}},
    ),
    Workload("transpose", transposed, _ARRAYS),
]
