"""Rows that each lane adds to a place of its own, as in `sums[label[i]] += points[i]`.

Lanes may collide, so they must take turns. Once the operands are transposed, a lane's turn is one addition of vectors.
Such additions have no fixed order, so those of a row may all wait for its last.
"""

from collections.abc import Collection, Hashable, Mapping

from anysize.compiler.analysis.accumulation import Accumulation
from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.simd.runs import Run, Values, place_of, runs_of
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Access, Body, Stmt, Update


def summed_rows(
    body: Body,
    lanes: Uniformity,
    maps: Mapping[str, AddressMap],
    accumulations: Mapping[Update, Accumulation],
    copies: Collection[str],
) -> dict[Stmt, Run]:
    """Among the additions to the arrays of which a strip has a private copy."""
    sums = {
        stmt
        for stmt, found in accumulations.items()
        if stmt.array.name in copies and found.operation == "add" and lanes.varies(*stmt.index)
        if found.operand.type == stmt.array.type or stmt.array.type.kind != "f"
    }
    runs: list[Run] = []
    for straight in (
        (body, *(inner for stmt in walk.statements(body) for inner in walk.bodies(stmt))) if sums else ()
    ):
        values, groups = Values(), dict[Hashable, dict[Access, int]]()
        for stmt in straight:
            if isinstance(stmt, Update) and stmt in sums:
                start, offset = place_of(values.resolved(stmt), maps)
                if offset in groups.get(key := (stmt.array, start), {}).values():
                    runs += runs_of(groups.pop(key))
                groups.setdefault(key, {})[stmt] = offset
            elif lanes.escapes(stmt):  # fewer lanes may run after it
                runs += [run for group in groups.values() for run in runs_of(group)]
                groups.clear()
            values.run(stmt)
        runs += [run for group in groups.values() for run in runs_of(group)]
    return {stmt: run for run in runs for stmt in run.places}
