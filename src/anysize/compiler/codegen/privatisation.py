"""The private copy into which a CPU's strip accumulates, as `plan.accumulators` decides.

The copy takes the name of the array's pointer, so the body's updates reach it as they are.
"""

from anysize.compiler.analysis.accumulation import Accumulation, accumulation, neutral
from anysize.compiler.codegen.atomics import atomic_update
from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.codegen.statements import Context, braced
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Body, Update, Var
from anysize.compiler.ir.types import unsigned

_SPARE = 64  # elements past the copy's own, for the lanes that are not running


def with_private_copies(strip: list[str], body: Body, context: Context) -> list[str]:
    updates = {s.array.name: s for s in walk.accesses(body) if isinstance(s, Update)}
    for name, count in context.copies.items():
        strip = _with_copy(strip, updates[name], count, context)
    return strip


def _with_copy(strip: list[str], update: Update, count: int, context: Context) -> list[str]:
    emit, type, found = context.emit, update.array.type, accumulation(update)
    assert found
    name, c_type, bits = context.maps[update.array.name].name, emit.type(type), C_TYPES[unsigned(type)]
    old, part = Var("(copy) old", type), Var("(copy) part", type)
    merged = Accumulation(found.operation, part).applied(old, part)
    merge = atomic_update(
        Update(old, update.array, (), merged, True, update.at), f"{name}_shared[k]", emit(old), emit
    )
    start = emit(neutral(found.operation, type))
    each = f"for (int k = 0; k <= {context.symbols.field(f'{name}_last')}; k++)"
    # A window may span elements that are not the array's, so only those that have changed are touched.
    is_changed = f"as_{bits}({name}[k]) != as_{bits}({start})"
    own = [
        f"{c_type} {name}[{count + _SPARE}] __attribute__((aligned(64)));",
        f"{each} {name}[k] = {start};",
        f"for (int k = 0; k < {_SPARE}; k++) {name}[{count} + k] = {start};",
        *strip,
        *braced(f"{each} if ({is_changed})", [f"{c_type} {emit(old)}, {emit(part)} = {name}[k];", *merge]),
    ]
    return [f"__global {c_type} *const {name}_shared = {name};", *braced("", own)]
