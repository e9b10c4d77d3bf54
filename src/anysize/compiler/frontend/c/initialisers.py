"""Brace initialisers: C's rules for which part of an object each item sets."""

from __future__ import annotations

from dataclasses import dataclass

from anysize.compiler.frontend.c import syntax
from anysize.compiler.frontend.c.ctype import ArrayOf, CType, Numeric, Record
from anysize.errors import Location, refusal


@dataclass(slots=True)
class Item:
    designators: list[str | int]  # `.a[2] =` is ["a", 2]
    value: syntax.Expression | list[Item]
    at: Location


@dataclass(slots=True)
class _Level:
    """An aggregate that is being filled, and which of its parts comes next."""

    type: CType
    offset: int
    position: int = 0

    def is_full(self) -> bool:
        match self.type:
            case ArrayOf(_, count) | Numeric(_, count):
                return self.position >= count
            case Record():
                return self.position >= len(self.type.fields)
        return self.position >= 1

    def part(self) -> tuple[CType, int]:
        match self.type:
            case ArrayOf(element):
                return element, self.offset + self.position * element.size
            case Numeric(dtype):
                return Numeric(dtype), self.offset + self.position * dtype.itemsize
            case Record():
                member = self.type.fields[self.position]
                return member.type, self.offset + member.offset
        return self.type, self.offset

    def advance(self, parts: int = 1) -> None:
        if isinstance(self.type, Record) and self.type.is_union:
            self.position = len(self.type.fields)
        else:
            self.position += parts


def lay_out(type: CType, items: list[Item], offset: int = 0) -> list[tuple[int, syntax.Expression]]:
    """Each value, converted, with the offset that it goes to."""
    entries: list[tuple[int, syntax.Expression]] = []
    levels = [_Level(type, offset)]
    for item in items:
        if item.designators:
            del levels[1:]
            _designate(levels, item)
        while len(levels) > 1 and levels[-1].is_full():
            levels.pop()
            levels[-1].advance()
        if not levels[-1].is_full():  # compilers drop excess items, with a warning
            entries += _place(levels, item.value)
    return entries


def _place(
    levels: list[_Level], value: syntax.Expression | list[Item]
) -> list[tuple[int, syntax.Expression]]:
    level = levels[-1]
    part, offset = level.part()
    if isinstance(value, list):
        level.advance()
        return lay_out(part, value, offset)
    if isinstance(level.type, Numeric) and isinstance(value.type, Numeric):
        level.advance(value.type.lanes)  # (float4)(v.xy, 0, 1)
        return [(offset, _converted(value, Numeric(level.type.dtype, value.type.lanes)))]
    if isinstance(value, syntax.Text) and isinstance(part, Numeric):  # char name[] = {"text"}
        level.advance(value.type.size)
        return [(offset, value)]
    if _takes_whole(part, value):
        level.advance()
        return [(offset, _converted(value, part))]
    levels.append(_Level(part, offset))  # the inner braces were left out
    if levels[-1].is_full():
        raise refusal(value.at, "this initialises an empty struct or array", "Remove the empty member.")
    return _place(levels, value)


def _takes_whole(part: CType, value: syntax.Expression) -> bool:
    match part:
        case ArrayOf(element):
            return isinstance(value, syntax.Text) and isinstance(element, Numeric)
        case Record():
            return value.type is part
        case Numeric(_, lanes):
            return lanes == 1 or value.type == part
    return True


def _converted(value: syntax.Expression, type: CType) -> syntax.Expression:
    return value if value.type == type or isinstance(type, ArrayOf) else syntax.Cast(type, value.at, value)


def _designate(levels: list[_Level], item: Item) -> None:
    for depth, designator in enumerate(item.designators):
        if depth:
            levels.append(_Level(*levels[-1].part()))
        if isinstance(designator, str):
            _enter_member(levels, designator)
        elif isinstance(levels[-1].type, ArrayOf):
            levels[-1].position = designator
        else:
            raise refusal(item.at, "a range of indices in an initialiser is not OpenCL C", "List each value.")


def _enter_member(levels: list[_Level], name: str) -> None:
    level = levels[-1]
    assert isinstance(level.type, Record)
    for position, member in enumerate(level.type.fields):
        is_inside = not member.name and isinstance(member.type, Record) and member.type.find(name)
        if member.name == name or is_inside:
            level.position = position
            if is_inside:
                levels.append(_Level(*level.part()))
                _enter_member(levels, name)
            return
