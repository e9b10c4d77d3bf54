"""Grey morphology."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.results import of_fixed_type
from anysize.ndimage.morphology.structures import reflected_origins
from anysize.opkit import like_input, op
from anysize.opkit.arguments import BadArgument, BadType, boundary_mode, filtered_axes, per_axis
from anysize.opkit.arrays import chain, laid_out_like, new_temporary, with_an_axis
from anysize.opkit.missing import PLAIN, Incomplete, Marking, mapped, marking_of, mask_of, values_of
from anysize.ops.filters.order import checked_footprint, filter_extreme
from anysize.ops.filters.selection import select_raised_extreme
from anysize.ops.filters.windows import spread_window, window_starts


@op("input", result=like_input(), missing="handled")
def grey_erosion(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Replace each element by the least of its window, from which `structure` is first subtracted.

    A window with a NaN gives NaN. Missing elements are passed over.

    Parameters
    ----------
    input : array
        The array to erode, of any kind and with up to five axes.
    size : int or sequence of int, optional
        The length of a flat window along each of `axes`.
    footprint : array of bool, optional
        The elements of the window, in place of `size`.
    structure : array, optional
        The height of each element of the window.
    output, mode, cval, origin, axes
        As for `minimum_filter`.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array, by default of the input's dtype.

    Examples
    --------
    >>> ndimage.grey_erosion(np.array([3, 1, 4, 5, 9]), 3)
    array([1, 1, 1, 4, 5])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    element.erode(input, output)


@op("input", result=like_input(), missing="handled")
def grey_dilation(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Replace each element by the greatest of its flipped window, to which `structure` is added. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.grey_dilation(np.array([3, 1, 4, 5, 9]), 3)
    array([3, 4, 5, 9, 9])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    element.dilate(input, output)


@op("input", result=like_input(), missing="handled")
def grey_opening(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Erode and then dilate, which cuts off the peaks that are narrower than the window. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.grey_opening(np.array([1, 1, 9, 1, 1]), 3)
    array([1, 1, 1, 1, 1])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    with chain(values_of(input)):
        element.dilate(_applied(element.erode, input), output)


@op("input", result=like_input(), missing="handled")
def grey_closing(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Dilate and then erode, which fills the dips that are narrower than the window. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.grey_closing(np.array([5, 5, 0, 5, 5]), 3)
    array([5, 5, 5, 5, 5])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    with chain(values_of(input)):
        element.erode(_applied(element.dilate, input), output)


@op("input", result=of_fixed_type(), missing="handled")
def morphological_gradient(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The dilation less the erosion, which is large at edges. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.morphological_gradient(np.array([1, 1, 1, 5, 5]), 3)
    array([0, 0, 4, 4, 0])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    with chain(values_of(input)):
        dilated, eroded = _applied(element.dilate, input), _applied(element.erode, input, output.dtype)
        _combine(_difference, output, dilated, eroded)


@op("input", result=of_fixed_type(), missing="handled")
def morphological_laplace(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The dilation plus the erosion, less twice the input. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.morphological_laplace(np.array([1, 1, 1, 5, 5]), 3)
    array([ 0,  0,  4, -4,  0])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    with chain(values_of(input)):
        dilated, eroded = _applied(element.dilate, input), _applied(element.erode, input, output.dtype)
        _combine(_laplace, output, dilated, eroded, input)


@op("input", result=like_input(), missing="handled")
def white_tophat(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The input less its opening: the narrow peaks, without their background. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.white_tophat(np.array([1, 1, 9, 1, 1]), 3)
    array([0, 0, 8, 0, 0])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    with chain(values_of(input)):
        opened = _applied(element.dilate, _applied(element.erode, input), output.dtype)
        _combine(_exclusive if input.dtype == output.dtype == bool else _difference, output, input, opened)


@op("input", result=like_input(), missing="handled")
def black_tophat(
    input: Any,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: str | Iterable[str] = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """The closing less the input: the depths of the narrow dips. See `grey_erosion`.

    Examples
    --------
    >>> ndimage.black_tophat(np.array([5, 5, 2, 5, 5]), 3)
    array([0, 0, 3, 0, 0])
    """
    element = _Element.of(input, size, footprint, structure, mode, cval, origin, axes)
    with chain(values_of(input)):
        closed = _applied(element.erode, _applied(element.dilate, input), output.dtype)
        _combine(_exclusive if input.dtype == output.dtype == bool else _difference, output, closed, input)


@dataclass(frozen=True, eq=False, slots=True)
class _Element:
    """A structuring element, with the arguments that place it."""

    shape: tuple[int, ...]
    footprint: np.ndarray | None  # None for a box
    heights: np.ndarray | None  # None if it is flat
    mode: Any
    cval: float
    origin: Any
    axes: tuple[int, ...]

    @classmethod
    def of(
        cls,
        input: Any,
        size: Any,
        footprint: Any,
        structure: Any,
        mode: Any,
        cval: Any,
        origin: Any,
        axes: Any,
    ) -> "_Element":
        axes = filtered_axes(axes, len(input.shape))
        if size is None and footprint is None and structure is None:
            raise BadArgument("size, footprint, or structure must be specified")
        heights = None if structure is None else np.asarray(structure, np.float64)
        mask = None if footprint is None else checked_footprint(size, footprint)
        if heights is not None:
            mask = np.ones(heights.shape, bool) if mask is None else mask
            if heights.shape != mask.shape or not heights.size:
                raise BadArgument(
                    f"structure has the shape {heights.shape}: it must have the footprint's, and an element"
                )
            heights = heights if heights[mask].any() else None
        shape = tuple(per_axis(size, len(axes), "size")) if mask is None else mask.shape
        if len(shape) != len(axes):
            raise BadArgument(f"footprint.ndim ({len(shape)}) must match len(axes) ({len(axes)})")
        return cls(shape, mask, heights, mode, cval, origin, axes)

    def erode(self, source: Any, target: Any) -> None:
        heights = None if self.heights is None else -self.heights
        self._filter("min", source, target, self.footprint, heights, self.origin)

    def dilate(self, source: Any, target: Any) -> None:
        mask, heights = (None if each is None else np.flip(each) for each in (self.footprint, self.heights))
        self._filter("max", source, target, mask, heights, reflected_origins(self.origin, self.shape))

    def _filter(
        self, kind: Literal["min", "max"], source: Any, target: Any, mask: Any, heights: Any, origin: Any
    ) -> None:
        if heights is None:
            filter_extreme(kind, source, self.shape, mask, target, self.mode, self.cval, origin, self.axes)
            return
        mask, origins = spread_window(mask, origin, self.axes, len(source.shape), "footprint")
        starts, mode = window_starts(mask.shape, origins), boundary_mode(self.mode)
        select_raised_extreme(
            kind, source, target, mask, np.reshape(heights, mask.shape), starts, mode, self.cval
        )


def _applied(step: Callable[[Any, Any], None], source: Any, dtype: Any = None) -> Any:
    """The result of an erosion or a dilation, as a temporary of the source's dtype or of this one."""
    like, shape = values_of(source), tuple(source.shape)
    result = laid_out_like(new_temporary, like, shape, np.dtype(dtype or source.dtype).type)
    if marking_of(source) is not PLAIN:
        result = Incomplete(result, mask=laid_out_like(new_temporary, like, shape, bool))
    step(source, result)
    return result


def _combine(formula: Callable[..., Any], output: Any, *operands: Any) -> None:
    """As NumPy's functions would into `output`, so integers wrap."""
    work = np.result_type(*(each.dtype for each in operands))
    if formula is not _exclusive and (work.kind == "b" or not np.can_cast(work, output.dtype, "same_kind")):
        raise BadType(
            f"differences of {work} cannot be stored as {output.dtype}: give an output of a wider type"
        )
    if not math.prod(output.shape):
        return
    output, *arrays = (mapped(each, with_an_axis) for each in (output, *operands))
    parts = [part(each) for each in (*arrays, None)[:3] for part in (values_of, mask_of)]
    kernel = _combiner(formula, work, marking_of(output), tuple(map(marking_of, arrays[:2])))
    kernel[output.shape](values_of(output), mask_of(output), *parts[:5])


@az.func
def _difference(a: Any, b: Any, _: Any, work: Any, dtype: Any) -> Any:
    return dtype(work(work(a) - work(b)))


@az.func
def _exclusive(a: Any, b: Any, _: Any, work: Any, dtype: Any) -> Any:
    return a != b


@az.func
def _laplace(dilated: Any, eroded: Any, centre: Any, work: Any, dtype: Any) -> Any:
    total = dtype(work(dilated) + work(eroded))
    return _difference(_difference(total, centre, None, work, dtype), centre, None, work, dtype)


@lru_cache(maxsize=64)
def _combiner(
    formula: Callable[..., Any], work: np.dtype, marking: Marking, markings: tuple[Marking, ...]
) -> Any:
    @az.kernel
    def combine(results: Any, shown: Any, a: Any, a_mask: Any, b: Any, b_mask: Any, c: Any) -> None:
        p = az.index()
        value = formula(a[p], b[p], None if c is None else c[p], work.type, results.dtype.type)
        is_valid = markings[0].is_valid(a, a_mask, p) & markings[1].is_valid(b, b_mask, p)
        marking.store(results, shown, p, value, value, is_valid)

    return combine
