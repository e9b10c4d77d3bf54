"""The pass pipeline: from a front end's program to one that means the right thing on a launch's arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from anysize.compiler.analysis.divergence import check_barriers
from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import Footprint
from anysize.compiler.analysis.isolation import Isolation, isolate, snapshot_of, why_serial_in_c
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.nodes import (
    TILE_SCALAR,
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
from anysize.compiler.passes.aliasing import Memory, resolve_aliases
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.item_names import without_costly_names
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import reduce_in_blocks, result_stores
from anysize.compiler.passes.reshape import unflatten_grid
from anysize.errors import refusal


def run_passes(
    call: Call,
    scalars: Sequence[Number],
    arguments: Sequence[Memory],
    group: Shape | None,
    may_serialise: bool,
) -> tuple[Binding, Findings]:
    """The program to run, and its analysis. `group` is given only to a kernel whose meaning depends on it."""
    outline = outline_of(call.program)  # the passes that need no sizes, which run once for each program
    known = {outline.names[k]: scalars[k] for k in outline.steering}
    binding = Binding(outline.simplified, tuple(each.view for each in arguments), call.grid, group, known, {})
    binding = binding.after("fix_shapes", _with_fixed_shapes(binding))
    if call.is_lowered:  # it has been through the rest
        return binding.without_unused_arrays(), binding.analyse()
    binding = binding.after("unname_items", without_costly_names(binding))
    # Before any analysis, which takes arrays of different names to lie apart.
    resolved = resolve_aliases(binding, arguments)
    if resolved.program is not binding.program:  # more loops now read what they store, and must be unrolled
        resolved = resolved.with_body(simplify(resolved.program.body))
    binding = binding.after("resolve_aliases", resolved)
    binding = binding.after("check_stated", _with_stated_checks(binding, call.stated or {}))
    findings = binding.analyse()
    if not (call.stated or call.fold) and (regridded := unflatten_grid(binding, findings)):
        binding = binding.after("unflatten_grid", regridded)
        findings = binding.analyse()
    if not call.program.isolated:
        binding = binding.after("serialise", _checked_as_c(binding, findings, may_serialise))
    elif changes := isolate(_without_results(binding.program, call), findings, may_serialise):
        binding = binding.after("isolate", _with_snapshots(binding, findings, changes))
        findings = binding.analyse()
    # Last, since isolation must tell apart the items that a block joins.
    if call.fold:
        binding = binding.after("reduce_in_blocks", reduce_in_blocks(binding, call.fold))
        findings = binding.analyse()
    return binding.without_unused_arrays(), findings


def _checked_as_c(binding: Binding, findings: Findings, may_serialise: bool) -> Binding:
    """Refuse what C leaves undefined, and run items in turn where their writes conflict."""
    _refuse_overflow(findings)
    check_barriers(findings.body)
    reason = may_serialise and why_serial_in_c(binding.program, findings)
    return replace(binding, program=replace(binding.program, serial=reason)) if reason else binding


def _with_snapshots(binding: Binding, findings: Findings, changes: Isolation) -> Binding:
    """Each snapshot holds only what the launch may touch of its array."""
    binding = replace(binding, program=changes.apply(binding.program))
    for array in changes.copied:
        region = Footprint(array.name, findings, binding.setting).touch(binding.setting.whole).region
        nothing = tuple(((0, 0),) for _ in range(array.rank))
        view = replace(binding.view(array), copied=nothing if region is None else region)
        binding = binding.with_array(snapshot_of(array), view)
    return binding


def _without_results(program: Program, call: Call) -> Program:
    """Until they are folded, the items of a block all seem to store their results to one element."""
    if not call.fold:
        return program
    partials = {store.array for store in result_stores(program, call.fold)}
    return replace(program, arrays=tuple(array for array in program.arrays if array not in partials))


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
