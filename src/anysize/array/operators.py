"""NumPy's operators, methods and protocols for `az.Array`. The work is done by `anysize.xp`, which builds on it."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np


@cache
def above(module: str) -> ModuleType:
    """A module that needs `az.Array` itself, and so can be imported only once that exists."""
    return import_module(f"anysize.{module}")


def _yields_to(other: Any) -> bool:
    """Whether the other operand's class should answer, as xarray's must in order to keep its labels."""
    kind = type(other)
    return (
        other is None
        or kind is str
        or hasattr(kind, "dims")
        or getattr(kind, "__array_ufunc__", True) is None
    )


def _applied(ufunc: np.ufunc, *operands: Any) -> Any:
    result = above("expression.elementwise").apply(ufunc, *operands)
    return result if type(result) is tuple else result._as_result()


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: _applied(ufunc, self)


def _binary(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if type(other) not in (type(self), float, int) and _yields_to(other):
            return NotImplemented
        return _applied(ufunc, self, other)

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[[Any, Any], Any], ...]:
    """The operator, its reflection, and its form in place."""

    def in_place(self: Any, other: Any) -> Any:
        return NotImplemented if self._is_scalar else ufunc(self, other, out=self)

    return _binary(ufunc), lambda self, other: _applied(ufunc, other, self), in_place


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return above("xp.dispatch").FUNCTIONS[function](self, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, f"As `numpy.{function.__name__}` of the array."
    return method


class _HiddenOnFiles:
    """A protocol that NumPy finds on the class. `dask.array.from_array` copies any instance that has it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, array: Any, _owner: type) -> Any:
        if array is not None and not (array._is_resident or array._is_pending):
            raise AttributeError(self._function.__name__)
        return self._function if array is None else self._function.__get__(array)


class Operators:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.true_divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __divmod__, __rdivmod__, _ = _arithmetic(np.divmod)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    conj = conjugate = _unary(np.conjugate)
    del _

    def __matmul__(self: Any, other: Any) -> Any:
        return NotImplemented if _yields_to(other) else np.matmul(self, other)

    def __rmatmul__(self: Any, other: Any) -> Any:
        return np.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> Any:
        return np.matmul(self, other, out=self)

    all, any, sum, prod = map(_method, (np.all, np.any, np.sum, np.prod))
    min, max, argmin, argmax = map(_method, (np.min, np.max, np.argmin, np.argmax))
    mean, var, std, cumsum, cumprod = map(_method, (np.mean, np.var, np.std, np.cumsum, np.cumprod))
    clip, round, dot, trace, diagonal = map(_method, (np.clip, np.round, np.dot, np.trace, np.diagonal))
    ravel, swapaxes, repeat, take = map(_method, (np.ravel, np.swapaxes, np.repeat, np.take))
    nonzero, argsort, searchsorted = map(_method, (np.nonzero, np.argsort, np.searchsorted))
    argpartition, choose, put = map(_method, (np.argpartition, np.choose, np.put))

    def compress(self: Any, condition: Any, *args: Any, **kwargs: Any) -> Any:
        """As `numpy.compress` of the array."""
        return np.compress(condition, self, *args, **kwargs)

    @_HiddenOnFiles
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(type(each), "dims") for each in (*inputs, *options.get("out", ()))):
            return NotImplemented
        return above("xp.ufuncs").ufunc_call(ufunc, method, inputs, options)

    @_HiddenOnFiles
    def __array_function__(self, function: Any, _types: object, args: tuple, kwargs: dict[str, Any]) -> Any:
        return above("xp.dispatch").function_call(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return above("xp.info").namespace(api_version)  # type: ignore[no-any-return]
