"""vload and vstore, and the copies that a group makes together."""

import re
from functools import partial

from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.library.work_items import flat_position
from anysize.compiler.frontend.c.memory import Place
from anysize.compiler.frontend.c.numbers import convert
from anysize.compiler.frontend.c.storage import Pointer
from anysize.compiler.frontend.halves import from_half, to_half
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Expr, For
from anysize.compiler.ir.types import I64, U16, U64, Type

_NAME = re.compile(r"v(?P<action>load|store)(?P<half>a?_half)?(?P<lanes>\d*)(?:_rt(?P<mode>[ezpn]))?")


def find(name: str) -> Handler | None:
    if name in ("async_work_group_copy", "async_work_group_strided_copy"):
        return _copy_together
    if not (found := _NAME.fullmatch(name)):
        return None
    lanes = int(found["lanes"] or 1)
    stride = 4 if lanes == 3 and found["half"] == "a_half" else lanes
    if found["action"] == "load":
        return partial(_load, lanes=lanes, stride=stride, is_half=bool(found["half"]))
    return partial(_store, stride=stride, half_mode=found["half"] and (found["mode"] or "e"))


def _element(site: Site, position: int, stride: int, type: Type) -> Pointer:
    """The pointer in the argument at `position`, moved by the offset in the argument before it."""
    return site.pointer(position).plus(convert(site.number(position - 1), I64), stride * type.itemsize)


def _load(site: Site, lanes: int, stride: int, is_half: bool) -> list[Expr]:
    type = U16 if is_half else site.scalar_pointee(1)
    values = site.load(_element(site, 1, stride, type), type, lanes)
    return [from_half(site.out.hold, value) for value in values] if is_half else values


def _store(site: Site, stride: int, half_mode: str | None) -> list[Expr]:
    values = [to_half(site.out.hold, lane, half_mode) if half_mode else lane for lane in site.lanes(0)]
    site.store(_element(site, 2, stride, values[0].type), values)
    return []


def _copy_together(site: Site) -> list[Expr]:
    out, type = site.out, site.pointee(0)
    destination, source = site.pointer(0), site.pointer(1)
    stride = convert(site.number(3), I64) if "strided" in site.node.name else const(1)
    counter = out.temporary(I64, "element")
    # The stride applies to whichever side is in global memory.
    gathers = any(target and target.space == "local" for target in destination.targets)
    spread = op("mul", counter, stride)
    with out.aside() as body:
        value = site.memory.read(Place.of(source.plus(spread if gathers else counter, type.size), type))
        site.memory.write(Place.of(destination.plus(counter if gathers else spread, type.size), type), value)
    first, items = flat_position(out.rank, within_group=True)
    out.emit(For(counter, first, convert(site.number(2), I64), items, tuple(body), out.at))
    return [const(0, U64)]
