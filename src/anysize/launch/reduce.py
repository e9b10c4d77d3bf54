"""`.reduce`: the kernel leaves one partial result for each block of its grid, and more launches combine those.

The tree runs along one axis first (the last, unless that is short), and then over the rest in C order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call, Fold, Shape
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Check,
    Expr,
    For,
    Grid,
    If,
    Load,
    Loop,
    Program,
    Returned,
    Store,
    Var,
)
from anysize.compiler.ir.types import I64, Type
from anysize.compiler.passes.combining import neutral
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import BLOCK, CHUNK
from anysize.errors import KernelError, Location, TooLargeError
from anysize.job.cache import find_job
from anysize.job.interpreted import WithoutDevice
from anysize.job.prepare import Unsupported
from anysize.job.request import Request
from anysize.launch.deferral import run_recorded, suspended
from anysize.launch.dispatch import launch
from anysize.launch.reduce_reference import combined_in_numpy
from anysize.launch.taped import Placed, taped
from anysize.runtime.allocator import fits_in_memory
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import INTERPRETER, Device
from anysize.runtime.resident.allocation import allocate

# Blocks grow only while this many are left to run side by side.
_FEWEST_BLOCKS, _FEWEST_VECTOR_BLOCKS = 2**16, 2**8
# Below this, an array with a result for each item is small enough.
_LEAST_FOLDED_ITEMS = 2**18
_LONGEST_BLOCK = 2**30
# One core combines this many partial results in the time that another launch would take.
_CPU_BLOCK = 2**16
_ONE_CORE_WORK = 2**21  # in statements
# Combining the partial results takes this many times their memory.
_COPIES = 2


class BadReduction(KernelError, ValueError):
    pass


class Tree(NamedTuple):
    """What all the launches of one reduction have in common."""

    operations: tuple[str, ...]  # see `passes.combining`
    axis: int
    device: Device
    chosen: bool


def reduce(
    call: Call,
    operations: tuple[str, ...],
    device: Device,
    chosen: bool,
    first: Callable[[Call, Tree], Sequence[np.ndarray]] | None = None,
) -> list[Placed]:
    """An array of one element for each operation. Nothing waits for them. `first` stands in for `_first_partials`."""
    if "position" in operations:
        call = replace(call, program=_with_positions(call.program, operations))
    if 0 in call.grid:
        return _of_nothing(operations, call.program)
    axis = len(call.grid) - 1 if call.grid[-1] >= CHUNK else call.grid.index(max(call.grid))
    tree = Tree(operations, axis, device, chosen)
    if device.kind == "python":
        run_recorded()
        storing = storing_call(call, Fold(operations, axis), 1)
        WithoutDevice().run(Request(storing, INTERPRETER, True))
        return list(map(Placed, combined_in_numpy(operations, storing.arrays[-len(operations) :], axis)))
    partials = list(map(Placed, first(call, tree))) if first else _repeatably(call, _first_partials, tree)
    run_recorded()
    if partials[0].view.size == 1:
        return partials
    with suspended():
        return _repeatably(_of_elements(partials), _combined, tree)


def _of_nothing(operations: tuple[str, ...], program: Program) -> list[Placed]:
    if lacking := [each for each in operations if each in ("min", "max", "argmin", "argmax")]:
        raise BadReduction(f"an empty grid has no {lacking[0]}")
    pairs = zip(operations, program.results, strict=True)
    return [Placed(np.full(1, neutral(each, var.type).value + 0, var.type)) for each, var in pairs]


@lru_cache(maxsize=256)
def _with_positions(program: Program, operations: tuple[str, ...]) -> Program:
    """Each item also returns its number in C order, wherever the operations ask for it."""
    number: Expr = build.const(0)
    for axis in range(program.rank):
        own = Grid("index", axis)
        number = build.op("add", build.op("mul", number, Grid("shape", axis)), own) if axis else own
    position, given = Var("item's position", I64), iter(program.results)
    results = tuple(position if each == "position" else next(given) for each in operations)
    return replace(program, body=(*program.body, Assign(position, number, program.at)), results=results)


def _repeatably(call: Call, function: Callable[[Call, Tree], list[Placed]], tree: Tree) -> list[Placed]:
    """On resident arrays alone, the launches of an earlier call like this one are enqueued again."""
    run = partial(function, call, tree)
    if len(call.allocations) < max(len(call.arrays), 1) or call.stated:
        return run()
    inputs = [call.allocations[k] for k in range(len(call.arrays))]
    views = [
        (own.serial, view.ctypes.data, view.shape, view.strides, view.flags.writeable)
        for own, view in zip(inputs, call.arrays, strict=True)
    ]
    # The text of a number tells 0.0 from -0.0.
    key = function, tree, call.program, call.grid, call.groups, str(call.scalars), *views
    return taped(key, inputs, tree.device, run)


def _first_partials(call: Call, tree: Tree) -> list[Placed]:
    block, items = 1, math.prod(call.grid)
    if folds := items >= _LEAST_FOLDED_ITEMS and not outline_of(call.program).group_user:
        fewest = _FEWEST_VECTOR_BLOCKS if _suits_vectors(call, tree) else _FEWEST_BLOCKS
        block = _block_for(call.grid[tree.axis], items // fewest)
    storing = _in_one_item(call, tree) or _fitting(call, tree, block, 1)
    # A launch that takes passes either way must not leave a result for each item, if those crowd the host.
    if (
        folds
        and not storing.fold
        and not fits_in_memory(_COPIES * items * sum(var.type.itemsize for var in call.program.results))
        and _is_too_large(storing, tree.device)
    ):
        storing = _placed_call(call, tree, CHUNK)
    launch(Request(storing, tree.device, tree.chosen, CHOICE.get().progress))
    return _partials_of(storing, tree)


def _in_one_item(call: Call, tree: Tree) -> Call | None:
    """Where one core does all the work in the time that another launch would take."""
    statements, length, device = _straight_statements(call.program), call.grid[tree.axis], tree.device
    block = _block_for(length, _LONGEST_BLOCK)
    if (
        device._wants_short_items
        or not statements
        or math.prod(call.grid) // length * block * statements > _ONE_CORE_WORK
    ):
        return None
    is_small = all(
        isinstance(each, np.ndarray) and each.nbytes <= device.max_alloc // 32 for each in call.arrays
    )
    if not is_small or call.groups or call.stated:
        return None
    return _placed_call(call, tree, block, is_whole=True)


def _suits_vectors(call: Call, tree: Tree) -> bool:
    """Whether a CPU should run a block's own indices together, rather than neighbouring blocks."""
    if (
        tree.device._wants_short_items
        or tree.axis < len(call.grid) - 1
        or not _straight_statements(call.program)
    ):
        return False
    arrays = (each for each in call.arrays if isinstance(each, np.ndarray) and each.ndim > 1)
    return all(abs(each.strides[-1]) <= abs(each.strides[0]) for each in arrays)


@lru_cache(maxsize=256)
def _straight_statements(program: Program) -> int | None:
    """None if it has loops, or needs a group."""
    outline = outline_of(
        _storing_program(program, None)
    )  # or what only the results need would count as dead code
    statements = [stmt for stmt in walk.statements(outline.simplified.body) if not isinstance(stmt, Check)]
    is_straight = not (outline.group_user or any(isinstance(stmt, For | Loop) for stmt in statements))
    return len(statements) if is_straight else None


def _block_for(length: int, wanted: int) -> int:
    return 1 << max(min(wanted, 2 * length - 1, _LONGEST_BLOCK), CHUNK).bit_length() - 1


def _fitting(call: Call, tree: Tree, block: int, least: int) -> Call:
    """A block is never cut, so where its footprint is too large, a shorter one will do."""
    storing = _placed_call(call, tree, block)
    if block == least or not _is_too_large(storing, tree.device):
        return storing
    return _fitting(call, tree, 1 if block == CHUNK else max(block // 16, CHUNK), least)


def _is_too_large(call: Call, device: Device) -> bool:
    try:
        find_job(Request(call, device, True), device)
    except (TooLargeError, Unsupported) as error:
        return isinstance(error, TooLargeError)
    return False


def _combined(call: Call, tree: Tree) -> list[Placed]:
    """Aligned blocks are subtrees of the one tree, so each pass may take any length of them."""
    partials, wanted = _partials_of(call, tree), CHUNK if tree.device._wants_short_items else _CPU_BLOCK
    while (values := partials[0].view).size > 1:
        length = values.shape[tree.axis]
        # Rows whose length is a power of two are subtrees of one flat tree.
        if length == 1 or (tree.axis == values.ndim - 1 and length.bit_count() == 1):
            partials, tree = [Placed(view.reshape(-1), own) for view, own in partials], tree._replace(axis=0)
        call, block = _of_elements(partials), _block_for(partials[0].view.shape[tree.axis], wanted)
        storing = _in_one_item(call, tree) or _fitting(call, tree, block, CHUNK)
        launch(Request(storing, tree.device, tree.chosen))
        partials = _partials_of(storing, tree)
    return partials


def _of_elements(partials: Sequence[Placed]) -> Call:
    """Each item returns its own."""
    views = [each.view for each in partials]
    allocations = {k: each.allocation for k, each in enumerate(partials) if each.allocation}
    return Call(
        element_program(tuple(view.dtype for view in views), views[0].ndim),
        views[0].shape,
        views,
        [],
        allocations=allocations,
    )


@lru_cache
def element_program(types: tuple[Type, ...], rank: int) -> Program:
    at, index = Location("<reduce>", 1), tuple(Grid("index", axis) for axis in range(rank))
    arrays = tuple(Array(_numbered("values", k), type, rank) for k, type in enumerate(types))
    values = tuple(Var(_numbered("value", k), type) for k, type in enumerate(types))
    loads = tuple(Load(value, array, index, at) for value, array in zip(values, arrays, strict=True))
    return Program("reduce", rank, arrays, (), loads, at, results=values)


def _numbered(name: str, k: int) -> str:
    return f"{name} {k}" if k else name


def _partials_of(storing: Call, tree: Tree) -> list[Placed]:
    positions = range(len(storing.arrays))[-len(tree.operations) :]
    return [Placed(storing.arrays[k], storing.allocations.get(k)) for k in positions]


def _placed_call(call: Call, tree: Tree, block: int, is_whole: bool = False) -> Call:
    """The partial results of a launch on resident arrays are resident too."""
    fold = Fold(tree.operations, tree.axis, is_whole or _suits_vectors(call, tree), is_whole)
    storing = storing_call(call, fold, block)
    if not call.allocations:
        return storing
    arrays, allocations = list(call.arrays), dict(call.allocations)
    for partials in storing.arrays[len(arrays) :]:
        allocation = allocations[len(arrays)] = allocate(partials.nbytes, "any", tree.device)
        allocation.move_to(tree.device)
        allocation.whole = np.ndarray(partials.shape, partials.dtype, allocation.host)
        arrays.append(allocation.whole)
    storing.arrays, storing.allocations = arrays, allocations
    return storing


def storing_call(call: Call, how: Fold, block: int, new: Callable[..., Any] = np.empty) -> Call:
    axis, fold = how.axis, how if block > 1 else None
    shape: Shape = (*call.grid[:axis], -(-call.grid[axis] // block), *call.grid[axis + 1 :])
    shape = (1,) * len(shape) if how.is_whole else shape
    return replace(
        call,
        program=_storing_program(call.program, fold),
        arrays=[*call.arrays, *(new(shape, var.type) for var in call.program.results)],
        scalars=[*call.scalars, block],
        fold=fold,
    )


@lru_cache(maxsize=256)
def _storing_program(program: Program, fold: Fold | None) -> Program:
    index: list[Expr] = [Grid("index", axis) for axis in range(program.rank)]
    inside = build.all_of(*(build.op("lt", i, Grid("shape", axis)) for axis, i in enumerate(index)))
    if fold:
        index = [build.const(0)] * program.rank if fold.is_whole else index
        index[fold.axis] = build.op("floordiv", Grid("index", fold.axis), BLOCK)
    stores = tuple(
        Store(Array(_numbered("partial results", k), var.type, program.rank), tuple(index), var, program.at)
        for k, var in enumerate(program.results)
    )
    return replace(
        program,
        arrays=(*program.arrays, *(store.array for store in stores)),
        scalars=(*program.scalars, BLOCK),
        # A grid that was rounded up to whole groups has items that do not count.
        body=(*program.body, *(stores if fold else [If(inside, stores, (), program.at)])),
        results=(),
        returned=Returned(),
    )
