"""What the translator needs to know about each argument of a launch."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from anysize.compiler.frontend.images.code import Pixels
from anysize.compiler.frontend.python.arrays import records
from anysize.compiler.frontend.python.conversions import stored_element
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.values import HALF, Complex, Scalar, Static, Value, View, widened
from anysize.compiler.ir.image_formats import Form
from anysize.compiler.ir.nodes import Array, Var


@dataclass(frozen=True, slots=True, eq=False)
class ArgumentType:
    """Equal types are one object, so that a signature is quick to hash. Get one from a function below."""

    form: Literal["array", "scalar", "constant", "image"]
    dtype: np.dtype | None = None
    rank: int = 0
    weak: bool = False
    constant: object = None
    image: Form | None = None


@functools.cache
def array_type(dtype: np.dtype, rank: int) -> ArgumentType:
    return ArgumentType("array", dtype, rank)


@functools.cache
def scalar_type(dtype: np.dtype, weak: bool) -> ArgumentType:
    return ArgumentType("scalar", dtype, weak=weak)


@functools.lru_cache(maxsize=1024, typed=True)
def constant_type(constant: Hashable) -> ArgumentType:
    """None, a string, a type or a function."""
    return ArgumentType("constant", constant=constant)


@functools.cache
def image_type(form: Form) -> ArgumentType:
    return ArgumentType("image", image=form)


def declare(emit: Emitter, name: str, type: ArgumentType, arrays: list[Array], scalars: list[Var]) -> Value:
    """Add one parameter to the program's, and give the value that its name starts with."""
    if type.image:
        image = Pixels.named(emit.array_name(name), type.image)
        arrays.append(image.array)
        return image
    if type.dtype is None:
        return Static(type.constant)
    if type.dtype.names is not None:
        return records.of_fields(
            name,
            type.dtype,
            type.rank,
            lambda label, path, dtype, rank: declare(emit, label, array_type(dtype, rank), arrays, scalars),
        )
    element, is_complex = stored_element(type.dtype), type.dtype.kind == "c"
    if type.form == "array":
        arrays.append(Array(emit.array_name(name), element, type.rank + is_complex))
        emit.arguments.add(arrays[-1].name)
        return View(arrays[-1], name, complex=is_complex, half=type.dtype == HALF)
    variables = [Var(name + suffix, element) for suffix in ((".real", ".imag") if is_complex else ("",))]
    scalars.extend(variables)
    emit.host_names.update(var.name for var in variables)
    values = [Scalar(var, weak=True) if type.weak else widened(var) for var in variables]
    return Complex(*values) if is_complex else values[0]
