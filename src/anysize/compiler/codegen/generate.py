"""Code generation, with its cache. Analysed bodies hold no size, so most new sizes find their source ready."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

from anysize.compiler.analysis.accumulation import without_atomics
from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.cooperative.choice import cooperating
from anysize.compiler.codegen.cooperative.spans import Cooperative, Sizes, Target
from anysize.compiler.codegen.expressions import FP64
from anysize.compiler.codegen.loops import Bodies
from anysize.compiler.codegen.patches import in_patches
from anysize.compiler.codegen.program import Dialect, Source, emit_opencl
from anysize.compiler.codegen.regions import split_at_barriers
from anysize.compiler.codegen.software_float64 import may_emulate
from anysize.compiler.codegen.vectorising import vectorised, with_vector_loops
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Barrier, Body, Program
from anysize.compiler.ir.stages import checkpoint
from anysize.plan.patches import Patch
from anysize.plan.schedule import THREADS, Schedule


@dataclass(frozen=True, eq=False)
class Task:
    """All that a source depends on."""

    program: Program  # with the general body
    interior: Body | None
    speculative: Body | None
    vectorises: bool
    patches: tuple[Patch, ...]  # to choose from
    schedule: Schedule
    maps: tuple[tuple[str, AddressMap], ...]
    dialect: Dialect
    sizes: Sizes | None = None  # set if a cooperative schedule may serve

    @cached_property
    def key(self) -> Hashable:
        """Equal for tasks that give the same source. Statements themselves compare by identity."""
        return walk.fingerprint(tuple(getattr(self, part.name) for part in fields(self)))

    @cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self.key == other.key


@lru_cache(maxsize=256)
def generate(task: Task) -> tuple[Schedule, Source]:
    """The schedule, with what was chosen for it, and the source."""
    schedule, source = _generated(task)
    if FP64 in source.needs and not task.dialect.fp64 and may_emulate(task.program):
        dialect = replace(task.dialect, emulates_fp64=True, ptx=False)
        return _generated(replace(task, vectorises=False, dialect=dialect))
    return schedule, source


def _generated(task: Task) -> tuple[Schedule, Source]:
    schedule = task.schedule
    maps = {name: replace(where, collides=name in schedule.accumulators) for name, where in task.maps}
    interior, speculative = (
        body and without_atomics(body, schedule.accumulators) for body in (task.interior, task.speculative)
    )
    bodies = Bodies(without_atomics(task.program.body, schedule.accumulators), interior)
    checkpoint("narrow", task.program)
    _checkpoint("narrow_interior", task, task.interior)
    target = task.sizes and Target(
        task.sizes, schedule.order, maps, task.dialect.local_bytes, task.program.at, task.interior is not None
    )
    if target and (cooperative := cooperating(bodies.general, bodies.interior, target)):
        return _in_groups(task, cooperative)
    if task.vectorises:
        bodies = vectorised(bodies, speculative, schedule, maps, task.dialect.library(task.program))
        block = bodies.lockstep.width if bodies.lockstep else 1
        schedule = replace(
            schedule,
            block=block,
            stacked=bodies.stacked.rows if bodies.stacked else 1,
            runs_down=bodies.runs_down,
        )
        _checkpoint("vectorise", task, bodies.lockstep.body if bodies.lockstep else None)
        _checkpoint("unroll_and_jam", task, bodies.stacked.body if bodies.stacked else None)
    elif task.dialect.compiler_builtins and any(
        isinstance(s, Barrier) for s in walk.statements(bodies.general)
    ):
        regions = split_at_barriers(bodies.general, schedule.group, task.program.at)
        _checkpoint("split_at_barriers", task, (*regions.initial, *regions.body))
        schedule, bodies = (
            replace(schedule, whole_groups=True),
            Bodies(regions.body, None, regions=regions.independent),
        )
    elif (
        task.dialect.compiler_builtins
        and set(schedule.group) == {1}
        and not (task.program.volatile or task.dialect.emulates_fp64)
    ):
        bodies = with_vector_loops(bodies, schedule, maps, task.dialect.library(task.program))
    elif patched := in_patches(bodies.inside, task.patches, schedule.order[-1], maps, task.dialect.ptx):
        schedule, bodies = replace(schedule, patch=patched.patch), replace(bodies, patched=patched)
        _checkpoint("unroll_and_jam", task, patched.body)
    return schedule, emit_opencl(task.program, bodies, schedule, maps, task.dialect)


def _in_groups(task: Task, cooperative: Cooperative) -> tuple[Schedule, Source]:
    """The rewritten body is compiled as any kernel that has barriers."""
    _checkpoint("cooperate", task, cooperative.body)
    flat = Schedule("groups", (0,), wide=True, group=(THREADS,), span=cooperative.span)
    program = replace(task.program, body=cooperative.body)
    flat, source = _generated(Task(program, None, None, False, (), flat, task.maps, task.dialect))
    schedule = replace(task.schedule, span=cooperative.span, repeats=cooperative.repeats)
    return replace(schedule, whole_groups=flat.whole_groups), source


def _checkpoint(stage: str, task: Task, body: Body | None) -> None:
    if body is not None:
        checkpoint(stage, replace(task.program, body=body))
