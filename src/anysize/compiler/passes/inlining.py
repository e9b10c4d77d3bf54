"""Inlining: several launches become one kernel, in which a load of what an earlier one wrote computes that element.

So the arrays between them are never stored. An element that is read at its own index is computed once. A stencil
computes each of its neighbours again, and the items of a GPU's patch share most of that work. Every operation is the
one that its launch would have made, so no bit changes.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Exit,
    Expr,
    Extent,
    For,
    Grid,
    If,
    Load,
    Program,
    Stmt,
    Store,
    Var,
)
from anysize.compiler.ir.stages import checkpoint
from anysize.compiler.ir.types import I64
from anysize.compiler.passes.producers import Function, Producer, own_index, shifted

_TRIPS = 16  # that a loop is taken to make, since a short one has been unrolled

Index: TypeAlias = tuple[Expr, ...]
# The elements that have been computed on the way here: by the part that wrote them, the array and the index.
_Known: TypeAlias = dict[tuple[int, int, Index], Var]


class Part(NamedTuple):
    """One of the launches."""

    producer: Producer
    arrays: tuple[int | None, ...]  # the number that all the parts have for each of its arrays, if it uses it


@dataclass(frozen=True, slots=True, eq=False)
class Inlined:
    """Its scalars are each part's own, followed by that part's sizes."""

    program: Program
    grid: Shape
    # For each of the program's arrays: its number, and whether it is a second array, for the new contents of one
    # whose old contents other items read.
    arrays: tuple[tuple[int, bool], ...]
    sizes: tuple[tuple[int, ...], ...]
    repeated_axes: frozenset[int]  # along which an item computes the elements of others too


class _TooLong(Exception):
    pass


class _Instance:
    """A part's function at one index, with variables and labels of its own."""

    def __init__(self, part: int, function: Function, index: Index, serial: int) -> None:
        self.part, self._index, self._serial = part, index, serial
        self._own = set(walk.assigned(function.body))

    def renamed(self, stmt: Stmt) -> Stmt:
        """But for the bodies inside it."""
        stmt = walk.with_leaves(stmt, self._leaf)
        if isinstance(stmt, Block | Exit):
            return replace(stmt, label=f"{self._serial}: {stmt.label}")
        return walk.with_target(stmt, _local(self._serial, var)) if (var := walk.target(stmt)) else stmt

    def _leaf(self, leaf: Expr) -> Expr:
        if isinstance(leaf, Var):
            return _local(self._serial, leaf) if leaf in self._own else _scalar(self.part, leaf)
        return self._index[leaf.axis] if isinstance(leaf, Grid) else leaf


def _local(serial: int, var: Var) -> Var:
    return Var(f"{serial}: {var.name}", var.type)


def _scalar(part: int, var: Var) -> Var:
    return Var(f"{var.name} of part {part}", var.type)


def inline(
    parts: Sequence[Part], shapes: Sequence[Shape], outputs: Sequence[int], most_statements: int
) -> Inlined | None:
    """A kernel that writes all of each output, as the parts would leave it. None if there can be none so short."""
    options = {(part.producer.program.fastmath, part.producer.program.isolated) for part in parts}
    if len(options) > 1 or len({len(shapes[k]) for k in outputs}) != 1:
        return None
    try:
        return _Inliner(parts, shapes, most_statements).kernel(outputs)
    except _TooLong:
        return None


class _Inliner:
    def __init__(self, parts: Sequence[Part], shapes: Sequence[Shape], most_statements: int) -> None:
        self._parts, self._shapes, self._room = parts, shapes, most_statements
        self._numbers = [dict(zip(part.producer.program.arrays, part.arrays, strict=True)) for part in parts]
        self._functions = [
            {numbers[array]: function for array, function in part.producer.functions.items()}
            for part, numbers in zip(parts, self._numbers, strict=True)
        ]
        self._arrays: dict[tuple[int, bool], Array] = {}
        self._read_elsewhere: set[int] = set()  # than at the item's own index
        self._axes: set[int] = set()
        self._indices: set[str] = set()  # the variables that hold one, each of which is assigned once
        self._serials, self._weight = itertools.count(), 1
        self._last = parts[-1].producer.program

    def kernel(self, outputs: Sequence[int]) -> Inlined:
        grid = tuple(map(max, zip(*(self._shapes[k] for k in outputs), strict=True)))
        body, sizes = self._body(outputs, grid), [part.producer.sizes for part in self._parts]
        scalars = [
            _scalar(number, var)
            for number, (producer, _) in enumerate(self._parts)
            for var in (*producer.scalars, *producer.sizes)
        ]
        name, arrays = (
            "+".join(part.producer.program.name for part in self._parts),
            tuple(self._arrays.values()),
        )
        program = replace(
            self._last,
            name=name,
            rank=len(grid),
            arrays=arrays,
            scalars=tuple(scalars),
            derived=(),
            body=body,
        )
        values = tuple(tuple(each.values()) for each in sizes)
        return Inlined(
            checkpoint("inline", program), grid, tuple(self._arrays), values, frozenset(self._axes)
        )

    def _body(self, outputs: Sequence[int], grid: Shape) -> Body:
        """All the stores come last, so that an item may read its own element of an output."""
        index, at, known = own_index(len(grid)), self._last.at, _Known()
        loads = {k: Load(Var(f"output {k}", self._like(k).type), self._like(k), index, at) for k in outputs}
        codes = {
            k: self._element(len(self._parts), k, load, known if self._shapes[k] == grid else {})
            for k, load in loads.items()
        }
        computing, storing = list[Stmt](), list[Stmt]()
        for k, load in loads.items():
            target = self._array(k, k in self._read_elsewhere)
            shorter = [axis for axis, n in enumerate(grid) if self._shapes[k][axis] < n]
            inside = build.all_of(*(build.op("lt", index[axis], Extent(target, axis)) for axis in shorter))
            computing += [If(inside, tuple(codes[k]), (), at)] if shorter else codes[k]
            storing.append(If(inside, (Store(target, index, load.target, at),), (), at))
        return (*computing, *storing)

    def _like(self, k: int) -> Array:
        return next(array for numbers in self._numbers for array, own in numbers.items() if own == k)

    def _array(self, k: int, is_new: bool) -> Array:
        like = self._like(k)
        name = f"{like.name.partition(' (')[0]} ({k}{', new' * is_new})"
        return self._arrays.setdefault((k, is_new), replace(like, name=name))

    def _element(self, before: int, k: int, load: Load, known: _Known) -> list[Stmt]:
        """Code that gives the load's target what it would load before that part."""
        writer = next((part for part in reversed(range(before)) if k in self._functions[part]), -1)
        code, index = self._steady(load)
        if (key := (writer, k, index)) not in known:
            if writer >= 0:
                function, serial = self._functions[writer][k], next(self._serials)
                code += self._copy(function.body, _Instance(writer, function, index, serial), known)
                known[key] = _local(serial, function.result)
                self._axes.update(
                    axis for axis, own in enumerate(own_index(len(index))) if index[axis] != own
                )
            else:
                known[key] = Var(f"loaded {next(self._serials)}", load.target.type)
                code.append(Load(known[key], self._array(k, False), index, load.at))
                self._read_elsewhere |= {k} if index != own_index(len(index)) else set()
        return [*code, Assign(load.target, known[key], load.at)]

    def _steady(self, load: Load) -> tuple[list[Stmt], Index]:
        """The load's index in terms of what no later statement assigns, and the code for that."""
        code, index = list[Stmt](), list[Expr]()
        for expr in load.index:
            if not walk.variables(expr) <= self._indices:
                code.append(Assign(var := Var(f"index {next(self._serials)}", I64), expr, load.at))
                self._indices.add(var.name)
                expr = var
            index.append(shifted(expr, 0))
        return code, tuple(index)

    def _copy(self, body: Body, instance: _Instance, known: _Known) -> list[Stmt]:
        code = list[Stmt]()
        for stmt in map(instance.renamed, body):
            self._room -= self._weight
            if self._room < 0:
                raise _TooLong
            if not isinstance(stmt, Load):
                code.append(self._with_inner_bodies(stmt, instance, known))
            elif (k := self._numbers[instance.part].get(stmt.array)) is not None:
                code += self._element(instance.part, k, stmt, known)
            else:  # a constant table
                code.append(
                    replace(stmt, array=replace(stmt.array, name=f"{stmt.array.name} {instance.part}"))
                )
        return code

    def _with_inner_bodies(self, stmt: Stmt, instance: _Instance, known: _Known) -> Stmt:
        """What they compute is not known after them."""
        outer = self._weight
        self._weight *= _TRIPS if isinstance(stmt, For) else 1
        stmt = walk.with_bodies(stmt, lambda body: tuple(self._copy(body, instance, dict(known))))
        self._weight = outer
        return stmt
