"""`.reduce`: the kernel leaves one partial result for each block of its grid, and more launches combine those.

The tree runs along one axis first (the last, unless that is short), and then over the rest in C order.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from anysize.compiler.ir import build
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.nodes import Array, Expr, Grid, If, Program, Stmt, Store, Var
from anysize.compiler.ir.types import BOOL, I64, Type
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import BLOCK, CHUNK, neutral, tree
from anysize.errors import KernelError, Location, TooLargeError
from anysize.job.cache import find_job
from anysize.job.interpreted import WithoutDevice
from anysize.job.prepare import Unsupported
from anysize.job.request import Request
from anysize.launch.deferral import run_recorded, suspended
from anysize.launch.dispatch import launch
from anysize.runtime.allocator import fits_in_memory
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import INTERPRETER, Device

_OPERATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "sum": np.add,
    "min": lambda a, b: np.where((b != b) | (b < a), b, a),
    "max": lambda a, b: np.where((b != b) | (b > a), b, a),
}
# Blocks grow only while this many are left to run side by side.
_FEWEST_BLOCKS = 2**16
# Below this, an array with a result for each item is small enough.
_LEAST_FOLDED_ITEMS = 2**18
_LONGEST_BLOCK = 2**30
_RADIX = 16
# Combining the partial results takes this many times their memory.
_COPIES = 4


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
    partials = (first or _first_partials)(call, operation, axis, type, device, chosen)
    run_recorded()
    with suspended():
        return _combined(np.moveaxis(partials, axis, -1), operation, device, chosen)


def _first_partials(
    call: Call, operation: str, axis: int, type: Type, device: Device, chosen: bool
) -> np.ndarray:
    block, items = 1, math.prod(call.grid)
    if folds := items >= _LEAST_FOLDED_ITEMS and not outline_of(call.program).group_user:
        longest = min(max(items // _FEWEST_BLOCKS, CHUNK), 2 * call.grid[axis] - 1, _LONGEST_BLOCK)
        block = max(1 << longest.bit_length() - 1, CHUNK)
    # A block is never cut, so where its footprint is too large, a shorter one will do.
    while block > 1 and _is_too_large(storing_call(call, operation, axis, block, type), device):
        block = 1 if block == CHUNK else max(block // 16, CHUNK)
    storing = storing_call(call, operation, axis, block, type)
    # A launch that takes passes either way must not leave a result for each item, if those crowd the host.
    if (
        folds
        and block == 1
        and not fits_in_memory(_COPIES * items * type.itemsize)
        and _is_too_large(storing, device)
    ):
        storing = storing_call(call, operation, axis, CHUNK, type)
    launch(Request(storing, device, chosen, CHOICE.get().progress))
    return storing.arrays[-1]  # type: ignore[no-any-return]


def _is_too_large(call: Call, device: Device) -> bool:
    try:
        find_job(Request(call, device, True), device)
    except (TooLargeError, Unsupported) as error:
        return isinstance(error, TooLargeError)
    return False


def _combined(partials: np.ndarray, operation: str, device: Device, chosen: bool) -> Any:
    """With each row padded to a power of two, one flat tree is the rows' trees and then the tree over them."""
    filler = neutral(operation, partials.dtype).value
    rows = np.full((*partials.shape[:-1], 1 << (partials.shape[-1] - 1).bit_length()), filler, partials.dtype)
    rows[..., : partials.shape[-1]] = partials
    values = rows.ravel()
    while values.size > 1:
        # Never one work item alone, whose program would be another.
        count = -(-values.size // _RADIX)
        padded, combined = (
            np.full((count + 1) * _RADIX, filler, values.dtype),
            np.empty(count + 1, values.dtype),
        )
        padded[: values.size] = values
        call = Call(_combiner(operation, values.dtype), combined.shape, [padded, combined], [])
        launch(Request(call, device, chosen))
        values = combined[:count]
    return values[0]


def storing_call(
    call: Call, operation: str, axis: int, block: int, type: Type, new: Callable[..., Any] = np.empty
) -> Call:
    shape: Shape = (*call.grid[:axis], -(-call.grid[axis] // block), *call.grid[axis + 1 :])
    fold = (operation, axis) if block > 1 else None
    return replace(
        call,
        program=_storing_program(call.program, type, fold),
        arrays=[*call.arrays, new(shape, type)],
        scalars=[*call.scalars, block],
        fold=fold,
    )


@lru_cache(maxsize=256)
def _storing_program(program: Program, type: Type, fold: tuple[str, int] | None) -> Program:
    assert program.result
    partials = Array("partial results", type, program.rank)
    index: list[Expr] = [Grid("index", axis) for axis in range(program.rank)]
    inside = build.all_of(*(build.op("lt", i, Grid("shape", axis)) for axis, i in enumerate(index)))
    if fold:
        index[fold[1]] = build.op("floordiv", index[fold[1]], BLOCK)
    store: Stmt = Store(partials, tuple(index), build.cast(program.result, type), program.at)
    # A grid that was rounded up to whole groups has items that do not count.
    body = (*program.body, store if fold else If(inside, (store,), (), program.at))
    return replace(
        program, arrays=(*program.arrays, partials), scalars=(*program.scalars, BLOCK), body=body, result=None
    )


@lru_cache
def _combiner(operation: str, type: Type) -> Program:
    values, combined, at = Array("values", type, 1), Array("combined", type, 1), Location("<reduce>", 1)
    value, item = Var("value", type), Grid("index", 0)
    first = build.op("mul", item, build.const(_RADIX))
    body = (*tree(operation, values, first, _RADIX, value, at), Store(combined, (item,), value, at))
    return Program("combine", 1, (values, combined), (), body, at)


def _interpreted(call: Call, operation: str, axis: int, type: Type) -> Any:
    """The same tree, written apart from the kernels that it is the reference for."""
    storing = storing_call(call, operation, axis, 1, type)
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
