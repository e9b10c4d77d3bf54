"""Atomic updates: the device's own instruction where there is one, and otherwise compare-and-swap."""

from anysize.compiler.analysis.accumulation import accumulation, blind_accumulations
from anysize.compiler.codegen.expressions import C_TYPES, EXTENDED_ATOMICS, WIDE_ATOMICS, Expressions
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Body, Expr, Op, Stmt, Update, Var
from anysize.compiler.ir.types import F32, U32, is_float, is_integer, unsigned

_COMMUTATIVE = ("add", "and", "or", "xor", "min", "max")
_EXTENDED = ("and", "or", "xor", "min", "max")  # on 64 bits, these have an extension of their own
_MODULAR = ("add", "sub", "and", "or", "xor")
# NVIDIA's addition of float32 takes subnormal numbers for zero. With an addend this large, that changes nothing.
_LEAST_EXACT_ADDEND = "0x1p-100f"


def atomic_update(stmt: Update, element: str, old: str, emit: Expressions) -> list[str]:
    """Statements that update `element` and leave its earlier value in the variable `old`."""
    found, type = accumulation(stmt), stmt.array.type
    if found and stmt.array.name in emit.added_in_halves:
        return _addition_in_halves(stmt.array.space, element, emit(found.operand))
    if type.itemsize == 8:
        emit.needs.add(WIDE_ATOMICS)
    general = _portable_update(stmt, element, old, emit)
    if not (
        emit.library.ptx
        and is_float(type)
        and found
        and found.operation == "add"
        and found.operand.type == type
    ):
        return general
    space, kind = "shared" if stmt.array.space == "local" else "global", "f" if type == F32 else "d"
    addition = (
        f'asm volatile("atom.{space}.add.f{8 * type.itemsize} %0, [%1], %2;"'
        f' : "={kind}"({old}) : "l"(&{element}), "{kind}"({emit(found.operand)}) : "memory");'
    )
    if type != F32:
        return [addition]
    is_exact = f"fabs({emit(found.operand)}) >= {_LEAST_EXACT_ADDEND}"
    return [f"if ({is_exact}) {addition}", f"else {general[0]}", *general[1:]]


def only_added_to(body: Body) -> set[str]:
    """The arrays of 64-bit integers whose atomic updates are all additions that nothing looks at."""
    atomics = [stmt for stmt in walk.accesses(body) if isinstance(stmt, Update) and stmt.atomic]
    additions = {stmt for stmt, found in blind_accumulations(body).items() if found.operation == "add"}
    wide = {s.array.name for s in atomics if is_integer(s.array.type) and s.array.type.itemsize == 8}
    return wide - {stmt.array.name for stmt in atomics if stmt not in additions}


def _addition_in_halves(space: str, element: str, addend: str) -> list[str]:
    """Whoever wraps the low half carries into the high one, so the sum is right once all have finished."""
    lines = [
        f"volatile __{space} uint *halves = (volatile __{space} uint *)&{element};",
        f"const ulong addend = {addend};",
        "const uint carried = (addend + atomic_add(halves, (uint)addend)) >> 32;",
        "if (carried) atomic_add(halves + 1, carried);",
    ]
    return ["{", *(f"    {line}" for line in lines), "}"]


def whole_word(stmt: Update, element: str) -> str:
    """The element, such that it is loaded or stored just where the code says, and in one piece."""
    return f"*(volatile __{stmt.array.space} {C_TYPES[stmt.array.type]} *)&{element}"


def blind_exchanges(body: Body) -> set[Stmt]:
    """The atomic exchanges whose old value nothing looks at. They are stores, which need no lock."""
    atomics = [stmt for stmt in walk.accesses(body) if isinstance(stmt, Update) and stmt.atomic]
    read = set(walk.expressions(body)) if atomics else ()
    return {stmt for stmt in atomics if stmt.old not in read and stmt.array.type.itemsize == 4}


def _portable_update(stmt: Update, element: str, old: str, emit: Expressions) -> list[str]:
    type, space = stmt.array.type, f"volatile __{stmt.array.space}"
    prefix = "atom" if type.itemsize == 8 else "atomic"
    if stmt.value == stmt.old and type.itemsize >= 4:  # an atomic load
        return [f"{old} = {whole_word(stmt, element)};"]
    found = instruction(stmt)
    extension = {EXTENDED_ATOMICS} if found and type.itemsize == 8 and found[0] in _EXTENDED else set()
    if found and extension.issubset(emit.library.wide_atomics):
        emit.needs |= extension
        name, operands = found
        values = ", ".join(f"({C_TYPES[type]}){emit(operand)}" for operand in operands)
        return [f"{old} = {prefix}_{name}(({space} {C_TYPES[type]} *)&{element}, {values});"]
    word = C_TYPES[unsigned(type) if type.itemsize >= 4 else U32]
    if type.itemsize >= 4:
        start = [f"{space} {word} *word = ({space} {word} *)&{element};"]
        unpack = f"as_{C_TYPES[type]}(seen)"
        repack = f"as_{word}(({C_TYPES[type]}){emit(stmt.value)})"
    else:
        mask, part = (1 << 8 * type.itemsize) - 1, C_TYPES[unsigned(type)]
        start = [
            f"{space} uchar *byte = ({space} uchar *)&{element};",
            "const uint skip = (size_t)byte & 3;",
            f"{space} uint *word = ({space} uint *)(byte - skip);",
        ]
        unpack = f"({C_TYPES[type]})({part})(seen >> 8 * skip)"
        repack = f"(seen & ~({mask}u << 8 * skip)) | (uint)({part}){emit(stmt.value)} << 8 * skip"
    loop = [
        # The first try guesses, and serves as the read: a plain read would race with other items' updates.
        f"{word} seen, found = 0;",
        "do {",
        "    seen = found;",
        f"    {old} = {unpack};",
        f"    found = {prefix}_cmpxchg(word, seen, {repack});",
        "} while (found != seen);",
    ]
    return ["{", *(f"    {line}" for line in (*start, *loop)), "}"]


def instruction(stmt: Update) -> tuple[str, list[Expr]] | None:
    """OpenCL's atomic function for the update, with its operands, if it has one."""
    old, size = stmt.old, stmt.array.type.itemsize
    if size < 4 or not is_integer(stmt.array.type):
        return None

    def bare(expr: Expr) -> Expr:
        """Without the integer casts that keep all of the element's bits."""
        while isinstance(expr, Op) and expr.name == "cast" and is_integer(expr.args[0].type):
            if not is_integer(expr.type) or min(expr.type.itemsize, expr.args[0].type.itemsize) < size:
                break
            expr = expr.args[0]
        return expr

    value = bare(stmt.value)
    if _free_of(old, stmt.value):
        return "xchg", [stmt.value]
    if not isinstance(value, Op) or not is_integer(value.type):
        return None
    name = value.name.removesuffix("_exact")
    if name == "select":
        return _compare_and_swap(old, value)
    for own, other in (
        (value.args, value.args[::-1])[: 1 + (name in _COMMUTATIVE)] if len(value.args) == 2 else ()
    ):
        exact = own == old and name in _COMMUTATIVE
        if (exact or (bare(own) == old and name in _MODULAR)) and _free_of(old, other):
            return name, [other]
    return None


def _compare_and_swap(old: Var, select: Op) -> tuple[str, list[Expr]] | None:
    test, replacement, kept = select.args
    if not (isinstance(test, Op) and test.name == "eq" and test.args[0] == old == kept):
        return None
    operands = [test.args[1], replacement]
    return ("cmpxchg", operands) if all(_free_of(old, operand) for operand in operands) else None


def _free_of(var: Var, expr: Expr) -> bool:
    return var.name not in walk.variables(expr)
