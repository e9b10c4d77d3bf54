"""The functions that combine the lanes of a vector: geometry, any and all, and shuffles."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import calc, choose, convert, top_bit
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Expr


def find(name: str) -> Handler | None:
    return _HANDLERS.get(name)


def _dot(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    """Summed in pairs, as PoCL sums them. OpenCL leaves the order open."""
    if len(a) == 1:
        return op("mul", a[0], b[0])
    half = (len(a) + 1) // 2
    return op("add", _dot(a[:half], b[:half]), _dot(a[half:], b[half:]))


def _cross(site: Site) -> list[Expr]:
    a, b = site.held(0), site.held(1)
    lanes = [op("sub", op("mul", a[i], b[j]), op("mul", a[j], b[i])) for i, j in ((1, 2), (2, 0), (0, 1))]
    return [*lanes, const(0, site.result.dtype)][: len(a)]


def _safe_scale(out: Emitter, lanes: Sequence[Expr]) -> Expr:
    """A power of two, nearly always 1, that keeps the sum of the squares from overflowing or vanishing."""
    limits = np.finfo(lanes[0].type)
    squares = out.hold(_dot(lanes, lanes))
    up, down = (
        const(2.0**power, squares.type) for power in (limits.maxexp * 3 // 4, -limits.maxexp // 2 - 2)
    )
    is_tiny = calc("lt", squares, float(limits.smallest_normal))
    return out.hold(choose(is_tiny, up, choose(op("isinf", squares), down, const(1, squares.type))))


def _length(out: Emitter, lanes: Sequence[Expr], is_fast: bool) -> Expr:
    if len(lanes) == 1:
        return op("abs", lanes[0])
    if is_fast:
        return op("half_sqrt", _dot(lanes, lanes))
    scale = _safe_scale(out, lanes)
    scaled = [out.hold(op("mul", lane, scale)) for lane in lanes]
    return op("div", op("sqrt", _dot(scaled, scaled)), scale)


def _norm(site: Site, is_fast: bool) -> list[Expr]:
    return [_length(site.out, site.held(0), is_fast)]


def _distance(site: Site, is_fast: bool) -> list[Expr]:
    steps = [site.out.hold(op("sub", a, b)) for a, b in zip(site.lanes(0), site.lanes(1), strict=True)]
    return [_length(site.out, steps, is_fast)]


def _normalize(site: Site, is_fast: bool) -> list[Expr]:
    out, lanes = site.out, site.held(0)
    if not is_fast:
        # Infinite lanes count as 1, and the others then as 0.
        has_infinity = out.hold(reduce(partial(op, "or"), (op("isinf", lane) for lane in lanes)))
        lanes = [out.hold(choose(has_infinity, _at_infinity(lane), lane)) for lane in lanes]
        scale = _safe_scale(out, lanes)
        lanes = [out.hold(op("mul", lane, scale)) for lane in lanes]
    squares = out.hold(_dot(lanes, lanes))
    factor = out.hold(op("half_rsqrt" if is_fast else "rsqrt", squares))
    return [choose(calc("eq", squares, 0), lane, op("mul", lane, factor)) for lane in lanes]


def _at_infinity(lane: Expr) -> Expr:
    return choose(op("isinf", lane), op("copysign", const(1, lane.type), lane), calc("mul", lane, 0))


def _test_lanes(site: Site, joined_by: str) -> list[Expr]:
    return [convert(reduce(partial(op, joined_by), map(top_bit, site.lanes(0))), site.result.dtype)]


def _shuffle(site: Site) -> list[Expr]:
    last = len(site.arguments) - 1
    source = [lane for position in range(last) for lane in site.held(position)]
    results = []
    for mask in site.lanes(last):
        wanted = site.out.hold(calc("and", mask, len(source) - 1))
        found = source[0]
        for position, lane in enumerate(source[1:], 1):
            found = site.out.small(choose(calc("eq", wanted, position), lane, found))
        results.append(found)
    return results


_HANDLERS: dict[str, Handler] = {
    "dot": lambda site: [_dot(site.lanes(0), site.lanes(1))],
    "cross": _cross,
    "any": partial(_test_lanes, joined_by="or"),
    "all": partial(_test_lanes, joined_by="and"),
    "shuffle": _shuffle,
    "shuffle2": _shuffle,
    **{
        prefix + name: partial(handler, is_fast=bool(prefix))
        for prefix in ("", "fast_")
        for name, handler in (("length", _norm), ("distance", _distance), ("normalize", _normalize))
    },
}
