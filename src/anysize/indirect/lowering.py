"""Lowered calls: those whose program has its final meaning, so that it can be rewritten and run as it stands.

The compiler has merged their arrays that overlap, sent reads to snapshots, and made colliding updates atomic. Each
snapshot is an array of the call, and is taken once for all the launches that the call becomes.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.findings import Findings, Site
from anysize.compiler.analysis.inspection import inputs, loads_by_value
from anysize.compiler.analysis.terms import Atom
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Box, Call, Shape
from anysize.compiler.ir.nodes import Access, Array, Block, Body, Exit, Expr, Grid, Load, Program, Stmt, Var
from anysize.compiler.ir.types import Number, Type
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.outline import outline_of
from anysize.job.cache import job_key
from anysize.job.specialise import analyses_for, specialise
from anysize.job.views import realise
from anysize.runtime.allocator import working_memory
from anysize.runtime.devices import Device

# How the name of a prefetch's log starts. Each of its elements is written once, by one statement.
LOG = "log of "


@dataclass(frozen=True)
class Kernel:
    """A call as the compiler sees it. `findings` are about the very statements of `program`."""

    call: Call
    binding: Binding
    findings: Findings
    arrays: Mapping[Array, Any]
    scalars: Mapping[Var, Number]

    @property
    def program(self) -> Program:
        return self.binding.program

    @cached_property
    def written(self) -> set[Array]:
        return {stmt.array for stmt in walk.accesses(self.program.body) if not isinstance(stmt, Load)}

    @cached_property
    def loads(self) -> dict[Atom, Site]:
        return loads_by_value(self.findings)

    def sites(self, array: Array) -> list[Site]:
        return [site for site in self.findings.notes.sites if site.stmt.array == array]

    def indirect_axes(self, array: Array) -> list[int]:
        """Those along which an index comes from data, or from anything else that the analysis cannot follow."""
        return [
            axis
            for axis in range(array.rank)
            if any(
                atom.op == "unknown"
                for site in self.sites(array)
                for atom in inputs([site.index[axis]], site.facts, self.loads)
            )
        ]

    def is_walked(self, array: Array) -> bool:
        """Whether each access moves along it trip by trip, from a place that a load gave before the loop."""

        def walks(site: Site) -> bool:
            atoms = inputs(site.index, Facts(), {})
            varying = (self.loads[atom].trips for atom in atoms if atom in self.loads)
            return (
                bool(site.trips)
                and site.trips[-1] in atoms
                and not any(site.trips[-1] in each for each in varying)
            )

        return array.name.startswith(LOG) or all(map(walks, self.sites(array)))

    @property
    def item(self) -> tuple[Expr, ...]:
        """The work item's place in a working array of the grid's shape."""
        return tuple(Grid("index", axis) for axis in range(len(self.binding.grid)))

    def with_body(
        self,
        body: Body,
        arrays: Mapping[Array, Any] | None = None,
        scalars: Mapping[Var, Number] | None = None,
    ) -> Call:
        """The lowered call that runs `body` instead, with more arrays and scalars."""
        arrays, scalars = {**self.arrays, **(arrays or {})}, {**self.scalars, **(scalars or {})}
        grid = self.binding.grid
        groups = (self.binding.group,) if self.binding.group else self.call.groups * (grid == self.call.grid)
        return lowered_call(replace(self.program, body=body), grid, arrays, scalars, groups)


def lowered_call(
    program: Program,
    grid: Shape,
    arrays: Mapping[Array, Any],
    scalars: Mapping[Var, Number],
    groups: tuple[Shape, ...] = (),
) -> Call:
    program = replace(program, rank=len(grid), arrays=tuple(arrays), scalars=tuple(scalars), derived=())
    program = _same_programs(walk.fingerprint(program)).setdefault(None, program)
    return Call(program, grid, list(arrays.values()), list(scalars.values()), groups, is_lowered=True)


@lru_cache(maxsize=256)
def _same_programs(_fingerprint: Hashable) -> dict[None, Program]:
    """Jobs are kept by their program's identity, so equal programs must be one."""
    return {}


def key_of(call: Call, device: Device) -> Hashable:
    """All that a plan depends on, apart from the data."""
    outline = outline_of(call.program)
    return job_key(call, outline, outline.all_scalars(call), device), device._budget.limits


def analysed(call: Call, device: Device, group: Shape | None) -> Kernel:
    """It takes the snapshots of a call that is not lowered. `group` counts only if the kernel depends on it."""
    outline = outline_of(call.program)
    values = outline.all_scalars(call)
    call = replace(call, analyses=analyses_for(key_of(call, device)))
    binding, findings = specialise(call, values, group if outline.group_user else None, device.kind)
    program, by_name = binding.program, dict(zip(outline.names, values, strict=True)) | dict(binding.added)
    arrays = {
        array: realise(view, call.arrays, {})
        for array, view in zip(program.arrays, binding.views, strict=True)
    }
    scalars = {var: by_name[var.name] for var in (*program.scalars, *(var for var, _ in program.derived))}
    return Kernel(call, binding, findings, arrays, scalars)


def lower(kernel: Kernel) -> Call:
    kernel = _with_reads_apart(kernel)
    binding = kernel.binding
    if not binding.group or binding.setting.units == tuple(
        n / g for n, g in zip(binding.grid, binding.group, strict=True)
    ):
        return kernel.with_body(kernel.program.body)
    # The items that round the grid up to whole groups run too, and need their places in working arrays.
    lengths = [Var(f"grid length {axis}", Grid("shape", axis).type) for axis in range(len(binding.grid))]
    body = walk.replace_leaves(
        kernel.program.body,
        lambda leaf: lengths[leaf.axis] if isinstance(leaf, Grid) and leaf.what == "shape" else leaf,
    )
    padded = tuple(n * g for n, g in zip(binding.setting.units, binding.group, strict=True))
    return replace(kernel.with_body(body, {}, dict(zip(lengths, binding.grid, strict=True))), grid=padded)


def confined(call: Call, box: Box, group: Shape | None) -> Call:
    """One box of a lowered call's units as a grid of its own, so that working arrays need no more than that."""
    sides, scalars = group or (1,) * len(box), dict(zip(call.program.scalars, call.scalars, strict=True))

    def in_whole_grid(leaf: Expr) -> Expr:
        if not isinstance(leaf, Grid) or leaf.what in ("local_index", "group_shape"):
            return leaf
        var, start = Var(f"{leaf.what} {leaf.axis} in the whole grid", leaf.type), box[leaf.axis][0]
        scalars[var] = {
            "shape": call.grid[leaf.axis],
            "group_index": start,
            "index": start * sides[leaf.axis],
        }[leaf.what]
        return var if leaf.what == "shape" else build.op("add", leaf, var)

    program = replace(call.program, body=walk.replace_leaves(call.program.body, in_whole_grid))
    grid = tuple((high - low) * side for (low, high), side in zip(box, sides, strict=True))
    return lowered_call(
        program, grid, dict(zip(program.arrays, call.arrays, strict=True)), scalars, call.groups
    )


def _with_reads_apart(kernel: Kernel) -> Kernel:
    """In `p[p[i]]`, the inner load gets an array of its own: it needs a tile's part, and the outer one needs all."""
    arrays, moved = dict(kernel.arrays), dict[Access, Array]()
    for array in kernel.program.arrays:
        depths: dict[int, Array] = {}
        for site in kernel.sites(array) if array not in kernel.written else ():
            depth = _depth(site, kernel.loads)
            twin = replace(array, name=f"{array.name} (load {len(depths) + 1})") if depths else array
            moved[site.stmt] = depths.setdefault(depth, twin)
            arrays[moved[site.stmt]] = arrays[array]
    binding = kernel.binding.with_accesses(lambda stmt: (moved[stmt], stmt.index) if stmt in moved else None)
    return replace(kernel, binding=binding, arrays=arrays)


def _depth(site: Site, loads: Mapping[Atom, Site]) -> int:
    """The count of different arrays and lengths of chain that lead to an index: 0 for one that needs no load."""
    found = [loads[atom] for atom in inputs(site.index, site.facts, loads) if atom in loads]
    return len({each.stmt.array for each in found}) + sum(
        each.stmt.array == site.stmt.array for each in found
    )


def working_array(shape: Shape, type: Type) -> np.ndarray:
    """Zeros, in memory or in a scratch file."""
    return np.ndarray(shape, type, working_memory(math.prod(shape) * type.itemsize, zeroed=True))


def within(index: Expr, low: Expr, high: Expr) -> Expr:
    """`low <= index < high`."""
    return build.all_of(build.op("ge", index, low), build.op("lt", index, high))


def exits_from(stmt: Stmt) -> set[str]:
    """The labels of the blocks around the statement that it may leave."""
    inner = list(walk.statements((stmt,)))
    labels = {each.label for each in inner if isinstance(each, Exit)}
    return labels - {each.label for each in inner if isinstance(each, Block)}
