"""Block reduction, for `.reduce`: one work item runs a block of indices and combines their results.

Results are combined as a balanced binary tree: 0 with 1, 2 with 3, then those pairs, and so on. Any aligned
block of a power-of-two size is a subtree, so the size of the blocks has no effect on the bits.
"""

import math
from dataclasses import replace

from anysize.compiler.analysis import accumulation
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const, op
from anysize.compiler.ir.call import Fold
from anysize.compiler.ir.liveness import zeroed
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
    Stmt,
    Store,
    Var,
)
from anysize.compiler.ir.types import I64, Type
from anysize.compiler.passes.binding import Binding
from anysize.errors import Location

# An item computes this many results in a plain loop, which can vectorise, before it combines them.
CHUNK = 64
_LONG_CHUNK = 1024  # for vectors, where the blocks are as long
_LEVELS = 32
_SLOT, _POSITION = Var("fold slot", I64), Var("fold position", I64)
# The scalar that holds the length of a block: a power of two, at least CHUNK.
BLOCK = Var("block of results", I64)


def neutral(operation: str, type: Type) -> Const:
    """What stands for the indices past the grid's end."""
    return accumulation.neutral("add" if operation == "sum" else operation, type)


def combine(operation: str, a: Expr, b: Expr) -> Expr:
    if operation == "sum":
        return op("add", a, b)
    # As in NumPy, a NaN wins.
    return op("select", op("isnan", b), b, op(operation, a, b)) if a.type.kind == "f" else op(operation, a, b)


def reduce_in_blocks(binding: Binding, fold: Fold) -> Binding:
    """The program's last statement stores each item's result; afterwards it stores each block's."""
    *body, store = binding.program.body
    assert isinstance(store, Store)
    operation, axis, at, block = fold.operation, fold.axis, store.at, int(binding.known[BLOCK.name])
    blocks = -(-binding.grid[axis] // block)
    binding, total = binding.with_scalar("unfolded length", binding.grid[axis])
    chunk, value = Var("fold chunk", I64), Var("fold value", store.array.type)

    def leaf(expr: Expr) -> Expr:
        if isinstance(expr, Grid) and expr.axis == axis:
            return _POSITION if expr.what == "index" else total
        return expr

    size = min(block, _LONG_CHUNK) if fold.in_vectors else CHUNK
    first = op("add", op("mul", Grid("index", axis), BLOCK), op("mul", chunk, const(size)))
    item = walk.replace_leaves((*body, Assign(value, store.value, at)), leaf)
    one_chunk = (_chunk_in_vectors if fold.in_vectors else _chunk)(
        item, first, total, size, operation, value, at
    )
    trip = (*one_chunk, *_carry(operation, chunk, value, at))
    chunks = For(chunk, const(0), op("floordiv", BLOCK, const(size)), const(1), trip, at)
    if fold.is_whole and len(binding.grid) > 1:
        only = replace(store, index=(const(0),) * len(binding.grid), value=value)
        return _over_rows(binding, chunks, only, operation, axis)
    index = tuple(Grid("index", k) for k in range(len(binding.grid)))
    folded = binding.with_body((chunks, Store(store.array, index, value, at)))
    return replace(folded, grid=(*binding.grid[:axis], blocks, *binding.grid[axis + 1 :]))


def _results(size: int, type: Type) -> Array:
    return Array(f"fold results {size}", type, 1, "private", (const(size),))


def _chunk(item: Body, first: Expr, total: Var, size: int, operation: str, value: Var, at: Location) -> Body:
    """Every item takes the same trips, so that neighbouring items can take them together.

    The results are combined as they come, as in `_carry`. Kept until the end, they would fill a GPU's registers.
    """
    subtree = Var("fold subtree", value.type)
    waiting = [Var(f"fold waiting {level}", value.type) for level in range(size.bit_length() - 1)]
    carry: Body = ()
    for level, left in reversed(list(enumerate(waiting))):
        is_clear = op("eq", op("and", _SLOT, const(1 << level)), const(0))
        merge = Assign(subtree, combine(operation, left, subtree), at), *carry
        carry = (If(is_clear, (Assign(left, subtree, at),), merge, at),)
    own = Var("fold own", value.type)
    one_result = (
        Assign(_POSITION, op("add", first, _SLOT), at),
        If(
            op("lt", _POSITION, total),
            walk.renamed(item, {value: own}),
            (Assign(own, neutral(operation, value.type), at),),
            at,
        ),
        Assign(subtree, own, at),
        *carry,
    )
    slots = For(_SLOT, const(0), const(size), const(1), one_result, at)
    return *zeroed([subtree, *waiting], at), slots, Assign(value, subtree, at)


def _chunk_in_vectors(
    item: Body, first: Expr, total: Var, size: int, operation: str, value: Var, at: Location
) -> Body:
    """Loops without a branch make the results, and then each two levels of the tree."""
    results, count = _results(size, value.type), Var("fold count", I64)
    one_result = Assign(_POSITION, op("add", first, _SLOT), at), *item, Store(results, (_SLOT,), value, at)
    padding = (Store(results, (_SLOT,), neutral(operation, value.type), at),)
    body: list[Stmt] = [
        Assign(count, op("max", op("min", op("sub", total, first), const(size)), const(0)), at),
        For(_SLOT, const(0), count, const(1), one_result, at),
        For(_SLOT, count, const(size), const(1), padding, at),
    ]
    while size >= CHUNK:
        size, fewer = size // 4, _results(size // 4, value.type)
        four = tree(operation, results, op("mul", _SLOT, const(4)), 4, value, at)
        body.append(
            For(_SLOT, const(0), const(size), const(1), (*four, Store(fewer, (_SLOT,), value, at)), at)
        )
        results = fewer
    return *body, *tree(operation, results, const(0), size, value, at)


def _over_rows(binding: Binding, row: For, store: Store, operation: str, axis: int) -> Binding:
    """`row` leaves the result of one row in the variable that `store` stores."""
    at, value, number = store.at, store.value, Var("fold row", I64)
    assert isinstance(value, Var)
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
        If(op("lt", number, rows), own, (Assign(value, neutral(operation, value.type), at),), at),
        *_carry(operation, number, value, at),
    )
    body = (
        Assign(value, neutral(operation, value.type), at),
        For(number, const(0), padded, const(1), trip, at),
        store,
    )
    return replace(binding.with_body(body), grid=(1,) * len(binding.grid))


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
    waiting = Array(f"{chunk.name} waiting", value.type, 1, "private", (const(_LEVELS),))
    level, left = Var(f"{chunk.name} level", I64), Var("fold left", value.type)
    is_clear = op("eq", op("and", op("shr", chunk, level), const(1)), const(0))
    merge = (
        If(is_clear, (Store(waiting, (level,), value, at), Exit(f"{chunk.name} carry", at)), (), at),
        Load(left, waiting, (level,), at),
        Assign(value, combine(operation, left, value), at),
    )
    # A counted loop shows that no item runs for long. Its bound is no constant, or it would be unrolled.
    levels = For(level, const(0), op("min", op("add", chunk, const(1)), const(_LEVELS)), const(1), merge, at)
    return (Block(f"{chunk.name} carry", (levels,), at),)
