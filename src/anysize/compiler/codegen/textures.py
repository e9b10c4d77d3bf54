"""Calls of the device's sampler, on the image that a tile's window has become."""

from collections.abc import Mapping

from anysize.compiler.codegen.addressing import AddressMap, tile_number, without_gaps
from anysize.compiler.codegen.expressions import Expressions
from anysize.compiler.ir.build import cast, const, op
from anysize.compiler.ir.nodes import Expr, Extent, Op
from anysize.compiler.ir.textures import LONGEST_SIDE, Sample, sample_of
from anysize.compiler.ir.types import F32, I32

# By the image's rank. OpenCL's coordinates start with x.
_POINTS = {1: "{0}", 2: "(float2)({1}, {0})", 3: "(float4)({2}, {1}, {0}, 0.0f)"}


def image_parameter(where: AddressMap) -> tuple[str, str]:
    """Its name, and its type."""
    assert where.texture
    return f"{where.name}_image", f"__read_only image{where.texture.kind}_t "


def sampler_call(maps: Mapping[str, AddressMap], emit: Expressions, operation: Op) -> str:
    sample = sample_of(operation)
    where = maps[sample.array.name]
    if where.texture is None:
        return emit(sample.emulated)
    filter = "LINEAR" if sample.is_linear else "NEAREST"
    sampler = f"az_{filter.lower()}"
    flags = f"CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_{filter}"
    emit.helpers[sampler] = f"__constant sampler_t {sampler} = {flags};"
    point = [emit(_coordinate(sample, axis, where)) for axis in range(len(sample.pixels))]
    return f"read_imagef({where.name}_image, {sampler}, {_POINTS[len(point)].format(*point)}).s{sample.lane}"


def _coordinate(sample: Sample, axis: int, where: AddressMap) -> Expr:
    assert where.texture
    array = sample.array
    place = without_gaps(array, axis, sample.pixels[axis], where.pieces[axis])
    pixel = _float(op("sub_exact", place, tile_number(array, f"origin{axis}")))
    if axis == 0 and where.texture.kind.endswith("array"):
        return pixel
    # Rounded to the precision of the farthest pixel's coordinate, a fraction adds to any pixel's exactly. So
    # where the window starts, and with that the tiling, changes no bit.
    farthest = _float(op("min", Extent(array, axis), const(LONGEST_SIDE)))
    fraction = op("sub", op("add", sample.fractions[axis], farthest), farthest)
    return op("add", op("add", pixel, const(0.5, F32)), fraction)


def _float(small: Expr) -> Expr:
    return cast(cast(small, I32), F32)
