"""Making the nodes of operations that work element by element, with NumPy's broadcasting and types."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.creation import asarray
from anysize.compiler.frontend.traced import complex_functions, real_functions, values
from anysize.compiler.frontend.traced.formula import Function
from anysize.compiler.ir.call import Shape
from anysize.expression.flattening import COUNT
from anysize.expression.node import Node
from anysize.kernels.arguments import taken
from anysize.runtime.foreign import is_instance
from anysize.warning import warn

BOOL, I64 = np.dtype(bool), np.dtype(np.int64)
_WEAK = (int, float, complex)
_SUPPORTED = "?bBhHiIlLqQefdFD"
# About how many instructions each takes beside an addition. Any other is a function of the maths library.
_COSTS = dict.fromkeys(
    "add subtract multiply negative positive absolute square maximum minimum sign floor ceil trunc rint isnan isinf "  # noqa: SIM905
    "isfinite invert bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_not equal not_equal less "
    "less_equal greater greater_equal left_shift right_shift conjugate".split(),
    1,
) | {"divide": 8, "reciprocal": 8, "sqrt": 8}
_LIBRARY_COST = 25


def as_array(value: Any) -> Array:
    """An `az.Array` as it is. NumPy's is copied, so that later changes to it do not reach an expression."""
    if isinstance(value, Array):
        return value
    if np.ma.isMaskedArray(value):
        return with_missing(asarray(value.data), ~asarray(np.ma.getmaskarray(value)), ())
    return taken(value, "an operand") if is_instance(value, "dask.array", "Array") else asarray(value)


def as_operand(value: Any) -> Any:
    """An `az.Array`, a NumPy scalar, or a Python number, which takes the type of what it meets."""
    kind = type(value)
    if kind is Array or kind in _WEAK or isinstance(value, np.generic):
        return value
    if isinstance(value, _WEAK) or (kind is np.ndarray and not value.ndim):
        return np.asarray(value)[()]
    return as_array(value)


def apply(ufunc: np.ufunc, *inputs: Any, dtype: Any = None, casting: str = "same_kind") -> Any:
    """The ufunc's result as an expression, or a tuple of them if it has several."""
    operands = [each if type(each) is Array else as_operand(each) for each in inputs]
    kinds: Any = tuple([type(each) if type(each) in _WEAK else each.dtype for each in operands])
    takes, results = _loop(ufunc, kinds, dtype, casting)
    if (
        ufunc is np.power
        and type(operands[1]) is not Array
        and (power := _power(operands, takes, results[0][1])) is not None
    ):
        return power
    try:
        if len(results) == 1:
            return combined(*results[0], operands)
        return tuple(combined(*result, operands) for result in results)
    except OverflowError:
        if ufunc.__name__ not in real_functions.COMPARISONS:
            raise
    # A Python int that the other's type cannot hold compares alike with all its values, 0 among them.
    array = next(each for each in operands if type(each) is not int)
    answer = ufunc(*(each if type(each) is int else array.dtype.type(0) for each in operands))
    return where(array == array, answer, answer)


@lru_cache(maxsize=4096)
def _loop(
    ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: Any, casting: Any
) -> tuple[tuple[np.dtype, ...], tuple[tuple[Function, np.dtype], ...]]:
    """NumPy's choice of types, or its error. For each result: how to compute it, and its dtype."""
    signature: Any = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout}
    )
    types = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), casting=casting, **signature)
    takes, name = tuple(map(checked_dtype, types[: ufunc.nin])), ufunc.__name__
    is_complex = any(each.kind == "c" for each in takes)
    if not (found := (complex_functions if is_complex else real_functions).FUNCTIONS.get(name)):
        raise unsupported(f"{name} of {takes[0]}")
    functions = found if isinstance(found, tuple) else (found,)
    cost = _COSTS.get(name, _LIBRARY_COST) * (4 if is_complex else 1)
    pairs = zip(functions, types[ufunc.nin :], strict=True)
    return takes, tuple((Function(function, takes, cost), checked_dtype(own)) for function, own in pairs)


def unsupported(what: str) -> TypeError:
    return TypeError(
        f"anysize does not compute {what} on an az.Array, and does not download one unasked.\n"
        "To have NumPy do it, pass np.asarray(array)."
    )


def checked_dtype(dtype: Any) -> np.dtype:
    if (checked := np.dtype(dtype)).char not in _SUPPORTED:
        raise unsupported(f"with the dtype {checked}")
    return np.dtype(checked.newbyteorder("=").str)  # int64 has two spellings


def _power(operands: list[Any], takes: tuple[np.dtype, ...], dtype: np.dtype) -> Array | None:
    """As in NumPy, the usual exponents need no `pow`."""
    base, exponent = operands
    if dtype.kind == "i" and exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    if (
        type(base) is not Array
        or exponent not in (-1, 0.5, 1, 2, 3, 4)
        or (dtype == values.HALF and exponent in (3, 4))
    ):
        return None
    base = converted(base, takes[0])
    if exponent in (3, 4):
        return (square := apply(np.square, base)) * (base if exponent == 3 else square)
    return apply({-1: np.reciprocal, 0.5: np.sqrt, 1: np.positive, 2: np.square}[exponent], base)


def combined(function: Function, dtype: np.dtype, operands: Sequence[Any]) -> Array:
    """The expression of any function. An element is missing where one of its operands' is."""
    stores, described = list[Any](), []
    shape: Shape = ()
    for operand, takes in zip(operands, function.takes, strict=True):
        if type(operand) is not Array:
            stores.append(_number(operand, takes))
            continue
        stores.append(store := operand._operand())
        if store.shape != shape and store.shape:
            shape = _broadcast_shape(shape, store.shape) if shape else store.shape
        if operand._shown:
            described.append(operand)
    result = Array(Node(function, dtype, shape, tuple(stores), function.cost))
    return with_missing(result, _all_valid(described), described) if described else result


def _number(value: Any, dtype: np.dtype) -> np.generic:
    if type(value) is float and abs(value) < 6e4:  # the commonest, which cannot overflow
        return dtype.type(value)
    if type(value) in _WEAK or dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return dtype.type(value)
    return value.astype(dtype)


@lru_cache(maxsize=1024)
def _broadcast_shape(a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise ValueError(f"operands could not be broadcast together with shapes {a} {b}")
    return tuple(n if m == 1 else m for m, n in pairs)


def traced(
    function: Callable[..., Any], dtype: Any, *operands: Any, takes: Any = None, cost: int = 1
) -> Array:
    """For a function of traced values, which must be the same object each time. They are cast to `takes`."""
    given = [as_operand(each) for each in operands]
    types = [takes or each.dtype for each in given] if not isinstance(takes, tuple) else takes
    return combined(Function(function, tuple(map(checked_dtype, types)), cost), checked_dtype(dtype), given)


def _same(value: Any) -> Any:
    return value


def converted(array: Array, dtype: Any) -> Array:
    """The array itself, if it has the dtype."""
    return array if array.dtype == dtype else copied(array, dtype)


def copied(value: Any, dtype: Any) -> Array:
    """A new expression with the same values, cast as by `astype`."""
    operand, dtype = as_operand(value), checked_dtype(dtype)
    if np.result_type(getattr(operand, "dtype", operand)).kind == "c" and dtype.kind in "iuf":
        warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning)
    return traced(_same, dtype, operand, takes=None if hasattr(operand, "dtype") else dtype, cost=0)


def where(condition: Any, x: Any, y: Any) -> Array:
    """As in `np.ma.where`, an element is missing if the condition's is, or the one that it chooses."""
    operands = [as_operand(each) for each in (condition, x, y)]
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in operands[1:]))
    result = traced(values.where, dtype, *map(bare, operands), takes=(BOOL, dtype, dtype))
    if not (described := [each for each in operands if type(each) is Array and each._shown]):
        return result
    valid = [_all_valid([each]) if type(each) is Array else None for each in operands]
    if valid[1] is not None or valid[2] is not None:
        chosen = where(bare(operands[0]), *(True if each is None else each for each in valid[1:]))
        valid[0] = chosen if valid[0] is None else valid[0] & chosen
    return with_missing(result, valid[0], described)


def count(length: int) -> Array:
    """0, 1, 2 and so on, which takes no memory."""
    return Array(Node(COUNT, I64, (length,), (), 0))


def full(shape: Shape, value: Any, dtype: Any) -> Array:
    number: Any = np.asarray(value, dtype)[()]
    return Array(Node(_constant(dtype := checked_dtype(number.dtype)), dtype, shape, (number,), 0))


@cache
def _constant(dtype: np.dtype) -> Function:
    return Function(_same, (dtype,))


# Missing elements.


def bare(value: Any) -> Any:
    """The stored numbers, with no names for their axes and none missing."""
    return Array(value._operand()) if type(value) is Array and value._shown else value


def valid_of(array: Array) -> Array | None:
    """Where its elements are not missing. None if it declares none."""
    mask, nodata, values = array._mask_band, array.nodata, bare(array)
    if nodata is None:
        return None if mask is None else bare(mask)
    differs = ~apply(np.isnan, values) if nodata != nodata else values != array.dtype.type(nodata)
    return differs if mask is None else differs & bare(mask)


def _all_valid(arrays: Sequence[Array]) -> Array | None:
    found = None
    for array in {id(each): each for each in arrays}.values():
        if array._shown and (valid := valid_of(array)) is not None:
            found = valid if found is None else found & valid
    return found


def with_missing(result: Array, valid: Array | None, described: Sequence[Array]) -> Array:
    """With the axes of the first of `described` that has its shape. A missing float is NaN, and others have a mask."""
    like = next((each for each in described if each.shape == result.shape), None)
    if like is None and valid is None:
        return result
    metadata = (result if like is None else like)._metadata.for_other_values()
    if valid is None:
        return result._described(metadata)
    if result.dtype.kind in "fc":
        return where(valid, result, np.nan)._described(metadata.with_nodata(np.nan))
    mask = (
        valid
        if valid.shape == result.shape
        else valid._viewed(lambda view: np.broadcast_to(view, result.shape, subok=True))
    )
    return result._described(metadata, copied(mask, BOOL)._operand())
