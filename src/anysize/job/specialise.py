"""From a front end's call to a program that means the right thing on these arrays."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache

from anysize.compiler.analysis.divergence import check_barriers
from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import Footprint
from anysize.compiler.analysis.isolation import isolate, snapshot_of, why_serial_in_c
from anysize.compiler.codegen.symbols import TILE_SCALAR
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.nodes import (
    Access,
    Check,
    Expr,
    Extent,
    Grid,
    Load,
    Program,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.simplify import simplify
from anysize.compiler.ir.types import I64, Number
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import reduce_in_blocks
from anysize.compiler.passes.reshape import unflatten_grid
from anysize.errors import refusal
from anysize.job.aliasing import resolve_aliases
from anysize.job.views import view_of


@lru_cache(maxsize=64)
def analyses_for(_key: Hashable) -> dict[Hashable, tuple[Binding, Findings]]:
    """What `Call.analyses` is for all calls with this key."""
    return {}


def specialise(
    call: Call, scalars: list[Number], group: Shape | None, device_kind: str = "cpu"
) -> tuple[Binding, Findings]:
    """`group` is given only to a kernel whose meaning depends on it."""
    analyses: dict[Hashable, tuple[Binding, Findings]] = {} if call.analyses is None else call.analyses
    # One item at a time would be thousands of times slower on a GPU, and cannot pass a barrier.
    may_serialise = device_kind in ("cpu", "python") and not group
    if (group, may_serialise) not in analyses:
        analyses[group, may_serialise] = _specialised(call, scalars, group, may_serialise)
    return analyses[group, may_serialise]


def _specialised(
    call: Call, scalars: list[Number], group: Shape | None, may_serialise: bool
) -> tuple[Binding, Findings]:
    outline = outline_of(call.program)
    known = {outline.names[k]: scalars[k] for k in outline.steering}
    views = tuple(view_of(number, array) for number, array in enumerate(call.arrays))
    binding = _with_fixed_shapes(Binding(outline.simplified, views, call.grid, group, known, {}))
    binding = _with_stated_checks(resolve_aliases(binding, call.arrays), call.stated or {})
    findings = binding.analyse()
    if not (call.stated or call.fold) and (regridded := unflatten_grid(binding, findings)):
        binding, findings = regridded, regridded.analyse()
    if not call.program.isolated:
        _refuse_overflow(findings)
        check_barriers(findings.body)
        if may_serialise and (reason := why_serial_in_c(binding.program, findings)):
            binding = replace(binding, program=replace(binding.program, serial=reason))
    elif changes := isolate(_without_results(binding.program, call), findings, may_serialise):
        binding = replace(binding, program=changes.apply(binding.program))
        for array in changes.copied:
            region = Footprint(array.name, findings, binding.setting).touch(binding.setting.whole).region
            nothing = tuple(((0, 0),) for _ in range(array.rank))
            view = replace(binding.view(array), copied=nothing if region is None else region)
            binding = binding.with_array(snapshot_of(array), view)
        findings = binding.analyse()
    if call.fold:
        binding = reduce_in_blocks(binding, *call.fold)
        findings = binding.analyse()
    return binding.without_unused_arrays(), findings


def _without_results(program: Program, call: Call) -> Program:
    """Until they are folded, the items of a block all seem to store their results to one element."""
    store = program.body[-1] if call.fold else None
    if not isinstance(store, Store):
        return program
    return replace(program, arrays=tuple(array for array in program.arrays if array != store.array))


def _with_fixed_shapes(binding: Binding) -> Binding:
    """The group's shape, and with it those of local and private arrays, are constants of the C program."""
    setting = binding.setting

    def leaf(leaf: Var | Grid | Extent) -> Number:
        if isinstance(leaf, Var):
            return setting.scalars[leaf.name]
        if isinstance(leaf, Extent):
            return setting.shapes[leaf.array.name][leaf.axis]
        return (setting.group if leaf.what == "group_shape" and setting.group else setting.grid)[leaf.axis]

    def fix_array(stmt: Access) -> tuple | None:
        if stmt.array.space not in ("local", "private"):
            return None
        shape = [int(build.evaluate(extent, leaf)) for extent in stmt.array.shape]
        if min(shape, default=0) < 0:
            raise refusal(
                stmt.at,
                f"'{stmt.array.name}' would have the shape {tuple(shape)}",
                "A size cannot be negative.",
            )
        return replace(stmt.array, shape=tuple(map(build.const, shape))), stmt.index

    def fix_leaf(expr: Expr) -> Expr:
        if isinstance(expr, Grid) and expr.what == "group_shape":
            return build.const(leaf(expr))
        if isinstance(expr, Extent) and expr.array.space != "global":
            return walk.substitute(expr.array.shape[expr.axis], fix_leaf)
        return expr

    if not binding.group and all(
        stmt.array.space == "global" for stmt in walk.accesses(binding.program.body)
    ):
        return binding
    binding = binding.with_accesses(fix_array)
    return binding.with_body(simplify(walk.replace_leaves(binding.program.body, fix_leaf)))


def _with_stated_checks(binding: Binding, stated: Mapping[str, object]) -> Binding:
    """A footprint that the user states is taken on trust for planning, and checked at every access."""

    def check(stmt: Stmt) -> list[Stmt]:
        if not (isinstance(stmt, Load | Store | Update) and stmt.array.name in stated):
            return [stmt]
        (index,), name = stmt.index, stmt.array.name
        low, high = (Var(f"{TILE_SCALAR}{name} {end}", I64) for end in ("from", "to"))
        inside = build.all_of(build.op("ge", index, low), build.op("lt", index, high))
        message = f"index {{}} of '{name}' is outside {{}}:{{}}, which access= gives for these work items"
        return [Check(inside, IndexError, message, (index, low, high), stmt.at), stmt]

    return binding.with_body(walk.rewrite(binding.program.body, check)) if stated else binding


def _refuse_overflow(findings: Findings) -> None:
    for site in findings.notes.sites:
        for term in site.index:
            if at := term.overflow:
                raise refusal(
                    at,
                    f"at this size a signed integer overflows here, on its way to an index of '{site.stmt.array.name}'",
                    "Compute the index as long or size_t.",
                )
