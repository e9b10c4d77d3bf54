"""Running the rows of a box as one long row, where each follows the last in every array that the kernel touches.

Short rows, and the channels of a pixel, then cost nothing. The program is the same: its index runs past the row's end.
"""

from collections.abc import Sequence
from typing import NamedTuple

from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import Access, Array, Body, Grid, Load
from anysize.plan.problem import size_of, with_span
from anysize.plan.windows import Window

_MOST_INDEX = 2**30


class Subscripts(NamedTuple):
    """How a kernel uses its item's index."""

    plain: frozenset[int]  # the axes whose index is only ever a whole subscript of a global array
    # For each access: its array's number, and for each subscript that is an index, the array's axis and the grid's.
    accesses: frozenset[tuple[int, tuple[tuple[int, int], ...]]]


def subscripts_of(body: Body, arrays: Sequence[Array], rank: int) -> Subscripts:
    plain, accesses = set(range(rank)), set()
    for stmt in walk.statements(body):
        others = walk.operands(stmt)
        if isinstance(stmt, Access) and stmt.array.space == "global":
            own = {k: e.axis for k, e in enumerate(stmt.index) if isinstance(e, Grid) and e.what == "index"}
            accesses.add((arrays.index(stmt.array), tuple(own.items())))
            rest = tuple(expr for k, expr in enumerate(stmt.index) if k not in own)
            others = rest if isinstance(stmt, Load) else (*rest, stmt.value)
        plain -= {e.axis for e in walk.subexpressions(others) if isinstance(e, Grid) and e.what == "index"}
    return Subscripts(frozenset(plain), frozenset(accesses))


def flattened(box: Box, order: Shape, subscripts: Subscripts, windows: Sequence[Window]) -> Box:
    """The box whose items touch the same elements, with as many axes as can be joined to the last of `order`."""
    *slower, fast = order
    if fast not in subscripts.plain or box[fast][0] + size_of(box) > _MOST_INDEX:
        return box
    if any(not each.direct and any(len(pieces) > 1 for pieces in each.region or ()) for each in windows):
        return box

    def steps(axis: int) -> list[int]:
        return [sum(windows[k].strides[at] for at, by in own if by == axis) for k, own in subscripts.accesses]

    for axis in reversed(slower):
        (first, last), (low, high) = box[fast], box[axis]
        if axis not in subscripts.plain or steps(axis) != [(last - first) * step for step in steps(fast)]:
            break
        box = with_span(
            with_span(box, axis, (low, low + 1)), fast, (first, first + (last - first) * (high - low))
        )
    return box
