"""Loop normalisation: the form in which all the lanes of a block take a loop's trips together."""

import itertools
from dataclasses import replace

from anysize.compiler.codegen.simd.live_ranges import split_live_ranges
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.liveness import Live, Liveness
from anysize.compiler.ir.nodes import Assign, Block, Body, Exit, For, Grid, If, Loop, Stmt, Var

_OPENED = "(lanes) loop"


def with_shared_loops(body: Body, axis: int) -> tuple[Body, Uniformity] | None:
    """The body with every `For` the same for all lanes. None if one steps in a direction that is not known."""
    loops = _Loops()
    while True:
        uniformity = Uniformity(
            shared := split_live_ranges(loops.with_own_variables(body)), Grid("index", axis)
        )
        places = {k for k, loop in enumerate(_counted(shared)) if uniformity.varies(*walk.operands(loop))}
        if not places:
            return shared, uniformity
        if not all(loop.direction for k, loop in enumerate(_counted(body)) if k in places):
            return None
        body = loops.opened(body, places)


def counted_form(loop: For | Loop) -> tuple[Var, Body] | None:
    """The counter and the body of a loop that is counted, or was before each lane came to leave it by itself."""
    match loop:
        case For():
            return loop.counter, loop.body
        case Loop(body=(If(), *body, Assign(target=place))) if place.name.startswith(_OPENED):
            return place, tuple(body)
    return None


def _counted(body: Body) -> list[For]:
    """Inner loops first, as `walk.rewrite` meets them."""
    found: list[For] = []
    for stmt in body:
        found += [loop for inner in walk.bodies(stmt) for loop in _counted(inner)]
        found += [stmt] if isinstance(stmt, For) else []
    return found


class _Loops:
    def __init__(self) -> None:
        self._numbers = itertools.count()

    def opened(self, body: Body, places: set[int]) -> Body:
        """With those of its counted loops turned into loops that each lane leaves by itself."""
        counter = itertools.count()
        return walk.rewrite(
            body,
            lambda stmt: self._open(stmt) if isinstance(stmt, For) and next(counter) in places else [stmt],
        )

    def _open(self, loop: For) -> Body:
        label, at = f"{_OPENED} {next(self._numbers)}", loop.at
        place, stop, step = (Var(f"{label} {what}", loop.counter.type) for what in ("place", "stop", "step"))
        is_done = build.op("ge" if loop.direction > 0 else "le", place, stop)
        trip = (
            If(is_done, (Exit(label, at),), (), at),
            *walk.renamed(loop.body, {loop.counter: place}),
            Assign(place, build.op("add", place, step), at),
        )
        bounds = (
            Assign(var, bound, at)
            for var, bound in zip((place, stop, step), walk.operands(loop), strict=True)
        )
        return (*bounds, Block(label, (Loop(trip, at),), at))

    def with_own_variables(self, body: Body) -> Body:
        """A loop that lanes may leave works on copies of its results, and hands them over as each lane leaves.

        The copies then need no blending on every trip, and a count of trips stays one scalar.
        """
        live = Liveness(body)

        def visit(body: Body) -> Body:
            result: list[Stmt] = []
            for stmt in body:
                changed = walk.with_bodies(stmt, visit)
                if isinstance(changed, Block) and _is_breakable(changed):
                    results = [var for var in walk.assigned(changed.body) if var in live.after[stmt]]
                    result += self._on_copies(changed, results, live.before[stmt])
                else:
                    result.append(changed)
            return tuple(result)

        return visit(body)

    def _on_copies(self, block: Block, results: list[Var], inputs: Live) -> Body:
        number, at = next(self._numbers), block.at
        copies = {var: Var(f"{var.name} (lanes) copy {number}", var.type) for var in results}

        def handed_over() -> list[Stmt]:
            return [Assign(var, copy, at) for var, copy in copies.items()]

        body = walk.rewrite(
            walk.renamed(block.body, copies),
            lambda stmt: (
                [*handed_over(), stmt] if isinstance(stmt, Exit) and stmt.label == block.label else [stmt]
            ),
        )
        taken = (Assign(copy, var, at) for var, copy in copies.items() if var in inputs)
        return (*taken, replace(block, body=(*body, *handed_over())))


def _is_breakable(block: Block) -> bool:
    """Whether the block holds a loop itself, and is the furthest that an exit within it goes."""
    inner = list(walk.statements((block,)))
    labels = {stmt.label for stmt in inner if isinstance(stmt, Block)}
    stays = all(stmt.label in labels for stmt in inner if isinstance(stmt, Exit))
    return stays and any(isinstance(stmt, For | Loop) for stmt in block.body)
