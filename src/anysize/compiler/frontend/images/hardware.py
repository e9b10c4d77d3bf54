"""A sample that the device's own sampler may take."""

from collections.abc import Sequence

from anysize.compiler.frontend.c.numbers import calc
from anysize.compiler.frontend.images import sampling
from anysize.compiler.frontend.images.code import Code, Pixels
from anysize.compiler.frontend.images.colours import Colour
from anysize.compiler.frontend.images.sampling import Edges, Position
from anysize.compiler.ir.build import FALSE, all_of
from anysize.compiler.ir.nodes import Assign, Expr, If
from anysize.compiler.ir.textures import sampled
from anysize.compiler.ir.types import F32


def through_sampler(
    code: Code, image: Pixels, positions: Sequence[Position], edges: Edges, is_wanted: Expr
) -> Colour:
    """The sampler sees only a tile's window, whose edges are not the image's. So it takes the points whose
    pixels all lie inside the image, and those at the rim are emulated, under any mode."""
    if image.array.texture is None or is_wanted == FALSE:
        return sampling.sample(code, image, positions, edges)
    inside = all_of(
        is_wanted,
        *(
            sampling.is_inside(pixel, calc("sub", length, int(fraction is not None)))
            for (pixel, fraction), length in zip(positions, image.shape, strict=True)
        ),
    )
    result = [code.temporary(F32) for _ in range(4)]

    def keep(colour: Colour) -> None:
        code.body += [Assign(lane, value, code.at) for lane, value in zip(result, colour, strict=True)]

    with code.aside() as within:
        emulated = sampling.sample(code, image, positions, None)
        keep(sampled(image.array, emulated, *zip(*positions, strict=True)))
    with code.aside() as at_the_rim:
        keep(sampling.sample(code, image, positions, edges))
    code.body.append(If(inside, tuple(within), tuple(at_the_rim), code.at))
    return result
