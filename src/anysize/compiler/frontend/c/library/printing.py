"""printf."""

import re

from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import convert, signed
from anysize.compiler.frontend.c.pointers import to_integer
from anysize.compiler.frontend.c.storage import Leaf, Pointer
from anysize.compiler.ir.build import const
from anysize.compiler.ir.nodes import Const, Expr, Print
from anysize.compiler.ir.types import F32, I8, I16, I32, I64, U64, is_float, unsigned

_CONVERSION = re.compile(
    r"%(?P<shape>[-+ #0]*\d*(?:\.\d*)?)(?:v\d+)?(?P<length>hh|hl|h|ll|l|z)?(?P<letter>[diouxXfFeEgGaAcsp%])"
)


def find(name: str) -> Handler | None:
    return _printf if name == "printf" else None


def _printf(site: Site) -> list[Expr]:
    template, arguments = _text(site, site.pointer(0)), site.arguments[:0:-1]
    parts: list[str | Expr] = []
    formats: list[str] = []
    position = 0
    for found in _CONVERSION.finditer(template):
        parts.append(template[position : found.start()])
        position = found.end()
        if found["letter"] == "%":
            parts.append("%")
        elif not arguments:
            raise site.out.refuse(f"printf has no argument for {found[0]}")
        elif found["letter"] == "s":
            parts.append(f"%{found['shape']}s" % _text(site, arguments.pop()[0]))
        else:
            for i, lane in enumerate(arguments.pop()):
                value = _printable(site, lane, found)
                length = "l" if value.type in (I64, U64) else ""
                parts += ["," if i else "", value]
                formats.append(
                    "%#lx" if found["letter"] == "p" else f"%{found['shape']}{length}{found['letter']}"
                )
    parts.append(template[position:])
    site.out.emit(Print(tuple(part for part in parts if part != ""), site.out.at, tuple(formats)))
    return [const(0, I32)]


def _printable(site: Site, lane: Leaf, found: re.Match[str]) -> Expr:
    value = to_integer(lane, site.memory.facts) if isinstance(lane, Pointer) else lane
    if found["letter"] in "fFeEgGaA":
        return value if is_float(value.type) else convert(value, F32)
    type = {"hh": I8, "h": I16}.get(found["length"], value.type)
    return convert(value, signed(type) if found["letter"] in "dic" else unsigned(type))


def _text(site: Site, pointer: Leaf) -> str:
    if isinstance(pointer, Pointer) and not pointer.scale and len(pointer.targets) == 1:
        storage = pointer.targets[0]
        if storage and storage.initial is not None and not storage.is_written:
            letters = [
                storage.initial.get(i, const(0)) for i in range(pointer.displacement, storage.type.size)
            ]
            if all(isinstance(letter, Const) for letter in letters):
                codes = bytes(int(letter.value) % 256 for letter in letters if isinstance(letter, Const))
                return codes.partition(b"\0")[0].decode(errors="replace")
    raise site.out.refuse("printf needs a string literal here", "Call printf once for each possible string.")
