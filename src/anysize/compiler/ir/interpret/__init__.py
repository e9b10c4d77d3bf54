"""The reference interpreter: it runs a program on the host, one work item at a time.

Every other way of running a program is tested against it, so it shares no analysis with them.
"""

import itertools
import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.interpret.effects import Effects
from anysize.compiler.ir.interpret.memory import Memory, Observer
from anysize.compiler.ir.interpret.to_python import compiled
from anysize.compiler.ir.nodes import Barrier, Expr, Extent, Grid, Var
from anysize.compiler.ir.types import Number
from anysize.errors import refusal

__all__ = ["interpret"]

# It takes the item's index, local index and group index, yields each barrier, and returns the result.
_Item = Callable[[Shape, Shape, Shape], Generator[Barrier, None, Any]]


def interpret(call: Call, group: Shape | None = None, on_access: Observer | None = None) -> np.ndarray | None:
    """Run the launch. If the program has results, give each item's, in an array of the grid's shape.

    With `group`, the grid is rounded up to whole groups and every item of them runs. `on_access` is called
    with the statement, the item's index and the element's index, before each access to any array.
    """
    program = call.program
    assert group is not None or walk.needs_group(program.body) is None, "this program needs a group"
    uniform = _Uniform(call, group or (1,) * program.rank)
    memory = Memory(call, uniform.value, in_groups=group is not None, observer=on_access)
    code = compiled(program)
    item: _Item = code.link(uniform.value, memory, Effects(memory))
    types = ",".join(var.type.str for var in program.results)
    results = np.zeros(call.grid, types) if types else None
    for finished in (
        _run_groups(item, memory, call.grid, group) if group else _run_items(item, memory, call.grid)
    ):
        if results is not None and all(i < n for i, n in zip(finished[0], call.grid, strict=True)):
            results[finished[0]] = finished[1]
    return results


class _Uniform:
    """The values that are the same for every item."""

    def __init__(self, call: Call, group: Shape) -> None:
        program = call.program
        self._shapes: dict[str, Shape] = {
            a.name: data.shape for a, data in zip(program.arrays, call.arrays, strict=True)
        }
        self._grid = {"shape": call.grid, "group_shape": group}
        self._scalars = {var.name: value for var, value in zip(program.scalars, call.scalars, strict=True)}
        for var, expr in program.derived:
            self._scalars[var.name] = self.value(expr)

    def value(self, expr: Expr) -> Number:
        return build.evaluate(expr, self._leaf)

    def _leaf(self, expr: Var | Grid | Extent) -> Number:
        if isinstance(expr, Var):
            return self._scalars[expr.name]
        if isinstance(expr, Grid):
            return self._grid[expr.what][expr.axis]
        if expr.array.space == "global":
            return self._shapes[expr.array.name][expr.axis]
        return self.value(expr.array.shape[expr.axis])


def _indices(shape: Shape) -> Iterator[Shape]:
    return itertools.product(*map(range, shape)) if math.prod(shape) else iter(())


def _run_items(item: _Item, memory: Memory, grid: Shape) -> Iterator[tuple[Shape, Any]]:
    for index in _indices(grid):
        memory.start_turn(index)
        try:
            next(item(index, index, index))
        except StopIteration as end:
            yield index, end.value
        memory.end_turn()
        memory.end_item()


def _run_groups(item: _Item, memory: Memory, grid: Shape, group: Shape) -> Iterator[tuple[Shape, Any]]:
    for group_index in _indices(tuple(-(-n // size) for n, size in zip(grid, group, strict=True))):
        memory.start_group()
        running = {}
        for local in _indices(group):
            index = tuple(g * size + k for g, size, k in zip(group_index, group, local, strict=True))
            running[index] = item(index, local, group_index)
        while running:
            stops: dict[Shape, Barrier | None] = {}
            for index, steps in running.items():
                memory.start_turn(index)
                try:
                    stops[index] = next(steps)
                except StopIteration as end:
                    stops[index] = None
                    yield index, end.value
                memory.end_turn()
            if not _all_wait(stops):
                break
            memory.pass_barrier()
        memory.end_group()


def _all_wait(stops: dict[Shape, Barrier | None]) -> bool:
    """True if the items are at one barrier, False if they have all finished."""
    waiting = next(((index, stop) for index, stop in stops.items() if stop), None)
    if waiting is None:
        return False
    first, barrier = waiting
    for index, stop in stops.items():
        if stop is not barrier:
            problem = f"work item {first} waits at this barrier, but item {index} of its group"
            cure = "Every item of a group must reach the same barriers. Move the barrier out of the branch."
            if stop is None:
                raise refusal(barrier.at, f"{problem} has finished without it", cure)
            raise refusal(
                barrier.at, f"{problem} waits at another", stop.at.describe("the other barrier", cure)
            )
    return True
