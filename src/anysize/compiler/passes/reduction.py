"""Block reduction, for `.reduce`: one work item runs a block of indices and combines their results.

Results are combined as a balanced binary tree: 0 with 1, 2 with 3, then those pairs, and so on. Any aligned
block of a power-of-two size is a subtree, so the size of the blocks has no effect on the bits.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.call import Fold
from anysize.compiler.ir.liveness import zeroed
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Block,
    Body,
    Exit,
    Expr,
    For,
    Grid,
    If,
    Program,
    Stmt,
    Store,
    Var,
)
from anysize.compiler.ir.types import I64
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.combining import Columns, Row

# An item computes this many results in a plain loop, which can vectorise, before it combines them.
CHUNK = 64
_LONG_CHUNK = 1024  # for vectors, where the blocks are as long
_LEVELS = 32
_SLOT, _POSITION = Var("fold slot", I64), Var("fold position", I64)
# The scalar that holds the length of a block: a power of two, at least CHUNK.
BLOCK = Var("block of results", I64)


def result_stores(program: Program, fold: Fold) -> list[Store]:
    """Its last statements, which store each item's results."""
    return [stmt for stmt in program.body[-len(fold.operations) :] if isinstance(stmt, Store)]


def reduce_in_blocks(binding: Binding, fold: Fold) -> Binding:
    """Afterwards the program stores each block's results, and not each item's."""
    stores = result_stores(binding.program, fold)
    body, partials, at = binding.program.body[: -len(stores)], [store.array for store in stores], stores[0].at
    columns = Columns(fold.operations, tuple(array.type for array in partials), at)
    axis, block = fold.axis, int(binding.known[BLOCK.name])
    blocks = -(-binding.grid[axis] // block)
    binding, total = binding.with_scalar("unfolded length", binding.grid[axis])
    chunk, value = Var("fold chunk", I64), columns.variables("fold value")

    def leaf(expr: Expr) -> Expr:
        if isinstance(expr, Grid) and expr.axis == axis:
            return _POSITION if expr.what == "index" else total
        return expr

    size = min(block, _LONG_CHUNK) if fold.in_vectors else CHUNK
    first = op("add", op("mul", Grid("index", axis), BLOCK), op("mul", chunk, const(size)))
    item = walk.replace_leaves((*body, *columns.assign(value, [store.value for store in stores])), leaf)
    one_chunk = (_chunk_in_vectors if fold.in_vectors else _chunk)(item, first, total, size, columns, value)
    trip = (*one_chunk, *_carry(columns, chunk, value))
    chunks = For(chunk, const(0), op("floordiv", BLOCK, const(size)), const(1), trip, at)
    if fold.is_whole and len(binding.grid) > 1:
        return _over_rows(binding, chunks, partials, columns, value, axis)
    index = tuple(Grid("index", k) for k in range(len(binding.grid)))
    folded = binding.with_body((chunks, *columns.store(partials, index, value)))
    return replace(folded, grid=(*binding.grid[:axis], blocks, *binding.grid[axis + 1 :]))


def _chunk(item: Body, first: Expr, total: Var, size: int, columns: Columns, value: Row) -> Body:
    """Every item takes the same trips, so that neighbouring items can take them together.

    The results are combined as they come, as in `_carry`. Kept until the end, they would fill a GPU's registers.
    """
    at, subtree, own = columns.at, columns.variables("fold subtree"), columns.variables("fold own")
    waiting = [columns.variables(f"fold waiting {level}") for level in range(size.bit_length() - 1)]
    carry: Body = ()
    for level, left in reversed(list(enumerate(waiting))):
        is_clear = op("eq", op("and", _SLOT, const(1 << level)), const(0))
        merge = *columns.combine(subtree, left, subtree), *carry
        carry = (If(is_clear, columns.assign(left, subtree), merge, at),)
    one_result = (
        Assign(_POSITION, op("add", first, _SLOT), at),
        If(
            op("lt", _POSITION, total),
            walk.renamed(item, dict(zip(value, own, strict=True))),
            columns.assign(own, columns.neutral()),
            at,
        ),
        *columns.assign(subtree, own),
        *carry,
    )
    slots = For(_SLOT, const(0), const(size), const(1), one_result, at)
    return (
        *zeroed([var for row in (subtree, *waiting) for var in row], at),
        slots,
        *columns.assign(value, subtree),
    )


def _chunk_in_vectors(item: Body, first: Expr, total: Var, size: int, columns: Columns, value: Row) -> Body:
    """Loops without a branch make the results, and then each two levels of the tree."""
    at, results, count = columns.at, columns.arrays(f"fold results {size}", size), Var("fold count", I64)
    one_result = (
        Assign(_POSITION, op("add", first, _SLOT), at),
        *item,
        *columns.store(results, (_SLOT,), value),
    )
    body: list[Stmt] = [
        Assign(count, op("max", op("min", op("sub", total, first), const(size)), const(0)), at),
        For(_SLOT, const(0), count, const(1), one_result, at),
        For(_SLOT, count, const(size), const(1), columns.store(results, (_SLOT,), columns.neutral()), at),
    ]
    while size >= CHUNK:
        size //= 4
        fewer = columns.arrays(f"fold results {size}", size)
        four = (
            *_tree(columns, results, op("mul", _SLOT, const(4)), 4, value),
            *columns.store(fewer, (_SLOT,), value),
        )
        body.append(For(_SLOT, const(0), const(size), const(1), four, at))
        results = fewer
    return *body, *_tree(columns, results, const(0), size, value)


def _over_rows(
    binding: Binding, row: For, partials: Sequence[Array], columns: Columns, value: Row, axis: int
) -> Binding:
    """`row` leaves the result of one row in `value`."""
    at, number = columns.at, Var("fold row", I64)
    leaves: dict[Expr, Expr] = {Grid("index", axis): const(0)}
    rest: Expr = number
    others = [k for k in range(len(binding.grid)) if k != axis]
    for k in reversed(others):
        binding, length = binding.with_scalar(f"unfolded length {k}", binding.grid[k])
        leaves[Grid("shape", k)] = length
        leaves[Grid("index", k)] = rest if k == others[0] else op("mod", rest, length)
        rest = op("floordiv", rest, length)
    count = math.prod([binding.grid[k] for k in others])
    binding, rows = binding.with_scalar("unfolded rows", count)
    binding, padded = binding.with_scalar(
        "padded rows", next(1 << k for k in range(_LEVELS) if 1 << k >= count)
    )
    own = walk.replace_leaves((row,), lambda leaf: leaves.get(leaf, leaf))
    trip = (
        If(op("lt", number, rows), own, columns.assign(value, columns.neutral()), at),
        *_carry(columns, number, value),
    )
    body = (
        *columns.assign(value, columns.neutral()),
        For(number, const(0), padded, const(1), trip, at),
        *columns.store(partials, (const(0),) * len(binding.grid), value),
    )
    return replace(binding.with_body(body), grid=(1,) * len(binding.grid))


def _tree(columns: Columns, arrays: Sequence[Array], first: Expr, size: int, into: Row) -> Body:
    """Combine `size` elements, a power of two of them, from index `first`."""
    if size == 1:
        return columns.load(into, arrays, (first,))
    half, right = size // 2, columns.variables(f"fold right {size}")
    return (
        *_tree(columns, arrays, first, half, into),
        *_tree(columns, arrays, op("add", first, const(half)), half, right),
        *columns.combine(into, into, right),
    )


def _carry(columns: Columns, chunk: Var, value: Row) -> Body:
    """Like adding one to a binary number: each set low bit of `chunk` is a finished subtree of equal size.

    After the last chunk, all of whose bits are set, `value` is the whole block's.
    """
    at, waiting = columns.at, columns.arrays(f"{chunk.name} waiting", _LEVELS)
    level, left = Var(f"{chunk.name} level", I64), columns.variables("fold left")
    is_clear = op("eq", op("and", op("shr", chunk, level), const(1)), const(0))
    merge = (
        If(is_clear, (*columns.store(waiting, (level,), value), Exit(f"{chunk.name} carry", at)), (), at),
        *columns.load(left, waiting, (level,)),
        *columns.combine(value, left, value),
    )
    # A counted loop shows that no item runs for long. Its bound is no constant, or it would be unrolled.
    levels = For(level, const(0), op("min", op("add", chunk, const(1)), const(_LEVELS)), const(1), merge, at)
    return (Block(f"{chunk.name} carry", (levels,), at),)
