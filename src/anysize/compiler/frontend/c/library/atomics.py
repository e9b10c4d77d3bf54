"""The atomic functions of OpenCL 1, and those of OpenCL 2 that do the same."""

import re
from collections.abc import Callable
from functools import partial

from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import calc, choose, convert, reinterpret
from anysize.compiler.ir.build import op
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import unsigned

_NAME = re.compile(r"atom(?:ic)?_(?:fetch_)?(?P<action>\w+?)(?:_strong|_weak)?(?:_explicit)?")

# How many operands follow the pointer, and the new value given the old one and those.
_CHANGES: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (1, partial(op, name)) for name in ("add", "sub", "min", "max", "and", "or", "xor")},
    **dict.fromkeys(("xchg", "exchange", "store", "init"), (1, lambda old, value: value)),
    "inc": (0, lambda old: calc("add", old, 1)),
    "dec": (0, lambda old: calc("sub", old, 1)),
    "load": (0, lambda old: old),
    "cmpxchg": (2, lambda old, expected, value: choose(op("eq", old, expected), value, old)),
}


def find(name: str) -> Handler | None:
    found = _NAME.fullmatch(name)
    action = found["action"] if found else ""
    if action == "compare_exchange":
        return _compare_exchange
    return partial(_update, action=action) if action in _CHANGES else None


def _update(site: Site, action: str) -> list[Expr]:
    count, change = _CHANGES[action]
    type = site.scalar_pointee(0)
    operands = [site.out.hold(convert(site.number(1 + i), type)) for i in range(count)]
    old = site.memory.update(site.pointer(0), type, lambda old: change(old, *operands))
    return [] if action in ("store", "init") else [old]


def _compare_exchange(site: Site) -> list[Expr]:
    type = site.scalar_pointee(0)
    bits = unsigned(type)
    expected = site.out.hold(reinterpret(site.load(site.pointer(1), type, 1)[0], bits))
    value = site.out.hold(reinterpret(site.number(2), bits))
    old = site.memory.update(site.pointer(0), bits, lambda old: choose(op("eq", old, expected), value, old))
    site.store(site.pointer(1), [reinterpret(old, type)])
    return [op("eq", old, expected)]
