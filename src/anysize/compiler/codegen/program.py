"""A whole OpenCL program for one launch, and the block of parameters that it is given."""

import math
import struct
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import partial

from anysize.compiler.analysis.divergence import check_barriers
from anysize.compiler.codegen import software_float64
from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.codegen.atomics import only_added_to
from anysize.compiler.codegen.expressions import EXTENDED_ATOMICS, FP64, WIDE_ATOMICS, Expressions, Library
from anysize.compiler.codegen.loops import Bodies, schedule_code
from anysize.compiler.codegen.software_float64 import SOFTWARE_FP64, SoftwareExpressions
from anysize.compiler.codegen.statements import REPORT_FAULT, Context, braced, indented
from anysize.compiler.codegen.symbols import Symbols, declaration, identifier, stored_type
from anysize.compiler.codegen.textures import image_parameter, sampler_call
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Array, Barrier, Body, Check, Load, Print, Program, Texture, Var
from anysize.compiler.ir.types import Type
from anysize.errors import DeviceError
from anysize.plan.schedule import Schedule

Arguments = dict[str, str]  # each one's type in C, by its name

_POINTER_BYTES = 8
# Mostly out of reach of the driver's passes over work-groups, in which PoCL 7.1 has spent minutes on a long body.
_OUT_OF_LINE = "__attribute__((noinline)) void"


@dataclass(frozen=True, slots=True)
class Dialect:
    """What the device's compiler offers."""

    compiler_builtins: bool  # Clang's, for a CPU
    max_parameter_bytes: int
    fp64_extension: str = "cl_khr_fp64"
    bodies_out_of_line: bool = False  # whether every body that can must stand in a function of its own
    avx512: bool = False
    has_cpu_target: bool = (
        True  # whether Clang compiles straight for the CPU, where Intel's goes through SPIR
    )
    fp64: bool = True  # whether the code may use it for its own ends
    exact_division: bool = True  # whether float32 quotients and square roots are correctly rounded
    # Intel's compiler for CPUs vectorises a loop's sum or product of floats, though nothing has allowed it to.
    reorders_floats: bool = False
    ptx: bool = False  # whether it takes NVIDIA's assembly, for Volta or a later GPU
    wide_atomics: tuple[str, ...] = (WIDE_ATOMICS, EXTENDED_ATOMICS)  # those of these that it has
    most_lanes: int = 256  # of a vector. Intel's library has no conversions for more than 64.
    cuts_loops: bool = False  # Mesa's llvmpipe ends all loops, in silence, after 65,535 trips between them
    # Mesa 22.3 may get `(long)k < 0` wrong for an int k, or any such comparison with a constant, once it is inlined.
    hides_widening: bool = False
    emulates_fp64: bool = False  # set for a program that is to compute float64 in integers
    local_bytes: int = 0  # that a cooperative schedule may use. Without any, there is none.

    def library(self, program: Program) -> Library:
        """OpenCL C keeps the driver's functions, and so the bits that it gave before, unless it asks for speed."""
        has_own = self.compiler_builtins and (program.isolated or program.fastmath)
        return Library(
            self.compiler_builtins,
            has_own,
            64 if self.avx512 else 32,
            self.fp64,
            program.isolated and not program.fastmath,
            self.ptx,
            self.wide_atomics,
            self.most_lanes,
            self.hides_widening,
        )


@dataclass(frozen=True, slots=True)
class Item:
    """A body as the function `az_item`. It takes the kernel's arguments, and then the answers to its queries."""

    definitions: str  # of all that it needs but `az_fail`
    names: tuple[str, ...]  # that the definitions declare at file scope
    queries: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Source:
    """The kernel takes each array's buffers, any images, the fault buffer if it has checks, and the parameters."""

    text: str
    name: str
    fields: tuple[str, ...]  # the tile's numbers, 8 bytes each, which come first among the parameters
    scalars: tuple[Var, ...]
    scalar_format: struct.Struct
    checks: tuple[Check, ...]
    parameters_in_buffer: bool  # they are too many to pass by value
    needs: frozenset[str]  # the extensions that it uses, and SOFTWARE_FP64
    fastmath: bool
    has_item_state: (
        bool  # private arrays or barriers, for which a CPU's driver must copy memory for each item
    )
    textures: tuple[tuple[int, Texture], ...]  # the arrays that it takes as images too, by number
    item: Item | None = None


def emit_opencl(
    program: Program, bodies: Bodies, schedule: Schedule, maps: Mapping[str, AddressMap], dialect: Dialect
) -> Source:
    kinds = {type(stmt) for stmt in walk.statements(bodies.general)}
    out_of_line = _is_out_of_line(kinds, schedule, dialect)
    symbols = Symbols(program, schedule, {name: where.name for name, where in maps.items()}, out_of_line)
    emit = (SoftwareExpressions if dialect.emulates_fp64 else Expressions)(
        symbols.leaf, dialect.library(program)
    )
    emit.needs |= {SOFTWARE_FP64} if dialect.emulates_fp64 else set()
    emit.added_in_halves = set() if dialect.wide_atomics else only_added_to(program.body)
    emit.sampler_call = partial(sampler_call, maps, emit)
    emit.guard_divisions = Barrier in kinds and Check in kinds
    divergent = check_barriers(bodies.general).statements if emit.guard_divisions else set()
    reorders = dialect.reorders_floats and not program.fastmath
    context = Context(
        symbols,
        emit,
        maps,
        emit.guard_divisions,
        divergent,
        dict(schedule.copies),
        reorders,
        bool(schedule.span),
    )
    code = schedule_code(schedule, bodies, context, program.rank)

    ending = _check_of_loops(program, symbols) if dialect.cuts_loops else []

    arguments, tables = _array_arguments(program, bodies.general, maps, Barrier in kinds)
    arguments |= {"fault": "__global long *"} if symbols.checks else {}
    # The widest first, so that neither C nor `struct` pads between them.
    scalars = sorted(symbols.scalars, key=lambda var: -var.type.itemsize)
    padding = -sum(var.type.itemsize for var in scalars) % 8
    scalar_format = struct.Struct("=" + "".join(_struct_code(var.type) for var in scalars) + "x" * padding)
    size = 8 * len(symbols.fields) + scalar_format.size
    in_buffer = size + _POINTER_BYTES * len(arguments) > dialect.max_parameter_bytes
    # PoCL 7.1 garbles a struct that is passed by value to a function that prints.
    in_buffer = in_buffer or (out_of_line and Print in kinds)
    arguments |= {"parameters": "__global const Parameters *"} if in_buffer else {"p": "const Parameters "}
    members = [f"long {', '.join(symbols.fields)};"]
    members += [f"{stored_type(var.type)} {symbols.scalars[var]};" for var in scalars]
    # Mesa leaves out the padding that C would add at the end.
    members += [f"char padding[{padding}];"] * bool(padding and not dialect.compiler_builtins)

    def declared(space: str) -> list[str]:
        return [declaration(a, symbols.name("array", a.name), emit) for a in _arrays(bodies, space)]

    name = f"az_{identifier(program.name, 0).removesuffix('_0x')}_kernel"
    start = ["const Parameters p = *parameters;"] if in_buffer else []
    body = [*start, *tables, *code]
    lines = [
        "typedef struct {",
        *indented(members),
        "} Parameters;",
        *declared("constant"),
        *emit.helpers.values(),
        "",
    ]
    item = None
    if out_of_line:
        # Only a kernel may declare local memory.
        local = {symbols.name("array", a.name): _local_pointer(a, program) for a in _arrays(bodies, "local")}
        local |= {"group_failed": "__local int *"} if context.survives_faults else {}
        taken = arguments | local | dict.fromkeys(symbols.queries, "size_t ")
        # Into a static function LLVM would move the arrays' addresses, before PoCL gives each group its own.
        lines += braced(f"{'static ' * (not local)}{_OUT_OF_LINE} az_item({_declared(taken)})", body)
        lines = _for_avx512(lines) if dialect.avx512 and dialect.has_cpu_target else lines
        constants = [symbols.name("array", array.name) for array in _arrays(bodies, "constant")]
        item = Item(
            "\n".join(lines), ("Parameters", *constants, *emit.helpers, "az_item"), tuple(symbols.queries)
        )
        body = [f"az_item({', '.join([*arguments, *local, *symbols.queries.values()])});", *ending]
    body = ["__local int group_failed[1];"] * context.survives_faults + body
    body = [*("volatile " * program.volatile + line for line in declared("local")), *body]
    lines = [*([REPORT_FAULT] if symbols.checks else []), *lines, *_kernel(name, arguments, body)]
    for array in (*program.arrays, *(stmt.array for stmt in walk.accesses(bodies.general))):
        emit.type(array.type)  # its declaration names the type, even if no value of it is ever held
    return Source(
        with_pragmas("\n".join(lines), emit.needs, dialect.fp64_extension, program.fastmath),
        name,
        tuple(symbols.fields),
        tuple(scalars),
        scalar_format,
        tuple(symbols.checks),
        in_buffer,
        frozenset(emit.needs),
        program.fastmath,
        Barrier in kinds or bool(_arrays(bodies, "private")),
        tuple((k, where.texture) for k, where in enumerate(maps.values()) if where.texture),
        item,
    )


def _is_out_of_line(kinds: set[type], schedule: Schedule, dialect: Dialect) -> bool:
    """Whether the body, which has these kinds of statement, is to be a function of its own."""
    # Where a group has several items, the driver vectorises the loop over them, which a call would hinder.
    is_alone = schedule.kind != "items" and (schedule.whole_groups or math.prod(schedule.group) == 1)
    # PoCL 3 crashes on a `printf` in a function that is not inlined.
    gains = dialect.compiler_builtins and is_alone and Print not in kinds
    return dialect.cuts_loops or ((dialect.bodies_out_of_line or gains) and Barrier not in kinds)


def _check_of_loops(program: Program, symbols: Symbols) -> list[str]:
    """Once the driver has cut a loop short, it allows every later one a single trip. So one more loop tells."""
    message = "a work item's loops take over 65,535 trips, where llvmpipe ends them. Choose another device"
    symbols.checks.append(Check(build.FALSE, DeviceError, message, (), program.at))
    return [
        "uint trips = 0;",
        "while (trips <= get_work_dim()) trips++;",
        f"if (trips == 1) az_fail(fault, {len(symbols.checks)}, 0, 0, 0, 0);",
    ]


def _local_pointer(array: Array, program: Program) -> str:
    pointer = f"__local {stored_type(array.type)} *"
    return f"volatile {pointer}" if program.volatile else f"{pointer}restrict "


def _array_arguments(
    program: Program, body: Body, maps: Mapping[str, AddressMap], has_barriers: bool
) -> tuple[Arguments, list[str]]:
    """The buffers and the images, and the tables from which a segmented array's buffer is picked."""
    written = {stmt.array.name for stmt in walk.accesses(body) if not isinstance(stmt, Load)}
    arguments: Arguments = {}
    tables = []
    for array in program.arrays:
        where, is_written = maps[array.name], array.name in written
        pointer = f"__global {'volatile ' * program.volatile if is_written else 'const '}{stored_type(array.type)} *"
        # With `restrict`, LLVM may move an access across a barrier.
        alone = where.segments == 1 and not ((has_barriers or program.volatile) and is_written)
        arguments |= dict.fromkeys(where.pointers, pointer + "restrict " * alone)
        if where.segments > 1:
            tables.append(f"{pointer}{where.name}[] = {{{', '.join(where.pointers)}}};")
    return arguments | dict(image_parameter(where) for where in maps.values() if where.texture), tables


def with_pragmas(text: str, needs: Set[str], fp64_extension: str = FP64, fastmath: bool = False) -> str:
    extensions = [fp64_extension] * (FP64 in needs)
    extensions += [each for each in (WIDE_ATOMICS, EXTENDED_ATOMICS) if each in needs]
    pragmas = [f"#pragma OPENCL EXTENSION {extension} : enable" for extension in extensions]
    software = [software_float64.definitions()] if SOFTWARE_FP64 in needs else []
    return "\n".join([*pragmas, contraction(fastmath), *software, "", text, ""])


def contraction(fastmath: bool) -> str:
    return f"#pragma OPENCL FP_CONTRACT {'ON' if fastmath else 'OFF'}"


def _declared(arguments: Arguments) -> str:
    return ", ".join(type + name for name, type in arguments.items())


def _kernel(name: str, arguments: Arguments, body: list[str]) -> list[str]:
    return braced(f"__kernel void {name}({_declared(arguments)})", body)


def _for_avx512(functions: list[str]) -> list[str]:
    """LLVM 14 takes Zen 4 for Zen 3, which has no AVX-512. Tuned for Intel, it uses half of each register."""
    target = 'target("avx512f,avx512vl,avx512bw,avx512dq,tune=znver3")'
    return [
        f"#pragma clang attribute push(__attribute__(({target})), apply_to=function)",
        *functions,
        "#pragma clang attribute pop",
    ]


def arrays_in(body: Body, space: str) -> list[Array]:
    return list(dict.fromkeys(stmt.array for stmt in walk.accesses(body) if stmt.array.space == space))


def _arrays(bodies: Bodies, space: str) -> list[Array]:
    return arrays_in((*bodies.general, *(bodies.interior or ())), space)


def _struct_code(type: Type) -> str:
    if type.kind in "bf":
        return type.char
    code = "bhiq"[type.itemsize.bit_length() - 1]
    return code if type.kind == "i" else code.upper()
