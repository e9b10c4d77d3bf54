"""Choosing a GPU's patch, and writing its code."""

import itertools
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.byte_sums import with_byte_sums, word_of
from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.codegen.selects import with_selects
from anysize.compiler.codegen.statements import Context, Writer, braced, declarations
from anysize.compiler.codegen.unroll_and_jam import Jammed, unroll_and_jam
from anysize.compiler.codegen.vector_accesses import Run, aligned_runs
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import (
    Array,
    Body,
    Grid,
    Load,
    Stmt,
    Store,
    Var,
)
from anysize.compiler.ir.types import F32, F64, unsigned
from anysize.plan.patches import USUAL_WIDTH, Patch

_MOST_REGISTERS = 80  # that hold loaded values
_MOST_SCALAR_BYTES = 8
_PIN_OPERANDS = {F32: ("f", "float"), F64: ("d", "double")}
_SHARED = 0.8  # of the loads that the columns of a patch would make apart


@dataclass(frozen=True, slots=True)
class Patched:
    patch: Patch
    body: Body
    runs: list[Run]


def in_patches(
    body: Body, candidates: Iterable[Patch], axis: int, maps: Mapping[str, AddressMap], has_dots: bool
) -> Patched | None:
    """The first candidate that is worth its code, if any. `axis` is the fastest. `has_dots` allows "dot4"."""
    stored = {s.array for s in walk.accesses(body) if s.array.space == "global" and isinstance(s, Store)}
    for patch in candidates:
        width = patch.counts[axis] if patch.spacings[axis] == 1 else 1
        if not _suits_width(patch, width, stored, maps):
            continue
        if not (found := unroll_and_jam(body, patch, maps, delays_stores=width > 1)):
            continue
        parts = (found.loads, found.stores) if patch.vectors else ()
        runs = [run for part in parts for run in aligned_runs(part, axis, width, maps)]
        if patch.vectors:
            # Where a row of a patch takes several vectors, each leaves gaps in what a warp reads.
            pays = _coalesces(found.body, runs) and (
                width <= USUAL_WIDTH or all(len(run) == width for run in runs)
            )
        else:
            pays = width == 1 or _shares_along(axis, body, patch, found, maps)
        if pays and _registers(found.loads, runs) <= _MOST_REGISTERS:
            jammed = with_byte_sums(found.body, found.loads, runs, axis, maps) if has_dots else found.body
            return Patched(patch, with_selects(jammed), runs)
    return None


def _suits_width(patch: Patch, width: int, stored: Set[Array], maps: Mapping[str, AddressMap]) -> bool:
    """Whether a row of its results makes one vector, or else is short enough to be stored one by one."""
    if patch.vectors:
        return width <= USUAL_WIDTH or all(width <= maps[array.name].vector for array in stored)
    return width == 1 or all(width * array.type.itemsize <= _MOST_SCALAR_BYTES for array in stored)


def _shares_along(axis: int, body: Body, patch: Patch, found: Jammed, maps: Mapping[str, AddressMap]) -> bool:
    """Whether neighbours along the axis load the same elements, as in a stencil. Nothing else is gained by them."""
    counts = tuple(1 if k == axis else count for k, count in enumerate(patch.counts))
    column = unroll_and_jam(body, replace(patch, counts=counts), maps, delays_stores=False)
    return bool(column and 0 < len(found.loads) <= _SHARED * patch.counts[axis] * len(column.loads))


def _registers(loads: list[Load], runs: list[Run]) -> int:
    """The elements of a vector share theirs. What all items load alike, such as weights, is not counted."""
    loads = [
        each for each in loads if any(isinstance(leaf, Grid) for leaf in walk.subexpressions(each.index))
    ]
    in_runs = {access for run in runs for access in run}
    return sum(max(load.array.type.itemsize, 0 if load in in_runs else 4) for load in loads) // 4


def _coalesces(body: Body, runs: list[Run]) -> bool:
    """Outside a run, a warp's accesses are spread over several lines. That is bearable for a stencil's halo."""
    in_runs = {access for run in runs for access in run}
    alone = [s for s in walk.accesses(body) if s.array.space == "global" and s not in in_runs]
    return bool(runs) and len(alone) <= len(in_runs) // 2 and not any(isinstance(s, Store) for s in alone)


def patch_code(patched: Patched, context: Context) -> list[str]:
    writer = _RunWriter(context, patched)
    loads = tuple(itertools.takewhile(lambda stmt: isinstance(stmt, Load), patched.body))
    is_pinned = context.emit.library.ptx and not patched.runs
    pins = [_pin(load.target, context) for load in loads if is_pinned and isinstance(load, Load)]
    return [
        *declarations(patched.body, context),
        *writer.body(loads),
        *pins,
        *writer.body(patched.body[len(loads) :]),
    ]


def _pin(var: Var, context: Context) -> str:
    """A use that costs nothing. NVIDIA's compiler moves each load down to its first use, which leaves few in flight."""
    kind, type = _PIN_OPERANDS.get(var.type, ("r", "uint") if var.type.itemsize <= 4 else ("l", "ulong"))
    return f'asm volatile("" : : "{kind}"(({type}){context.emit(var)}));'


class _RunWriter(Writer):
    def __init__(self, context: Context, patched: Patched) -> None:
        super().__init__(context, unroll=False)
        self._runs: dict[Stmt, Run] = {access: run for run in patched.runs for access in run}
        loads = (access for access in self._runs if isinstance(access, Load))
        self._words = set(map(word_of, loads)) & set(walk.assigned(patched.body))

    def statement(self, stmt: Stmt) -> list[str]:
        run = self._runs.get(stmt)
        if walk.target(stmt) in self._words:  # it has come whole from memory
            return []
        if run is None or stmt is not run[0]:
            return [] if run else super().statement(stmt)
        # Narrow elements move as whole words, which a GPU takes apart and puts together in fewer steps.
        size, place = run[0].array.type.itemsize, self._element(run[0])[1]
        each = 4 // size if size < 4 <= size * len(run) else 1
        lane, count = "uint" if each > 1 else C_TYPES[run[0].array.type], len(run) // each
        vector = f"{lane}{count}" if count > 1 else lane
        memory, part = f"*(__global {vector} *)&{place}", C_TYPES[unsigned(run[0].array.type)]
        if values := [self._emit(store.value) for store in run if isinstance(store, Store)]:
            if each > 1:
                shifted = [
                    f"(uint)({part}){value} << {k % each * size * 8}" for k, value in enumerate(values)
                ]
                values = [" | ".join(shifted[k : k + each]) for k in range(0, len(run), each)]
            return [f"{memory} = ({vector})({', '.join(values)});"]
        lines = [f"const {vector} run = {memory};"]
        for k, load in enumerate(run):
            assert isinstance(load, Load)
            value = f"run.s{k // each:x}" if count > 1 else "run"
            if word_of(load) in self._words:
                lines.append(f"{self._emit(word_of(load))} = {value};")
            value = f"({part})({value} >> {k % each * size * 8})" if each > 1 else value
            lines.append(f"{self._emit(load.target)} = {value};")
        return braced("", lines)
