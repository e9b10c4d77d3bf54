"""Windows that are not separable: an array of weights, or a footprint."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import MAX_RANK, BadArgument, per_axis, window_start
from anysize.opkit.arrays import with_an_axis
from anysize.ops.filters.access import Access, operands

# (state, index in the window, context) -> state
Visitor = Callable[[Any, Any, Any], Any]


def spread_window(
    window: np.ndarray, origin: Any, axes: Sequence[int], rank: int, name: str
) -> tuple[np.ndarray, list[int]]:
    """The window and its origins, with a length of 1 along each axis that is not filtered.

    As in SciPy, the window's axes are the filtered ones in rising order, and so are the origins if all are.
    """
    origins = per_axis(origin, len(axes), "origin")
    if window.ndim != len(axes):
        raise BadArgument(f"{name}.ndim ({window.ndim}) must match len(axes) ({len(axes)})")
    if not window.size:
        raise BadArgument(f"{name} has the shape {window.shape}, and cannot be empty")
    by_axis = dict(zip(axes if len(axes) < rank else range(rank), origins, strict=True))
    spread = np.expand_dims(window, tuple(axis for axis in range(rank) if axis not in axes))
    return spread, [by_axis.get(axis, 0) for axis in range(rank)]


def window_starts(shape: Sequence[int], origins: Sequence[int]) -> tuple[int, ...]:
    return tuple(window_start(size, origin) for size, origin in zip(shape, origins, strict=True))


def launch_windows(
    kernel_for: Callable[[Access], Any],
    source: Any,
    target: Any,
    window: np.ndarray,
    starts: Sequence[int],
    *rest: Any,
) -> None:
    """Call `kernel(values, mask, results, shown, window, *rest, start0, ..., start4)` on each element."""
    access, (values, mask, _, results, shown) = operands(source, target)
    padding = [0] * (MAX_RANK - len(starts))
    kernel_for(access)[results.shape](
        values, mask, results, shown, with_an_axis(window), *rest, *starts, *padding
    )


@az.func
def shifted(position: Any, steps: Any) -> Any:
    return tuple(place + steps[axis] for axis, place in enumerate(position))


def over_window(visit: Visitor, rank: int) -> Callable[[Any, Any, Any], Any]:
    """A kernel function (state, window, context) that passes the state through `visit` at each index."""

    def innermost(state: Any, index: Any, window: Any, context: Any) -> Any:
        return visit(state, index, context)

    def around(inner: Any, axis: int) -> Any:
        def loop(state: Any, index: Any, window: Any, context: Any) -> Any:
            for k in range(window.shape[axis]):
                state = inner(state, (*index, k), window, context)
            return state

        return loop

    nest = innermost
    for axis in reversed(range(max(rank, 1))):
        nest = around(nest, axis)

    def fold(state: Any, window: Any, context: Any) -> Any:
        return nest(state, (), window, context)

    return fold
