"""Windows that are not separable: an array of weights, or a footprint."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arguments import MAX_RANK, BadArgument, per_axis, window_start
from anysize.opkit.arrays import with_an_axis
from anysize.ops.filters.access import Access, beside, operands
from anysize.ops.filters.line_plan import is_large

# (state, index in the window, context) -> state
Visitor = Callable[[Any, Any, Any], Any]
_MOST_UNROLLED = 49


class Footprint(NamedTuple):
    """Where a window is not zero, in a form by which plans can be kept."""

    bits: bytes
    shape: tuple[int, ...]

    @classmethod
    def of(cls, window: np.ndarray) -> "Footprint":
        return cls((window != 0).tobytes(), window.shape)

    @property
    def mask(self) -> np.ndarray:
        return np.frombuffer(self.bits, bool).reshape(self.shape)


class Form(NamedTuple):
    """What is compiled in of a window. As arguments, windows of every size share one program."""

    rank: int
    taps: tuple[tuple[int, ...], ...] | None = None  # the indices at which it is not zero
    starts: tuple[int, ...] | None = None
    row: int | None = None  # its last side, if only that is. A GPU is slow to start a short loop.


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
    kernel_for: Callable[[Access, Form], Any],
    source: Any,
    target: Any,
    window: np.ndarray,
    starts: Sequence[int],
    *rest: Any,
) -> None:
    """Call `kernel(values, mask, results, shown, window, *rest, start0, ..., start4)` on each element."""
    access, (values, mask, _, results, shown) = operands(source, target)
    padding = [0] * (MAX_RANK - len(starts))
    form = Form(len(starts))
    if starts and is_large(target.shape, count := int(np.count_nonzero(window))):
        if count <= _MOST_UNROLLED:
            form = Form(len(starts), tuple(map(tuple, np.argwhere(window).tolist())), tuple(starts))
        elif hardware.is_gpu() and window.shape[-1] <= _MOST_UNROLLED:
            form = Form(len(starts), row=window.shape[-1])
    kernel_for(access, form)[results.shape](
        values, mask, results, shown, beside(target, with_an_axis(window)), *rest, *starts, *padding
    )


@az.func
def shifted(position: Any, steps: Any) -> Any:
    return tuple(place + steps[axis] for axis, place in enumerate(position))


def over_window(visit: Visitor, form: Form) -> Callable[[Any, Any, Any], Any]:
    """A kernel function (state, window, context) that passes the state through `visit` at each index."""

    def innermost(state: Any, index: Any, window: Any, context: Any) -> Any:
        return visit(state, index, context)

    def around(inner: Any, axis: int) -> Any:
        def loop(state: Any, index: Any, window: Any, context: Any) -> Any:
            for k in (
                tuple(range(form.row)) if form.row and axis == form.rank - 1 else range(window.shape[axis])
            ):
                state = inner(state, (*index, k), window, context)
            return state

        return loop

    nest = innermost
    for axis in reversed(range(max(form.rank, 1))):
        nest = around(nest, axis)

    def fold(state: Any, window: Any, context: Any) -> Any:
        if form.taps is None:
            return nest(state, (), window, context)
        for index in form.taps:
            state = visit(state, index, context)
        return state

    return fold
