"""Storing an expression, which is an ordinary launch."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from anysize.array.resident import Resident
from anysize.compiler.frontend.traced.programs import Margins, storing_program
from anysize.compiler.ir.call import MAX_RANK, Call
from anysize.expression import remote
from anysize.expression.binding import Bound, batches, merge_axes, parts_of
from anysize.expression.flattening import input_of
from anysize.expression.graph import Graph, one_kernel
from anysize.job.memory_maps import in_one_mapping
from anysize.job.request import Request
from anysize.launch.deferral import OPEN
from anysize.launch.dispatch import launch
from anysize.launch.repeats import Repeats
from anysize.runtime.choice import CHOICE, current
from anysize.runtime.store import Store

if TYPE_CHECKING:
    from anysize.expression.node import Node

_repeats = Repeats()


def new_resident(node: Node) -> Resident:
    if not node.order:
        return Resident.new(node.shape, node.dtype, "any")
    packed = Resident.new(tuple(node.shape[axis] for axis in node.order), node.dtype, "any")
    return packed.viewed(lambda view: view.transpose(np.argsort(node.order)))  # type: ignore[arg-type]


def store(
    root: Store, target: Any, keeps: bool = True, old: Resident | None = None, margins: Margins = ()
) -> None:
    """Cast it to the dtype of the target, a store or a NumPy array.

    The two have one shape, unless the target has `margins` around it, which are copied from `old`.
    """
    if 0 in root.shape:
        return
    if not margins and remote.can_fill(root, target):
        return remote.fill(target, remote.placeholder_of(root, target.dtype))
    started, graph = time.perf_counter(), one_kernel(root, keeps, by_rows=not margins)
    graph.note_used()
    is_plain = graph.is_resident and type(target) is Resident and len(root.shape) <= MAX_RANK
    if OPEN or CHOICE.get().progress or not is_plain:
        for request in requests_for(graph.with_flat(), target, old, margins):
            launch(request)
        return
    key = [
        None,
        graph.kind,
        margins,
        target.place,
        target.shape,
        target.strides,
        target.dtype,
        old and old.place,
    ]
    allocations = [*graph.allocations, target.allocation, *([old.allocation] if old else ())]

    def bind() -> Request:
        request = next(requests_for(own := graph.with_flat(), target, old, margins))
        request.is_repeatable = own is graph and graph.is_current
        return request

    _repeats.launch_on(key + graph.places, allocations, graph.numbers, graph.numbers, bind, started)


def requests_for(
    graph: Graph, store: Any, old: Resident | None = None, margins: Margins = ()
) -> Iterator[Request]:
    """One, unless more axes resist merging than a grid can have."""
    flat, target = graph.flat, input_of(store)
    dtype, by_rows = target.array.dtype.newbyteorder("="), flat.rank < len(graph.root.shape)
    shaped = [target, *flat.on_grid]
    rank = flat.rank if margins else merge_axes(shaped, flat.rank)
    for _ in batches(shaped, rank):
        grid = target.array.shape[: min(rank, MAX_RANK)]
        bound = Bound(flat, flat.rank - len(grid), target.allocation)
        for each in (input_of(old), target) if old else (target,):
            bound.add_array(each)
        arrays = bound.arrays if len(bound.allocations) == len(bound.arrays) else in_one_mapping(bound.arrays)
        program = storing_program(bound.formula, dtype, len(grid) + by_rows, by_rows, margins)
        call = Call(program, grid, list(arrays), bound.scalars, allocations=bound.allocations)
        positions = {id(number): k for k, number in enumerate(graph.numbers)}
        slots = [(slot, positions[id(number)]) for slot, number in bound.numbers.items()]
        call.scalars_of = partial(_with_numbers, bound.scalars, slots)
        yield Request(call, *current(), CHOICE.get().progress)


def _with_numbers(
    scalars: list[Any], slots: list[tuple[int, int]], numbers: Sequence[np.generic]
) -> list[Any]:
    """The scalars for another graph of the same kind."""
    scalars = scalars.copy()
    for slot, position in slots:
        parts = parts_of(numbers[position])
        scalars[slot : slot + len(parts)] = parts
    return scalars
