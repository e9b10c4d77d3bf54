"""The operation "sampled": a colour that ordinary loads have worked out, which a device's sampler may give instead.

Those loads are what footprints see and what the interpreter runs. Where the array becomes an image, the
generated code asks the sampler, and the device's compiler drops the loads as unused.
"""

from collections.abc import Sequence
from typing import NamedTuple

from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Array, Body, Const, Expr, Extent, Op
from anysize.compiler.ir.types import F32

SAMPLED = "sampled"
# Up to this length, a float32 holds a coordinate to the 1/256 of a pixel that samplers resolve.
LONGEST_SIDE = 32768
_AXES = 3


class Sample(NamedTuple):
    """The parts of one such operation."""

    array: Array
    is_linear: bool
    lane: int
    emulated: Expr
    # For each axis of the image: a pixel inside it, and how far the point lies towards the next.
    pixels: Sequence[Expr]
    fractions: Sequence[Expr]


def sampled(
    array: Array, colour: Sequence[Expr], pixels: Sequence[Expr], fractions: Sequence[Expr | None]
) -> list[Expr]:
    """Each lane mentions the whole colour, so that the window holds whole pixels whichever lanes are used."""
    unused = _AXES - len(pixels)
    point = [
        *(*pixels, *[const(0)] * unused),
        *(fraction or const(0, F32) for fraction in (*fractions, *[None] * unused)),
    ]
    is_linear = const(any(fractions))
    return [
        op(SAMPLED, *colour, const(lane), is_linear, Extent(array, 0), *point, type=F32) for lane in range(4)
    ]


def sample_of(operation: Op) -> Sample:
    operands = operation.args
    lane, is_linear, extent = operands[4:7]
    assert isinstance(lane, Const) and isinstance(is_linear, Const) and isinstance(extent, Extent), operation
    rank, emulated = extent.array.rank - 1, operands[int(lane.value)]
    pixels, fractions = operands[7:][:rank], operands[7 + _AXES :][:rank]
    return Sample(extent.array, bool(is_linear.value), int(lane.value), emulated, pixels, fractions)


def sampled_arrays(body: Body) -> set[Array]:
    operations = (expr for expr in walk.expressions(body) if isinstance(expr, Op) and expr.name == SAMPLED)
    return {sample_of(operation).array for operation in operations}
