"""NumPy's ufuncs, with their keyword arguments and their methods."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.expression.assignment import fill_output
from anysize.expression.elementwise import apply, as_array, converted, full, unsupported, valid_of, where
from anysize.xp import products, reductions, updating
from anysize.xp.manipulation import moveaxis

_REDUCING = (np.add, np.multiply, np.minimum, np.maximum)
_OF_BOOLS = {np.logical_and: np.minimum, np.logical_or: np.maximum}
# Their operands may be taken in any order and grouping.
_REORDERABLE = (
    np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_xor, np.fmax, np.fmin, np.hypot, np.logaddexp,
    np.logaddexp2, np.gcd, np.lcm,
)  # fmt: skip
# By name, since older versions of NumPy lack some.
_GENERALISED: dict[str, Callable[..., az.Array]] = {
    "matmul": products.matmul,
    "vecdot": products.vecdot,
    "matvec": lambda a, b: products.matmul(a, as_array(b)[..., np.newaxis])[..., 0],
    "vecmat": lambda a, b: products.matmul(as_array(a).conj()[..., np.newaxis, :], b)[..., 0, :],
}


def ufunc_call(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    outs, mask = options.pop("out", None), options.pop("where", True) if method == "__call__" else True
    casting = options.pop("casting", "same_kind" if method in ("__call__", "outer") else "unsafe")
    for name in ("order", "subok"):
        options.pop(name, None)
    if unknown := options.keys() & {"signature", "axes"}:
        raise unsupported(f"np.{ufunc.__name__} with {unknown.pop()}=")
    if method == "outer":
        first, second = map(as_array, inputs)
        method, inputs = "__call__", (first[(..., *[None] * second.ndim)], second)
    if method != "__call__":
        result = _METHODS[method](ufunc, *inputs, **options)
    elif ufunc.signature:
        result = _generalised(ufunc, *inputs, **options)
    else:
        result = apply(ufunc, *inputs, casting=casting, **options)
    if outs is None:
        return result._as_result() if type(result) is az.Array else result
    # The list gives up each result, so that no write need wait for it.
    waiting = list(result) if isinstance(result, tuple) else [result]
    del result
    filled = [
        waiting.pop(0) if out is None else fill_output(out, waiting, ufunc.__name__, casting, mask)
        for out in outs
    ]
    return filled[0] if len(filled) == 1 else tuple(filled)


def _generalised(ufunc: np.ufunc, *inputs: Any, dtype: Any = None, **options: Any) -> az.Array:
    if ufunc.__name__ not in _GENERALISED or options.keys() - {"axis"}:
        raise unsupported(f"np.{ufunc.__name__}" + "".join(f" with {name}=" for name in options))
    operands = inputs if dtype is None else (converted(as_array(each), dtype) for each in inputs)
    return _GENERALISED[ufunc.__name__](*operands, **options)


def _reduce(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> az.Array:
    x = as_array(x)
    if ufunc in _OF_BOOLS:
        options.setdefault("initial", ufunc.identity)
        return reductions.reduce(_OF_BOOLS[ufunc], converted(x, bool), axis, **options)
    if ufunc in _REDUCING:
        return reductions.reduce(ufunc, x, axis, dtype, **options)
    return _reduced_in_pairs(ufunc, _for_pairs(ufunc, "reduce", x, dtype), axis, **options)


def _for_pairs(ufunc: np.ufunc, method: str, x: az.Array, dtype: Any) -> az.Array:
    """In the type that NumPy would combine its elements in."""
    if ufunc not in _REORDERABLE:
        raise unsupported(f"np.{ufunc.__name__}.{method}")
    if x._declares_missing and ufunc.identity is not None:
        x = x.filled(np.asarray(ufunc.identity).astype(x.dtype))
    elif x._declares_missing:
        x = where(valid_of(x), x.filled(0), np.nan)  # which fmin and fmax pass over
    return converted(x, ufunc.reduce(np.zeros(1, x.dtype), dtype=dtype).dtype)


def _reduced_in_pairs(
    ufunc: np.ufunc, x: az.Array, axis: Any, keepdims: bool = False, initial: Any = None, **options: Any
) -> az.Array:
    """Each step combines the two halves of an axis."""
    if options.get("where", True) is not True:
        raise unsupported(f"np.{ufunc.__name__}.reduce with where=")
    axes = reductions.axes_of(x, axis)
    shape = tuple(1 if k in axes else n for k, n in enumerate(x.shape))
    if not x.size:
        given: Any = {} if initial is None else {"initial": initial}
        x = full(shape, ufunc.reduce(np.zeros(0, x.dtype), **given) if 0 not in shape else 0, x.dtype)
    for k in axes:
        rest = moveaxis(x, k, 0)
        while (half := len(rest) // 2) > 0:
            halved = ufunc(rest[:half], rest[-half:]).copy()
            if len(rest) % 2:
                ufunc(halved[:1], rest[half : half + 1], out=halved[:1])
            rest = halved
        x = moveaxis(rest, 0, k)
    start = ufunc.identity if initial is None else initial
    x = x.copy() if start is None else ufunc(np.asarray(start).astype(x.dtype), x)
    return x if keepdims else x.squeeze(axes)


def _accumulate(ufunc: np.ufunc, x: Any, axis: Any = 0, dtype: Any = None) -> az.Array:
    x = as_array(x)
    if ufunc in _OF_BOOLS:
        return reductions.accumulate(_OF_BOOLS[ufunc], converted(x, bool), axis)
    if ufunc in _REDUCING:
        return reductions.accumulate(ufunc, x, axis, dtype)
    lines = moveaxis(_for_pairs(ufunc, "accumulate", x, dtype), axis, 0)
    return moveaxis(_scanned_in_pairs(ufunc, lines), 0, axis)


def _scanned_in_pairs(ufunc: np.ufunc, x: az.Array) -> az.Array:
    """The scan of neighbouring pairs gives the results at the odd places, and each of those the next."""
    result = x.copy()
    if len(x) > 1:
        result[1::2] = _scanned_in_pairs(ufunc, ufunc(result[:-1:2], result[1::2]))
        ufunc(result[1:-1:2], result[2::2], out=result[2::2])
    return result


def _reduce_at(ufunc: np.ufunc, x: Any, indices: Any, axis: int = 0, dtype: Any = None) -> az.Array:
    x, starts = as_array(x), as_array(indices).astype(np.int64, casting="safe" if len(indices) else "unsafe")
    lines = moveaxis(x, axis := normalize_axis_index(axis, x.ndim), 0)
    if ((starts < 0) | (starts >= len(lines))).any():
        raise IndexError(f"an index is out of bounds in {ufunc.__name__}.reduceat [0, {len(lines)})")
    lines = converted(lines, ufunc.reduce(np.zeros(1, x.dtype), dtype=dtype).dtype)
    stops = np.append(starts[1:], len(lines))[: len(starts)]
    return moveaxis(updating.folded(ufunc, lines[starts], lines, starts + 1, stops), 0, axis)


_METHODS: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "accumulate": _accumulate,
    "reduceat": _reduce_at,
    "at": updating.at,
}
