"""The kernels that copy and clear arrays, for assignment on a device and for a fused job's own launches."""

from functools import cache

from anysize.compiler.ir.nodes import Array, Const, Grid, Load, Program, Store, Var
from anysize.compiler.ir.types import Type
from anysize.errors import Location


@cache
def copy_program(type: Type, rank: int) -> Program:
    """Its grid is the arrays' shape, and it takes the source first."""
    source, target, at = Array("source", type, rank), Array("target", type, rank), Location("<copy>", 1)
    value, index = Var("value", type), tuple(Grid("index", axis) for axis in range(rank))
    body = (Load(value, source, index, at), Store(target, index, value, at))
    return Program("copy", rank, (source, target), (), body, at)


@cache
def clear_program(type: Type, rank: int) -> Program:
    """Its grid is the array's shape."""
    target, at = Array("target", type, rank), Location("<clear>", 1)
    index = tuple(Grid("index", axis) for axis in range(rank))
    return Program(
        "clear", rank, (target,), (), (Store(target, index, Const(type.type(0).item(), type), at),), at
    )
