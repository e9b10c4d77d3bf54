"""From a kernel's syntax tree to a program of the IR."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from anysize.compiler.frontend.c import library, syntax
from anysize.compiler.frontend.c.arrays import local_length
from anysize.compiler.frontend.c.ctype import Opaque, PointerTo, slots
from anysize.compiler.frontend.c.dead_code import prune
from anysize.compiler.frontend.c.emitter import Emitter
from anysize.compiler.frontend.c.groups import free_from_group
from anysize.compiler.frontend.c.limits import too_deep
from anysize.compiler.frontend.c.source import ParsedKernel
from anysize.compiler.frontend.c.statements import Lowering
from anysize.compiler.frontend.c.storage import NULL, Facts, Storage, Value
from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.ir import walk
from anysize.compiler.ir.build import const
from anysize.compiler.ir.image_formats import Form
from anysize.compiler.ir.nodes import Array, Body, Program, Var
from anysize.compiler.ir.types import U32, U64
from anysize.errors import refusal

# The arguments that are compiled in, by position: None for a null pointer, an image's form, a sampler's flags.
Variant: TypeAlias = tuple[tuple[int, Form | int | None], ...]


@dataclass(frozen=True, slots=True)
class Parameter:
    """What became of one of the kernel's parameters."""

    variable: syntax.Variable
    # For a pointer that is not null.
    storage: Storage | None
    # One for each slot of a value, or the length of a __local array. The program takes those that it uses.
    scalars: tuple[Var, ...]
    # What stands for an image or a sampler in the code.
    handle: int | None = None


@dataclass(frozen=True, slots=True)
class Translation:
    program: Program
    parameters: tuple[Parameter, ...]
    # The contents of the program's last arrays: constants too large to be inside it.
    tables: tuple[np.ndarray, ...]
    # The positions of the images, whose arrays come just before those.
    images: tuple[int, ...]


def translate(parsed: ParsedKernel, rank: int, variant: Variant) -> Translation:
    kernel, fixed = parsed.function, dict(variant)
    facts = Facts(_name(each, position) for position, each in enumerate(kernel.parameters))
    parameters = [_parameter(each, i, fixed, facts) for i, each in enumerate(kernel.parameters)]
    try:
        body, hidden = _lower(kernel, rank, parameters, facts)
        body = free_from_group(prune(body))
    except RecursionError:
        raise too_deep(kernel.at) from None
    used = walk.variables(*(expr for stmt in walk.statements(body) for expr in walk.operands(stmt)))
    arrays = [each.storage.usage.array for each in parameters if each.storage]
    arrays += [image.array for image in facts.images.values()]
    program = Program(
        kernel.name,
        rank,
        (*(array for array in arrays if array and array.space == "global"), *hidden),
        tuple(var for each in parameters for var in each.scalars if each.storage or var.name in used),
        body,
        kernel.at,
        fastmath=parsed.fastmath,
        isolated=False,
        volatile=parsed.volatile,
    )
    return Translation(program, tuple(parameters), tuple(hidden.values()), tuple(facts.images))


def _lower(
    kernel: syntax.Function, rank: int, parameters: list[Parameter], facts: Facts
) -> tuple[Body, dict[Array, np.ndarray]]:
    while True:  # see storage.py on passes
        facts.begin_pass()
        out = Emitter(kernel.at, rank)
        out.stable.update(var.name for each in parameters for var in each.scalars)
        lowering = Lowering(out, facts)
        body = lowering.kernel(kernel, [_value(each) for each in parameters])
        facts.end_pass()
        if not facts.has_learnt:
            return body, lowering.memory.arrays.hidden


def _name(variable: syntax.Variable, position: int) -> str:
    return variable.name or f"argument {position + 1}"


def _parameter(
    variable: syntax.Variable, position: int, fixed: dict[int, Form | int | None], facts: Facts
) -> Parameter:
    name, type, space = _name(variable, position), variable.type, variable.points_into
    if isinstance(given := fixed.get(position), Form):
        facts.images[position] = Pixels.named(name, given)
        return Parameter(variable, None, (), position)
    if given is not None:
        return Parameter(variable, None, (), given)
    if isinstance(type, Opaque):
        raise library.unsupported_type(variable.at, type)
    if not isinstance(type, PointerTo):
        parts = slots(type)
        names = [name] if len(parts) == 1 else [f"{name}@{slot.offset}" for slot in parts]
        # A pointer inside a struct comes from the host, so it is only a number.
        types = [U64 if slot.dtype is None else slot.dtype for slot in parts]
        return Parameter(variable, None, tuple(map(Var, names, types)))
    if space == "private":
        raise refusal(variable.at, f"'{name}' points into no named space", "Declare it __global or __local.")
    if position in fixed:
        return Parameter(variable, None, ())
    storage = facts.storage(position, name, type.target, space, is_argument=True)
    return Parameter(variable, storage, (local_length(storage),) if space == "local" else ())


def _value(parameter: Parameter) -> Value:
    if parameter.handle is not None:
        return (const(parameter.handle, U32),)
    if isinstance(parameter.variable.type, PointerTo):
        return (parameter.storage.start if parameter.storage else NULL,)
    return parameter.scalars
