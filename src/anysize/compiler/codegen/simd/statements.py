"""Statements in lockstep. `active` is the mask of running lanes, which is empty only in an if-converted branch."""

import math
from dataclasses import dataclass, replace

from anysize.compiler.analysis.accumulation import Accumulation, blind_accumulations, neutral
from anysize.compiler.analysis.narrow import low_bits
from anysize.compiler.codegen.addressing import position
from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.codegen.simd.affine import affine_accesses, ahead, loads_ahead
from anysize.compiler.codegen.simd.expressions import Vectors
from anysize.compiler.codegen.simd.if_conversion import may_if_convert
from anysize.compiler.codegen.simd.memory import Addresses, Memory
from anysize.compiler.codegen.simd.runs import LONGEST_RUN, Run, Runs, Walk
from anysize.compiler.codegen.simd.speculation import SpeculationFailed
from anysize.compiler.codegen.simd.summed_rows import summed_rows
from anysize.compiler.codegen.simd.transposition import Transposer
from anysize.compiler.codegen.simd.uniformity import Uniformity
from anysize.compiler.codegen.statements import Context, Writer, braced, own_variables
from anysize.compiler.codegen.symbols import fixed_shape, stored_type
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import (
    Access,
    Assign,
    Block,
    Body,
    Check,
    Exit,
    Expr,
    For,
    Grid,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.types import BOOL, I32, I64, U32
from anysize.plan.schedule import Schedule
from anysize.sizes import CACHE_LINE

_SHORT_ROW, _FURTHER_BYTES = 512, 4 * CACHE_LINE
_LEAST_NON_TEMPORAL_STRETCH = 24 * CACHE_LINE  # in a shorter one, the ends cost more than the middle gains
_BATCHES = (LONGEST_RUN, 4, 1)


@dataclass(frozen=True, slots=True)
class Lockstep:
    body: Body
    uniformity: Uniformity
    width: int
    repeatable: bool  # whether an item may run twice, so that blocks may overlap
    non_temporal: tuple[Store, ...]  # the stores that go past the cache, if their arrays are large
    rows: int = 1  # that the body runs at once
    has_channels: bool = False  # whether it runs all of a pixel's channels


def block_code(lockstep: Lockstep, context: Context, schedule: Schedule) -> list[str]:
    """Runs a block of the stretch between `from` and `to`.

    The first may lower `advance`, to align the rest. One that gives up lowers `to`, which leaves the rest to the edge.
    """
    return BlockWriter(lockstep, context, schedule).run()


class BlockWriter(Writer):
    def __init__(self, lockstep: Lockstep, context: Context, schedule: Schedule) -> None:
        super().__init__(context, unroll=True)
        self._lockstep, self._lanes = lockstep, lockstep.uniformity
        self._index_type = I64 if schedule.wide else I32
        self._across, self._axis = (None, *schedule.order)[-2], schedule.order[-1]
        self._vectors = Vectors(context.emit, lockstep.width, self._lanes.varies, self._vector_name)
        self._mask_type = self._vectors.type(BOOL)
        self._affine = affine_accesses(lockstep.body, self._lanes, not schedule.wide)
        self._runs = Runs(lockstep.body, self._lanes, context.maps)
        self._held: dict[Run | Walk, str] = {}  # the array of vectors for each
        self._places: dict[Walk, str] = {}  # which of those is the trip's
        self._accumulations = blind_accumulations(lockstep.body)
        self._rows = summed_rows(
            lockstep.body, self._lanes, context.maps, self._accumulations, context.copies
        )
        self._scalar = Writer(context, unroll=False)
        self._end = context.symbols.label()
        self._resume = ""  # where to go when no lane is left running
        self._left: dict[
            str, str
        ] = {}  # for each open block that is divergent, the mask of lanes that have left

    def run(self) -> list[str]:
        body, vectors = self._lockstep.body, self._vectors
        lines = self._declarations(own_variables(body, self._symbols))
        for array in dict.fromkeys(s.array for s in walk.accesses(body) if s.array.space == "private"):
            count = max(math.prod(fixed_shape(array)), 1) * vectors.width
            name = self._symbols.name("array", array.name)
            lines.append(f"__private {stored_type(array.type)} {name}[{count}] __attribute__((aligned(64)));")
        return [*lines, *self._prefetches(), *self.body(body), f"{self._end}: ;"]

    def _declarations(self, variables: list[Var]) -> list[str]:
        lines = [f"{self._mask_type} active = -1;"]
        for var in variables:
            if not self._lanes.varies(var):
                lines.append(f"{C_TYPES[var.type]} {self._emit(var)} = 0;")
                continue
            lines.append(f"{self._vectors.type(var.type)} {self._vector_name(var)} = 0;")
            lines += [f"uint {self._emit(_first(var))} = 0;"] if self._lanes.step(var) else []
        return lines

    def _vector_name(self, leaf: Expr) -> str:
        if isinstance(leaf, Var):
            return f"{self._emit(leaf)}_lanes"
        vectors, type = self._vectors, self._index_type
        first = vectors.splat(f"index{self._axis}", type)
        return vectors.converted(f"{first} + {vectors.numbers(type)}", I64)

    def _first_lane(self, expr: Expr) -> Expr:
        """The low 32 bits of a value that has a step, in the first lane, whether or not that one is running."""
        if expr == self._lanes.index or not self._lanes.varies(expr):
            return build.cast(expr, U32)
        if isinstance(expr, Var):
            return _first(expr)
        assert isinstance(expr, Op)
        args = [self._first_lane(arg) for arg in expr.args]
        return (
            args[0] if expr.name in ("cast", "bitcast") else build.op(expr.name.removesuffix("_exact"), *args)
        )

    def _first_position(self, stmt: Access) -> str:
        if stmt in self._affine:
            return self._emit(position(self._affine[stmt], self._context.maps))
        return f"(int){self._emit(self._first_lane(position(stmt, self._context.maps)))}"

    def _prefetches(self) -> list[str]:
        """A CPU's own prefetcher starts anew in each row, which costs a short stretch most of its time."""
        if self._across is None:
            return []
        maps = self._context.maps
        whole = (each for each in self._affine.values() if self._lanes.step(position(each, maps)) in (1, -1))
        loads = loads_ahead(whole, self._axis, self._across, self._lockstep.rows)
        # Short rows follow one another in memory, and the next is too near to arrive in time.
        further = f" + ({self._emit(Grid('shape', self._axis))} <= {_SHORT_ROW} ? {_FURTHER_BYTES} : 0)"
        return [line for load in loads for line in self._prefetch(load, further=further)]

    def _prefetch(self, access: Access, straddling: bool = False, further: str = "") -> list[str]:
        maps, width = self._context.maps, self._vectors.width
        first = f"{maps[access.array.name].name} + {self._emit(position(access, maps))}"
        starts = [*range(0, width, CACHE_LINE // access.array.type.itemsize), *[width - 1] * straddling]
        return [
            f"__builtin_prefetch((const void *)((size_t)({first} + {start}){further}));" for start in starts
        ]

    def statement(self, stmt: Stmt) -> list[str]:
        varies = self._lanes.varies
        match stmt:
            case Assign() if varies(stmt.target):
                lines = [self._assign(stmt, stmt.target, self._vectors(stmt.value))]
                if self._lanes.step(stmt.target):
                    lines.append(
                        f"{self._emit(_first(stmt.target))} = {self._emit(self._first_lane(stmt.value))};"
                    )
                return lines
            case Load() | Store() | Update() if stmt in self._runs.of:
                return self._in_run(stmt, self._runs.of[stmt])
            case For() if stmt in self._runs.walks:
                return self._walking(stmt, self._runs.walks[stmt])
            case Load() if varies(stmt.target):
                return self._load(stmt, stmt.target)
            case Store() if varies(*walk.operands(stmt)) or stmt.array.space == "private":
                return self._store(stmt)
            case Update() if stmt in self._rows:
                return self._in_summed_row(stmt, self._rows[stmt])
            case Update() if stmt in self._accumulations and (stmt.atomic or self._collides(stmt)):
                return self._accumulate(stmt, self._accumulations[stmt])
            case Update() if stmt.atomic or (
                stmt.array.space != "private" and not self._addresses(stmt).step
            ):
                return self._lane_by_lane(stmt)
            case Update():
                return self._load(stmt, stmt.old) + self._store(stmt)
            case Check() if stmt.error is SpeculationFailed:
                has_failed = self._vectors.any(f"active & ~{self._vectors(stmt.condition)}")
                return [
                    f"if (__builtin_expect({has_failed}, 0)) {{ to = index{self._axis}; goto {self._end}; }}"
                ]
            case Check() if varies(*walk.operands(stmt)):
                return self._check_lanes(stmt)
            case If() if varies(stmt.condition):
                return self._divergent_branch(stmt)
            case Block() if stmt.label in self._lanes.divergent:
                return self._divergent_block(stmt)
            case Exit() if stmt.label in self._lanes.divergent:
                return [f"{self._left[stmt.label]} |= active;", "active = 0;", f"goto {self._resume};"]
        return super().statement(stmt)

    def _assign(self, stmt: Stmt, var: Var, value: str) -> str:
        name = self._vector_name(var)
        if stmt in self._lanes.blended:
            value = self._vectors.select("active", value, name, var.type)
        return f"{name} = {value};"

    def _addresses(self, stmt: Access) -> Addresses:
        array, vectors = stmt.array, self._vectors
        at, mask = position(stmt, self._context.maps), "active" if stmt in self._lanes.masked else None
        step, positions = self._lanes.step(at), vectors(low_bits(at, I32))
        first = "" if step is None else self._first_position(stmt)
        if array.space == "global":
            name = self._context.maps[array.name].name
            return Addresses(name, self._symbols.field(f"{name}_last"), positions, step, first, mask)
        name, count = self._symbols.name("array", array.name), math.prod(fixed_shape(array))
        if not self._lanes.interleaves(array):
            return Addresses(name, str(count - 1), positions, step, first, mask)
        # The lanes' private arrays interleave. Where all have one index, all may read there.
        positions = f"({positions} * {vectors.width} + {vectors.numbers(I32)})"
        if step == 0:
            return Addresses(name, "", positions, 1, f"{first} * {vectors.width}", None)
        return Addresses(name, "", positions, None, "", mask)

    def _collides(self, stmt: Access) -> bool:
        return stmt.array.space == "global" and self._context.maps[stmt.array.name].collides

    def _in_run(self, stmt: Access, run: Run | Walk) -> list[str]:
        lines: list[str] = []
        if isinstance(run, Run) and run not in self._held:
            lines = [self._hold(run, stmt, run.length)]
            lines += self._move(run, stmt, run.length, -run.places[stmt]) if isinstance(stmt, Load) else []
        element = f"{self._held[run]}[{run.places[stmt] if isinstance(run, Run) else self._places[run]}]"
        if target := walk.target(stmt):
            lines.append(self._assign(stmt, target, element))
        if not isinstance(stmt, Load):
            lines.append(f"{element} = {self._vectors(stmt.value)};")
            if isinstance(run, Run) and stmt is list(run.places)[-1]:
                lines += self._move(run, stmt, run.length, -run.places[stmt], stores=True)
        return lines

    def _hold(self, run: Run | Walk, stmt: Access, length: int) -> str:
        self._held[run] = f"run_{self._symbols.label()}"
        return f"{self._vectors.type(stmt.array.type)} {self._held[run]}[{length}];"

    def _move(
        self, run: Run | Walk, stmt: Access, length: int, offset: int = 0, stores: bool = False
    ) -> list[str]:
        """The run starts `offset` elements after that of the statement."""
        addresses = self._addresses(stmt)
        return Transposer(self._vectors, stmt.array, addresses).move(stores, length, offset, self._held[run])

    def _walking(self, loop: For, walks: list[Walk]) -> list[str]:
        """The trips go in batches, each as long as is left of 16, 4 or 1, and between the moves of their runs."""
        counter, tag, sign = self._emit(loop.counter), self._symbols.label(), "+-"[loop.direction < 0]
        first, left, length, low = (f"{what}_{tag}" for what in ("first", "left", "length", "low"))
        held = [self._hold(each, each.element, LONGEST_RUN) for each in walks]
        self._places |= dict.fromkeys(walks, f"{counter} - {low}")

        def moves(chosen: list[Walk], stores: bool) -> list[str]:
            lines = [f"{counter} = {low};"]
            for size in _BATCHES if chosen else ():
                each = (line for run in chosen for line in self._move(run, run.element, size, stores=stores))
                lines += braced(f"if ({length} == {size})", each)
            return lines

        sizes = "".join(f"{left} >= {size} ? {size} : " for size in _BATCHES[:-1])
        batch = [
            f"const int {length} = {sizes}1;",
            f"const long {low} = {first}{f' + 1 - {length}' * (loop.direction < 0)};",
            *moves([each for each in walks if each.is_read], stores=False),
            *braced(
                f"for (int trip = 0; trip < {length}; trip++)",
                [f"{counter} = {first} {sign} trip;", *self.body(loop.body)],
            ),
            *moves([each for each in walks if each.is_written], stores=True),
            f"{first} {sign}= {length}, {left} -= {length};",
        ]
        start = (
            f"long {first} = {self._emit(loop.start)}, {left} = {sign}({self._emit(loop.stop)} - {first});"
        )
        return braced("", [*held, start, *braced(f"while ({left} > 0)", batch)])

    def _memory(self, stmt: Access) -> Memory:
        is_copy = stmt.array.name in self._context.copies
        return Memory(self._vectors, replace(stmt.array, space="private") if is_copy else stmt.array)

    def _load(self, stmt: Access, var: Var) -> list[str]:
        addresses = self._addresses(stmt)
        if addresses.step == 0:
            return [
                self._assign(
                    stmt,
                    var,
                    self._vectors.splat(
                        f"({C_TYPES[var.type]}){addresses.pointer}[{addresses.first}]", var.type
                    ),
                )
            ]
        return [self._assign(stmt, var, self._memory(stmt).load(addresses))]

    def _store(self, stmt: Store | Update) -> list[str]:
        addresses, memory, type = self._addresses(stmt), self._memory(stmt), stmt.array.type
        value = self._vectors(stmt.value)
        if self._lanes.interleaves(stmt.array) and addresses.step and stmt in self._lanes.masked:
            value = self._vectors.select("active", value, memory.load(addresses), type)
        lines = memory.store(addresses, "value")
        if stmt in self._lockstep.non_temporal:
            lines = self._non_temporal_store(stmt, addresses, memory, lines)
        return braced("", [f"const {self._vectors.type(type)} value = {value};", *lines])

    def _non_temporal_store(
        self, stmt: Store | Update, addresses: Addresses, memory: Memory, plain: list[str]
    ) -> list[str]:
        """A line that gets both kinds of store costs as much as many lines, so the ends of a stretch get one."""
        width, size, index = self._vectors.width, stmt.array.type.itemsize, self._block_start()
        to = f"{addresses.pointer} + {addresses.first}"
        least = max(_LEAST_NON_TEMPORAL_STRETCH // size, 2 * width)
        streams = f"{self._symbols.field(f'{addresses.pointer}_streams')} && to - from >= {least}"
        at_ends = [*plain, *self._next_end(stmt)]
        if self._lockstep.repeatable and stmt is self._lockstep.non_temporal[0]:
            skew = f"((size_t)({to}) & {CACHE_LINE - 1}) / {size}"
            at_ends.append(f"if ({index} == from) advance = {width} - {skew};")
        is_inner = f"{index} > from + {width} && {index} < to - {2 * width}"
        is_aligned = f"!((size_t)({to}) & {CACHE_LINE - 1})"
        either = [
            f"if ({is_inner} && {is_aligned}) {memory.store_non_temporal(to, 'value')}",
            *braced("else", at_ends),
        ]
        return braced(f"if ({streams})", either) + braced("else", plain)

    def _block_start(self) -> str:
        return f"index{self._axis}"

    def _next_end(self, stmt: Access) -> list[str]:
        """An ordinary store waits for its line, and holds up the non-temporal ones behind it."""
        if self._across is None or stmt not in self._affine:
            return []
        later = ahead(self._affine[stmt], self._across, self._lockstep.rows)
        return self._prefetch(later, straddling=True) if later else []

    def _accumulate(self, stmt: Update, found: Accumulation) -> list[str]:
        """For an update in which items may collide, and whose order is therefore free."""
        step = self._addresses(stmt).step
        if step == 0 and not self._lanes.varies(*stmt.index):
            return self._into_one_element(stmt, found)
        if step == 1 and not stmt.atomic:
            return self._load(stmt, stmt.old) + self._store(stmt)
        if stmt.array.name in self._context.copies:
            return self._into_copy(stmt, found)
        return self._lane_by_lane(stmt)

    def _into_one_element(self, stmt: Update, found: Accumulation) -> list[str]:
        """The lanes' operands are combined first."""
        vectors, type = self._vectors, found.operand.type
        nothing, total = neutral(found.operation, type), Var("(lanes) total", type)
        # This also drops a NaN from `min` and `max`, as the update would.
        operands = vectors(Op(found.operation, (nothing, found.operand), type))
        if stmt in self._lanes.masked:
            operands = vectors.select("active", operands, vectors(nothing), type)
        lines = [
            f"{C_TYPES[stmt.old.type]} {self._emit(stmt.old)};",
            f"const {C_TYPES[type]} {self._emit(total)} = {vectors.combined(found.operation, operands, type)};",
            *self._scalar.statement(replace(stmt, value=found.applied(stmt.old, total))),
        ]
        return braced(f"if ({vectors.any('active')})" if stmt in self._lanes.masked else "", lines)

    def _into_copy(self, stmt: Update, found: Accumulation) -> list[str]:
        """Without a branch: a lane that is not running updates an element of its own, past the copy's."""
        vectors, addresses, type = self._vectors, self._addresses(stmt), found.operand.type
        positions, lines, each, operand = addresses.positions, [], [], found.operand
        if addresses.mask:
            spare = f"{self._context.copies[stmt.array.name]} + {vectors.numbers(I32)}"
            positions = vectors.select("active", positions, spare, I32)
        scalars = {Var("(lanes) position", I32): positions}
        if self._lanes.varies(operand):
            operand = Var("(lanes) operand", type)
            scalars[operand] = vectors(found.operand)
        # Unless it is volatile, LLVM takes each lane out of its register, which costs more than a load.
        for var, vector in scalars.items():
            name, c_type = self._emit(var), C_TYPES[var.type]
            lines += [
                f"{c_type} {name}_each[{vectors.width}];",
                f"*({vectors.type(var.type)}_in_memory *){name}_each = {vector};",
            ]
            each.append(f"const {c_type} {name} = ((volatile {c_type} *){name}_each)[k];")
        element = f"{addresses.pointer}[(uint){self._emit(next(iter(scalars)))}]"
        each += [
            f"const {C_TYPES[stmt.old.type]} {self._emit(stmt.old)} = {element};",
            f"{element} = {self._emit(found.applied(stmt.old, operand))};",
        ]
        return braced(
            "", [*lines, "#pragma unroll", *braced(f"for (int k = 0; k < {vectors.width}; k++)", each)]
        )

    def _in_summed_row(self, stmt: Update, run: Run) -> list[str]:
        """The row is filled up to a power of two with what adds nothing, which a copy has room for past its end."""
        vectors, type, length = self._vectors, stmt.array.type, 1 << (run.length - 1).bit_length()
        lines = [] if run in self._held else [self._hold(run, stmt, length)]
        held, offset = self._held[run], run.places[stmt]
        lines.append(f"{held}[{offset}] = {vectors(build.cast(self._accumulations[stmt].operand, type))};")
        if stmt is not list(run.places)[-1]:
            return lines
        lines += [f"{held}[{k}] = {vectors(neutral('add', type))};" for k in range(run.length, length)]
        addresses = self._addresses(stmt)
        positions = f"({addresses.positions} - {offset})"
        if addresses.mask:  # as in `_into_copy`
            positions = vectors.select(
                "active", positions, vectors(build.const(self._context.copies[stmt.array.name], I32)), I32
            )
        first = Addresses(addresses.pointer, addresses.last, positions, None, "", None)
        return lines + Transposer(vectors, replace(stmt.array, space="private"), first).add(length, held)

    def _lane_by_lane(self, stmt: Update) -> list[str]:
        """Through arrays, since a vector in registers would be stored anew for each lane that is read."""
        vectors, lanes = self._vectors, self._lanes
        leaves = walk.subexpressions((stmt.old, *walk.operands(stmt)))
        varying = dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Var) and lanes.varies(leaf))
        index = f"index{self._axis}"
        before = [f"const {C_TYPES[self._index_type]} first_index = {index};"]
        each = [f"const {C_TYPES[self._index_type]} {index} = first_index + k;"]
        for var in varying:
            name, held = self._emit(var), I32 if var.type == BOOL else var.type
            before += [
                f"{C_TYPES[held]} {name}_each[{vectors.width}];",
                f"*({vectors.type(held)}_in_memory *){name}_each = {name}_lanes;",
            ]
            each.append(f"{C_TYPES[var.type]} {name} = {name}_each[k];")
        old = self._emit(stmt.old)
        each += [*self._scalar.statement(stmt), f"{old}_each[k] = {'-(int)' * (stmt.old.type == BOOL)}{old};"]
        if stmt in lanes.masked:
            before += [f"int running[{vectors.width}];", f"*({self._mask_type}_in_memory *)running = active;"]
            each = braced("if (running[k])", each)
        after = f"{old}_lanes = *({vectors.type(stmt.old.type)}_in_memory *){old}_each;"
        return braced("", [*before, *braced(f"for (int k = 0; k < {vectors.width}; k++)", each), after])

    def _check_lanes(self, check: Check) -> list[str]:
        vectors = self._vectors
        report = self._report(check, [f"{vectors(value)}[k]" for value in check.values])
        failing = ["int k = 0;", "while (!failing[k]) k++;", report, "return;"]
        return braced(
            "",
            [
                f"const {self._mask_type} failing = active & ~{vectors(check.condition)};",
                *braced(f"if (__builtin_expect({vectors.any('failing')}, 0))", failing),
            ],
        )

    def _until_resumed(self, body: Body) -> list[str]:
        outer, self._resume = self._resume, self._symbols.label()
        lines = [*self.body(body), f"{self._resume}: ;"]
        self._resume = outer
        return lines

    def _reconverged(self, stmt: Stmt, entered: str, arrived: str) -> list[str]:
        if not self._lanes.escapes(stmt):
            return [f"active = {entered};"]
        return [f"active |= {arrived};", f"if (!{self._vectors.any('active')}) goto {self._resume};"]

    def _divergent_branch(self, stmt: If) -> list[str]:
        tag = self._symbols.label()
        entered, others, arrived = (f"{what}_{tag}" for what in ("entered", "others", "arrived"))
        lines = [
            f"const {self._mask_type} {entered} = active;",
            f"active &= {self._vectors(stmt.condition)};",
            f"const {self._mask_type} {others} = {entered} & ~active;",
            *self._branch(stmt.then),
            f"const {self._mask_type} {arrived} = active;",
            f"active = {others};",
            *self._branch(stmt.otherwise),
        ]
        return braced("", lines + self._reconverged(stmt, entered, arrived))

    def _branch(self, body: Body) -> list[str]:
        if not may_if_convert(body, self._lanes, self._context):
            return braced(f"if ({self._vectors.any('active')})", self._until_resumed(body))
        # What was proven of a scalar under the branch's condition need not hold when no lane meets it.
        with self._emit.wrapping():
            return self._until_resumed(body) if body else []

    def _divergent_block(self, block: Block) -> list[str]:
        tag = self._symbols.label()
        entered, self._left[block.label] = f"entered_{tag}", f"left_{tag}"
        lines = [f"const {self._mask_type} {entered} = active;", f"{self._mask_type} left_{tag} = 0;"]
        return braced(
            "", lines + self._until_resumed(block.body) + self._reconverged(block, entered, f"left_{tag}")
        )


def _first(var: Var) -> Var:
    return Var(f"{var.name} (first lane)", U32)
