"""Producers: a launch turned inside out, into a function for each array that it writes, from an index to the element.

That is possible where each item stores only at its own index, or a fixed step from it, and can do nothing else that
shows. `inlining` puts these functions in the place of loads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from anysize.compiler.analysis.findings import Findings, Site
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import (
    Access,
    Array,
    Assign,
    Body,
    Check,
    Const,
    Expr,
    Extent,
    Fence,
    Grid,
    If,
    Load,
    Loop,
    Op,
    Print,
    Program,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.simplify import drop_dead_code
from anysize.compiler.ir.types import BOOL, I64
from anysize.compiler.passes.binding import Binding


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """Its index is the grid's, and its loads give what the arrays held before the launch."""

    body: Body
    result: Var
    # Whether the launch writes all of the array; and if not, whether at least it writes the same part each time.
    is_total: bool
    has_fixed_domain: bool


@dataclass(frozen=True, slots=True, eq=False)
class Producer:
    program: Program  # for its name, arrays and options
    functions: Mapping[Array, Function]
    scalars: tuple[Var, ...]  # the launch's own, with the derived ones
    sizes: Mapping[Var, int]  # further scalars, which stand for shapes so that a new size needs no new build


def producer_of(binding: Binding, findings: Findings) -> Producer | None:
    """None if the launch cannot be one. It must have been through the pipeline, which isolates its items."""
    if binding.group or binding.program.serial or not all(map(_is_pure, walk.statements(findings.body))):
        return None
    steps = {site.stmt: _step(site, findings) for site in findings.notes.sites}
    stores: dict[Array, Shape] = {}
    for stmt, step in steps.items():
        if not isinstance(stmt, Load) and (step is None or stores.setdefault(stmt.array, step) != step):
            return None
    return _Inverter(binding, findings, steps, stores).producer() if stores else None


def shifted(index: Expr, step: int) -> Expr:
    """In a form in which equal indices are equal expressions."""
    match index:
        case Op("add", (base, Const(more))):
            return shifted(base, step + int(more))
    return build.op("add", index, build.const(step))


def own_index(rank: int, step: Shape | None = None) -> tuple[Expr, ...]:
    return tuple(shifted(Grid("index", axis), step[axis] if step else 0) for axis in range(rank))


def _is_pure(stmt: Stmt) -> bool:
    """Whether it may run any number of times, or not at all, and on any data."""
    if isinstance(stmt, Load | Store | Update):
        is_atomic = isinstance(stmt, Update) and stmt.atomic
        return stmt.array.space in ("global", "constant") and not (is_atomic or stmt.array.texture)
    return not isinstance(stmt, Check | Loop | Print | Fence)


def _step(site: Site, findings: Findings) -> Shape | None:
    """How far the access is from the item's own index, if that is a constant."""
    parts = [term.parts for term in site.index]
    is_fixed = parts == [item.term.parts for item in findings.items]
    return tuple(term.const for term in site.index) if is_fixed else None


class _Inverter:
    def __init__(
        self,
        binding: Binding,
        findings: Findings,
        steps: Mapping[Access, Shape | None],
        stores: Mapping[Array, Shape],
    ) -> None:
        self._program, self._setting, self._added = binding.program, binding.setting, binding.added
        self._steps, self._stores, self._findings = steps, stores, findings
        self._sizes = {Var(name, I64): value for name, value in binding.added.items()}
        self._values = {array: Var(f"{array.name} (stored)", array.type) for array in stores}
        self._flags = {array: Var(f"{array.name} (is stored)", BOOL) for array in stores}

    def producer(self) -> Producer:
        program = self._program
        body = walk.replace_leaves(walk.rewrite(program.body, self._without_stores), self._size)
        functions = {array: self._function(array, body) for array in self._stores}
        scalars = [var for var in program.scalars if var.name not in self._added]
        return Producer(program, functions, (*scalars, *(var for var, _ in program.derived)), self._sizes)

    def _size(self, leaf: Expr) -> Expr:
        if isinstance(leaf, Extent) and leaf.array.space == "constant":
            return leaf.array.shape[leaf.axis]
        if isinstance(leaf, Extent):
            name, shape = leaf.array.name, self._setting.shapes[leaf.array.name]
        elif isinstance(leaf, Grid) and leaf.what == "shape":
            name, shape = "(grid)", self._setting.grid
        else:
            return leaf
        self._sizes[var := Var(f"{name} length {leaf.axis}", I64)] = shape[leaf.axis]
        return var

    def _without_stores(self, stmt: Stmt) -> Sequence[Stmt]:
        """The checks go too, since all have been proven."""
        if isinstance(stmt, Check):
            return []
        if not isinstance(stmt, Load | Store | Update) or stmt.array.space == "constant":
            return [stmt]
        target = walk.target(stmt)
        if stmt not in self._steps:  # no item comes here
            return [Assign(target, build.const(0, target.type), stmt.at)] if target else []
        step = self._steps[stmt]
        index = stmt.index if step is None else own_index(len(step), step)
        made = self._load(Load(target, stmt.array, index, stmt.at), stmt) if target else []
        if not isinstance(stmt, Load):
            made.append(Assign(self._values[stmt.array], stmt.value, stmt.at))
            made.append(Assign(self._flags[stmt.array], build.TRUE, stmt.at))
        return made

    def _load(self, load: Load, original: Access) -> list[Stmt]:
        """It must see the item's own store, if one may have come before."""
        sites = [site for site in self._findings.notes.sites if site.stmt.array == load.array]
        own = next(site for site in sites if site.stmt is original)
        if not any(site.writes and (site.order < own.order or site.trips) for site in sites):
            return [load]
        stored_at = own_index(load.array.rank, self._stores[load.array])
        is_same = [build.op("eq", a, b) for a, b in zip(load.index, stored_at, strict=True) if a != b]
        is_own = build.all_of(self._flags[load.array], *is_same)
        return [If(is_own, (Assign(load.target, self._values[load.array], load.at),), (load,), load.at)]

    def _function(self, array: Array, body: Body) -> Function:
        at, step, result, flag = (
            self._program.at,
            self._stores[array],
            self._values[array],
            self._flags[array],
        )
        item = own_index(array.rank, tuple(-each for each in step))
        body = walk.replace_leaves(body, lambda leaf: item[leaf.axis] if isinstance(leaf, Grid) else leaf)
        covers = not any(step) and self._setting.grid == self._setting.shapes[array.name]
        if not covers:
            inside = [
                build.all_of(
                    build.op("ge", index, build.const(0)),
                    build.op("lt", index, self._size(Grid("shape", axis))),
                )
                for axis, index in enumerate(item)
            ]
            body = (If(build.all_of(*inside), body, (), at),)
        unset = (*self._values.values(), *self._flags.values())
        body = (*(Assign(var, build.const(0, var.type), at) for var in unset), *body)
        is_total = covers and any(name == array.name for name, _ in self._findings.stored)
        has_fixed_domain = self._is_fixed(_sliced(body, flag, self._program))
        if not is_total:
            body += (If(flag, (), (Load(result, array, own_index(array.rank), at),), at),)
        return Function(_sliced(body, result, self._program), result, is_total, has_fixed_domain)

    def _is_fixed(self, body: Body) -> bool:
        """Whether it depends on nothing but the index, the sizes and the scalars that the plan has."""
        used = {expr for expr in walk.expressions(body) if isinstance(expr, Var)}
        free = used - {*walk.assigned(body), *self._sizes}
        return not any(walk.accesses(body)) and all(var.name in self._setting.scalars for var in free)


def _sliced(body: Body, result: Var, program: Program) -> Body:
    """What is needed to give the variable its value. Each round drops the conditions of branches that are gone."""
    body, count = (*body, Print((result,), program.at)), 0
    while count != (count := sum(1 for _ in walk.statements(body))):
        body = drop_dead_code(body)
    return body[:-1]
