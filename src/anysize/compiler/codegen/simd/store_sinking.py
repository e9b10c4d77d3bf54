"""Store sinking: one store after a branch replaces a masked one on each side, which is several times slower."""

from dataclasses import replace

from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Assign, Body, If, Stmt, Store, Var


def with_merged_stores(body: Body) -> Body:
    return walk.rewrite(body, _merged)


def _merged(stmt: Stmt) -> Body:
    match stmt:
        case If(then=(*then, Store() as one), otherwise=(*otherwise, Store() as other)) if (
            one.array == other.array and one.index == other.index
        ):
            value = Var(f"(merged) {one.array.name}", one.array.type)
            branch = replace(
                stmt,
                then=(*then, Assign(value, one.value, one.at)),
                otherwise=(*otherwise, Assign(value, other.value, other.at)),
            )
            return branch, replace(one, value=value)
    return (stmt,)
