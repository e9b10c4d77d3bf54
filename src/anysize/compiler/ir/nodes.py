"""The nodes of the IR.

Expressions are pure and total: they touch no memory and cannot fail, so they may be evaluated early,
twice or not at all. Everything else is a statement. All values are scalars; the front ends take tuples,
vectors, complex numbers and structs apart, and inline every call.

Expressions compare by value. Statements compare by identity, so that an analysis can name one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from anysize.compiler.ir.types import I64, Number, Type
from anysize.errors import Location

# Variables with this prefix are numbers of the tile, which no program declares.
TILE_SCALAR = "tile:"
MOST_CHECK_VALUES = 4


@dataclass(frozen=True, slots=True)
class Const:
    """`value` is a Python bool, int or float that `type` holds exactly."""

    value: Number
    type: Type
    # 0.0 == -0.0 in Python, but they are different constants.
    spelling: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spelling", repr(self.value))


@dataclass(frozen=True, slots=True)
class Var:
    """A variable of one work item, or a scalar parameter (which is never assigned).

    A name has one type throughout a program, and may be any text. Variables start as zero; from the
    first pass on, the body says so for those that may be read before they are assigned.
    """

    name: str
    type: Type


@dataclass(frozen=True, slots=True)
class Op:
    """A row of `builtins.BUILTINS` applied to `args`. Make one with `build.op`."""

    name: str
    args: tuple[Expr, ...]
    type: Type


@dataclass(frozen=True, slots=True)
class Grid:
    """An answer about the whole grid, whatever the tiling. The last axis varies fastest."""

    what: Literal["index", "shape", "local_index", "group_index", "group_shape"]
    axis: int
    type: Type = I64


@dataclass(frozen=True, slots=True)
class Extent:
    """The length of one axis of the whole array."""

    array: Array
    axis: int
    type: Type = I64


Expr: TypeAlias = Const | Var | Op | Grid | Extent


@dataclass(frozen=True, slots=True)
class Texture:
    """The image that a global array can become, for a sampler. The array's last axis holds a pixel's words."""

    kind: str  # "1d", "1d_array", "2d", "2d_array" or "3d"
    order: int  # by OpenCL's numbers
    type: int
    words: int


@dataclass(frozen=True, slots=True)
class Array:
    """Memory, indexed by `rank` int64 values that are each in range. Names are unique in a program.

    - "global": an argument of the launch.
    - "local" (one for each group) and "private" (one for each item): `shape` holds int64 expressions of
      constants, scalar parameters, extents of global arrays, and the grid's and the group's shapes.
    - "constant": a table inside the program; `shape` holds constants and `values` its bytes in C order.
    """

    name: str
    type: Type
    rank: int
    space: Literal["global", "local", "private", "constant"] = "global"
    shape: tuple[Expr, ...] = ()
    values: bytes = field(default=b"", repr=False)
    texture: Texture | None = None
    # Of a private one that holds a front end's vector or matrix: it may become variables. See `scalarise`.
    is_value: bool = field(default=False, repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class Assign:
    target: Var
    value: Expr
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Load:
    """`target = array[index]`. The target has the array's type.

    A `speculative` one, which only a schedule makes, may have any index. Outside the array it gives any value.
    """

    target: Var
    array: Array
    index: tuple[Expr, ...]
    at: Location
    speculative: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Store:
    """`array[index] = value`. The value has the array's type."""

    array: Array
    index: tuple[Expr, ...]
    value: Expr
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Update:
    """`old = array[index]; array[index] = value`, as one step. `value` may mention `old`; `index` may not.

    With `atomic` unset this is Python's `a[k] += v`, which becomes atomic only where items may collide.
    """

    old: Var
    array: Array
    index: tuple[Expr, ...]
    value: Expr
    atomic: bool
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Check:
    """Fail the launch with `error` unless `condition` holds.

    `message` is a `str.format` template with one `{}` for each of the integer `values`, four at most.
    With `item_rank`, the last of those are the work item's index instead: see `faults`.
    """

    condition: Expr
    error: type[Exception]
    message: str
    values: tuple[Expr, ...]
    at: Location
    item_rank: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class If:
    condition: Expr
    then: Body
    otherwise: Body
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class For:
    """`for counter in range(start, stop, step)`: the three are evaluated once, and the step is not zero.

    All four have one signed type. The body does not assign the counter, and nothing reads it afterwards.
    `direction` is 1 or -1 once analysis has proven the step's sign, and that stepping cannot overflow.
    """

    counter: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Body
    at: Location
    direction: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Loop:
    """Repeat the body until an `Exit` leaves it."""

    body: Body
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """A body that `Exit(label)` leaves: around a loop for `break`, inside one for `continue`, around an
    inlined function or the whole kernel for `return`. Nested blocks have different labels."""

    label: str
    body: Body
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Exit:
    label: str
    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Barrier:
    """Wait for the group; orders both local and global memory within it."""

    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Fence:
    """Other items see this one's earlier accesses before its later ones. Nothing waits."""

    at: Location


@dataclass(frozen=True, slots=True, eq=False)
class Print:
    """Write the parts as they are, with nothing between or after them.

    `formats` is empty, or holds one C conversion such as "%08.3f" for each part that is an expression.
    """

    parts: tuple[str | Expr, ...]
    at: Location
    formats: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Breakpoint:
    """Enter the debugger in the interpreter; nothing on a device."""

    at: Location


Access: TypeAlias = Load | Store | Update
Stmt: TypeAlias = (
    Assign | Access | Check | If | For | Loop | Block | Exit | Barrier | Fence | Print | Breakpoint
)
Body: TypeAlias = tuple[Stmt, ...]


class Returned(NamedTuple):
    """The values that a work item returns: the shape of each, and whether it is complex."""

    items: tuple[tuple[tuple[int, ...], bool], ...] = ()
    kind: type | None = None  # of the tuple or dataclass that holds them, unless there is only the one


@dataclass(frozen=True, slots=True, eq=False)
class Program:
    """A kernel for one signature and one rank of grid."""

    name: str
    rank: int
    arrays: tuple[Array, ...]  # the global ones, in the order of the launch's arrays
    scalars: tuple[Var, ...]  # in the order of the launch's scalars
    body: Body
    at: Location
    # More scalar parameters, which the host computes from constants, scalars and earlier entries. This is
    # how `dt / 3` gets Python's precision on a device without float64.
    derived: tuple[tuple[Var, Expr], ...] = ()
    # For `.reduce`: the variables that hold the item's return value when the body ends, and how they make it up.
    results: tuple[Var, ...] = ()
    returned: Returned = Returned()  # noqa: RUF009
    fastmath: bool = False
    # A Python kernel's `floats=`. The types of the body follow it already; only messages need it.
    floats: Type | None = None
    # Python's meaning: a read sees the array as the launch found it, plus the item's own writes.
    # Unset is C's: a read sees memory, and items run in some order.
    isolated: bool = True
    # For C that uses `volatile`: every access to local memory, or to an array that is written, is really made.
    volatile: bool = False
    # If the items must run one after another: the line that makes it so, and how to avoid it.
    serial: str = ""
    # The names of the arrays of which the user promises that no item touches an element that another writes.
    disjoint: frozenset[str] = frozenset()
