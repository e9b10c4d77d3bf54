"""One work item's statements in OpenCL C."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import assert_never

from anysize.compiler.codegen.addressing import AddressMap, in_32_bits, position
from anysize.compiler.codegen.atomics import atomic_update, blind_exchanges, whole_word
from anysize.compiler.codegen.expressions import C_TYPES, Expressions
from anysize.compiler.codegen.printing import print_statements
from anysize.compiler.codegen.symbols import Symbols, declaration, fixed_shape
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import (
    MOST_CHECK_VALUES,
    Access,
    Array,
    Assign,
    Barrier,
    Block,
    Body,
    Breakpoint,
    Check,
    Const,
    Exit,
    Expr,
    Fence,
    For,
    If,
    Load,
    Loop,
    Print,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.simplify import constant_trips, unrolled_size
from anysize.compiler.ir.types import BOOL, unsigned

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
_FENCE = "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
# A strip vectorises only if no loop is left inside it, which is worth a long body.
_MOST_UNROLLED = 6000
_MOST_DECIDED = 64  # trips of a loop that a GPU unrolls for the sake of its branches

# The first check to fail claims the first word, and leaves its values after it.
FAULT_WORDS = 1 + MOST_CHECK_VALUES
REPORT_FAULT = """\
static void az_fail(__global long *fault, int check, long a, long b, long c, long d) {
    if (atomic_cmpxchg((volatile __global int *)fault, 0, check) == 0) {
        fault[1] = a; fault[2] = b; fault[3] = c; fault[4] = d;
    }
}"""


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(lines), "}"]


@dataclass(frozen=True, slots=True)
class Context:
    symbols: Symbols
    emit: Expressions
    maps: Mapping[str, AddressMap]
    # An item of a kernel with barriers cannot leave when a check fails, as its group would wait for ever.
    # It carries on, with its stores suppressed and its loads kept inside their buffers.
    survives_faults: bool
    divergent: Set[Stmt]
    copies: Mapping[str, int]  # as in `Schedule`
    reorders_floats: bool  # as in `Dialect`, unless the kernel allows it
    # Set for a GPU's patches and cooperative schedules. In a plain loop, 64-bit positions let a pointer step instead.
    narrow: bool = False
    # For each loop that runs in lockstep, what writes its code.
    inner_loops: Mapping[Stmt, Callable[["Context"], list[str]]] | None = None


def own_variables(body: Body, symbols: Symbols) -> list[Var]:
    mentioned = [expr for expr in walk.expressions(body) if isinstance(expr, Var)]
    return [var for var in dict.fromkeys([*walk.assigned(body), *mentioned]) if not symbols.is_parameter(var)]


def item_code(body: Body, context: Context, unroll: bool = False) -> list[str]:
    return declarations(body, context) + Writer(context, unroll, blind_exchanges(body)).body(body)


def declarations(body: Body, context: Context) -> list[str]:
    symbols = context.symbols
    private = dict.fromkeys(stmt.array for stmt in walk.accesses(body) if stmt.array.space == "private")
    by_type: dict[str, list[str]] = {}
    for var in own_variables(body, symbols):
        by_type.setdefault(C_TYPES[var.type], []).append(f"{context.emit(var)} = 0")
    return [
        *(f"{c_type} {', '.join(names)};" for c_type, names in by_type.items()),
        *(declaration(array, symbols.name("array", array.name), context.emit) for array in private),
    ]


class Writer:
    def __init__(self, context: Context, unroll: bool, blind: Set[Stmt] = frozenset()) -> None:
        self._context, self._unroll, self._blind = context, unroll, blind
        self._symbols, self._emit = context.symbols, context.emit
        self._labels: dict[str, str] = {}

    def body(self, body: Body) -> list[str]:
        return [line for stmt in body for line in self.statement(stmt)]

    def statement(self, stmt: Stmt) -> list[str]:
        emit = self._emit
        match stmt:
            case Assign():
                return [f"{emit(stmt.target)} = {emit(stmt.value)};"]
            case Load() | Store() | Update():
                return self._access(stmt)
            case Check():
                return self._check(stmt)
            case If():
                lines = braced(f"if ({emit(stmt.condition)})", self.body(stmt.then))
                return lines[:-1] + braced("} else", self.body(stmt.otherwise)) if stmt.otherwise else lines
            case For() if self._context.inner_loops and stmt in self._context.inner_loops:
                return self._context.inner_loops[stmt](self._context)
            case For():
                return self._counted_loop(stmt)
            case Loop():
                return self._in_order(stmt) + braced("for (;;)", self._loop_body(stmt))
            case Block():
                self._labels[stmt.label] = label = self._symbols.label()
                return [*self.body(stmt.body), f"{label}: ;"]
            case Exit():
                return [f"goto {self._labels[stmt.label]};"]
            case Barrier():
                return [BARRIER]
            case Print():
                return print_statements(stmt, emit)
            case Fence():
                return [_FENCE]
            case Breakpoint():
                return []
            case _:
                assert_never(stmt)

    def _access(self, stmt: Access) -> list[str]:
        setup, element = self._element(stmt)
        fetched = f"({element} != 0)" if stmt.array.type == BOOL else element
        if isinstance(stmt, Load):
            lines = [f"{self._emit(stmt.target)} = {fetched};"]
        elif isinstance(stmt, Update) and stmt in self._blind:
            lines = [f"{whole_word(stmt, element)} = {self._emit(stmt.value)};"]
        elif isinstance(stmt, Update) and stmt.atomic:
            lines = atomic_update(stmt, element, self._emit(stmt.old), self._emit)
        else:
            lines = [f"{self._emit(stmt.old)} = {fetched};"] if isinstance(stmt, Update) else []
            lines.append(f"{element} = {self._emit(stmt.value)};")
        if self._may_be_astray(stmt) and not isinstance(stmt, Load):
            return braced("if (!failed)", [*setup, *lines])
        return braced("", [*setup, *lines]) if setup else lines

    def _may_be_astray(self, stmt: Access) -> bool:
        """Whether a failed check may have spoilt its index. A cooperative schedule's own buffers have none."""
        is_buffer = self._context.narrow and stmt.array.space == "local" and not isinstance(stmt, Update)
        return self._context.survives_faults and not is_buffer

    def _element(self, stmt: Access) -> tuple[list[str], str]:
        """Statements to run first, and the element as an lvalue."""
        array, place, field = stmt.array, position(stmt, self._context.maps), self._symbols.field
        is_narrow = (
            self._context.narrow and array.space == "global" and not self._context.maps[array.name].wide
        )
        at = self._emit(in_32_bits(place) if is_narrow else place)
        is_clamped = isinstance(stmt, Load) and (self._may_be_astray(stmt) or stmt.speculative)
        if array.space != "global":
            at = _clamped(at, max(math.prod(fixed_shape(array)) - 1, 0)) if is_clamped else at
            return [], f"{self._symbols.name('array', array.name)}[{at}]"
        where = self._context.maps[array.name]
        if is_clamped:
            at = _clamped(at, field(f"{where.name}_last"), "uint" if is_narrow else "ulong")
        # An address that mentions the variable being assigned, or is used twice, is worked out first.
        setup = [f"const long at = {at};"] if where.segments > 1 or isinstance(stmt, Update) else []
        if where.segments == 1:
            return setup, f"{where.name}[{'at' if setup else at}]"
        shift = field(f"{where.name}_shift")
        return setup, f"{where.name}[at >> {shift}][at & ((1l << {shift}) - 1)]"

    def _report(self, check: Check, values: Sequence[str]) -> str:
        self._symbols.checks.append(check)
        words = [*values, *["0"] * (FAULT_WORDS - 1 - len(values))]
        return f"az_fail(fault, {len(self._symbols.checks)}, {', '.join(words)});"

    def _check(self, check: Check) -> list[str]:
        report = self._report(check, [self._emit(value) for value in check.values])
        after = "failed = true;" if self._context.survives_faults else "return;"
        return [f"if ({self._emit.failure(check.condition)}) {{ {report} {after} }}"]

    def _in_order(self, loop: For | Loop) -> list[str]:
        is_at_risk = self._context.reorders_floats and carries_floats(loop)
        return ["#pragma clang loop vectorize(disable) interleave(disable)"] * is_at_risk

    def _loop_body(self, loop: For | Loop) -> list[str]:
        lines = self.body(loop.body)
        if not self._context.survives_faults:
            return lines
        if loop in self._context.divergent:
            return ["if (failed) break;", *lines]
        # A failed item takes every trip that its group takes, or it might come to differ over a barrier. But
        # a `while` may end only on data that a failure has spoilt, and then the group leaves it together.
        if isinstance(loop, For) or not any(walk.accesses(loop.body)):
            return lines
        return [BARRIER, "if (failed) *group_failed = 1;", BARRIER, "if (*group_failed) return;", *lines]

    def _counted_loop(self, loop: For) -> list[str]:
        counter, start, stop, step = map(self._emit, (loop.counter, loop.start, loop.stop, loop.step))
        c_type, tag = C_TYPES[loop.counter.type], self._symbols.label().removeprefix("after")
        bounds = f"const {c_type} start{tag} = {start}, stop{tag} = {stop}, step{tag} = {step};"
        start, stop, step = f"start{tag}", f"stop{tag}", f"step{tag}"
        body = self._loop_body(loop)
        if loop.direction:
            test = f"{counter} {'<' if loop.direction > 0 else '>'} {stop}"
            head = f"for ({counter} = {start}; {test}; {counter} += {step})"
            unrolls = self._unroll and constant_trips(loop) and unrolled_size((loop,)) <= _MOST_UNROLLED
            unrolls = unrolls and not _only_copies_loops(loop)
            hint = ["#pragma unroll"] if unrolls else []
            if not unrolls and self._emit.vector_bytes == 64 and _stores_down_a_column(loop):
                hint = ["#pragma clang loop vectorize(disable)"]
            hint = _hint_for_gpu(loop) if self._context.narrow else hint
            return braced("", [bounds, *(self._in_order(loop) or hint), *braced(head, body)])
        # Counting trips cannot overflow, and serves a step of either sign.
        wide = C_TYPES[unsigned(loop.counter.type)]
        up = f"{start} < {stop} ? (({wide}){stop} - ({wide}){start} - 1) / ({wide}){step} + 1 : 0"
        down = f"{start} > {stop} ? (({wide}){start} - ({wide}){stop} - 1) / -({wide}){step} + 1 : 0"
        count = f"const {wide} trips{tag} = {step} > 0 ? ({up}) : {step} < 0 ? ({down}) : 0;"
        advance = f"{counter} = ({wide}){start} + trip{tag} * ({wide}){step};"
        head = f"for ({wide} trip{tag} = 0; trip{tag} < trips{tag}; trip{tag}++)"
        return braced("", [bounds, count, *self._in_order(loop), *braced(head, [advance, *body])])


def carries_floats(loop: For | Loop) -> bool:
    """Whether a trip may use a float that an earlier one made, in a variable or in an array."""
    assigned: set[Var] = set()
    read: set[Expr | Array] = set()
    for stmt in walk.statements(loop.body):
        read |= set(walk.subexpressions(walk.operands(stmt))) - assigned
        if isinstance(stmt, Load | Update):
            read.add(stmt.array)
        made = stmt.array if isinstance(stmt, Store | Update) else walk.target(stmt)
        if made in read and made.type.kind == "f":
            return True
        if isinstance(made, Var):
            assigned.add(made)
    return False


def _only_copies_loops(loop: For) -> bool:
    """Unrolling round a loop of unknown length buys nothing, unless it turns a private array into registers."""
    inner = list(walk.statements(loop.body))
    return any(
        isinstance(s, Loop) or (isinstance(s, For) and not constant_trips(s)) for s in inner
    ) and not any(access.array.space == "private" for access in walk.accesses(loop.body))


def _hint_for_gpu(loop: For) -> list[str]:
    if walk.may_jump_out(loop.body):  # trips that seldom run would take registers from all the threads
        return ["#pragma unroll 1"]
    # Where the counter decides the branches, as in a tree of sums, unrolling removes them.
    conditions = [stmt.condition for stmt in walk.statements(loop.body) if isinstance(stmt, If)]
    is_decided = conditions and walk.variables(*conditions) <= {loop.counter.name}
    is_short = (
        isinstance(loop.stop, Const)
        and loop.start == Const(0, loop.stop.type)
        and loop.stop.value <= _MOST_DECIDED
    )
    return ["#pragma unroll"] if is_decided and is_short else []


def _stores_down_a_column(loop: For) -> bool:
    """Of a private array. With AVX-512, LLVM would scatter, which is slower than vectorising each trip alone."""
    moving: set[Expr] = {loop.counter}
    for stmt in loop.body:
        if isinstance(stmt, Assign) and not moving.isdisjoint(walk.subexpressions([stmt.value])):
            moving.add(stmt.target)
    rows = (s.index[:-1] for s in loop.body if isinstance(s, Store) and s.array.space == "private")
    return any(not moving.isdisjoint(walk.subexpressions(row)) for row in rows)


def _clamped(address: str, last: object, type: str = "ulong") -> str:
    return f"min(({type})({address}), ({type}){last})"
