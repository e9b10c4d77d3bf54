"""Matching the arguments of a launch with the parameters of a translated kernel."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from anysize.compiler.frontend.c import samplers, syntax
from anysize.compiler.frontend.c.buffers import Buffer, local_units
from anysize.compiler.frontend.c.ctype import PointerTo
from anysize.compiler.frontend.c.storage import Storage
from anysize.compiler.frontend.c.translate import Parameter, Translation, Variant
from anysize.compiler.frontend.c.values import Mismatch, converter, describe
from anysize.compiler.frontend.images.code import ImageArgument
from anysize.compiler.ir.call import Box
from anysize.compiler.ir.image_formats import Form
from anysize.compiler.ir.types import Number
from anysize.errors import KernelError, Location

# The elements of a pointer's array that a box of work items touches. The ranges are in C's order.
Statement: TypeAlias = Callable[[tuple[range, ...]], slice]


class ArgumentError(KernelError, TypeError):
    """The arguments do not suit the kernel's parameters."""


def _misfit(at: Location, problem: str, cure: str = "") -> ArgumentError:
    return ArgumentError(at.describe(problem, cure))


def in_order(kernel: syntax.Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    names = [parameter.name for parameter in kernel.parameters]
    rest = names[len(args) :]
    if unknown := [name for name in kwargs if name not in rest]:
        problem = "was given twice" if unknown[0] in names else f"is not a parameter of '{kernel.name}'"
        raise _misfit(kernel.at, f"'{unknown[0]}' {problem}", f"Its parameters are: {', '.join(names)}.")
    if (given := len(args) + len(kwargs)) != len(names):
        problem = f"'{kernel.name}' takes {len(names)} arguments, but was given {given}"
        raise _misfit(kernel.at, problem, f"Its parameters are: {', '.join(names)}.")
    return (*args, *(kwargs[name] for name in rest))


def variant_of(kernel: syntax.Function, args: tuple[Any, ...]) -> Variant:
    return tuple(
        [
            (position, _handle(parameter, value) if parameter.handle else None)
            for position, (parameter, value) in enumerate(zip(kernel.parameters, args, strict=True))
            if parameter.handle or (value is None and isinstance(parameter.type, PointerTo))
        ]
    )


def _handle(parameter: syntax.Variable, value: Any) -> Form | int:
    if parameter.handle == "sampler_t":
        if (flags := samplers.flags_of(value)) is not None:
            return flags
        given = repr(value) if isinstance(value, str) else describe(value)
        cure = (
            'Pass its flags, such as "CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR".'
        )
        raise _misfit(parameter.at, f"'{parameter.name}' is a sampler_t, but was given {given}", cure)
    kind = parameter.handle.removeprefix("image").removesuffix("_t").removesuffix("_depth")
    if isinstance(value, ImageArgument) and value._form.kind == kind:
        return value._form
    given = f"a {value._form.kind} image" if isinstance(value, ImageArgument) else describe(value)
    raise _misfit(
        parameter.at,
        f"'{parameter.name}' is an {parameter.handle}, but was given {given}",
        f'Pass az.Image(array, kind="{kind}", order=..., type=...).',
    )


def check_stated(kernel: syntax.Function, access: Mapping[str, Statement]) -> None:
    names = [each.name for each in kernel.parameters if each.points_into in ("global", "constant")]
    for name, statement in access.items():
        if name not in names:
            problem = (
                f"access= names '{name}', which is not a __global or __constant pointer of '{kernel.name}'"
            )
            raise _misfit(kernel.at, problem, f"Those are: {', '.join(names)}.")
        if not callable(statement):
            raise _misfit(kernel.at, f"access['{name}'] is not a function", "Write lambda box: slice(...).")


class Signature:
    def __init__(self, translation: Translation, access: Mapping[str, Statement]) -> None:
        self.program = translation.program
        self._tables, self._images = translation.tables, translation.images
        self._parameters = translation.parameters
        self._arrays: list[tuple[int, Buffer, bool]] = []
        self._scalars: list[tuple[int, Callable[[Any], Sequence[Number]]]] = []
        stated = {}
        for position, parameter in enumerate(translation.parameters):
            storage = parameter.storage
            if storage and storage.space != "local":
                is_used = storage.usage.array is not None
                self._arrays.append((position, Buffer(storage), is_used))
                if is_used and storage.name in access:
                    stated[storage.name] = partial(_stated_units, access[storage.name], parameter, storage)
            elif storage or parameter.scalars:
                self._scalars.append((position, _scalar_converter(parameter)))
        self.stated = stated or None
        every = [var for parameter in translation.parameters for var in parameter.scalars]
        self._used = [every.index(var) for var in self.program.scalars]

    def bind(self, args: tuple[Any, ...]) -> tuple[list[Any], list[Number]]:
        """The arrays and the scalars of the program."""
        arrays = []
        scalars: list[Number] = []
        try:
            for position, buffer, is_used in self._arrays:
                view = buffer.view(args[position])
                if is_used:
                    arrays.append(view)
            for position, convert in self._scalars:
                scalars += convert(args[position])
        except Mismatch as mismatch:
            variable, (problem, cure) = self._parameters[position].variable, mismatch.args
            raise _misfit(variable.at, f"'{variable.name}' {problem}", cure) from None
        arrays += [args[position]._words for position in self._images]
        return [*arrays, *self._tables], [scalars[i] for i in self._used]


def _scalar_converter(parameter: Parameter) -> Callable[[Any], Sequence[Number]]:
    if storage := parameter.storage:
        return lambda value: (local_units(value, storage),)
    return converter(parameter.variable.type)


def _stated_units(statement: Statement, parameter: Parameter, storage: Storage, box: Box) -> slice:
    """What the user states, from elements of the pointer's type to units of the program's array."""
    found = statement(tuple(range(start, stop) for start, stop in reversed(box)))
    if not isinstance(found, slice | range) or (found.step is not None and found.step < 1):
        problem = f"access['{storage.name}'] gave {found!r}"
        raise _misfit(parameter.variable.at, problem, "It must give a slice that counts upwards.")
    size, unit = storage.type.size, storage.unit.itemsize
    # `box[0].start - 1` is a halo that reaches past the start, not an index from the end.
    start = 0 if found.start is None else max(int(found.start), 0) * size // unit
    stop = None if found.stop is None else -(-max(int(found.stop), 0) * size // unit)
    return slice(start, stop)
