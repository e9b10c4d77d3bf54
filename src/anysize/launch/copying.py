"""The kernel that copies one array to another, for assignment on a device and for a pipeline's snapshots."""

from functools import cache

from anysize.errors import Location
from anysize.ir.nodes import Array, Grid, Load, Program, Store, Var
from anysize.ir.types import Type


@cache
def copy_program(type: Type, rank: int) -> Program:
    """Its grid is the arrays' shape, and it takes the source first."""
    source, target, at = Array("source", type, rank), Array("target", type, rank), Location("<copy>", 1)
    value, index = Var("value", type), tuple(Grid("index", axis) for axis in range(rank))
    body = (Load(value, source, index, at), Store(target, index, value, at))
    return Program("copy", rank, (source, target), (), body, at)
