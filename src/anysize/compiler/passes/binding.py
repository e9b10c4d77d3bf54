"""A program tied to the arrays and sizes of one launch, which the passes here rewrite together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from anysize.compiler.analysis.findings import Findings, Setting
from anysize.compiler.analysis.flow import analyse
from anysize.compiler.analysis.footprint import Region
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Body,
    Expr,
    Extent,
    Load,
    Program,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.stages import checkpoint
from anysize.compiler.ir.types import I64, Number
from anysize.plan.windows import memory_order, packed_strides


@dataclass(frozen=True, slots=True)
class View:
    argument: int
    shape: Shape
    strides: Shape  # in bytes
    itemsize: int
    offset: int = 0  # in bytes, from the argument's first element
    reshaped: bool = False  # if unset, this is the argument as it is
    # Set for a snapshot: the part that is copied before the launch begins.
    copied: Region | None = None
    # Set for a reshaped view of a snapshot, rather than of the argument.
    snapshot: "View | None" = None
    # Set for a flat array seen in rows, of which the last is short: its real length.
    short_length: int = 0

    @property
    def snapshot_strides(self) -> Shape:
        return packed_strides(self.shape, memory_order(self.shape, self.strides), self.itemsize)


@dataclass(frozen=True, slots=True)
class Binding:
    program: Program
    views: tuple[View, ...]  # one for each of the program's arrays
    grid: Shape
    group: Shape | None  # set only if the kernel's meaning depends on it
    known: Mapping[str, Number]  # the scalars that the plan depends on
    added: Mapping[str, int]  # scalars that a pass brought in, which the caller knows nothing of

    @property
    def setting(self) -> Setting:
        shapes = {array.name: view.shape for array, view in zip(self.program.arrays, self.views, strict=True)}
        return Setting(self.grid, shapes, {**self.known, **self.added}, self.group)

    def analyse(self, box: Box | None = None) -> Findings:
        setting = self.setting
        findings = analyse(self.program, setting, box or setting.whole)
        checkpoint("analyse_interior" if box else "analyse", replace(self.program, body=findings.body))
        return findings

    def after(self, stage: str, result: "Binding") -> "Binding":
        """The result of a pass over this binding, which is dumped and verified if the pass changed it."""
        if result.program is not self.program:
            checkpoint(stage, result.program)
        return result

    def view(self, array: Array) -> View:
        return self.views[self.program.arrays.index(array)]

    def with_body(self, body: Body) -> "Binding":
        return replace(self, program=replace(self.program, body=body))

    def with_array(self, array: Array, view: View) -> "Binding":
        program = replace(self.program, arrays=(*self.program.arrays, array))
        return replace(self, program=program, views=(*self.views, view))

    def with_scalar(self, name: str, value: int) -> tuple["Binding", Var]:
        """A size as a parameter rather than a constant, so that another size needs no other program."""
        var = Var(name, I64)
        program = replace(self.program, scalars=(*self.program.scalars, var))
        return replace(self, program=program, added={**self.added, name: value}), var

    def with_accesses(self, change: Callable[[Access], tuple[Array, tuple[Expr, ...]] | None]) -> "Binding":
        """Send each access for which `change` gives an array and an index there instead."""

        def rewrite(stmt: Stmt) -> list[Stmt]:
            if isinstance(stmt, Load | Store | Update) and (moved := change(stmt)):
                return [replace(stmt, array=moved[0], index=moved[1])]
            return [stmt]

        return self.with_body(walk.rewrite(self.program.body, rewrite))

    def without_unused_arrays(self) -> "Binding":
        body = self.program.body
        used = {stmt.array for stmt in walk.accesses(body)}
        used |= {expr.array for expr in walk.expressions(body) if isinstance(expr, Extent)}
        kept = [(a, view) for a, view in zip(self.program.arrays, self.views, strict=True) if a in used]
        program = replace(self.program, arrays=tuple(array for array, _ in kept))
        return replace(self, program=program, views=tuple(view for _, view in kept))
