"""The filters that take a function of the user's, which is compiled into their kernels."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.ndimage.filtering.one_axis import check_window
from anysize.opkit import like_input, op
from anysize.opkit.arguments import BadType, boundary_mode, filtered_axes, per_axis, real_cval
from anysize.opkit.arrays import chain, laid_out_like, new_temporary
from anysize.opkit.missing import values_of
from anysize.ops.filters.access import Access, is_valid, operands, store
from anysize.ops.filters.order import checked_footprint
from anysize.ops.filters.passes import moved
from anysize.ops.filters.samples import widest_float
from anysize.ops.filters.windows import (
    Form,
    launch_windows,
    over_window,
    shifted,
    spread_window,
    window_starts,
)


@op("input", result=like_input(), missing="handled")
def generic_filter(
    input: Any,
    function: Callable[..., Any],
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Replace each element by `function(window, *extra_arguments, **extra_keywords)`.

    The window is a flat float64 array, in which a missing element is NaN. The function is compiled, so it must keep to
    the kernel language. The other arguments are those of `median_filter`.

    Examples
    --------
    >>> ndimage.generic_filter(np.array([1, 5, 2, 2, 3]), lambda w: w.max() - w.min(), 3)
    array([4, 4, 3, 1, 1])
    """
    mask, rank = checked_footprint(size, footprint), len(input.shape)
    filtered = filtered_axes(axes, rank)
    if mask is None:
        mask = np.ones(per_axis(size, len(filtered), "size"), bool)
    mask, origins = spread_window(mask, origin, filtered, rank, "footprint")
    starts, work = window_starts(mask.shape, origins), widest_float(input.dtype, output.dtype)
    kernel = partial(window_kernel, boundary_mode(mode), work, (int(mask.sum()),), None, (0,) * rank)
    callback = _with_extras(function, extra_arguments, extra_keywords)
    launch_windows(kernel, input, output, mask, starts, work(real_cval(cval)), *callback)


@op("input", result=like_input(), missing="handled")
def generic_filter1d(
    input: Any,
    function: Callable[..., Any],
    filter_size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
) -> Any:
    """Call `function(line, results, *extra_arguments, **extra_keywords)` to fill each line along one axis.

    Both are float64 arrays, and `line` is extended by `filter_size - 1` elements. The function is compiled, as in
    `generic_filter`.

    Examples
    --------
    >>> def slope(line, results):
    ...     results[:] = line[2:] - line[:-2]
    >>> ndimage.generic_filter1d(np.array([0, 1, 4, 9]), slope, 3)
    array([1, 4, 8, 5])
    """
    along, start = normalize_axis_index(axis, len(input.shape)), check_window(filter_size, origin)
    mode, work = boundary_mode(mode), widest_float(input.dtype, output.dtype)
    outside, callback = work(real_cval(cval)), _with_extras(function, extra_arguments, extra_keywords)
    if not math.prod(input.shape):
        return
    access, (values, mask, _, results, shown) = operands(input, output)
    extend, finish = _line_kernels(access, along, mode, work)
    longer = moved(tuple(input.shape), along, input.shape[along] + filter_size - 1)
    with chain(values_of(input)):
        lines, filled = (
            laid_out_like(new_temporary, values_of(input), each, work) for each in (longer, input.shape)
        )
        extend[longer](values, mask, lines, outside, start)
        order = [*(k for k in range(len(longer)) if k != along), along]
        rows = [each.transpose(order) if each.ndim > 1 else each[np.newaxis] for each in (lines, filled)]
        _call_on_lines[rows[0].shape[:-1]](*rows, *callback)
        finish[input.shape](values, mask, results, shown, filled)


def _with_extras(function: Any, arguments: Sequence[Any], keywords: Any) -> tuple[Any, tuple[Any, ...]]:
    """As a kernel's arguments. A new value of a keyword is compiled in, and one of an argument is not."""
    if not callable(function):
        raise BadType(
            f"function is a {type(function).__name__}: give a Python function, which anysize compiles"
        )
    given = tuple(np.asarray(each) if isinstance(each, list) else each for each in arguments)
    return partial(function, **keywords) if keywords else function, given


@az.func
def _sample(source: Any, position: Any, mode: str, cval: Any, work: Any) -> Any:
    value = work(az.at(source[0], position, mode, cval))
    return value if source[2].is_plain or is_valid(source, position, mode) else work(math.nan)


@lru_cache(maxsize=64)
def window_kernel(
    mode: str,
    work: type,
    shape: tuple[int, ...],
    axis: Any,
    centre: tuple[int, ...],
    access: Access,
    form: Form,
) -> Any:
    """For `launch_windows`. The function gets a window of this `shape`, and the keyword `axis` unless that is None.

    A result belongs to the element that lies `centre` from its own position.
    """
    count = math.prod(shape)

    def take(state: Any, index: Any, context: Any) -> Any:
        (taken, is_whole), (source, footprint, corner, cval, window) = state, context
        if form.taps is None and not footprint[index]:
            return state
        window[min(taken, count - 1)] = _sample(source, shifted(corner, index), mode, cval, work)
        return taken + 1, is_whole & is_valid(source, shifted(corner, index), mode)

    take_all = over_window(take, form)

    @az.kernel
    def call_on_windows(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        footprint: Any,
        cval: Any,
        function: Any,
        extras: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, _ = access.ends(values, mask, None, results, shown)
        position = (*az.index(),)
        window: Any = np.empty(count, work)
        context = source, footprint, shifted(position, form.starts or (a, b, c, d, e)), cval, window
        _, is_whole = take_all((0, True), footprint, context)
        value = function(window, *extras) if axis is None else function(window.reshape(shape), axis=axis)
        has_result = (is_whole | (value == value)) & is_valid(source, shifted(position, centre or (0,)), None)
        access.output.store(results, shown, position, results.dtype.type(value), value, has_result)

    return call_on_windows


@lru_cache(maxsize=64)
def _line_kernels(access: Access, axis: int, mode: str, work: type) -> tuple[Any, Any]:
    @az.kernel
    def extend_lines(values: Any, mask: Any, lines: Any, cval: Any, start: int) -> None:
        source, position = access.ends(values, mask, None, None, None)[0], (*az.index(),)
        lines[position] = _sample(source, moved(position, axis, position[axis] + start), mode, cval, work)

    @az.kernel
    def finish_lines(values: Any, mask: Any, results: Any, shown: Any, filled: Any) -> None:
        target, value = access.ends(values, mask, None, results, shown)[1], filled[az.index()]
        store(target, az.index(), results.dtype.type(value), value, access.input.is_plain or value == value)

    return extend_lines, finish_lines


@az.kernel
def _call_on_lines(lines: Any, results: Any, function: Any, extras: Any) -> None:
    results[az.index()][:] = 0
    function(lines[az.index()], results[az.index()], *extras)
