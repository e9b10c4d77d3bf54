"""Block reduction, for `.reduce`: one work item runs a block of indices and combines their results.

Results are combined as a balanced binary tree: 0 with 1, 2 with 3, then those pairs, and so on. Any aligned
block of a power-of-two size is a subtree, so the size of the blocks has no effect on the bits.
"""

import math
from dataclasses import replace

from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Const,
    Exit,
    Expr,
    For,
    Grid,
    If,
    Load,
    Loop,
    Store,
    Var,
)
from anysize.compiler.ir.types import I64, LIMITS, Type
from anysize.compiler.passes.binding import Binding
from anysize.errors import Location

# An item computes this many results in a plain loop, which can vectorise, before it combines them.
CHUNK = 64
_LEVELS = 32
# The scalar that holds the length of a block: a power of two, at least CHUNK.
BLOCK = Var("block of results", I64)


def neutral(operation: str, type: Type) -> Const:
    """What stands for the indices past the grid's end."""
    if operation == "sum":
        return const(-0.0 if type.kind == "f" else 0, type)
    low, high = LIMITS.get(type, (-math.inf, math.inf))
    return const(high if operation == "min" else low, type)


def combine(operation: str, a: Expr, b: Expr) -> Expr:
    if operation == "sum":
        return op("add", a, b)
    # As in NumPy, a NaN wins.
    return op("select", op("isnan", b), b, op(operation, a, b)) if a.type.kind == "f" else op(operation, a, b)


def reduce_in_blocks(binding: Binding, operation: str, axis: int) -> Binding:
    """The program's last statement stores each item's result; afterwards it stores each block's."""
    *body, store = binding.program.body
    assert isinstance(store, Store)
    at, type, length = store.at, store.array.type, binding.grid[axis]
    blocks = -(-length // int(binding.known[BLOCK.name]))
    binding, total = binding.with_scalar("unfolded length", length)
    chunk, slot, position = (Var(f"fold {name}", I64) for name in ("chunk", "slot", "position"))
    results = Array("fold results", type, 1, "private", (const(CHUNK),))
    value = Var("fold value", type)

    def leaf(expr: Expr) -> Expr:
        if isinstance(expr, Grid) and expr.axis == axis:
            return position if expr.what == "index" else total
        return expr

    first = op("add", op("mul", Grid("index", axis), BLOCK), op("mul", chunk, const(CHUNK)))
    item = walk.replace_leaves((*body, Assign(value, store.value, at)), leaf)
    one_result = (
        Assign(position, op("add", first, slot), at),
        If(op("lt", position, total), item, (Assign(value, neutral(operation, type), at),), at),
        Store(results, (slot,), value, at),
    )
    one_chunk = (
        For(slot, const(0), const(CHUNK), const(1), one_result, at),
        *tree(operation, results, const(0), CHUNK, value, at),
        *_carry(operation, chunk, value, at),
    )
    chunks = For(chunk, const(0), op("floordiv", BLOCK, const(CHUNK)), const(1), one_chunk, at)
    index = tuple(Grid("index", k) for k in range(len(binding.grid)))
    folded = binding.with_body((chunks, Store(store.array, index, value, at)))
    return replace(folded, grid=(*binding.grid[:axis], blocks, *binding.grid[axis + 1 :]))


def tree(operation: str, array: Array, first: Expr, size: int, into: Var, at: Location) -> Body:
    """Combine `size` elements, a power of two of them, from index `first`."""
    if size == 1:
        return (Load(into, array, (first,), at),)
    half, right = size // 2, Var(f"fold right {size}", into.type)
    return (
        *tree(operation, array, first, half, into, at),
        *tree(operation, array, op("add", first, const(half)), half, right, at),
        Assign(into, combine(operation, into, right), at),
    )


def _carry(operation: str, chunk: Var, value: Var, at: Location) -> Body:
    """Like adding one to a binary number: each set low bit of `chunk` is a finished subtree of equal size.

    After the last chunk, all of whose bits are set, `value` is the whole block's.
    """
    waiting = Array("fold waiting", value.type, 1, "private", (const(_LEVELS),))
    level, left = Var("fold level", I64), Var("fold left", value.type)
    is_clear = op("eq", op("and", op("shr", chunk, level), const(1)), const(0))
    merge = (
        If(is_clear, (Exit("fold carry", at),), (), at),
        Load(left, waiting, (level,), at),
        Assign(value, combine(operation, left, value), at),
        Assign(level, op("add", level, const(1)), at),
    )
    return (
        Assign(level, const(0), at),
        Block("fold carry", (Loop(merge, at),), at),
        Store(waiting, (level,), value, at),
    )
