"""The magnitude of the Sobel gradient, in one pass."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import Command, Kind, like_input, op
from anysize.opkit.arguments import boundary_modes, filtered_axes
from anysize.ops.filters.access import Access, is_valid, operands, store

# (image, position, cval) -> value
Sampler = Callable[[Any, Any, Any], Any]
# Written out in full, the 810 reads of five axes would take half a minute to build.
_MOST_UNROLLED_AXES = 3


@op(
    "input",
    result=like_input(lambda arguments: _real_type(arguments["input"])),
    missing="handled",
    command=Command("sobel", Kind.EDGES),
)
def sobel_magnitude(
    input: Any,
    output: Any = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0,
    *,
    axes: int | Sequence[int] | None = None,
) -> Any:
    """Find edges: the root of the summed squares of `sobel` along each of the axes.

    Nothing is smoothed across the other axes, so `axes=(0, 1)` filters each channel of a picture alone.

    Parameters
    ----------
    input : array
        The array to filter, of any kind and with up to five axes.
    output : array or dtype, optional
        An array to fill, which may be a file or the input itself, or the dtype of a new one.
    mode : str or sequence of str
        How the array goes on past its edges: "reflect", "constant", "nearest", "mirror" or "wrap". A
        sequence gives one for each axis.
    cval : number
        The value past the edges, for the mode "constant".
    axes : int, str or a sequence of them, optional
        The axes to filter along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array. A new one is float32, or float64 for float64 input. An integer result
        is rounded and saturated.

    Examples
    --------
    >>> ops.sobel_magnitude(np.array([[0, 0, 1, 1]]))
    array([[0., 4., 4., 0.]], dtype=float32)
    """
    filtered = filtered_axes(axes, len(input.shape))
    modes = tuple(sorted(zip(filtered, boundary_modes(mode, len(filtered)), strict=True)))
    outside, real = float(cval), _real_type(input, output)
    pads = any(name == "constant" for _, name in modes)
    exact = _exact_type(input.dtype, outside if pads else 0.0, real)
    access, arrays = operands(input, output)
    kernel = _sobel_kernel(access, modes, exact, real)
    kernel[output.shape or 1](*arrays, int(outside) if pads and exact is np.int64 else exact(outside * pads))


def _real_type(*arrays: Any) -> type:
    return np.float64 if any(each.dtype.char == "d" for each in arrays) else np.float32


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
