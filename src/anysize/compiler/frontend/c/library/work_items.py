"""Where a work item is, and waiting for the others."""

from collections.abc import Callable
from functools import partial

from anysize.compiler.frontend.c.groups import group_count
from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.numbers import calc, choose, convert
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import Barrier, Expr, Fence, Grid

# For an axis of the grid, and for a dimension that the grid does not have.
_QUESTIONS: dict[str, tuple[Callable[[int], Expr], int]] = {
    "get_global_id": (partial(Grid, "index"), 0),
    "get_global_size": (partial(Grid, "shape"), 1),
    "get_local_id": (partial(Grid, "local_index"), 0),
    "get_local_size": (partial(Grid, "group_shape"), 1),
    "get_enqueued_local_size": (partial(Grid, "group_shape"), 1),
    "get_group_id": (partial(Grid, "group_index"), 0),
    "get_num_groups": (group_count, 1),
    "get_global_offset": (lambda axis: const(0), 0),
}


def find(name: str) -> Handler | None:
    return _ask if name in _QUESTIONS else _HANDLERS.get(name)


def flat_position(rank: int, within_group: bool) -> tuple[Expr, Expr]:
    """The item's number in its group or in the grid, and how many there are."""
    position: Expr = const(0)
    total: Expr = const(1)
    for axis in range(rank):
        size = Grid("group_shape" if within_group else "shape", axis)
        scaled = op("mul", position, size) if axis else position
        position = op("add", scaled, Grid("local_index" if within_group else "index", axis))
        total = op("mul", total, size)
    return position, total


def _ask(site: Site) -> list[Expr]:
    along, otherwise = _QUESTIONS[site.node.name]
    dimension, rank = site.number(0), site.out.rank
    answer: Expr = const(otherwise)
    for each in range(rank):
        answer = choose(calc("eq", dimension, each), along(rank - 1 - each), answer)
    return [convert(answer, site.result.dtype)]


def _linear_id(site: Site, within_group: bool) -> list[Expr]:
    return [convert(flat_position(site.out.rank, within_group)[0], site.result.dtype)]


def _barrier(site: Site) -> list[Expr]:
    site.out.emit(Barrier(site.out.at))
    return []


def _fence(site: Site) -> list[Expr]:
    site.out.emit(Fence(site.out.at))
    return []


def _nothing(site: Site) -> list[Expr]:
    return []


_HANDLERS: dict[str, Handler] = {
    "get_work_dim": lambda site: [const(site.out.rank, site.result.dtype)],
    "get_global_linear_id": partial(_linear_id, within_group=False),
    "get_local_linear_id": partial(_linear_id, within_group=True),
    # A copy has been made by the time the call returns, but each item made only its share.
    **dict.fromkeys(("barrier", "work_group_barrier", "wait_group_events"), _barrier),
    **dict.fromkeys(("mem_fence", "read_mem_fence", "write_mem_fence", "atomic_work_item_fence"), _fence),
    "prefetch": _nothing,
}
