"""The functions that a kernel can call without their source: Python's, `math`'s, NumPy's and our own."""

import functools
import inspect
import itertools
import math
import sys
from collections.abc import Sequence

import numpy as np

from anysize import language
from anysize.compiler.frontend.python.conversions import cast, element_type
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics import (
    arrays,
    containers,
    grid,
    images,
    mathematics,
    ndarrays,
    ordering,
    philox,
    reductions,
)
from anysize.compiler.frontend.python.intrinsics.registry import HANDLERS, Handler, WrittenInPython
from anysize.compiler.frontend.python.syntax import FIXED_SIZE
from anysize.compiler.frontend.python.values import Static, Value, number

# Importing a module is what registers its handlers.
__all__ = [
    "WrittenInPython",
    "advice",
    "arrays",
    "call",
    "containers",
    "grid",
    "images",
    "mathematics",
    "ndarrays",
    "ordering",
    "philox",
    "reductions",
]

_signature = functools.cache(inspect.signature)

# Besides NumPy's ufuncs and types, these apply to each element of an array.
_ELEMENTWISE = {
    id(function)
    for function in (
        *(abs, pow, np.where, np.clip, np.round, np.around, np.real, np.imag, np.angle, np.sinc, np.fix),
        *(np.isclose, np.nan_to_num, language.saturate, language.fma),
    )
}
_TAKE_ITERABLES = {
    id(function)
    for function in (
        *(tuple, zip, enumerate, reversed, len, min, max, sorted, math.dist, math.hypot),
        *(itertools.product, np.zeros, np.ones, np.empty, np.full, np.reshape, np.hstack, np.polyval),
        *(np.array, np.asarray, np.stack, np.vstack, np.column_stack, np.concatenate, np.diag),
        *(np.dot, np.cross, np.linalg.norm, np.sum, np.mean, np.median, np.min, np.max, np.argmin, np.argmax),
    )
}
_LIBRARIES = {"numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
_ADVICE = {
    **dict.fromkeys(("nonzero", "argwhere"), "Use np.flatnonzero(mask), or a[mask]."),
    **dict.fromkeys(("list", "dict", "set", "append"), FIXED_SIZE),
    **dict.fromkeys(("random", "rand", "uniform"), "Use az.random_uniform(seed, i, draw)."),
    **dict.fromkeys(("randn", "normal", "gauss", "standard_normal"), "Use az.random_normal(seed, i, draw)."),
    **dict.fromkeys(
        ("randint", "randrange"), "Use low + int((high - low) * az.random_uniform(seed, i, draw))."
    ),
}


def call(
    emit: Emitter, function: object, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value | WrittenInPython | None:
    """None if the function is not a built-in one."""
    handler: Handler | None = HANDLERS.get(id(function)) or mathematics.special_function(function)
    if isinstance(function, language.VectorType):
        handler, args = arrays.make_vector, (Static(function), *args)
    elif isinstance(function, np.dtype) or (isinstance(function, type) and issubclass(function, np.generic)):
        handler, args = _convert, (Static(function), *args)
    if handler is None:
        return None
    try:
        _signature(handler).bind(emit, *args, **kwargs)
    except TypeError as error:
        name = getattr(function, "__name__", str(function))
        raise emit.refuse(f"wrong arguments for {name}(): {error}", _usage(handler)) from None
    return handler(emit, *args, **kwargs)


def takes_iterables(function: object) -> bool:
    """Whether a list or a generator, written as an argument, may stand for a tuple."""
    return isinstance(function, language.VectorType) or id(function) in _TAKE_ITERABLES


def is_elementwise(function: object) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None and function.nout == 1
    return id(function) in _ELEMENTWISE or (isinstance(function, type) and issubclass(function, np.generic))


def advice(function: object) -> str:
    """What to write in place of a call that a kernel cannot make."""
    if isinstance(function, type) and function.__module__.partition(".")[0] not in _LIBRARIES:
        return "Make the class a NamedTuple, or a dataclass with frozen=True."
    default = "Write it as a plain Python function, with loops, math and NumPy's usual functions."
    return _ADVICE.get(str(getattr(function, "__name__", "")), default)


def _usage(handler: Handler) -> str:
    names = [name for name in _signature(handler).parameters if name not in ("emit", "_type")]
    return f"In a kernel it takes ({', '.join(names)})."


def _convert(emit: Emitter, _type: Value, value: Value = number(0), /) -> Value:  # noqa: B008
    if isinstance(value, Static) and isinstance(value.value, str):
        value = mathematics.to_float(emit, value)
    return cast(emit, value, element_type(emit, _type))
