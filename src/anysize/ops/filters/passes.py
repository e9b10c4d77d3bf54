"""A separable filter, described as passes that each run along one axis.

Where elements may be missing, a sum is held as a complex number: the real part adds up the valid values, and the
imaginary part their weights. The one is divided by the other at the end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import boundary_modes, per_axis, window_start
from anysize.opkit.missing import element
from anysize.ops.filters.access import is_valid, store
from anysize.ops.filters.samples import converted, greater, lesser

# "even" and "odd" are weighted sums, whose weights are symmetric or antisymmetric about the centre.
Kind = Literal["even", "odd", "sum", "min", "max"]
# (source, target, the filter's input if this is the last of several launches)
Launch = Callable[[Any, Any, Any], None]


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
    full: float | None = None  # with weights: that of a window in which every element is valid
    is_strict: bool = False  # with weights: a missing element has a weight of NaN, which spoils its windows

    @property
    def has_weights(self) -> bool:
        return np.issubdtype(self.work, np.complexfloating)

    @property
    def real(self) -> type:
        return np.finfo(self.work).dtype.type if self.has_weights else self.work

    @property
    def scaling(self) -> tuple[Any, Any]:
        """None stands for 1, and takes the operation out of the program. With weights, `full` joins the divisor."""
        real = np.float32 if np.issubdtype(self.work, np.integer) else self.real
        scale, divisor = (None if each == 1 else real(each) for each in (self.scale, self.divisor))
        return scale, divisor if self.full is None else self.work(complex(self.divisor, self.full))

    def with_weights(self, is_strict: bool) -> "Stage":
        """The same sums, of an input with missing elements."""
        work, kept = (np.promote_types(each, np.complex64).type for each in (self.work, self.kept))
        passes, weight = [], float(self.scale)
        for each in self.passes:
            passes.append(replace(each, cval=work(complex(each.cval, weight))))
            weight = self._total_weight(each, weight)
        return replace(self, passes=tuple(passes), work=work, kept=kept, full=weight, is_strict=is_strict)

    def _total_weight(self, of: Pass, each: float) -> float:
        """Rounded as the kernels round it, so that they can tell a window with nothing missing."""
        if not of.is_weighted:
            return float(self.work(each * of.size))
        if of.kind == "odd":
            return 0.0
        centre, *others = np.array(of.weights, self.work).tolist()
        total = float(self.work(each * centre))
        for weight in reversed(others):
            total = float(self.work(total + 2 * each * weight))
        return float(self.kept(total))

    @property
    def cvals(self) -> np.ndarray:
        return np.array([each.cval for each in self.passes], self.work)

    @property
    def weights(self) -> np.ndarray:
        """A row for each pass."""
        table: np.ndarray = np.zeros(
            (len(self.passes), max(len(each.weights) for each in self.passes) or 1), self.real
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
def loaded(source: Any, position: Any, mode: str | None, kind: str, work: Any, scale: Any) -> Any:
    """An element in the working type. Without a `mode`, it lies inside the array."""
    values, _, marking, is_strict = source
    value = element(values, position, mode)
    if marking.is_plain:
        if kind == "min" or kind == "max":
            return converted(value, work)
        return work(value) if scale is None else times(work(value), scale, work)
    counts = is_valid(source, position, mode)
    if kind == "min" or kind == "max":
        return converted(value, work) if counts else neutral(kind, work)
    number = work(value).real if scale is None else work(value).real * scale
    weight = work(1 if scale is None else scale).real
    return complex(number if counts else 0, weight if counts else np.nan if is_strict else 0)


@az.func
def finish(target: Any, position: Any, value: Any, kind: str, work: Any, divisor: Any) -> None:
    """Store the result of a launch's last pass."""
    dtype = target[0].dtype.type
    if kind == "min" or kind == "max":
        store(target, position, value, value, True)
    elif divisor is None:
        store(target, position, converted(value, dtype), value, True)
    elif np.issubdtype(work, np.complexfloating) and target[2].is_strict:
        exact = value.real * (1 / divisor.real)
        store(target, position, converted(exact, dtype), exact, value.imag == value.imag)
    elif np.issubdtype(work, np.complexfloating):
        # A window with nothing missing gives the very bits that it does in a plain array.
        exact = value.real / (divisor.real if value.imag == divisor.imag else value.imag)
        store(target, position, converted(exact, dtype), exact, True)
    else:
        # A weighted sum is divided by a power of two, whose reciprocal is exact.
        exact = value / divisor if kind == "sum" else value * (1 / divisor)
        store(target, position, converted(exact, dtype), exact, True)


@az.func
def times(value: Any, factor: Any, work: Any) -> Any:
    """A complex product would mix a sum with its weight, where either is not finite."""
    if np.issubdtype(work, np.complexfloating):
        return complex(value.real * factor, value.imag * factor)
    return value * factor


@az.func
def combined(a: Any, b: Any, kind: str, work: Any) -> Any:
    if kind == "sum":
        return work(a + b)
    return lesser(a, b, work) if kind == "min" else greater(a, b, work)


@az.func
def with_pair(total: Any, before: Any, after: Any, weight: Any, kind: str, work: Any) -> Any:
    """Add two taps that lie equally far from the centre. Unfused, float64 has SciPy's very bits."""
    pair = after + before if kind == "even" else after - before
    if np.dtype(work) == np.complex64:
        return complex(az.fma(pair.real, weight, total.real), az.fma(pair.imag, weight, total.imag))
    return az.fma(pair, weight, total) if np.dtype(work) == np.float32 else total + times(pair, weight, work)


@az.func
def moved(position: Any, axis: int, place: Any) -> Any:
    return (*position[:axis], place, *position[axis + 1 :])


@az.func
def extended(source: Any, position: Any, mode: str, kind: str, work: Any, scale: Any, cval: Any) -> Any:
    """An element in the working type, at a position that may lie outside the array."""
    if mode != "constant":
        return loaded(source, position, mode, kind, work, scale)
    if all(0 <= place < length for place, length in zip(position, source[0].shape)):  # noqa: B905
        return loaded(source, position, None, kind, work, scale)
    return cval
