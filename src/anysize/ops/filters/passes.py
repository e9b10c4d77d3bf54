"""A separable filter, described as passes that each run along one axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import anysize as az
from anysize.ops.arguments import boundary_modes, per_axis, window_start
from anysize.ops.filters.samples import converted, greater, lesser

# "even" and "odd" are weighted sums, whose weights are symmetric or antisymmetric about the centre.
Kind = Literal["even", "odd", "sum", "min", "max"]


@dataclass(frozen=True, slots=True)
class Pass:
    kind: Kind
    axis: int
    mode: str
    start: int  # of the window, counted from the element whose result it gives
    size: int
    cval: Any = 0  # in the working type, and at the scale of the values that this pass reads
    weights: tuple[float, ...] = ()  # from the centre outwards, on the side of the higher indices

    @property
    def is_weighted(self) -> bool:
        return self.kind in ("even", "odd")


@dataclass(frozen=True, slots=True)
class Stage:
    """Passes that follow each other. Those of one launch share a mode."""

    passes: tuple[Pass, ...]
    work: type  # of the arithmetic
    kept: type  # of the values between passes; only weighted ones may have a narrower one
    scale: float = 1  # multiplies the input: a power of two, which keeps sums of huge values finite
    divisor: float = 1  # divides the result; a power of two, unless the passes are plain sums

    @property
    def scaling(self) -> tuple[Any, Any]:
        """None stands for 1, and takes the operation out of the program."""
        scale, divisor = (None if each == 1 else self.work(each) for each in (self.scale, self.divisor))
        return scale, divisor

    @property
    def cvals(self) -> np.ndarray:
        return np.array([each.cval for each in self.passes], self.work)

    @property
    def weights(self) -> np.ndarray:
        """A row for each pass."""
        table: np.ndarray = np.zeros(
            (len(self.passes), max(len(each.weights) for each in self.passes) or 1), self.work
        )
        for row, each in zip(table, self.passes, strict=True):
            row[: len(each.weights)] = each.weights
        return table


def box_passes(kind: Kind, axes: Sequence[int], size: Any, origin: Any, mode: Any) -> list[Pass]:
    """The last axis comes last, as patches need, whatever the order of `axes`."""
    count = len(axes)
    sizes, origins = per_axis(size, count, "size"), per_axis(origin, count, "origin")
    passes = [
        Pass(kind, axis, name, window_start(int(length), shift), int(length))
        for axis, name, length, shift in zip(axes, boundary_modes(mode, count), sizes, origins, strict=True)
        if length > 1
    ]
    return sorted(passes, key=lambda each: each.axis)


def neutral(kind: str, work: type) -> Any:
    """The value that changes nothing when it is combined with another."""
    if kind == "sum":
        return work(-0.0)
    if np.issubdtype(work, np.integer):
        return work(np.iinfo(work).max if kind == "min" else np.iinfo(work).min)
    return work(kind == "min") if work is np.bool_ else work(np.inf if kind == "min" else -np.inf)


@az.func
def loaded(value: Any, kind: str, work: Any, scale: Any) -> Any:
    if kind == "min" or kind == "max":
        return converted(value, work)
    return work(value) if scale is None else work(value) * scale


@az.func
def finished(value: Any, kind: str, target: Any, divisor: Any) -> Any:
    if kind == "min" or kind == "max":
        return value
    if divisor is not None:
        # A weighted sum is divided by a power of two, whose reciprocal is exact.
        value = value / divisor if kind == "sum" else value * (1 / divisor)
    return converted(value, target.dtype.type)


@az.func
def combined(a: Any, b: Any, kind: str) -> Any:
    if kind == "sum":
        return a + b
    return lesser(a, b) if kind == "min" else greater(a, b)


@az.func
def with_pair(total: Any, before: Any, after: Any, weight: Any, kind: str, work: Any) -> Any:
    """Add two taps that lie equally far from the centre. Unfused, float64 has SciPy's very bits."""
    pair = after + before if kind == "even" else after - before
    return az.fma(pair, weight, total) if np.dtype(work).itemsize == 4 else total + pair * weight


@az.func
def moved(position: Any, axis: int, place: Any) -> Any:
    return (*position[:axis], place, *position[axis + 1 :])


@az.func
def extended(source: Any, position: Any, mode: str, kind: str, work: Any, scale: Any, cval: Any) -> Any:
    """An element in the working type, at a position that may lie outside the array."""
    if mode != "constant":
        return loaded(az.at(source, position, mode), kind, work, scale)
    if all(0 <= place < length for place, length in zip(position, source.shape)):  # noqa: B905
        return loaded(source[position], kind, work, scale)
    return cval
