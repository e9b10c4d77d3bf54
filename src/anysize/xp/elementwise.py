"""The functions that work element by element. Each gives an expression."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.compiler.frontend.traced import values
from anysize.expression import elementwise
from anysize.expression.elementwise import apply, as_array, as_operand, converted, traced


def of_ufunc(ufunc: np.ufunc, name: str) -> Callable[..., Any]:
    def unary(x: Any, /) -> Any:
        return apply(ufunc, as_array(x))

    def binary(x1: Any, x2: Any, /) -> Any:
        return (
            apply(ufunc, x1, x2) if isinstance(x2, Array) or np.ndim(x2) else apply(ufunc, as_array(x1), x2)
        )

    function: Any = unary if ufunc.nin == 1 else binary
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "anysize.xp", f"As `numpy.{ufunc.__name__}`."
    return function


def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Any:
    if x1 is None and x2 is None:
        return np.nonzero(as_array(condition))
    if x1 is None or x2 is None:
        raise ValueError("either both or neither of x and y should be given")
    return elementwise.where(as_array(condition), x1, x2)


def clip(x: Any, /, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Array:
    result = +as_array(x) if as_array(x).dtype != bool else as_array(x).astype(bool)
    for ufunc, bound in (
        (np.maximum, a_min if min is None else min),
        (np.minimum, a_max if max is None else max),
    ):
        if type(bound) is int and result.dtype.kind in "iu":  # one that the type cannot hold is no limit
            limits = np.iinfo(result.dtype)
            bound = None if (bound <= limits.min if ufunc is np.maximum else bound >= limits.max) else bound
        result = result if bound is None else apply(ufunc, result, bound)
    return result


def round(x: Any, /, decimals: int = 0) -> Array:
    """To the nearest, and a tie to the even one."""
    x = as_array(x)
    if x.dtype.kind in "biu" and decimals >= 0:
        return x.astype(x.dtype)
    if x.dtype.kind == "c" and decimals:
        return make_complex(round(real(x), decimals), round(imag(x), decimals))
    scale = 10.0 ** abs(decimals)
    rounded = (
        np.rint(x)
        if not decimals
        else np.rint(x * scale) / scale
        if decimals > 0
        else np.rint(x / scale) * scale
    )
    return converted(rounded, x.dtype)


def _real(z: Any) -> Any:
    return z.real


def _imag(z: Any) -> Any:
    return z.imag


def real(x: Any, /) -> Array:
    x = as_array(x)
    return traced(_real, np.finfo(x.dtype).dtype, x, cost=0) if x.dtype.kind == "c" else x


def imag(x: Any, /) -> Array:
    x = as_array(x)
    return traced(_imag, np.finfo(x.dtype).dtype, x, cost=0) if x.dtype.kind == "c" else x.imag


def make_complex(real: Array, imag: Array) -> Array:
    """Unlike `real + 1j * imag`, it keeps infinities."""
    return traced(values.Complex, np.result_type(real.dtype, np.complex64), real, imag, cost=0)


def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(imag(z), real(z))
    return np.degrees(radians) if deg else radians


def sinc(x: Any) -> Array:
    turned = np.pi * where(as_array(x) == 0, 1e-20, x)
    return np.sin(turned) / turned


def nan_to_num(x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    x = result = as_array(x)
    if x.dtype.kind == "c":
        result = make_complex(*(nan_to_num(part, True, nan, posinf, neginf) for part in (real(x), imag(x))))
    elif x.dtype.kind == "f":
        limits, values = np.finfo(x.dtype), elementwise.bare(x)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        result = where(
            values != values, nan, where(values == np.inf, high, where(values == -np.inf, low, values))
        )
        result = elementwise.with_missing(converted(result, x.dtype), None, [x] if x._shown else [])
    if not copy:
        x[...] = result
    return result.astype(x.dtype) if copy else x


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    a, b = as_array(a), as_operand(b)
    b = converted(b, np.result_type(b.dtype, 1.0)) if isinstance(b, Array) else b * 1.0
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if a1 is None or a2 is None:
        return False
    a, b = (elementwise.bare(as_array(each)) for each in (a1, a2))
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b)) if equal_nan else a == b).all())


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default
