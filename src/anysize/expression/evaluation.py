"""Running an expression: as a kernel that stores it, or inside the kernel that reads it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from anysize.array.array import Array
from anysize.array.resident import Resident
from anysize.array.strided import StridedView
from anysize.compiler.frontend.traced.formula import (
    Formula,
    Gather,
    Position,
    Read,
    inlined_program,
    storing_program,
)
from anysize.compiler.frontend.traced.values import HALF, stored_type
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.ir.nodes import Body, For, Grid, Load, Loop, Program, Stmt
from anysize.compiler.passes.outline import outline_of
from anysize.expression.flattening import COUNT, READ, Flat, Input, input_of
from anysize.job.memory_maps import in_one_mapping
from anysize.job.request import Request
from anysize.launch.deferral import OPEN
from anysize.launch.dispatch import launch
from anysize.launch.repeats import Repeats
from anysize.runtime.choice import CHOICE, current
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.view import ResidentView
from anysize.runtime.store import Store

if TYPE_CHECKING:
    from anysize.expression.node import Node

# A kernel grows by at most this many steps for an expression that it reads.
_MOST_INLINED = 1500
_repeats = Repeats()


def new_resident(node: Node) -> Resident:
    if not node.order:
        return Resident.new(node.shape, node.dtype, "any")
    packed = Resident.new(tuple(node.shape[axis] for axis in node.order), node.dtype, "any")
    return packed.viewed(lambda view: view.transpose(np.argsort(node.order)))  # type: ignore[arg-type]


def store(root: Store, target: Store | np.ndarray, keeps: bool = True) -> None:
    """Cast it to the target's dtype. The two have one shape."""
    if 0 not in root.shape:
        for request in requests_for(Flat(root, keeps), input_of(target)):
            _launch(request)


class _Identified(ResidentView):
    """One of a call's resident arrays, as `Repeats` knows it again."""

    __slots__ = ("_allocation", "_identity")

    def __init__(self, view: np.ndarray, allocation: Allocation) -> None:
        self._allocation = allocation
        self._identity = allocation.serial, view.ctypes.data, view.shape, view.strides  # type: ignore[assignment]


def _launch(request: Request) -> None:
    call = request.call
    if OPEN or request.progress or len(call.allocations) < len(call.arrays):
        launch(request)
    else:
        arrays = [_Identified(view, call.allocations[k]) for k, view in enumerate(call.arrays)]
        key: list[object] = [call.grid, call.program, request.device]
        _repeats.launch(key, (*arrays, *call.scalars), lambda: request, request.started)


def requests_for(flat: Flat, target: Input) -> Iterator[Request]:
    """One, unless more axes resist merging than a grid can have."""
    dtype = target.array.dtype if target.array.dtype.isnative else target.array.dtype.newbyteorder("=")
    shaped = [
        each for each in flat.inputs if type(each) is Input and each.kind is not Gather and each.array.shape
    ]
    if len(target.array.shape) != 1:
        _merge_axes([target, *shaped])
    for _ in _batches([target, *shaped]):
        grid = target.array.shape
        formula, arrays, scalars, allocations = _bound(flat)
        if target.allocation:
            allocations[len(arrays)] = target.allocation
        arrays.append(_as_stored(target.array))
        if len(allocations) < len(arrays):
            arrays = list(in_one_mapping(arrays))
        call = Call(
            storing_program(formula, dtype, len(grid)), grid, arrays, scalars, allocations=allocations
        )
        yield Request(call, *current(), CHOICE.get().progress)


def _merge_axes(inputs: list[Input]) -> None:
    """As few axes as all allow, in the first one's memory order. A file keeps its own, for its chunks' sake."""
    shape = inputs[0].array.shape
    if all(type(each.array) is np.ndarray and each.array.flags.c_contiguous for each in inputs):
        for each in inputs:
            each.array = each.array.reshape(-1)
        return
    if not all(isinstance(each.array, np.ndarray) for each in inputs):
        if 0 < len(shape) <= MAX_RANK:
            return
        inputs[0].array = _with_views(inputs[0].array)
    order, merged = _merged(shape, tuple(each.array.strides for each in inputs))
    for each in inputs if (order, merged) != (tuple(range(len(shape))), shape) else ():
        each.change(lambda view: view.transpose(order).reshape(merged, copy=False))


@lru_cache(maxsize=1024)
def _merged(shape: Shape, strides: tuple[Shape, ...]) -> tuple[Shape, Shape]:
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[0][axis]))
    lengths, last = [1], None
    for axis in (axis for axis in order if shape[axis] > 1):
        if last is not None and any(own[last] != own[axis] * shape[axis] for own in strides):
            lengths.append(1)
        lengths[-1], last = lengths[-1] * shape[axis], axis
    return tuple(order), tuple(lengths)


def _batches(inputs: list[Input]) -> Iterator[None]:
    """Step through the shortest axes, and leave each input at that place."""
    shape = inputs[0].array.shape
    if len(shape) <= MAX_RANK:
        yield
        return
    stepped = sorted(range(len(shape)), key=shape.__getitem__)[: len(shape) - MAX_RANK]
    wholes = [(each.array, each.start) for each in inputs]
    for index in itertools.product(
        *(range(n) if k in stepped else [slice(None)] for k, n in enumerate(shape))
    ):
        for each, whole in zip(inputs, wholes, strict=True):
            each.array, each.start = whole
            each.change(lambda view: view[index])  # noqa: B023
        yield


def _bound(flat: Flat) -> tuple[Formula, list[Any], list[Any], dict[int, Any]]:
    """The formula, its arrays and scalars, and the allocations of those that are resident."""
    arrays: list[Any] = []
    scalars: list[Any] = []
    allocations, forms = {}, list[Read | Position]()
    for each in flat.inputs:
        if not isinstance(each, Input):
            value = each.item()
            scalars += (value.real, value.imag) if type(value) is complex else (value,)
        elif each.kind is COUNT:
            factors = [
                stride if n > 1 else 0 for n, stride in zip(each.array.shape, each.array.strides, strict=True)
            ]
            forms.append(Position(tuple(k if abs(k) <= 1 else None for k in factors), bool(each.start)))
            scalars += [k for k in (each.start, *(k for k in factors if abs(k) > 1)) if k]
        else:
            array = each.array
            if each.kind is READ:
                array, form = _without_broadcasting(array)
                forms.append(form)
            if each.allocation:
                allocations[len(arrays)] = each.allocation
            arrays.append(_as_stored(array))
    return _formula(tuple(flat.steps), tuple(forms)), arrays, scalars, allocations


_ALL_AXES = [Read(tuple(range(rank))) for rank in range(MAX_RANK + 1)]


def _without_broadcasting(array: Any) -> tuple[Any, Read]:
    strides = array.strides
    if 0 not in strides:
        return array, _ALL_AXES[len(strides)]
    index = (*(slice(None) if stride else 0 for stride in strides), ...)
    view = array[index] if isinstance(array, np.ndarray) else array.viewed(lambda view: view[index])
    return view, Read(tuple(axis for axis, stride in enumerate(strides) if stride))


@lru_cache(maxsize=1024)
def _formula(steps: tuple[Any, ...], forms: tuple[Read | Position, ...]) -> Formula:
    form = iter(forms)
    return Formula(
        (next(form) if what in (READ, COUNT) else what, dtype, operands) for what, dtype, operands in steps
    )


def _with_views(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) or array.has_views else StridedView.of(array)


def _as_stored(array: Any) -> Any:
    """As a program takes it: see `stored_type`."""
    dtype = array.dtype
    if dtype.kind == "c" or dtype.char == HALF.char:
        part = stored_type(dtype.newbyteorder("=")).newbyteorder(dtype.byteorder)
        (seen := Input(READ, _with_views(array))).change(
            lambda view: (view[..., None] if dtype.kind == "c" else view).view(part)
        )
        array = seen.array
    return array if isinstance(array, np.ndarray) else Array(array)


def strides_of(node: Node) -> Shape:
    """Those of its geometry, with a gap between two axes that its arrays cannot walk as one.

    An op merges the axes that its operands' strides allow, and so takes only views that need nothing to be stored.
    """
    strides, shape = list(node.geometry.strides), node.shape
    axes = sorted((k for k, n in enumerate(shape) if n > 1 and strides[k]), key=lambda k: abs(strides[k]))
    if len(axes) > 1 and 0 not in shape:
        inputs = Flat(node, is_consumed=False).inputs
        found = [
            each.array.strides
            for each in inputs
            if isinstance(each, Input) and each.kind is not Gather and each.array.shape
        ]
        gap = 1
        for inner, outer in itertools.pairwise(axes):
            gap += any(own[outer] != own[inner] * shape[inner] for own in found)
            strides[outer] *= gap
    return tuple(strides)


def given_to(node: Node, call: Call, position: int) -> Call:
    if _pays_to_inline(node, call, position):
        flat = Flat(node)
        if len(flat.steps) > 1 or not node.resolved():
            return _inlined(flat, node.shape, call, position)
    stored = node.computed()
    arrays = [stored.view if k == position else each for k, each in enumerate(call.arrays)]
    return replace(call, arrays=arrays, allocations={**call.allocations, position: stored.allocation})


def _pays_to_inline(node: Node, call: Call, position: int) -> bool:
    if call.stated or position in outline_of(call.program).written or 0 in node.shape:
        return False
    count, is_repeated = _loads(call.program, position)
    if count * node.count > _MOST_INLINED:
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


def _inlined(flat: Flat, shape: Shape, call: Call, position: int) -> Call:
    formula, arrays, scalars, allocations = _bound(flat)
    kept = {k - (k > position): each for k, each in call.allocations.items()}
    others = [*call.arrays[:position], *call.arrays[position + 1 :]]
    return replace(
        call,
        program=inlined_program(call.program, position, formula),
        arrays=[*others, *arrays],
        scalars=[*call.scalars, *shape, *scalars],
        allocations=kept | {len(others) + k: each for k, each in allocations.items()},
    )
