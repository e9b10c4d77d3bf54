"""Privatisation of atomic additions on a CPU.

An atomic addition costs a CPU some twenty plain ones, and far more when two cores want one cache line. Where
a kernel only adds integers to a small array and never looks at the sums, each strip keeps sums of its own and
adds them once at its end. Integer addition wraps, so the order changes nothing.
"""

from collections import Counter
from collections.abc import Callable, Mapping

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.atomics import instruction
from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Array, Body, Expr, Update, Var
from anysize.compiler.ir.types import unsigned

PRIVATE_ELEMENTS = 8192
_SPARE = 32  # for inactive lanes
_MOST_ARRAYS = 8


def privatised_arrays(body: Body, maps: Mapping[str, AddressMap]) -> list[Array]:
    reads = Counter(expr for expr in walk.expressions(body) if isinstance(expr, Var))
    for stmt in walk.accesses(body):
        if isinstance(stmt, Update):
            reads.subtract(expr for expr in walk.subexpressions([stmt.value]) if expr == stmt.old)
    eligible: dict[Array, bool] = {}
    for stmt in walk.accesses(body):
        found = isinstance(stmt, Update) and stmt.atomic and not reads[stmt.old] and instruction(stmt)
        only_adds = bool(found and found[0] == "add" and stmt.array.space == "global")
        eligible[stmt.array] = eligible.get(stmt.array, True) and only_adds
    return [array for array, only_adds in eligible.items() if only_adds and maps[array.name].segments == 1][
        :_MOST_ARRAYS
    ]


def addend(update: Update) -> Expr:
    """For an update of a privatised array."""
    found = instruction(update)
    assert found
    return found[1][0]


def opening(array: Array, name: str, field: Callable[[str], str]) -> list[str]:
    last = field(f"{name}_last")
    return [
        f"{C_TYPES[unsigned(array.type)]} {name}_tally[{PRIVATE_ELEMENTS + _SPARE}];",
        f"const bool {name}_tallies = {last} < {PRIVATE_ELEMENTS} && {last} < {field('strip')} * {field('rows')};",
        f"if ({name}_tallies) for (int k = 0; k <= {last}; k++) {name}_tally[k] = 0;",
    ]


def closing(array: Array, name: str, field: Callable[[str], str]) -> list[str]:
    add = "atom_add" if array.type.itemsize == 8 else "atomic_add"
    return [
        f"if ({name}_tallies) for (int k = 0; k <= {field(f'{name}_last')}; k++)",
        f"    if ({name}_tally[k]) {add}({name} + k, ({C_TYPES[array.type]}){name}_tally[k]);",
    ]
