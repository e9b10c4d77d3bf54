"""Passes in which each work item reads the whole window of one result. Several nest in one launch."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import anysize as az
from anysize.ops.filters.passes import Stage, combined, finished, loaded, moved, with_pair

# (source, position, (weights, cvals, scale, (start, size))) -> value
Sampler = Callable[[Any, Any, Any], Any]
# (source, position, steps from it along the axis, the same four) -> value
Tap = Callable[[Any, Any, Any, Any], Any]
# As arguments, windows of every size share one program. Compiled in, a short one is unrolled.
Window = tuple[int, int] | None


def run_direct(source: Any, target: Any, stage: Stage, unroll: bool) -> None:
    windows = [(each.start, each.size) for each in stage.passes]
    steps = tuple((each.kind, each.axis) for each in stage.passes)
    if unroll:
        kernel = _kernel(steps, stage.passes[0].mode, stage.work, stage.kept, tuple(windows))
        kernel[target.shape](source, target, stage.weights, stage.cvals, *stage.scaling, 0, 0)
    else:
        (window,) = windows
        kernel = _kernel(steps, stage.passes[0].mode, stage.work, stage.kept, (None,))
        kernel[target.shape](source, target, stage.weights, stage.cvals, *stage.scaling, *window)


@lru_cache(maxsize=256)
def _kernel(
    steps: tuple[tuple[str, int], ...], mode: str, work: type, kept: type, windows: tuple[Window, ...]
) -> Any:
    last_kind = steps[-1][0]

    def element(source: Any, position: Any, given: Any) -> Any:
        value = source[position] if mode == "constant" else az.at(source, position, mode)
        return loaded(value, last_kind, work, given[2])

    sampler: Sampler = element
    for number, ((kind, axis), window) in enumerate(zip(steps, windows, strict=True)):
        sampler = window_reader(_tap(sampler, number, axis, mode), number, kind, work, kept, window)

    @az.kernel
    def direct(
        source: Any, target: Any, weights: Any, cvals: Any, scale: Any, divisor: Any, start: int, size: int
    ) -> None:
        position = (*az.index(),)
        value = sampler(source, position, (weights, cvals, scale, (start, size)))
        target[position] = finished(value, last_kind, target, divisor)

    return direct


def _tap(inner: Sampler, number: int, axis: int, mode: str) -> Tap:
    def tap(source: Any, position: Any, step: Any, given: Any) -> Any:
        place = position[axis] + step
        if mode == "constant" and not 0 <= place < source.shape[axis]:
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
        total = tap(source, position, 0, given) * weights[0]
        for step in over(range(radius, 0, -1)):
            before, after = tap(source, position, -step, given), tap(source, position, step, given)
            total = with_pair(total, before, after, weights[step], kind, work)
        return work(kept(total))

    def unweighted(source: Any, position: Any, given: Any) -> Any:
        start, size = fixed or given[3]
        total = tap(source, position, start, given)
        for step in over(range(1, size)):
            total = combined(total, tap(source, position, start + step, given), kind)
        return total

    return weighted if kind in ("even", "odd") else unweighted
