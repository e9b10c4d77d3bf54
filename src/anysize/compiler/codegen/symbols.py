"""The symbol table of one generated kernel: its names, and the parameters that its code turns out to use."""

import math
import re
from collections.abc import Callable, Mapping

import numpy as np

from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.ir.nodes import TILE_SCALAR, Array, Check, Const, Expr, Extent, Grid, Program, Var
from anysize.compiler.ir.types import BOOL, Type
from anysize.plan.schedule import Schedule
from anysize.sizes import CACHE_LINE

# A vector that straddles two cache lines takes twice as long to load. A small array stays in registers.
_LEAST_ALIGNED_BYTES = 1024


def identifier(name: str, number: int) -> str:
    """A user's name made safe for C. The number keeps it apart from keywords and from every other name."""
    letters = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:24].lower()
    return f"{letters if letters[:1].isalpha() else f'v{letters}'}_{number}x"


def stored_type(type: Type) -> str:
    """OpenCL does not say how large a bool is."""
    return "uchar" if type == BOOL else C_TYPES[type]


def fixed_shape(array: Array) -> list[int]:
    assert all(isinstance(extent, Const) for extent in array.shape), array
    return [int(extent.value) for extent in array.shape if isinstance(extent, Const)]


def declaration(array: Array, name: str, emit: Callable[[Expr], str]) -> str:
    """For a local, private or constant array."""
    # Whole words, for the atomics on 8- and 16-bit elements.
    count = max(-(-math.prod(fixed_shape(array)) * array.type.itemsize // 4) * 4 // array.type.itemsize, 1)
    text = f"__{array.space} {stored_type(array.type)} {name}[{count}]"
    if array.space == "constant":
        values = np.frombuffer(array.values, array.type).tolist() or [0]
        return f"{text} = {{{', '.join(emit(Const(value, array.type)) for value in values)}}};"
    if array.space == "local":  # a GPU reads four neighbours at once only if it knows them to be aligned
        return f"{text} __attribute__((aligned(16)));"
    if count * array.type.itemsize >= _LEAST_ALIGNED_BYTES:
        return f"{text} __attribute__((aligned({CACHE_LINE})));"
    return f"{text}{' __attribute__((aligned(4)))' if array.type.itemsize < 4 else ''};"


class Symbols:
    def __init__(
        self, program: Program, schedule: Schedule, array_names: Mapping[str, str], out_of_line: bool
    ) -> None:
        """`out_of_line` is set if the code stands in a function that the kernel calls."""
        self.fields: dict[str, None] = {}  # the numbers of the tile, in order
        self.scalars: dict[Var, str] = {}
        self.checks: list[Check] = []
        self.queries: dict[str, str] = {}  # the parameters of that function that stand for calls to OpenCL
        self._out_of_line = out_of_line
        self._schedule, self._array_names = schedule, array_names
        self._parameters = {*program.scalars, *(var for var, _ in program.derived)}
        self._names: dict[tuple[str, str], str] = {}
        self._labels = 0

    def name(self, kind: str, name: str) -> str:
        return self._names.setdefault(
            (kind, name), identifier(name, len(self._names) + len(self._array_names))
        )

    def label(self) -> str:
        self._labels += 1
        return f"after{self._labels}"

    def field(self, name: str) -> str:
        self.fields[name] = None
        return f"p.{name}"

    def query(self, what: str, dimension: int) -> str:
        """Such as the "global_id" of the OpenCL work item."""
        name, call = f"{what}{dimension}", f"get_{what}({dimension})"
        if not self._out_of_line:
            return call
        self.queries[name] = call
        return name

    def is_parameter(self, var: Var) -> bool:
        return var in self._parameters or var.name.startswith(TILE_SCALAR)

    def leaf(self, leaf: Var | Grid | Extent) -> str:
        if isinstance(leaf, Extent):
            return self.field(f"{self._array_names[leaf.array.name]}_extent{leaf.axis}")
        if isinstance(leaf, Grid):
            return self._grid(leaf)
        if leaf.name.startswith(TILE_SCALAR):
            array, _, what = leaf.name.removeprefix(TILE_SCALAR).rpartition(" ")
            return self.field(f"{self._array_names[array]}_{what}" if array else what)
        name = self.name("variable", leaf.name)
        if leaf not in self._parameters:
            return name
        self.scalars[leaf] = name
        return f"(p.{name} != 0)" if leaf.type == BOOL else f"p.{name}"

    def _grid(self, query: Grid) -> str:
        if query.what == "shape":
            return self.field(f"grid{query.axis}")
        if query.what == "group_shape":
            return f"{self._schedule.group[query.axis]}l"
        return f"((long){query.what.removesuffix('_index')}{query.axis})"
