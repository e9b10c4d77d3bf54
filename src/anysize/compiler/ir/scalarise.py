"""Scalar replacement: a private array that is only ever indexed by constants becomes one variable for each element."""

from anysize.compiler.ir import walk
from anysize.compiler.ir.liveness import Liveness, zeroed
from anysize.compiler.ir.nodes import Access, Assign, Body, Const, Load, Stmt, Var


def with_arrays_as_variables(body: Body) -> Body | None:
    """None if it has no such array. Only those that a front end marks as values are looked at."""
    accesses = [stmt for stmt in walk.accesses(body) if stmt.array.is_value]
    indexed = {stmt.array for stmt in accesses if not all(isinstance(i, Const) for i in stmt.index)}
    variables = {
        stmt: Var(
            f"{stmt.array.name}{[i.value for i in stmt.index if isinstance(i, Const)]}", stmt.array.type
        )
        for stmt in accesses
        if stmt.array not in indexed
    }
    if not variables:
        return None

    def in_variable(stmt: Stmt) -> list[Stmt]:
        if not (isinstance(stmt, Access) and (var := variables.get(stmt))):
            return [stmt]
        read: list[Stmt] = [Assign(target, var, stmt.at)] if (target := walk.target(stmt)) else []
        return read if isinstance(stmt, Load) else [*read, Assign(var, stmt.value, stmt.at)]

    changed = walk.rewrite(body, in_variable)
    # A front end may know of an assignment on every path where liveness does not, as in a loop that always runs.
    return *zeroed(Liveness(changed).at_start.intersection(variables.values()), accesses[0].at), *changed
