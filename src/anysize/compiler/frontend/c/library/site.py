"""A call site of a built-in function, as its handler sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anysize.compiler.frontend.c import syntax
from anysize.compiler.frontend.c.ctype import CType, Numeric, PointerTo, Slot
from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.memory import Memory, Place
from anysize.compiler.frontend.c.storage import Leaf, Pointer, Value
from anysize.compiler.ir.nodes import Expr
from anysize.compiler.ir.types import Type


@dataclass(frozen=True, slots=True)
class Site:
    memory: Memory
    node: syntax.Call
    arguments: list[Value]

    @property
    def out(self) -> Emitter:
        return self.memory.out

    @property
    def result(self) -> Numeric:
        assert isinstance(self.node.type, Numeric), self.node.name
        return self.node.type

    def lanes(self, position: int) -> list[Expr]:
        return _numbers(self.arguments[position])

    def held(self, position: int) -> list[Expr]:
        """The lanes of an argument that will be used more than once."""
        return [self.out.hold(lane) for lane in self.lanes(position)]

    def number(self, position: int) -> Expr:
        (only,) = self.lanes(position)
        return only

    def pointer(self, position: int) -> Pointer:
        (only,) = self.arguments[position]
        assert isinstance(only, Pointer), self.node.name
        return only

    def pointee(self, position: int) -> CType:
        type = self.node.arguments[position].type
        assert isinstance(type, PointerTo), self.node.name
        return type.target

    def scalar_pointee(self, position: int) -> Type:
        type = self.pointee(position)
        if not isinstance(type, Numeric):
            raise self.out.refuse(f"{self.node.name}() of a {type.name} is not supported", "Use vload_half.")
        return type.dtype

    def load(self, pointer: Pointer, type: Type, count: int) -> list[Expr]:
        return _numbers(self.memory.read(_run(pointer, type, count)))

    def store(self, pointer: Pointer, lanes: Sequence[Expr]) -> None:
        self.memory.write(_run(pointer, lanes[0].type, len(lanes)), tuple(lanes))


Handler: TypeAlias = Callable[[Site], Sequence[Leaf]]


def _run(pointer: Pointer, type: Type, count: int) -> Place:
    return Place(pointer, [Slot(i * type.itemsize, type) for i in range(count)])


def _numbers(value: Value) -> list[Expr]:
    found = [leaf for leaf in value if not isinstance(leaf, Pointer)]
    assert len(found) == len(value), value
    return found
