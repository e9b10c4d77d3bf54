"""`az.read`, `az.write` and `az.sample`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from anysize import language
from anysize.compiler.frontend.images import colours, sampling
from anysize.compiler.frontend.images.code import Code, Pixels
from anysize.compiler.frontend.images.colours import Colour
from anysize.compiler.frontend.images.hardware import through_sampler
from anysize.compiler.frontend.python import memory, sequences
from anysize.compiler.frontend.python.conversions import constant_text, convert, integer, scalar, truth
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics.registry import meaning_of
from anysize.compiler.frontend.python.values import (
    NONE,
    Scalar,
    Static,
    Tuple,
    Value,
    Vector,
    View,
    describe,
    number,
)
from anysize.compiler.ir.image_formats import KINDS, LANES
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import F32, is_float

_LINEAR, _NEAREST, _FALSE = Static("linear"), Static("nearest"), number(False)
_FILTERS = {"linear": sampling.between_centres, "nearest": sampling.nearest_centre}
_OPENCL_MODES = {
    "clamp_to_edge": "nearest",
    "clamp": "constant",
    "repeat": "wrap",
    "mirrored_repeat": "reflect",
}
_MODES = memory.MODES | _OPENCL_MODES
_COORDINATES = {"width": "x", "height": "y", "depth": "z", "array_size": "layer"}


@meaning_of(language.read)
def _read(emit: Emitter, image: Value, index: Value) -> Value:
    pixels = _image(emit, image)
    place = _place(emit, pixels, index)
    with _code(emit) as code:
        return _vector(colours.read(code, pixels, place))


@meaning_of(language.write)
def _write(emit: Emitter, image: Value, index: Value, value: Value) -> Value:
    pixels = _image(emit, image)
    place, colour = _place(emit, pixels, index), _colour(emit, pixels, value)
    with _code(emit) as code:
        colours.write(code, pixels, place, colour)
    return NONE


@meaning_of(language.sample)
def _sample(
    emit: Emitter,
    image: Value,
    index: Value,
    filter: Value = _LINEAR,
    mode: Value = _NEAREST,
    hardware: Value = _FALSE,
    *,
    cval: Value = NONE,
) -> Value:
    pixels, name = _image(emit, image), constant_text(emit, filter, "the filter")
    if name not in _FILTERS:
        raise emit.refuse(f"{name!r} is not a filter", "Use 'linear' or 'nearest'.")
    edges = _edges(emit, pixels, mode, cval)
    coordinates = [_coordinate(emit, item) for item in _items(emit, pixels, index)]
    is_wanted = truth(emit, hardware)
    with _code(emit) as code:
        layers = [sampling.layer(code, coordinates.pop(0), pixels.shape[0])] if pixels.form.is_layered else []
        positions = [*layers, *(_FILTERS[name](code, coordinate) for coordinate in coordinates)]
        colour = through_sampler(code, pixels, positions, edges, is_wanted)
    return _vector([convert(emit, Scalar(lane), F32) for lane in colour] if name == "linear" else colour)


@contextmanager
def _code(emit: Emitter) -> Iterator[Code]:
    code = Code(emit.at, emit.temporary)
    yield code
    emit.add(*code.body)


def _vector(colour: Colour) -> Vector:
    return Vector(tuple(map(Scalar, colour)))


def _image(emit: Emitter, value: Value) -> Pixels:
    if not isinstance(value, Pixels):
        raise emit.refuse(
            f"an image is needed here, not {describe(value)}", "Pass an az.Image as an argument."
        )
    return value


def _items(emit: Emitter, image: Pixels, index: Value) -> Sequence[Value]:
    items = sequences.items_of(emit, index) if isinstance(index, Tuple | Vector) else [index]
    if len(items) != image.form.rank:
        names = ", ".join(_COORDINATES[axis] for axis in KINDS[image.form.kind])
        raise emit.refuse(
            f"'{image.array.name}' is a {image.form.kind} image, "
            f"but is given {len(items)} coordinate{'s' * (len(items) != 1)}",
            f"Give it ({names}).",
        )
    return items


def _place(emit: Emitter, image: Pixels, index: Value) -> Sequence[Expr]:
    items = _items(emit, image, index)
    if any(isinstance(item, Scalar) and is_float(item.type) for item in items):
        raise emit.refuse("a pixel's index must be integers", "To read between pixels, use az.sample.")
    return memory.narrow(emit, View(image.array, image.array.name), Tuple(tuple(items))).prefix


def _coordinate(emit: Emitter, value: Value) -> Expr:
    given = scalar(emit, value)
    if not is_float(given.type):
        return integer(emit, given, "a coordinate")
    return convert(emit, given, emit.default_float) if given.weak else given.expr


def _edges(emit: Emitter, image: Pixels, mode: Value, cval: Value) -> sampling.Edges:
    name = constant_text(emit, mode, "the mode")
    if name not in _MODES:
        cure = "Use 'nearest', 'constant', 'wrap', 'reflect' or 'mirror'."
        raise emit.refuse(f"{name!r} is not a boundary mode", cure)
    border = colours.border(image.form) if cval == NONE else _colour(emit, image, cval)
    return sampling.Edges(_MODES[name], border)


def _colour(emit: Emitter, image: Pixels, value: Value) -> Colour:
    """One number stands for all four lanes, and lanes after the last that the image keeps may be left out."""
    least = image.form.least_lanes
    if isinstance(value, View):
        value = Tuple(tuple(sequences.unpack(emit, value, least)))
    lanes = sequences.items_of(emit, value) if isinstance(value, Tuple | Vector) else [value] * len(LANES)
    if not least <= len(lanes) <= len(LANES):
        raise emit.refuse(
            f"{len(lanes)} values are not a colour for '{image.array.name}', whose order is {image.form.order}",
            "Give (red, green, blue, alpha), or one number for all.",
        )
    return [*(_lane(emit, image, lane) for lane in lanes), *colours.border(image.form)[len(lanes) :]]


def _lane(emit: Emitter, image: Pixels, value: Value) -> Expr:
    given = scalar(emit, value)
    if not image.form.is_integer:
        return emit.pin(convert(emit, given, F32))
    if is_float(given.type):
        rounded = emit.op("rint", given.expr)
        given = Scalar(convert(emit, Scalar(rounded, given.weak), colours.lane_type(image.form)))
    return emit.pin(integer(emit, given, "a channel"))
