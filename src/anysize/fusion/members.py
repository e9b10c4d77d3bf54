"""One launch, rewritten to work on the block's roots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import Footprint
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.ir.nodes import Access, Array, Expr, Print, Update
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.copying import copy_program
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.producers import Producer, producer_of
from anysize.fusion.roots import Embedding, Root, Use
from anysize.job.cache import job_key
from anysize.job.prepare import candidate_groups, first_legal_job
from anysize.job.specialise import specialise
from anysize.job.views import view_of
from anysize.launch.deferral import Recorded
from anysize.runtime.devices import Device


@dataclass(frozen=True, eq=False)
class Member:
    """It holds no array, so it serves every launch like the one that it was made from."""

    call: Call  # without its arrays
    binding: Binding
    findings: Findings
    fixed: Shape | None
    # For each of the binding's arrays that is touched: the argument whose root it is, and whether a snapshot.
    sources: tuple[tuple[int, bool] | None, ...]
    footprints: tuple[Footprint, ...]
    # Whether an item that runs twice, in two tiles, does the same both times, and nothing that can be seen.
    may_repeat: bool
    # For each argument whose root must first be copied to a snapshot: the launch that does that.
    snapshots: dict[int, Member]

    @cached_property
    def producer(self) -> Producer | None:
        return producer_of(self.binding, self.findings) if self.may_repeat and not self.fixed else None


_MOST_MEMBERS = 512
_members: dict[tuple, Member | None] = {}


def member_for(launch: Recorded, uses: tuple[Use, ...], roots: list[Root]) -> Member | None:
    """None for a launch that has no place in a fused job."""
    call, scalars, device, *_ = launch
    if device.kind == "python":
        return None
    numbers = [use.root for use in uses]
    places = [(numbers.index(use.root), use.embedding, view_of(0, roots[use.root].array)) for use in uses]
    key = (job_key(replace(call, allocations={}), outline_of(call.program), scalars, device), *places)
    if key not in _members:
        if len(_members) >= _MOST_MEMBERS:
            _members.clear()
        _members[key] = _new_member(call, scalars, uses, roots, device)
    return _members.get(key)


def _new_member(
    call: Call, scalars: Sequence[Number], uses: tuple[Use, ...], roots: list[Root], device: Device
) -> Member | None:
    groups = candidate_groups(call)
    fixed = (
        first_legal_job(call, scalars, device, device._budget.limits, None).fixed if groups[1:] else groups[0]
    )
    group = fixed if outline_of(call.program).group_user else None
    binding, findings = specialise(call, scalars, group, device.kind)
    if call.stated or call.boxes or binding.program.serial or any(view.reshaped for view in binding.views):
        return None
    binding, sources = _on_roots(binding, uses, roots)
    findings = binding.analyse()
    copied = [source[0] for source in sources if source and source[1]]
    if not all(0 < len(roots[uses[k].root].array.shape) <= MAX_RANK for k in copied):
        return None
    snapshots = {
        k: _copier(roots[uses[k].root], binding.program.arrays[sources.index((k, True))]) for k in copied
    }
    return _member(call, binding, findings, fixed, sources, snapshots)


def _member(
    call: Call,
    binding: Binding,
    findings: Findings,
    fixed: Shape | None,
    sources: tuple[tuple[int, bool] | None, ...],
    snapshots: dict[int, Member],
) -> Member:
    footprints = tuple(Footprint(array.name, findings, binding.setting) for array in binding.program.arrays)
    touched = tuple(
        source if footprint.sites else None for source, footprint in zip(sources, footprints, strict=True)
    )
    bare = replace(call, arrays=(), allocations={}, is_current=None, captured=None)
    return Member(
        bare, binding, findings, fixed, touched, footprints, _may_repeat(binding, findings), snapshots
    )


def _on_roots(
    binding: Binding, uses: tuple[Use, ...], roots: list[Root]
) -> tuple[Binding, tuple[tuple[int, bool] | None, ...]]:
    """An argument stays only for its shape. Its accesses go to an array that stands for its root."""
    stand_ins: dict[tuple[int, bool], tuple[Array, int]] = {}
    moves: dict[Array, tuple[Array, list[tuple[Expr, Shape]] | None]] = {}
    for array, view in zip(binding.program.arrays, binding.views, strict=True):
        root, embedding = uses[view.argument]
        which = root, view.copied is not None
        if which not in stand_ins:
            whole = view_of(view.argument, roots[root].array)
            stand_ins[which] = Array(f"{array.name} (whole)", array.type, len(whole.shape)), view.argument
            binding = binding.with_array(stand_ins[which][0], whole)
        binding, axes = _with_starts(binding, array, embedding)
        moves[array] = stand_ins[which][0], axes

    def move(stmt: Access) -> tuple[Array, tuple[Expr, ...]] | None:
        if stmt.array not in moves:
            return None
        whole, axes = moves[stmt.array]
        return whole, stmt.index if axes is None else tuple(_linear(*axis, stmt.index) for axis in axes)

    binding = binding.with_accesses(move).without_unused_arrays()
    sources = {array: (argument, which[1]) for which, (array, argument) in stand_ins.items()}
    return binding, tuple(sources.get(array) for array in binding.program.arrays)


def _with_starts(
    binding: Binding, array: Array, embedding: Embedding | None
) -> tuple[Binding, list[tuple[Expr, Shape]] | None]:
    if embedding is None:
        return binding, None
    axes: list[tuple[Expr, Shape]] = []
    for axis, (start, steps) in enumerate(embedding):
        binding, var = binding.with_scalar(f"{array.name} start {axis}", start)
        axes.append((var, steps))
    return binding, axes


def _linear(start: Expr, steps: Shape, index: tuple[Expr, ...]) -> Expr:
    for step, place in zip(steps, index, strict=True):
        if step:
            start = build.op("add", start, build.op("mul", place, build.const(step)))
    return start


def _copier(root: Root, like: Array) -> Member:
    """Its first argument is the root, and it writes that argument's snapshot."""
    program, view = copy_program(like.type, like.rank), view_of(0, root.array)
    binding = Binding(program, (view, view), view.shape, None, {}, {})
    call = Call(program, view.shape, (), [])
    return _member(call, binding, binding.analyse(), None, ((0, False), (0, True)), {})


def _may_repeat(binding: Binding, findings: Findings) -> bool:
    statements = list(walk.statements(findings.body))
    if binding.program.volatile or any(isinstance(stmt, Print) for stmt in statements):
        return False
    if any(isinstance(stmt, Update) and stmt.atomic and stmt.array.space == "global" for stmt in statements):
        return False
    sites = findings.notes.sites
    # Of stores to places that come from data, one wins.
    if any(
        atom.op == "unknown" for site in sites if site.writes for term in site.index for atom, _ in term.parts
    ):
        return False
    # In C, a read of another item's element sees that item's write or not.
    written = {(site.stmt.array, site.index) for site in sites if site.writes}
    arrays = {array for array, _ in written}
    return binding.program.isolated or all(
        (site.stmt.array, site.index) in written for site in sites if site.stmt.array in arrays
    )
