"""A whole OpenCL program for one launch, and the block of parameters that it is given."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from anysize.analysis.divergence import check_barriers
from anysize.codegen.addressing import AddressMap
from anysize.codegen.expressions import Expressions, Library
from anysize.codegen.loops import Bodies, schedule_code
from anysize.codegen.statements import REPORT_FAULT, Context, braced, indented
from anysize.codegen.symbols import Symbols, declaration, identifier, stored_type
from anysize.codegen.tallies import tallied_arrays
from anysize.codegen.textures import image_parameter, sampler_call
from anysize.ir import walk
from anysize.ir.nodes import Array, Barrier, Body, Check, Load, Program, Texture, Var
from anysize.ir.types import Type
from anysize.plan.schedule import Schedule

_POINTER_BYTES = 8
_QUESTION = r"\bget_(\w+)\((\d)\)"  # such as get_global_id(0)

FP64, WIDE_ATOMICS = "cl_khr_fp64", "cl_khr_int64_base_atomics"
# No name of the user's can match these: each has a suffix.
_SIGNS = {FP64: r"\bdouble\b", WIDE_ATOMICS: r"\batom_[a-z]+\("}


@dataclass(frozen=True, slots=True)
class Dialect:
    """What the device's compiler offers."""

    compiler_builtins: bool  # Clang's, for a CPU
    max_parameter_bytes: int
    fp64_extension: str = "cl_khr_fp64"
    bodies_apart: bool = False

    def library(self, program: Program) -> Library:
        """OpenCL C keeps the driver's functions, and so the bits that it gave before, unless it asks for speed."""
        return Library(
            self.compiler_builtins, self.compiler_builtins and (program.isolated or program.fastmath)
        )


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
    needs: frozenset[str]  # of FP64 and WIDE_ATOMICS
    textures: tuple[tuple[int, Texture], ...]  # the arrays that it takes as images too, by number


def emit_opencl(
    program: Program, bodies: Bodies, schedule: Schedule, maps: Mapping[str, AddressMap], dialect: Dialect
) -> Source:
    symbols = Symbols(program, schedule, {name: where.name for name, where in maps.items()})
    emit = Expressions(symbols.leaf, dialect.library(program))
    emit.sampler_call = partial(sampler_call, maps, emit)
    kinds = {type(stmt) for stmt in walk.statements(bodies.general)}
    emit.guard_divisions = Barrier in kinds and Check in kinds
    uneven_loops = check_barriers(bodies.general) if emit.guard_divisions else set()
    tallied = tallied_arrays(bodies.general, maps) if schedule.kind == "strips" else []
    context = Context(symbols, emit, maps, emit.guard_divisions, uneven_loops, tallied)
    code = schedule_code(schedule, bodies, context, program.rank)

    written = {stmt.array.name for stmt in walk.accesses(bodies.general) if not isinstance(stmt, Load)}
    shared = "volatile " * program.volatile
    arguments, tables = [], []
    for array in program.arrays:
        where = maps[array.name]
        pointer = f"__global {shared if array.name in written else 'const '}{stored_type(array.type)} *"
        # With `restrict`, LLVM may move an access across a barrier.
        alone = where.segments == 1 and not ((Barrier in kinds or shared) and array.name in written)
        arguments += [f"{pointer}{'restrict ' if alone else ''}{name}" for name in where.pointers]
        if where.segments > 1:
            tables.append(f"{pointer}{where.name}[] = {{{', '.join(where.pointers)}}};")
    arguments += [image_parameter(where) for where in maps.values() if where.texture]
    if symbols.checks:
        arguments.append("__global long *fault")

    # The widest first, so that neither C nor `struct` pads between them.
    scalars = sorted(symbols.scalars, key=lambda var: -var.type.itemsize)
    padding = -sum(var.type.itemsize for var in scalars) % 8
    scalar_format = struct.Struct("=" + "".join(_struct_code(var.type) for var in scalars) + "x" * padding)
    size = 8 * len(symbols.fields) + scalar_format.size
    in_buffer = size + _POINTER_BYTES * len(arguments) > dialect.max_parameter_bytes
    arguments.append("__global const Parameters *parameters" if in_buffer else "const Parameters p")
    members = [f"long {', '.join(symbols.fields)};"]
    members += [f"{stored_type(var.type)} {symbols.scalars[var]};" for var in scalars]

    def declared(space: str) -> list[str]:
        return [declaration(a, symbols.name("array", a.name)) for a in _arrays(bodies, space)]

    name = f"az_{identifier(program.name, 0).removesuffix('_0x')}_kernel"
    start = ["const Parameters p = *parameters;"] if in_buffer else []
    is_alone = Barrier not in kinds and not _arrays(bodies, "local")
    body = [*(shared + line for line in declared("local")), *start, *tables, *code]
    lines = [
        "typedef struct {",
        *indented(members),
        "} Parameters;",
        *declared("constant"),
        *emit.helpers.values(),
        *([REPORT_FAULT] if symbols.checks else []),
        "",
        *(_apart if dialect.bodies_apart and is_alone else _kernel)(name, arguments, body),
    ]
    text = "\n".join(lines)
    needs = frozenset(need for need, sign in _SIGNS.items() if re.search(sign, re.sub(r'"[^"]*"', "", text)))
    extensions = [dialect.fp64_extension] * (FP64 in needs)
    extensions += [WIDE_ATOMICS, "cl_khr_int64_extended_atomics"] * (WIDE_ATOMICS in needs)
    pragmas = [f"#pragma OPENCL EXTENSION {extension} : enable" for extension in extensions]
    pragmas.append(f"#pragma OPENCL FP_CONTRACT {'ON' if program.fastmath else 'OFF'}")
    return Source(
        "\n".join([*pragmas, "", text, ""]),
        name,
        tuple(symbols.fields),
        tuple(scalars),
        scalar_format,
        tuple(symbols.checks),
        in_buffer,
        needs,
        tuple((k, where.texture) for k, where in enumerate(maps.values()) if where.texture),
    )


def _kernel(name: str, arguments: list[str], body: list[str]) -> list[str]:
    return braced(f"__kernel void {name}({', '.join(arguments)})", body)


def _apart(name: str, arguments: list[str], body: list[str]) -> list[str]:
    """The body in a function of its own, out of reach of the driver's passes over work-groups.

    PoCL 7.1 has run a loop twice that stood in the kernel itself, and has spent minutes on a long body.
    """
    questions = sorted({question for line in body for question in re.findall(_QUESTION, line)})
    parameters = ", ".join([*arguments, *(f"size_t {what}{axis}" for what, axis in questions)])
    values = [re.split(r"\W", each)[-1] for each in arguments]
    values += [f"get_{what}({axis})" for what, axis in questions]
    body = [re.sub(_QUESTION, r"\1\2", line) for line in body]
    return [
        *braced(f"static __attribute__((noinline)) void az_item({parameters})", body),
        *_kernel(name, arguments, [f"az_item({', '.join(values)});"]),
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
