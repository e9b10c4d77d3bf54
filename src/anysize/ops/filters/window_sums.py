"""The weighted sum of one window, tap after tap. Every other way of correlating is measured against this one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import anysize.public as az
from anysize.ops.filters.access import Access, is_valid, store
from anysize.ops.filters.samples import converted
from anysize.ops.filters.windows import Form, over_window, shifted


def window_sum(mode: str, sample: type, work: type, form: Form) -> Callable[[Any, Any, Any, Any], Any]:
    """A kernel function (source, weights, the window's corner, cval) -> (sum, whether no element is missing)."""

    def add_tap(state: Any, index: Any, context: Any) -> Any:
        (total, is_whole), (source, weights, corner, cval) = state, context
        weight, value = weights[index], sample(az.at(source[0], shifted(corner, index), mode, cval))
        # Under a weight of zero, even a NaN or a missing element is no part of the window.
        counts = form.taps is not None or weight != 0
        is_whole &= is_valid(source, shifted(corner, index), mode) | (not counts)
        return total + value * weight if counts else total, is_whole

    add_taps = over_window(add_tap, form)

    def total(source: Any, weights: Any, corner: Any, cval: Any) -> Any:
        return add_taps((work(0), True), weights, (source, weights, corner, cval))

    return total


@lru_cache(maxsize=128)
def sum_kernel(mode: str, sample: type, work: type, access: Access, form: Form) -> Any:
    sum_of = window_sum(mode, sample, work, form)

    @az.kernel
    def weighted_sum(
        values: Any,
        mask: Any,
        results: Any,
        shown: Any,
        weights: Any,
        cval: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
    ) -> None:
        source, target = access.ends(values, mask, None, results, shown)
        position = (*az.index(),)
        total, is_whole = sum_of(source, weights, shifted(position, form.starts or (a, b, c, d, e)), cval)
        store(target, position, converted(total, results.dtype.type), total, is_whole)

    return weighted_sum
