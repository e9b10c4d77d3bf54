"""The code for a patch of indices.

A card reaches its memory's speed only with many loads in flight. So the loads of the whole patch come first, where
no branch or store can hold them back, and an element that several of its indices read is loaded once.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass

from anysize.codegen.addressing import AddressMap
from anysize.codegen.expressions import C_TYPES
from anysize.codegen.quads import Run, aligned_runs
from anysize.codegen.statements import Context, Writer, braced, declarations
from anysize.ir import build, walk
from anysize.ir.call import Shape
from anysize.ir.linear import linear_form
from anysize.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Check,
    Exit,
    Expr,
    Fence,
    For,
    Grid,
    Load,
    Loop,
    Print,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.ir.simplify import drop_dead_code
from anysize.ir.types import I32, I64
from anysize.plan.patches import Patch

_MOST_STATEMENTS = 3200
_MOST_REGISTERS = 80  # that hold loaded values
_MOST_INDEX_SIZE = 64


@dataclass(frozen=True, slots=True)
class Patched:
    patch: Patch
    body: Body
    runs: list[Run]


def in_patches(
    body: Body, candidates: Iterable[Patch], axis: int, maps: Mapping[str, AddressMap]
) -> Patched | None:
    """The first candidate that is worth its code, if any. `axis` is the fastest."""
    statements = list(walk.statements(body))
    if any(isinstance(stmt, For | Loop | Print | Fence) for stmt in statements):
        return None
    plain = walk.rewrite(body, _without_plain_update)
    for patch in candidates:
        if len(list(patch.offsets)) * len(statements) > _MOST_STATEMENTS:
            continue
        moved = _MovedAccesses(plain, maps, patch.quads)
        rest = [stmt for offset in patch.offsets for stmt in moved.taken_from(_shifted(plain, offset))]
        loads = list(moved.loads.values())
        whole = drop_dead_code((*loads, *rest, *moved.stores))
        if sum(-(-load.array.type.itemsize // 4) for load in loads) > _MOST_REGISTERS:
            continue
        if not patch.quads:
            return Patched(patch, whole, [])
        runs = [
            *aligned_runs((s for s in loads if s in whole), axis, maps),
            *aligned_runs(moved.stores, axis, maps),
        ]
        if _coalesces(whole, runs):
            return Patched(patch, whole, runs)
    return None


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
            [f"const {vector} run = {memory};", *(f"{name} = run.s{k};" for k, name in enumerate(targets))],
        )


def _without_plain_update(stmt: Stmt) -> list[Stmt]:
    if isinstance(stmt, Update) and not stmt.atomic:
        return [
            Load(stmt.old, stmt.array, stmt.index, stmt.at),
            Store(stmt.array, stmt.index, stmt.value, stmt.at),
        ]
    return [stmt]


def _shifted(body: Body, offset: Shape) -> Body:
    """For the item that far from the first, with variables of its own."""

    def leaf(expr: Expr) -> Expr:
        if isinstance(expr, Grid) and expr.what == "index" and offset[expr.axis]:
            return build.cast(
                build.op("add_exact", build.cast(expr, I32), build.const(offset[expr.axis], I32)), I64
            )
        return expr

    names = {var: Var(f"{var.name} (patch {offset})", var.type) for var in walk.assigned(body)}
    return walk.replace_leaves(walk.renamed(body, names), leaf)


class _MovedAccesses:
    """Those that an item is certain to make, at places that no load decides.

    A load goes first if the item has not written to its array. A store goes last if it is the item's only one to
    its array, and no load of that array stays behind.
    """

    def __init__(self, body: Body, maps: Mapping[str, AddressMap], delays_stores: bool) -> None:
        self.loads: dict[Hashable, Load] = {}
        self.stores: list[Store] = []
        accesses = [s for s in walk.accesses(body) if s.array.space == "global"]
        self._arrays = {s.array for s in accesses if not maps[s.array.name].wide}
        self._arrays -= {s.array for s in accesses if isinstance(s, Update)}
        stores = Counter(s.array for s in accesses if isinstance(s, Store))
        last = {s.array: s for s in accesses}
        self._delayed = {
            a for a, s in last.items() if delays_stores and isinstance(s, Store) and stores[a] == 1
        }
        self._unwritten: set[Array] = set()
        self._values: dict[Expr, Expr] = {}  # of variables, in terms of what no statement assigns
        self._assigned: Set[Expr] = set()

    def taken_from(self, item: Body) -> Body:
        self._unwritten, self._values, self._assigned = set(self._arrays), {}, set(walk.assigned(item))
        return self._visit(item)

    def _visit(self, body: Body) -> Body:
        return tuple([self._statement(stmt) for stmt in body])

    def _statement(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return walk.with_bodies(stmt, self._visit)
        index = (
            self._resolved(stmt.index)
            if isinstance(stmt, Load | Store) and stmt.array in self._unwritten
            else None
        )
        value = self._resolved((stmt.value,)) if isinstance(stmt, Assign) else None
        self._forget(stmt)
        if isinstance(stmt, Assign) and value:
            self._values[stmt.target] = value[0]
        if isinstance(stmt, Load) and index is not None:
            return Assign(stmt.target, self._loaded(stmt, index), stmt.at)
        if isinstance(stmt, Store) and index is not None and stmt.array in self._delayed:
            result = Var(f"(patch) store {len(self.stores)}", stmt.array.type)
            self.stores.append(Store(stmt.array, index, result, stmt.at))
            return Assign(result, stmt.value, stmt.at)
        return stmt

    def _forget(self, stmt: Stmt) -> None:
        for inner in walk.statements((stmt,)):
            if isinstance(inner, Check | Exit):  # nothing after this is certain
                self._unwritten.clear()
            elif isinstance(inner, Store):
                self._unwritten.discard(inner.array)
            if var := walk.target(inner):
                self._values.pop(var, None)

    def _resolved(self, exprs: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
        values = tuple(walk.substitute(expr, lambda leaf: self._values.get(leaf, leaf)) for expr in exprs)
        parts = list(walk.subexpressions(values))
        is_free = not any(isinstance(part, Var) and part in self._assigned for part in parts)
        return values if is_free and len(parts) <= _MOST_INDEX_SIZE else None

    def _loaded(self, load: Load, index: tuple[Expr, ...]) -> Var:
        """Indices that agree in their low 32 bits are the same, since the window is not wide."""
        target = Var(f"(patch) load {len(self.loads)}", load.array.type)
        key = load.array, *(frozenset(linear_form(expr).items()) for expr in index)
        return self.loads.setdefault(key, Load(target, load.array, index, load.at)).target
