"""Passes in which each work item reads the whole window of one result. Several nest in one launch."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import anysize.public as az
from anysize.ops.filters.access import Access, beside, operands
from anysize.ops.filters.passes import Stage, combined, finish, loaded, moved, times, with_pair

# (source, position, (weights, cvals, scale, (start, size))) -> value
Sampler = Callable[[Any, Any, Any], Any]
# (source, position, steps from it along the axis, the same four) -> value
Tap = Callable[[Any, Any, Any, Any], Any]
# As arguments, windows of every size share one program. Compiled in, a short one is unrolled.
Window = tuple[int, int] | None


def run_direct(source: Any, target: Any, original: Any, stage: Stage, unroll: bool) -> None:
    access, arrays = operands(source, target, original, stage.is_strict)
    windows = tuple((each.start, each.size) for each in stage.passes)
    steps = tuple((each.kind, each.axis) for each in stage.passes)
    (given,) = [(0, 0)] if unroll else windows
    kernel = _kernel(
        access, steps, stage.passes[0].mode, stage.work, stage.kept, windows if unroll else (None,)
    )
    kernel[target.shape](
        *arrays, beside(target, stage.weights), beside(target, stage.cvals), *stage.scaling, *given
    )


@lru_cache(maxsize=256)
def _kernel(
    access: Access,
    steps: tuple[tuple[str, int], ...],
    mode: str,
    work: type,
    kept: type,
    windows: tuple[Window, ...],
) -> Any:
    last_kind = steps[-1][0]

    def element(source: Any, position: Any, given: Any) -> Any:
        return loaded(source, position, None if mode == "constant" else mode, last_kind, work, given[2])

    sampler: Sampler = element
    for number, ((kind, axis), window) in enumerate(zip(steps, windows, strict=True)):
        sampler = window_reader(_tap(sampler, number, axis, mode), number, kind, work, kept, window)

    @az.kernel
    def direct(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        weights: Any,
        cvals: Any,
        scale: Any,
        divisor: Any,
        start: int,
        size: int,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        position = (*az.index(),)
        value = sampler(source, position, (weights, cvals, scale, (start, size)))
        finish(target, position, value, last_kind, work, divisor)

    return direct


def _tap(inner: Sampler, number: int, axis: int, mode: str) -> Tap:
    def tap(source: Any, position: Any, step: Any, given: Any) -> Any:
        place = position[axis] + step
        if mode == "constant" and not 0 <= place < source[0].shape[axis]:
            return given[1][number]
        return inner(source, moved(position, axis, place), given)

    return tap


def window_reader(
    tap: Tap, number: int, kind: str, work: type, kept: type, fixed: Window, unrolled: bool = False
) -> Sampler:
    """A kernel function that gives one result of the pass with this number."""

    def over(steps: Any) -> Any:
        return tuple(steps) if unrolled else steps  # a loop over a tuple is unrolled, however long

    def weighted(source: Any, position: Any, given: Any) -> Any:
        weights, radius = given[0][number], (fixed or given[3])[1] // 2
        total = times(tap(source, position, 0, given), weights[0], work)
        for step in over(range(radius, 0, -1)):
            before, after = tap(source, position, -step, given), tap(source, position, step, given)
            total = with_pair(total, before, after, weights[step], kind, work)
        return work(kept(total))

    def unweighted(source: Any, position: Any, given: Any) -> Any:
        start, size = fixed or given[3]
        total = tap(source, position, start, given)
        for step in over(range(1, size)):
            total = combined(total, tap(source, position, start + step, given), kind, work)
        return total

    return weighted if kind in ("even", "odd") else unweighted
