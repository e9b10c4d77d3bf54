"""The functions of images. An image is the position of its parameter, and a sampler its flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import calc, convert
from anysize.compiler.frontend.c.samplers import Sampler
from anysize.compiler.frontend.images import colours, sampling
from anysize.compiler.frontend.images.code import Code, Pixels
from anysize.compiler.ir.build import cast, const, op
from anysize.compiler.ir.image_formats import KINDS, ORDERS
from anysize.compiler.ir.nodes import Const, Expr
from anysize.compiler.ir.types import F32, I64, is_float

_ACCESS = re.compile(r"(?P<action>read|write)_image(?P<suffix>f|i|ui)")
_QUERY = re.compile(r"get_image_(width|height|depth|array_size|dim|channel_order|channel_data_type)")


def find(name: str) -> Handler | None:
    if query := _QUERY.fullmatch(name):
        return partial(_query, what=query[1])
    if access := _ACCESS.fullmatch(name):
        return _read if access["action"] == "read" else _write
    return None


def _query(site: Site, what: str) -> list[Expr]:
    image, result = _image(site), site.result
    form = image.form
    answers: dict[str, Expr] = {
        "channel_order": const(ORDERS[form.order].code),
        "channel_data_type": const(form.channel_type.code),
        **dict(zip(KINDS[form.kind], image.shape, strict=True)),
    }
    names = ("width", "height", "depth", "nothing")[: result.lanes] if what == "dim" else (what,)
    return [convert(answers.get(name, const(0)), result.dtype) for name in names]


def _read(site: Site) -> list[Expr]:
    image = _image_of_suffix(site)
    if len(site.arguments) == 2:
        index = _index(site, image)
        with _code(site) as code:
            colour = colours.read(code, image, index)
    else:
        colour = _sample(site, image)
    # A depth image gives one number.
    return [convert(lane, site.result.dtype) for lane in colour[: site.result.lanes]]


def _write(site: Site) -> list[Expr]:
    image = _image_of_suffix(site)
    index = _index(site, image)
    colour = [convert(lane, colours.lane_type(image.form)) for lane in site.held(2)]
    with _code(site) as code:
        colours.write(code, image, index, colour)
    return []


def _sample(site: Site, image: Pixels) -> colours.Colour:
    sampler = Sampler.of(_constant(site, 1, "sampler"))
    coordinates, lengths = _coordinates(site, image, 2), list(image.shape)
    if sampler.is_linear and image.form.is_integer and is_float(coordinates[0].type):
        raise site.out.refuse(
            f"OpenCL does not define a linear filter of '{image.array.name}', which holds integers",
            "Use CLK_FILTER_NEAREST, or read_imagef on an image of a type such as unorm_int8.",
        )
    with _code(site) as code:
        layers = [sampling.layer(code, coordinates.pop(0), lengths.pop(0))] if image.form.is_layered else []
        positions = [_position(code, sampler, *each) for each in zip(coordinates, lengths, strict=True)]
        edges = sampling.Edges(sampler.mode, colours.border(image.form))
        return sampling.sample(code, image, [*layers, *positions], edges)


def _position(code: Code, sampler: Sampler, coordinate: Expr, length: Expr) -> sampling.Position:
    """Here a pixel reaches from one whole number to the next."""
    if not is_float(coordinate.type):
        return sampling.between_centres(code, coordinate)
    if sampler.is_normalised:
        coordinate = op("mul", coordinate, cast(length, F32))
    if sampler.is_linear:
        return sampling.between_centres(code, calc("sub", coordinate, 0.5))
    return sampling.Position(code.hold(cast(op("floor", coordinate), I64)))


def _index(site: Site, image: Pixels) -> list[Expr]:
    """OpenCL leaves a pixel outside the image undefined, so it is an error, as it is past a pointer's array."""
    index = [site.out.hold(convert(each, I64)) for each in _coordinates(site, image, 1)]
    for position, length, axis in zip(index, image.shape, KINDS[image.form.kind], strict=True):
        message = f"coordinate {{}} is out of range for '{image.array.name}', whose {axis} is {{}}"
        site.out.check(sampling.is_inside(position, length), IndexError, message, position, length)
    return index


def _coordinates(site: Site, image: Pixels, position: int) -> list[Expr]:
    """In NumPy's order."""
    return site.lanes(position)[: image.form.rank][::-1]


def _constant(site: Site, position: int, what: str) -> int:
    value = site.number(position)
    if not isinstance(value, Const):
        raise site.out.refuse(
            f"which {what} this is can be known only at run time",
            f"Make the call with each {what} in its own branch.",
        )
    return int(value.value)


def _image(site: Site) -> Pixels:
    return site.memory.facts.images[_constant(site, 0, "image")]


def _image_of_suffix(site: Site) -> Pixels:
    image, name = _image(site), site.node.name
    if name.endswith("f") == image.form.is_integer:
        suffix = ("i" if image.form.type.startswith("signed") else "ui") if image.form.is_integer else "f"
        raise site.out.refuse(
            f"OpenCL does not define {name}() on '{image.array.name}', whose type is {image.form.type}",
            f"Use {name.partition('_')[0]}_image{suffix}(), or pass an image of another type.",
        )
    return image


@contextmanager
def _code(site: Site) -> Iterator[Code]:
    code = Code(site.out.at, site.out.temporary)
    yield code
    for stmt in code.body:
        site.out.emit(stmt)
