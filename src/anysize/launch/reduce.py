"""`.reduce`: the kernel leaves one partial result for each block of its grid, and more launches combine those.

The tree runs along one axis first (the last, unless that is short), and then over the rest in C order.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call, Fold, Shape
from anysize.compiler.ir.nodes import Array, Expr, For, Grid, If, Load, Loop, Program, Stmt, Store, Var
from anysize.compiler.ir.types import BOOL, I64, Type
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import BLOCK, CHUNK
from anysize.errors import KernelError, Location, TooLargeError
from anysize.job.cache import find_job
from anysize.job.interpreted import WithoutDevice
from anysize.job.prepare import Unsupported
from anysize.job.request import Request
from anysize.launch.deferral import run_recorded, suspended
from anysize.launch.dispatch import launch
from anysize.launch.taped import Placed, taped
from anysize.runtime.allocator import fits_in_memory
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import INTERPRETER, Device
from anysize.runtime.resident.allocation import allocate

_OPERATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "sum": np.add,
    "min": lambda a, b: np.where((b != b) | (b < a), b, a),
    "max": lambda a, b: np.where((b != b) | (b > a), b, a),
}
# Blocks grow only while this many are left to run side by side.
_FEWEST_BLOCKS, _FEWEST_VECTOR_BLOCKS = 2**16, 2**8
# Below this, an array with a result for each item is small enough.
_LEAST_FOLDED_ITEMS = 2**18
_LONGEST_BLOCK = 2**30
# One core combines this many partial results in the time that another launch would take.
_CPU_BLOCK = 2**16
_ONE_CORE_WORK = 2**20  # in statements
# Combining the partial results takes this many times their memory.
_COPIES = 2


class BadReduction(KernelError, ValueError):
    pass


def reduce(
    call: Call, operation: str, device: Device, chosen: bool, first: Callable[..., np.ndarray] | None = None
) -> Any:
    """`first` stands in for `_first_partials`."""
    if not isinstance(operation, str) or operation not in _OPERATIONS:
        raise BadReduction(f'.reduce takes "sum", "min" or "max" first, not {operation!r}')
    if call.program.result is None:
        raise BadReduction(f"'{call.program.name}' returns nothing to reduce")
    type = I64 if call.program.result.type == BOOL and operation == "sum" else call.program.result.type
    if 0 in call.grid:
        if operation != "sum":
            raise BadReduction(f"an empty grid has no {operation}")
        return type.type(0)
    axis = len(call.grid) - 1 if call.grid[-1] >= CHUNK else call.grid.index(max(call.grid))
    if device.kind == "python":
        run_recorded()
        return _interpreted(call, operation, axis, type)
    if first:
        partials = Placed(first(call, operation, axis, type, device, chosen))
    else:
        partials = _repeatably(call, device, _first_partials, operation, axis, type, chosen)
    run_recorded()
    view, allocation = partials
    if view.size > 1:
        with suspended():
            view, allocation = _repeatably(_of_elements(partials), device, _combined, operation, axis, chosen)
    if allocation:
        allocation.read(0, (view := np.empty(1, type)).view(np.uint8))
    return view.flat[0]


def _repeatably(call: Call, device: Device, function: Callable[..., Placed], *args: Any) -> Placed:
    """On resident arrays alone, the launches of an earlier call like this one are enqueued again."""
    run = partial(function, call, device, *args)
    if len(call.allocations) < max(len(call.arrays), 1) or call.stated:
        return run()
    inputs = [call.allocations[k] for k in range(len(call.arrays))]
    views = [
        (own.serial, view.ctypes.data, view.shape, view.strides, view.flags.writeable)
        for own, view in zip(inputs, call.arrays, strict=True)
    ]
    # The text of a number tells 0.0 from -0.0.
    key = function, args, call.program, call.grid, call.groups, str(call.scalars), *views
    return taped(key, inputs, device, lambda: [run()])[0]


def _first_partials(
    call: Call, device: Device, operation: str, axis: int, type: Type, chosen: bool
) -> Placed:
    block, items = 1, math.prod(call.grid)
    if folds := items >= _LEAST_FOLDED_ITEMS and not outline_of(call.program).group_user:
        fewest = _FEWEST_VECTOR_BLOCKS if _suits_vectors(call, device, axis) else _FEWEST_BLOCKS
        block = _block_for(call.grid[axis], items // fewest)
    storing = _in_one_item(call, device, operation, axis, type)
    storing = storing or _fitting(call, device, operation, axis, block, type, 1)
    # A launch that takes passes either way must not leave a result for each item, if those crowd the host.
    if (
        folds
        and not storing.fold
        and not fits_in_memory(_COPIES * items * type.itemsize)
        and _is_too_large(storing, device)
    ):
        storing = _placed_call(call, device, operation, axis, CHUNK, type)
    launch(Request(storing, device, chosen, CHOICE.get().progress))
    return _partials_of(storing)


def _in_one_item(call: Call, device: Device, operation: str, axis: int, type: Type) -> Call | None:
    """Where one core does all the work in the time that another launch would take."""
    statements, length = _straight_statements(call.program), call.grid[axis]
    block = _block_for(length, _LONGEST_BLOCK)
    if (
        device.staged
        or not statements
        or math.prod(call.grid) // length * block * statements > _ONE_CORE_WORK
    ):
        return None
    is_small = all(
        isinstance(each, np.ndarray) and each.nbytes <= device.max_alloc // 32 for each in call.arrays
    )
    if not is_small or call.groups or call.stated:
        return None
    return _placed_call(call, device, operation, axis, block, type, is_whole=True)


def _suits_vectors(call: Call, device: Device, axis: int) -> bool:
    """Whether a CPU should run a block's own indices together, rather than neighbouring blocks."""
    if device.staged or axis < len(call.grid) - 1 or not _straight_statements(call.program):
        return False
    arrays = (each for each in call.arrays if isinstance(each, np.ndarray) and each.ndim > 1)
    return all(abs(each.strides[-1]) <= abs(each.strides[0]) for each in arrays)


@lru_cache(maxsize=256)
def _straight_statements(program: Program) -> int | None:
    """None if it has loops, or needs a group."""
    outline = outline_of(program)
    statements = list(walk.statements(outline.simplified.body))
    is_straight = not (outline.group_user or any(isinstance(stmt, For | Loop) for stmt in statements))
    return len(statements) + 1 if is_straight else None


def _block_for(length: int, wanted: int) -> int:
    return 1 << max(min(wanted, 2 * length - 1, _LONGEST_BLOCK), CHUNK).bit_length() - 1


def _fitting(
    call: Call, device: Device, operation: str, axis: int, block: int, type: Type, least: int
) -> Call:
    """A block is never cut, so where its footprint is too large, a shorter one will do."""
    storing = _placed_call(call, device, operation, axis, block, type)
    if block == least or not _is_too_large(storing, device):
        return storing
    return _fitting(
        call, device, operation, axis, 1 if block == CHUNK else max(block // 16, CHUNK), type, least
    )


def _is_too_large(call: Call, device: Device) -> bool:
    try:
        find_job(Request(call, device, True), device)
    except (TooLargeError, Unsupported) as error:
        return isinstance(error, TooLargeError)
    return False


def _combined(call: Call, device: Device, operation: str, axis: int, chosen: bool) -> Placed:
    """Aligned blocks are subtrees of the one tree, so each pass may take any length of them."""
    (values,), allocation = call.arrays, call.allocations.get(0)
    type, wanted = values.dtype, CHUNK if device.staged else _CPU_BLOCK
    while values.size > 1:
        length = values.shape[axis]
        # Rows whose length is a power of two are subtrees of one flat tree.
        if length == 1 or (axis == values.ndim - 1 and length.bit_count() == 1):
            values, axis = values.reshape(-1), 0
        call, block = _of_elements(Placed(values, allocation)), _block_for(values.shape[axis], wanted)
        storing = _in_one_item(call, device, operation, axis, type)
        storing = storing or _fitting(call, device, operation, axis, block, type, CHUNK)
        launch(Request(storing, device, chosen))
        values, allocation = _partials_of(storing)
    return Placed(values, allocation)


def _of_elements(values: Placed) -> Call:
    """Each item returns its own."""
    view, allocation = values
    program = element_program(view.dtype, view.ndim)
    return Call(program, view.shape, [view], [], allocations={0: allocation} if allocation else {})


@lru_cache
def element_program(type: Type, rank: int) -> Program:
    values, value, at = Array("values", type, rank), Var("value", type), Location("<reduce>", 1)
    load = Load(value, values, tuple(Grid("index", axis) for axis in range(rank)), at)
    return Program("reduce", rank, (values,), (), (load,), at, result=value)


def _partials_of(storing: Call) -> Placed:
    return Placed(storing.arrays[-1], storing.allocations.get(len(storing.arrays) - 1))


def _placed_call(
    call: Call, device: Device, operation: str, axis: int, block: int, type: Type, is_whole: bool = False
) -> Call:
    """The partial results of a launch on resident arrays are resident too."""
    storing = storing_call(
        call, Fold(operation, axis, is_whole or _suits_vectors(call, device, axis), is_whole), block, type
    )
    *arrays, partials = storing.arrays
    if not call.allocations:
        return storing
    allocation = allocate(partials.nbytes, "any", device)
    allocation.move_to(device)
    allocation.whole = partials = np.ndarray(partials.shape, type, allocation.host)
    storing.arrays, storing.allocations = [*arrays, partials], {**call.allocations, len(arrays): allocation}
    return storing


def storing_call(call: Call, how: Fold, block: int, type: Type, new: Callable[..., Any] = np.empty) -> Call:
    axis, fold = how.axis, how if block > 1 else None
    shape: Shape = (*call.grid[:axis], -(-call.grid[axis] // block), *call.grid[axis + 1 :])
    shape = (1,) * len(shape) if how.is_whole else shape
    return replace(
        call,
        program=_storing_program(call.program, type, fold),
        arrays=[*call.arrays, new(shape, type)],
        scalars=[*call.scalars, block],
        fold=fold,
    )


@lru_cache(maxsize=256)
def _storing_program(program: Program, type: Type, fold: Fold | None) -> Program:
    assert program.result
    partials = Array("partial results", type, program.rank)
    index: list[Expr] = [Grid("index", axis) for axis in range(program.rank)]
    inside = build.all_of(*(build.op("lt", i, Grid("shape", axis)) for axis, i in enumerate(index)))
    if fold:
        index = [build.const(0)] * program.rank if fold.is_whole else index
        index[fold.axis] = build.op("floordiv", Grid("index", fold.axis), BLOCK)
    store: Stmt = Store(partials, tuple(index), build.cast(program.result, type), program.at)
    # A grid that was rounded up to whole groups has items that do not count.
    body = (*program.body, store if fold else If(inside, (store,), (), program.at))
    return replace(
        program, arrays=(*program.arrays, partials), scalars=(*program.scalars, BLOCK), body=body, result=None
    )


def _interpreted(call: Call, operation: str, axis: int, type: Type) -> Any:
    """The same tree, written apart from the kernels that it is the reference for."""
    storing = storing_call(call, Fold(operation, axis), 1, type)
    WithoutDevice().run(Request(storing, INTERPRETER, True))

    def pairwise(values: np.ndarray) -> np.ndarray:
        while len(values) > 1:
            pairs = len(values) // 2 * 2
            with np.errstate(all="ignore"):
                values = np.concatenate(
                    [_OPERATIONS[operation](values[:pairs:2], values[1:pairs:2]), values[pairs:]]
                )
        return values[0]  # type: ignore[no-any-return]

    return pairwise(np.ravel(pairwise(np.moveaxis(storing.arrays[-1], axis, 0))))
