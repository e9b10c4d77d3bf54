"""Addressing and filtering as ordinary loads, so that footprints follow a sample as they do any index."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anysize.compiler.frontend.c.numbers import calc, choose
from anysize.compiler.frontend.images import colours
from anysize.compiler.frontend.images.code import Code, Pixels
from anysize.compiler.frontend.images.colours import Colour
from anysize.compiler.ir.build import TRUE, all_of, cast, const, op
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import F32, I64, is_float

# A coordinate is held to this, so that the pixel after it has an index too.
_FARTHEST = 2**62


class Position(NamedTuple):
    """Along one axis: a pixel, and how far a linear filter goes from it towards the next."""

    pixel: Expr
    fraction: Expr | None = None


@dataclass(frozen=True, slots=True)
class Edges:
    """What lies outside the image."""

    mode: str  # one of SciPy's five
    border: Colour  # for the mode "constant"


def between_centres(code: Code, coordinate: Expr) -> Position:
    """For a linear filter, where pixels have their centres at whole numbers."""
    if not is_float(coordinate.type):
        return Position(code.hold(cast(coordinate, I64)))
    coordinate = code.hold(coordinate)
    whole = code.hold(op("floor", coordinate))
    pixel = code.hold(calc("min", cast(whole, I64), _FARTHEST))
    return Position(pixel, code.hold(cast(op("sub", coordinate, whole), F32)))


def nearest_centre(code: Code, coordinate: Expr) -> Position:
    """A tie goes up, as in OpenCL. `floor(x + 0.5)` would round the sum first, and so miss above 2**23."""
    pixel, fraction = between_centres(code, coordinate)
    if fraction is None:
        return Position(pixel)
    return Position(code.hold(op("add", pixel, cast(calc("ge", fraction, 0.5), I64))))


def layer(code: Code, coordinate: Expr, count: Expr) -> Position:
    """The layers of an image array are never blended, and never repeat."""
    whole = op("rint", coordinate) if is_float(coordinate.type) else coordinate
    return Position(code.hold(_clamped(cast(whole, I64), count)))


def sample(code: Code, image: Pixels, positions: Sequence[Position], edges: Edges | None) -> Colour:
    """Without `edges`, every pixel that the filter takes must lie inside the image."""
    axes = [
        [_tap(code, at, length, edges) for at in _pixels(code, position)]
        for position, length in zip(positions, image.shape, strict=True)
    ]

    def from_taps(taps: list[_Tap]) -> Colour:
        if len(taps) == len(axes):
            return _colour(code, image, taps, edges)
        ends = [from_taps([*taps, tap]) for tap in axes[len(taps)]]
        fraction = positions[len(taps)].fraction
        return ends[0] if fraction is None else _mixed(code, ends[0], ends[1], fraction)

    return from_taps([])


class _Tap(NamedTuple):
    pixel: Expr  # inside the image
    counts: Expr  # false where the border stands in for it


def _pixels(code: Code, position: Position) -> list[Expr]:
    pixel, fraction = position
    return [pixel] if fraction is None else [pixel, code.hold(calc("add", pixel, 1))]


def _tap(code: Code, pixel: Expr, length: Expr, edges: Edges | None) -> _Tap:
    if edges is None:
        return _Tap(pixel, TRUE)
    if edges.mode not in ("nearest", "constant"):
        return _Tap(code.hold(op("mod" if edges.mode == "wrap" else edges.mode, pixel, length)), TRUE)
    # Loading the nearest pixel and then discarding it keeps branches out of the loop.
    counts = code.hold(is_inside(pixel, length)) if edges.mode == "constant" else TRUE
    return _Tap(code.hold(_clamped(pixel, length)), counts)


def is_inside(pixel: Expr, length: Expr) -> Expr:
    return all_of(calc("ge", pixel, 0), op("lt", pixel, length))


def _clamped(pixel: Expr, length: Expr) -> Expr:
    return op("max", const(0), op("min", pixel, calc("sub", length, 1)))


def _colour(code: Code, image: Pixels, taps: Sequence[_Tap], edges: Edges | None) -> Colour:
    colour = colours.read(code, image, [tap.pixel for tap in taps])
    counts = code.hold(all_of(*(tap.counts for tap in taps)))
    if edges is None or counts == TRUE:
        return colour
    return [code.hold(choose(counts, own, other)) for own, other in zip(colour, edges.border, strict=True)]


def _mixed(code: Code, first: Colour, second: Colour, fraction: Expr) -> Colour:
    rest = code.hold(calc("sub", 1.0, fraction))
    mixed = []
    for a, b in zip(first, second, strict=True):
        a, b = cast(a, F32), cast(b, F32)
        mixed.append(a if a == b else code.hold(op("add", op("mul", rest, a), op("mul", fraction, b))))
    return mixed
