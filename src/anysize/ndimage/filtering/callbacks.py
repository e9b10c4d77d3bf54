"""The filter that calls a function of the user's on each window. The function is compiled into its kernel."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import like_input, op
from anysize.opkit.arguments import BadType, boundary_mode, filtered_axes, per_axis, real_cval
from anysize.ops.filters.access import Access, is_valid
from anysize.ops.filters.order import checked_footprint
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
    callback = with_extras(function, extra_arguments, extra_keywords)
    launch_windows(kernel, input, output, mask, starts, work(real_cval(cval)), *callback)


def with_extras(function: Any, arguments: Sequence[Any], keywords: Any) -> tuple[Any, tuple[Any, ...]]:
    """As a kernel's arguments. A new value of a keyword is compiled in, and one of an argument is not."""
    if not callable(function):
        raise BadType(
            f"function is a {type(function).__name__}: give a Python function, which anysize compiles"
        )
    given = tuple(np.asarray(each) if isinstance(each, list) else each for each in arguments)
    return partial(function, **keywords) if keywords else function, given


@az.func
def sample(source: Any, position: Any, mode: str, cval: Any, work: Any) -> Any:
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
        window[min(taken, count - 1)] = sample(source, shifted(corner, index), mode, cval, work)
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
