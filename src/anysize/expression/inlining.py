"""An expression as the argument of a launch: computed where the kernel loads it, or stored first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from anysize.array.array import Array
from anysize.array.readers import latest_pending
from anysize.array.resident import Resident
from anysize.compiler.frontend.traced.programs import inlined_program
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.nodes import Body, For, Grid, Load, Loop, Program, Stmt
from anysize.compiler.passes.outline import outline_of
from anysize.expression import remote
from anysize.expression.binding import Bound
from anysize.expression.evaluation import store
from anysize.expression.flattening import View
from anysize.expression.graph import Graph, one_kernel
from anysize.expression.sharing import is_worth_keeping
from anysize.kernels.arguments import cluster
from anysize.launch.deferral import is_fusing

if TYPE_CHECKING:
    from anysize.expression.node import Node

# A kernel grows by at most this many steps for an expression that it reads.
_MOST_INLINED = 1500


def prepare_for_loops(node: Node, keeps: bool = True) -> None:
    """Before an op's kernels take it in, each for a part of its elements."""
    if node.borders:
        # Tests of an index against a border go away only where the grid follows that index, and not in a loop.
        held = {id(each._store) for each in latest_pending()}
        found = (each for each in node.nodes() if each.borders and id(each) in held)
        inner = min(found, key=lambda each: each.depth, default=None)
        if inner and type(inner.what) is not View and is_worth_keeping(inner):
            inner.computed(keeps)
    one_kernel(node, keeps).note_used()


def strides_of(node: Node) -> Shape:
    """Those of its geometry, with a gap between two axes that its arrays cannot walk as one.

    An op merges the axes that its operands' strides allow, and so takes only views that need nothing to be stored.
    """
    strides, shape = list(node.geometry.strides), node.shape
    axes = sorted((k for k, n in enumerate(shape) if n > 1 and strides[k]), key=lambda k: abs(strides[k]))
    if len(axes) > 1 and 0 not in shape:
        found = [each.array.strides for each in one_kernel(node, keeps=False).with_flat().flat.on_grid]
        gap = 1
        for inner, outer in itertools.pairwise(axes):
            gap += any(own[outer] != own[inner] * shape[inner] for own in found)
            strides[outer] *= gap
    return tuple(strides)


def given_to(node: Node, call: Call, position: int) -> Call:
    is_input = position not in outline_of(call.program).written
    if is_input and _pays_to_inline(node, call, position):
        graph = one_kernel(node, keeps=not node.is_read_once).with_flat()
        if not node.is_read_once:  # that has been noted, once for all the op's kernels
            graph.note_used()
        if not node.resolved():
            return _inlined(graph, call, position)
    if is_input and remote.is_remote(node):
        lazy = Array(cluster().DaskArray(remote.placeholder_of(node)._store.contents))  # type: ignore[attr-defined]
        return replace(call, arrays=[lazy if k == position else each for k, each in enumerate(call.arrays)])
    if is_input and is_fusing() and node.is_streamed:  # the block takes each tile through both launches
        store(node, stored := Resident.temporary(node.shape, node.dtype))
    else:
        stored = node.computed()
    arrays = [stored.view if k == position else each for k, each in enumerate(call.arrays)]
    return replace(call, arrays=arrays, allocations={**call.allocations, position: stored.allocation})


def _pays_to_inline(node: Node, call: Call, position: int) -> bool:
    if call.stated or 0 in node.shape:
        return False
    count, is_repeated = _loads(call.program, position)
    if count * node.count > _MOST_INLINED and count * len(list(node.nodes())) > _MOST_INLINED:
        return False
    # To store these takes a scratch file, or more memory than all that they are made from.
    is_large = node.reads_files or node.nbytes > 4 * sum(nbytes for _, nbytes in node.sources) + 2**24
    return node.is_read_once or (count <= 1 and not is_repeated) or (is_large and node.cost * count <= 200)


@lru_cache(maxsize=1024)
def _loads(program: Program, position: int) -> tuple[int, bool]:
    """How many statements load the array, and whether one may load an element for several items or trips."""
    body = outline_of(program).simplified.body
    found = list(_with_loops(body, ()))
    loads = [(s, loops) for s, loops in found if isinstance(s, Load) and s.array == program.arrays[position]]
    return len(loads), any(_is_repeated(load, loops, body, program.rank) for load, loops in loads)


def _with_loops(body: Body, loops: tuple[Stmt, ...]) -> Iterator[tuple[Stmt, tuple[Stmt, ...]]]:
    for stmt in body:
        yield stmt, loops
        for inner in walk.bodies(stmt):
            yield from _with_loops(inner, (*loops, stmt) if isinstance(stmt, For | Loop) else loops)


def _is_repeated(load: Load, loops: Sequence[Stmt], body: Body, rank: int) -> bool:
    names = walk.sources(body, walk.variables(*load.index), walk.arithmetic_inputs)
    setters = (stmt for stmt in walk.statements(body) if (var := walk.target(stmt)) and var.name in names)
    roots = [
        *load.index,
        *(each for stmt in setters if not isinstance(stmt, Load) for each in walk.operands(stmt)),
    ]
    axes = {
        each.axis for each in walk.subexpressions(roots) if isinstance(each, Grid) and each.what == "index"
    }
    counted = sum(isinstance(loop, For) and loop.counter.name in names for loop in loops)
    return len(axes) < rank or counted < len(loops) or len(axes) + counted > len(load.index)


def _inlined(graph: Graph, call: Call, position: int) -> Call:
    bound = Bound(graph.flat)
    kept = {k - (k > position): each for k, each in call.allocations.items()}
    others = [*call.arrays[:position], *call.arrays[position + 1 :]]
    return replace(
        call,
        program=inlined_program(call.program, position, bound.formula),
        arrays=[*others, *bound.arrays],
        scalars=[*call.scalars, *graph.root.shape, *bound.scalars],
        allocations=kept | {len(others) + k: each for k, each in bound.allocations.items()},
    )
