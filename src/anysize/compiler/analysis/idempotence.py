"""Marking an element once, as in `if dist[v] < 0: dist[v] = level + 1` inside a loop.

A work item cannot remember all that it has stored in a loop, so the test does not see its earlier marks. That changes
nothing if to pass the test again would only make the same stores again.
"""

from anysize.compiler.analysis.findings import Findings, Site
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Assign, Body, Check, For, If, Load, Loop, Stmt, Store


def repeatable_stores(load: Site, body: Body, findings: Findings) -> set[Stmt]:
    """The stores that the load need not see, since it only decides whether they are made."""
    loops = (stmt for stmt in walk.statements(body) if isinstance(stmt, For | Loop))
    loop = next((stmt for stmt in loops if load.stmt in walk.statements(stmt.body)), None)
    test = _only_test(load.stmt, body)
    if not (loop and test):
        return set()
    marks: set[Stmt] = {site.stmt for site in findings.notes.sites if site.index == load.index}
    return marks & set(test.then) if _repeats_itself(test.then, loop, marks) else set()


def _only_test(load: Stmt, body: Body) -> If | None:
    """The `if` with no `else` that follows the load, where nothing else uses its value."""
    assert isinstance(load, Load)
    users = [s for s in walk.statements(body) if load.target.name in walk.variables(*walk.operands(s))]
    if len(users) != 1 or not isinstance(test := users[0], If) or test.otherwise:
        return None
    around = (each for stmt in walk.statements(body) for each in walk.bodies(stmt) if load in each)
    return test if any(test in each[each.index(load) :] for each in around) else None


def _repeats_itself(branch: Body, loop: Stmt, marks: set[Stmt]) -> bool:
    """Whether it alone sets what it sets, to the same values on every trip, in fixed places or the tested one."""
    varying = {var.name for s in walk.statements((loop,)) if s not in branch and (var := walk.target(s))}
    written = [stmt.array for stmt in walk.accesses((loop,)) if not isinstance(stmt, Load)]
    unknown = varying | {var.name for var in walk.assigned(branch)}
    for stmt in branch:
        if isinstance(stmt, Assign):
            if stmt.target.name in varying or walk.variables(stmt.value) & unknown:
                return False
            unknown.discard(stmt.target.name)
        elif isinstance(stmt, Store):
            inputs = walk.variables(stmt.value, *(() if stmt in marks else stmt.index))
            if inputs & unknown or written.count(stmt.array) > 1:
                return False
        elif not isinstance(stmt, Check):
            return False
    return True
