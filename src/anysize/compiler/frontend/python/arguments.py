"""From the objects that a user passes to the arrays and scalars of a `Call`."""

import copy
import inspect
import typing
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize.compiler.frontend.images.code import ImageArgument
from anysize.compiler.frontend.python.arrays import records
from anysize.compiler.frontend.python.conversions import COMPLEX_TYPES, ELEMENT_TYPES, component_type
from anysize.compiler.frontend.python.parameters import (
    ArgumentType,
    array_type,
    constant_type,
    image_type,
    scalar_type,
)
from anysize.compiler.frontend.python.structures import Layout, leaf_names
from anysize.compiler.frontend.python.values import HALF
from anysize.compiler.ir.call import MAX_RANK
from anysize.compiler.ir.types import BOOL, F32, F64, I64, LIMITS, TYPES, U16, U64, Number
from anysize.errors import KernelError


class ArgumentTypeError(KernelError, TypeError):
    """An argument is missing, extra, or of a kind that the kernel cannot take."""


class ArgumentValueError(KernelError, ValueError):
    """An argument is of the right kind, but its value or its rank is out of range."""


# For the common arguments, which `Arguments.add` would class in the same way, more slowly.
PLAIN_ARRAYS = {dtype: [array_type(dtype, rank) for rank in range(MAX_RANK + 1)] for dtype in TYPES}
INT, FLOAT = scalar_type(I64, False), scalar_type(F64, True)
NUMPY_SCALARS: dict[type, ArgumentType] = {dtype.type: scalar_type(dtype, False) for dtype in TYPES}


class Parameters:
    """A kernel's parameters: their order, defaults and annotations."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self._signature = inspect.signature(function, follow_wrapped=False)
        parameters = self._signature.parameters.values()
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            code = function.__code__
            raise KernelError(
                f"{code.co_filename}:{code.co_firstlineno}: a kernel cannot take *args or **kwargs. "
                f"Name each parameter of {function.__name__}()."
            )
        self.names = tuple(p.name for p in parameters)
        self.positional = sum(p.kind is not p.KEYWORD_ONLY for p in parameters)
        self._by_keyword = {p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY}
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.annotated = [
            (position, convert)
            for position, p in enumerate(parameters)
            if (convert := _converter(self.label(position), _resolved(function, p.annotation)))
        ]

    def label(self, position: int) -> str:
        return f"argument '{self.names[position]}' of {self._function.__name__}()"

    def flattened(self, layouts: Sequence[Layout | None], extra: Sequence[str]) -> "Parameters":
        """One for each number or array in the arguments, which have been put in order, and then some more."""
        flat = copy.copy(self)
        leaves = (leaf for pair in zip(self.names, layouts, strict=True) for leaf in leaf_names(*pair))
        flat.names, flat.annotated, flat.defaults = (*leaves, *extra), [], {}
        flat.positional = len(flat.names)
        return flat

    def converted(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """One value for each parameter, as its annotation has it."""
        values = self._in_order(args, kwargs)
        for position, convert in self.annotated:
            values[position] = convert(values[position])
        return values

    def _in_order(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        rest = self.names[len(args) :]
        named = self.defaults | kwargs
        if len(args) > self.positional or not all(
            name in rest and name in self._by_keyword for name in kwargs
        ):
            raise self._mismatch(args, kwargs)
        try:
            return [*args, *[named[name] for name in rest]]
        except KeyError:
            raise self._mismatch(args, kwargs) from None

    def _mismatch(self, args: Sequence[Any], kwargs: dict[str, Any]) -> ArgumentTypeError:
        reason = ""
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            reason = f": {error}"
        count, given = len(self.names), len(args) + len(kwargs)
        return ArgumentTypeError(
            f"{self._function.__name__}({', '.join(self.names)}) takes {count} argument{'s' * (count != 1)} "
            f"and was given {given}{reason}"
        )


def _resolved(function: FunctionType, annotation: object) -> object:
    """The annotation, even under `from __future__ import annotations`. One that is no type means nothing."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, function.__globals__)
    except Exception:
        return None


def _converter(label: str, annotation: object) -> Callable[[Any], Any] | None:
    """What checks an argument against its annotation, and gives a scalar the annotated type."""
    if isinstance(annotation, type) and (annotation in (bool, int, float, complex) or _dtype_of(annotation)):
        return lambda value: _as_annotated(label, annotation, value)
    hint: Any = annotation
    if typing.get_origin(hint) is NDArray:  # NumPy 2.5 keeps the alias, where earlier versions expand it
        hint = hint.__value__[typing.get_args(hint)]
    if hint is np.ndarray or typing.get_origin(hint) is np.ndarray:
        elements = [e for part in typing.get_args(hint)[1:] for e in typing.get_args(part) if _dtype_of(e)]
        return lambda value: _as_annotated_array(label, elements[0] if elements else None, value)
    return None


def _dtype_of(annotation: object) -> bool:
    return any(annotation is dtype.type for dtype in (*TYPES, *COMPLEX_TYPES))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.number | np.bool_)


def _as_annotated_array(label: str, element: type | None, value: Any) -> Any:
    if _is_number(value):
        raise ArgumentTypeError(f"{label} is annotated as an array, but is the scalar {value!r}")
    dtype = getattr(value, "dtype", None)
    if element and isinstance(dtype, np.dtype) and dtype.newbyteorder("=") != element:
        raise ArgumentTypeError(f"{label} is annotated as {element.__name__}, but is an array of {dtype}")
    return value


def _as_annotated(label: str, annotation: type, value: Any) -> Any:
    if value is None:
        return value
    if not _is_number(value):
        if not _dtype_of(annotation):
            raise ArgumentTypeError(
                f"{label} is annotated as {annotation.__name__}, but is {_article(value)}"
            )
        return _as_annotated_array(label, annotation, value)
    wanted = np.dtype(annotation)
    given = "i" if type(value) is int else np.asarray(value).dtype.kind
    if "buifc".index(given.replace("u", "i")) > "buifc".index(wanted.kind.replace("u", "i")):
        raise ArgumentTypeError(f"{label} is annotated as {annotation.__name__}, but is {value!r}")
    if (
        annotation is not int
        and wanted.kind in "iu"
        and not LIMITS[wanted][0] <= int(value) <= LIMITS[wanted][1]
    ):
        raise ArgumentValueError(f"{label} is annotated as {wanted}, which cannot hold {value}")
    return annotation(value)


def _article(value: object) -> str:
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def add(label: str, value: Any, arrays: list[Any], scalars: list[Number]) -> ArgumentType:
    """Append an argument of any kind to the launch's arrays or scalars, and give its type."""
    is_function = (
        callable(value) and isinstance(value, Hashable) and (isinstance(value, type) or not _is_sliced(value))
    )
    if value is None or isinstance(value, str | np.dtype) or is_function:
        return constant_type(value)
    if isinstance(value, ImageArgument):
        arrays.append(value._words)
        return image_type(value._form)
    if isinstance(value, np.void) and value.dtype.names:
        return _add_array(label, np.asarray(value), arrays)
    if isinstance(value, np.generic):
        dtype, weak, value = (
            F32 if value.dtype == HALF else _supported(label, value.dtype),
            False,
            value.item(),
        )
    elif isinstance(value, int):
        if not LIMITS[I64][0] <= value <= LIMITS[U64][1]:
            raise ArgumentValueError(f"{label} does not fit in 64 bits. Pass it as a float.")
        dtype, weak = BOOL if isinstance(value, bool) else U64 if value > LIMITS[I64][1] else I64, False
        value = value if dtype == BOOL else int(value)
    elif isinstance(value, float | complex):
        dtype, weak = F64 if isinstance(value, float) else COMPLEX_TYPES[1], True
    else:
        return _add_array(label, _as_array(label, value), arrays)
    scalars.extend((value.real, value.imag) if dtype.kind == "c" else (value,))
    return scalar_type(dtype, weak)


def _add_array(label: str, array: Any, arrays: list[Any]) -> ArgumentType:
    if names := array.dtype.names:
        for name in (name for name in names if records.is_usable(array.dtype[name])):
            _add_array(
                f"the field '{name}' of {label}",
                (np.asarray(array) if isinstance(array, np.ndarray) else array)[name],
                arrays,
            )
        return array_type(array.dtype, len(array.shape))
    dtype, rank = _supported(label, array.dtype), len(array.shape)
    if rank > MAX_RANK:
        raise ArgumentValueError(f"{label} has {rank} dimensions, and the limit is {MAX_RANK}. Reshape it.")
    if dtype.kind == "c":
        array = _as_pairs(array)
    elif dtype == HALF:
        array = array.view(U16.newbyteorder(array.dtype.byteorder))
    arrays.append(array)
    return array_type(dtype, rank)


def _supported(label: str, dtype: np.dtype) -> np.dtype:
    native = dtype.newbyteorder("=") if dtype.kind in "biufc" else dtype
    for known in ELEMENT_TYPES:
        if native == known:
            return known
    raise ArgumentTypeError(
        f"{label} has the dtype {dtype}, which a kernel cannot use. Convert it with .astype() to bool, "
        "an integer type, float16 to float64, complex64 or complex128."
    )


def _is_sliced(value: object) -> bool:
    return (
        isinstance(getattr(value, "dtype", None), np.dtype)
        and hasattr(value, "shape")
        and hasattr(value, "__getitem__")
    )


def _as_array(label: str, value: Any) -> Any:
    # Slicing comes first, since __array__ would load a whole HDF5 dataset.
    if _is_sliced(value):
        return value
    if any(hasattr(value, name) for name in ("__array__", "__array_interface__", "__array_struct__")):
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        cure = "Pass one of those, a function, or a tuple, NamedTuple or frozen dataclass of them."
        cure = "Convert it with np.asarray()." if isinstance(value, Sequence) else cure
        raise ArgumentTypeError(
            f"{label} is {_article(value)}, not a NumPy array or a scalar. {cure}"
        ) from None


def reaches_its_owner(value: Any) -> bool:
    """Whether writing to the array that `add` made of `value` changes `value` itself."""
    if isinstance(value, ImageArgument):
        return True
    if _is_sliced(value):
        return hasattr(value, "__setitem__")
    # Two conversions share their memory only if neither is a copy.
    first, second = _as_array("", value), _as_array("", value)
    return bool(first.size == 0 or np.may_share_memory(first, second))


def _as_pairs(array: Any) -> Any:
    """A complex array as floats, with a last axis for the two parts. It is a view, whatever the strides."""
    part = component_type(array.dtype).newbyteorder(array.dtype.byteorder)
    return (np.asarray(array) if isinstance(array, np.ndarray) else array)[..., np.newaxis].view(part)
