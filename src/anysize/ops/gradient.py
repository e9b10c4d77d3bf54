"""The magnitude of the Sobel gradient, in one pass."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import boundary_modes, filtered_axes, input_array, output_array
from anysize.ops.filters.access import Access, is_valid, operands, store

# (image, position, cval) -> value
Sampler = Callable[[Any, Any, Any], Any]
# Written out in full, the 810 reads of five axes would take half a minute to build.
_MOST_UNROLLED_AXES = 3


def sobel_magnitude(
    input: Any,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0,
    *,
    axes: int | Sequence[int] | None = None,
) -> Any:
    """The root of the summed squares of `scipy.ndimage.sobel` along each of `axes`.

    Nothing is smoothed across the other axes, so `axes=(0, 1)` filters each channel of a picture alone.
    The result is float32, or float64 for float64 input. `output` may be a dtype or an array, even the input;
    an integer one gets the result rounded and saturated. `mode` is one of SciPy's, or one for each axis.
    """
    image = input_array(input)
    filtered = filtered_axes(axes, len(image.shape))
    modes = tuple(sorted(zip(filtered, boundary_modes(mode, len(filtered)), strict=True)))
    outside = float(cval)
    is_double = image.dtype.kind == "f" and image.dtype.itemsize == 8
    result = output_array(output, image, np.float64 if is_double else np.float32)
    real = (
        np.float64 if is_double or (result.dtype.kind == "f" and result.dtype.itemsize == 8) else np.float32
    )
    pads = any(name == "constant" for _, name in modes)
    exact = _exact_type(image.dtype, outside if pads else 0.0, real)
    access, arrays = operands(image, result)
    kernel = _sobel_kernel(access, modes, exact, real)
    kernel[result.shape or 1](*arrays, int(outside) if pads and exact is np.int64 else exact(outside * pads))
    return result


def _exact_type(dtype: np.dtype, cval: float, real: type) -> type:
    """The type for the sums. Large integers would lose their small differences in a float32."""
    if dtype.kind == "f":
        return real
    if dtype.itemsize <= 4 and cval.is_integer() and abs(cval) < 2**32:
        return np.int64
    return real if dtype.itemsize <= 2 else np.float64


@lru_cache(maxsize=128)
def _sobel_kernel(access: Access, modes: tuple[tuple[int, str], ...], exact: type, real: type) -> Any:
    def pixel(image: Any, position: Any, cval: Any) -> Any:
        return exact(image[0][position])

    def is_missing(image: Any, position: Any, _: Any) -> Any:
        return 0 if is_valid(image, position, None) else 1

    # As in SciPy, the derivative comes first, and each smoothing pass pads with cval anew.
    derivatives = []
    smoothing = "loop" if len(modes) > _MOST_UNROLLED_AXES else "fused" if exact is real else "plain"
    for axis, mode in modes:
        sampler = _along(pixel, axis, mode, "difference")
        for other, other_mode in modes:
            if other != axis:
                sampler = _along(sampler, other, other_mode, smoothing)
        derivatives.append(sampler)
    gradient = tuple(derivatives)
    gaps: Sampler = is_missing
    for axis, mode in modes:
        gaps = _along(gaps, axis, mode, "loop" if smoothing == "loop" else "plain")

    @az.kernel
    def sobel(values: Any, mask: Any, original: Any, results: Any, shown: Any, cval: Any) -> None:
        image, target = access.ends(values, mask, original, results, shown)
        position = (az.index(),) if results.ndim == 1 else az.index()
        # No derivative reads the centre, yet a NaN there spoils its window too.
        total = real(0 * pixel(image, position, cval))
        for derivative in gradient:
            slope = real(derivative(image, position, cval))
            total = az.fma(slope, slope, total)
        magnitude = math.sqrt(total)
        stored = (
            az.saturate(magnitude, results.dtype) if np.issubdtype(results.dtype, np.integer) else magnitude
        )
        store(target, position, stored, magnitude, access.input.is_plain or gaps(image, position, 0) == 0)

    return sobel


def _along(inner: Sampler, axis: int, mode: str, form: str) -> Sampler:
    """`inner` weighted along one axis: by (-1, 0, 1) for a "difference", and otherwise by (1, 2, 1)."""

    def neighbour(image: Any, position: Any, step: Any, cval: Any) -> Any:
        place, length = position[axis] + step, image[0].shape[axis]
        if mode == "constant":
            if place < 0 or place >= length:
                return cval
        elif mode == "wrap":
            place %= length
        elif mode == "mirror":
            place = max(min(abs(place), 2 * length - 2 - place, length - 1), 0)
        else:  # one step past an edge, reflecting finds the nearest element
            place = max(min(place, length - 1), 0)
        return inner(image, (*position[:axis], place, *position[axis + 1 :]), cval)

    def filtered(image: Any, position: Any, cval: Any) -> Any:
        if form == "loop":
            total = 0
            for step in range(-1, 2):
                total += (2 - abs(step)) * neighbour(image, position, step, cval)
            return total
        before, after = neighbour(image, position, -1, cval), neighbour(image, position, 1, cval)
        if form == "difference":
            return after - before
        middle = inner(image, position, cval)
        # A CPU's adders are this kernel's limit, and its multiply-add units would stand idle.
        return az.fma(2, middle, before + after) if form == "fused" else 2 * middle + before + after

    return filtered
