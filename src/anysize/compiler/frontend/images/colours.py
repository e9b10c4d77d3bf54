"""Between a pixel's bits and its colour, by OpenCL's conversion rules.

A colour is four lanes: red, green, blue and alpha. They are int64 for an image of integers, else float32.
"""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from anysize.compiler.frontend.c.numbers import calc
from anysize.compiler.frontend.halves import from_half, to_half
from anysize.compiler.frontend.images.code import Code, Pixels
from anysize.compiler.ir.build import cast, const, op
from anysize.compiler.ir.image_formats import LANES, Field, Form
from anysize.compiler.ir.nodes import Array, Expr
from anysize.compiler.ir.types import F32, I32, I64, LIMITS, Type, unsigned

Colour: TypeAlias = Sequence[Expr]


def _linear_light(name: str, levels: np.ndarray) -> Array:
    """Tables rather than `pow`, whose last bits differ from device to device."""
    encoded = levels / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    return Array(name, F32, 1, "constant", (const(len(levels)),), linear.astype(F32).tobytes())


_SRGB_LEVELS = _linear_light("sRGB levels", np.arange(256))
# The least light that rounds to each level.
_SRGB_STEPS = _linear_light("sRGB steps", np.arange(256) - 0.5)


def lane_type(form: Form) -> Type:
    return I64 if form.is_integer else F32


def border(form: Form) -> Colour:
    return [const(value, lane_type(form)) for value in (0, 0, 0, int(not form.has_clear_border))]


def read(code: Code, image: Pixels, index: Sequence[Expr]) -> Colour:
    """The colour of a pixel that lies inside the image."""
    form = image.form
    colour: list[Expr] = [const(value, lane_type(form)) for value in (0, 0, 0, 1)]
    words = {k: code.load(image.array, (*index, const(k))) for k in sorted({f.word for f in form.fields})}
    for field in form.fields:
        value = code.hold(_decoded(code, form, field, words[field.word]))
        for lane in field.lanes:
            colour[LANES.index(lane)] = value
    return colour


def write(code: Code, image: Pixels, index: Sequence[Expr], colour: Colour) -> None:
    form = image.form
    for k in range(form.words):
        parts = [
            _placed(_encoded(code, form, field, colour[LANES.index(field.lanes[0])]), field, form.word)
            for field in form.fields
            if field.word == k
        ]
        word = reduce(lambda a, b: op("or", a, b), parts) if parts else const(0, form.word)
        code.store(image.array, (*index, const(k)), word)


def _decoded(code: Code, form: Form, field: Field, word: Expr) -> Expr:
    type = form.channel_type
    if type.meaning == "float":
        return word
    shifted = calc("shr", word, field.shift)
    if type.meaning == "half":
        return from_half(code.hold, cast(shifted, unsigned(type.dtype)))
    level = calc("and", shifted, (1 << field.bits) - 1) if type.packing else cast(shifted, type.dtype)
    if type.meaning == "integer":
        return cast(level, I64)
    if form.is_srgb and field.lanes != "a":
        return code.load(_SRGB_LEVELS, (cast(level, I64),))
    value = calc("div", cast(cast(level, I32), F32), _full_scale(form, field))
    return calc("max", value, -1.0) if type.meaning == "snorm" else value


def _encoded(code: Code, form: Form, field: Field, value: Expr) -> Expr:
    """A number whose low bits are the channel's, and whose other bits are zero."""
    type = form.channel_type
    if type.meaning == "float":
        return value
    if type.meaning == "half":
        return to_half(code.hold, value, "e")
    if type.meaning == "integer":
        low, high = LIMITS[type.dtype]
        return cast(calc("min", calc("max", value, low), high), unsigned(type.dtype))
    if form.is_srgb and field.lanes != "a":
        return _srgb_level(code, code.hold(value))
    scaled = op("rint", calc("mul", value, _full_scale(form, field)))
    if type.packing:
        return calc("min", calc("max", cast(scaled, I32), 0), _full_scale(form, field))
    return cast(
        cast(scaled, type.dtype), unsigned(type.dtype)
    )  # the first cast saturates, and takes NaN to 0


def _placed(level: Expr, field: Field, word: Type) -> Expr:
    return calc("shl", cast(level, word), field.shift) if field.shift else cast(level, word)


def _full_scale(form: Form, field: Field) -> int:
    return (1 << field.bits - (form.channel_type.meaning == "snorm")) - 1


def _srgb_level(code: Code, light: Expr) -> Expr:
    """A binary search of the steps. NaN reaches none of them, and so gives 0."""
    level: Expr = const(0)
    for bit in reversed(range(8)):
        trial = code.hold(calc("add", level, 1 << bit))
        level = code.hold(op("select", op("ge", light, code.load(_SRGB_STEPS, (trial,))), trial, level))
    return level
