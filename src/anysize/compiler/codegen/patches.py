"""Choosing a GPU's patch, and writing its code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.codegen.statements import Context, Writer, braced, declarations
from anysize.compiler.codegen.unroll_and_jam import unroll_and_jam
from anysize.compiler.codegen.vector_accesses import Run, aligned_runs
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import (
    Body,
    Load,
    Stmt,
    Store,
)
from anysize.plan.patches import USUAL_WIDTH, Patch

_MOST_REGISTERS = 80  # that hold loaded values


@dataclass(frozen=True, slots=True)
class Patched:
    patch: Patch
    body: Body
    runs: list[Run]


def in_patches(
    body: Body, candidates: Iterable[Patch], axis: int, maps: Mapping[str, AddressMap]
) -> Patched | None:
    """The first candidate that is worth its code, if any. `axis` is the fastest."""
    moving = {s.array for s in walk.accesses(body) if s.array.space == "global" and isinstance(s, Store)}
    for patch in candidates:
        width = patch.counts[axis] if patch.vectors else 1
        if width > USUAL_WIDTH and any(width > maps[array.name].vector for array in moving):
            continue
        if not (found := unroll_and_jam(body, patch, maps, delays_stores=patch.vectors)):
            continue
        runs = [run for part in (found.loads, found.stores) for run in aligned_runs(part, axis, width, maps)]
        if _registers(found.loads, runs) <= _MOST_REGISTERS and (
            not patch.vectors or _coalesces(found.body, runs)
        ):
            return Patched(patch, found.body, runs)
    return None


def _registers(loads: list[Load], runs: list[Run]) -> int:
    """The elements of a vector share theirs."""
    in_runs = {access for run in runs for access in run}
    return sum(max(load.array.type.itemsize, 0 if load in in_runs else 4) for load in loads) // 4


def _coalesces(body: Body, runs: list[Run]) -> bool:
    """Outside a run, a warp's accesses are spread over several lines. That is bearable for a stencil's halo."""
    in_runs = {access for run in runs for access in run}
    alone = [s for s in walk.accesses(body) if s.array.space == "global" and s not in in_runs]
    return bool(runs) and len(alone) <= len(in_runs) // 2 and not any(isinstance(s, Store) for s in alone)


def patch_code(patched: Patched, context: Context) -> list[str]:
    return declarations(patched.body, context) + _RunWriter(context, patched.runs).body(patched.body)


class _RunWriter(Writer):
    def __init__(self, context: Context, runs: list[Run]) -> None:
        super().__init__(context, unroll=False)
        self._runs: dict[Stmt, Run] = {access: run for run in runs for access in run}

    def statement(self, stmt: Stmt) -> list[str]:
        run = self._runs.get(stmt)
        if run is None or stmt is not run[0]:
            return [] if run else super().statement(stmt)
        vector = f"{C_TYPES[run[0].array.type]}{len(run)}"
        memory = f"*(__global {vector} *)&{self._element(run[0])[1]}"
        if values := [self._emit(store.value) for store in run if isinstance(store, Store)]:
            return [f"{memory} = ({vector})({', '.join(values)});"]
        targets = (self._emit(load.target) for load in run if isinstance(load, Load))
        return braced(
            "",
            [f"const {vector} run = {memory};", *(f"{name} = run.s{k:x};" for k, name in enumerate(targets))],
        )
