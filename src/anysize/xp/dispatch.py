"""NumPy's own functions and ufuncs, when one of their arguments is an `az.Array`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops, xp
from anysize.array.readers import before_writing
from anysize.expression.assignment import store_into
from anysize.expression.elementwise import apply, as_array, bare, copied, unsupported, where
from anysize.job.overlap import may_overlap
from anysize.xp import (
    differences,
    elementwise,
    fft,
    indexing,
    manipulation,
    padding,
    products,
    reductions,
    sets,
)

_REDUCING = (np.add, np.multiply, np.minimum, np.maximum)
_GENERALISED: dict[Any, Any] = {np.matmul: products.matmul, np.vecdot: products.vecdot}


def ufunc_call(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    outs, mask = options.pop("out", None), options.pop("where", True) if method == "__call__" else True
    casting = options.pop("casting", "same_kind")
    for name in ("order", "subok"):
        options.pop(name, None)
    if method == "outer":
        first, second = map(as_array, inputs)
        method, inputs = "__call__", (first[(..., *[None] * second.ndim)], second)
    if method != "__call__":
        results = _folded(ufunc, method, *inputs, **options)
    elif ufunc in _GENERALISED:
        results = _GENERALISED[ufunc](*inputs, **options)
    else:
        results = apply(ufunc, *inputs, casting=casting, **options)
    if outs is None:
        return results
    # The list gives up each result, so that no write need wait for it.
    waiting = list(results) if isinstance(results, tuple) else [results]
    del results
    filled = [
        waiting.pop(0) if out is None else _fill(out, waiting, mask, casting, ufunc.__name__) for out in outs
    ]
    return filled[0] if len(filled) == 1 else tuple(filled)


def _fill(out: Any, results: list[az.Array], mask: Any, casting: Any, name: str) -> Any:
    result = results.pop(0)
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast ufunc '{name}' output from {result.dtype!r} to {out.dtype!r} with casting rule '{casting}'"
        )
    if result.ndim > out.ndim:
        raise ValueError(f"an output of the shape {out.shape} cannot hold a result of {result.shape}")
    if mask is not True:
        result = where(mask, result.astype(out.dtype), out)
    if result._declares_missing and isinstance(out, az.Array):
        out[...] = result
        return out
    store = bare(result)._operand()
    del result
    if isinstance(out, az.Array):
        out._before_writing()
    else:
        before_writing(out, None)
    store_into(out, store)
    return out


def _copy_to(dst: Any, src: Any, /, casting: Any = "same_kind", where: Any = True) -> None:
    is_weak = type(src) in (int, float, complex)
    _fill(
        dst, [copied(src, xp.result_type(dst, src)) if is_weak else as_array(src)], where, casting, "copyto"
    )


def _folded(
    ufunc: np.ufunc, method: str, x: Any, *more: Any, axis: Any = 0, dtype: Any = None, **options: Any
) -> Any:
    if method == "reduce" and ufunc in (np.logical_and, np.logical_or):
        return (xp.all if ufunc is np.logical_and else xp.any)(x, axis, **options)
    if ufunc in _REDUCING and method in ("reduce", "accumulate"):
        return (reductions.reduce if method == "reduce" else reductions.accumulate)(
            ufunc, x, axis, dtype, **options
        )
    raise unsupported(f"np.{ufunc.__name__}.{method}")


def function_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise unsupported(f"{function.__module__}.{function.__name__}".replace("numpy", "np"))
    return FUNCTIONS[function](*args, **kwargs)


def _in_numpy_s_words(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """It takes the arguments as NumPy orders and names them, and fills `out`."""
    try:
        signature = inspect.signature(theirs)
    except ValueError:  # older versions of NumPy describe none of those that are written in C
        return ours
    own = inspect.signature(ours).parameters
    leading = sum(each.kind is each.POSITIONAL_ONLY for each in own.values())
    if any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()):
        return ours

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == leading and kwargs.keys() <= own.keys():
            return ours(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        given |= given.pop("kwargs", {})
        first, out = [given.pop(name) for name in list(given)[:leading]], given.pop("out", None)
        defaults = {name: each.default for name, each in signature.parameters.items()}
        named = {
            name: value for name, value in given.items() if name in own or value is not defaults.get(name)
        }
        named = {
            name: value
            for name, value in named.items()
            if value is not np._NoValue and name != "overwrite_input"
        }
        if not any(each.kind is each.VAR_KEYWORD for each in own.values()) and (
            unknown := named.keys() - own.keys()
        ):
            raise unsupported(f"np.{theirs.__name__} with {', '.join(unknown)}=")
        result = ours(*first, **named)
        return result if out is None else _fill(out, [result], True, "unsafe", theirs.__name__)

    return call


def _on_device(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, /, **options: op(
        xp.asarray(a).astype(a.dtype) if not as_array(a)._is_resident else a, **options
    )


_OURS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, name): getattr(xp, name)
        for name in xp.__all__
        if callable(getattr(xp, name)) and hasattr(getattr(np, name, None), "_implementation")
    },
    **{getattr(np.fft, name): getattr(fft, name) for name in fft.__all__},
    **{
        getattr(np, name): getattr(module, name)
        for module, names in (
            (differences, "gradient"),
            (elementwise, "allclose angle array_equal isclose nan_to_num select sinc"),
            (indexing, "flatnonzero unravel_index"),
            (manipulation, "diagonal ravel swapaxes"),
            (padding, "pad"),
            (products, "dot einsum inner outer trace vdot"),
            (reductions, "average ptp"),
            (sets, "median percentile quantile unique"),
        )
        for name in names.split()
    },
    **{
        getattr(np, f"nan{function.__name__}"): reductions.without_nan(function)
        for function in (
            xp.min,
            xp.max,
            xp.argmin,
            xp.argmax,
            xp.mean,
            xp.var,
            xp.std,
            sets.median,
            sets.percentile,
            sets.quantile,
        )
    },
    np.nansum: reductions.without_nan(xp.sum, 0),
    np.nanprod: reductions.without_nan(xp.prod, 1),
    np.nancumsum: reductions.without_nan(xp.cumulative_sum, 0),
    np.nancumprod: reductions.without_nan(xp.cumulative_prod, 1),
    np.copyto: _copy_to,
    np.amin: xp.min,
    np.amax: xp.max,
    np.around: xp.round,
    np.cumsum: xp.cumulative_sum,
    np.cumprod: xp.cumulative_prod,
    np.histogram: _on_device(ops.histogram),
    np.bincount: _on_device(ops.bincount),
    np.linalg.norm: products.norm,
    np.copy: lambda a, /, **_: a.astype(a.dtype),
    np.fix: lambda x, /: np.trunc(x),
    np.real: lambda val, /: val.real if val._is_resident else xp.real(val),
    np.imag: lambda val, /: val.imag if val._is_resident else xp.imag(val),
    np.shares_memory: may_overlap,
    np.may_share_memory: may_overlap,
    np.atleast_1d: lambda *arrays: _with_rank(1, arrays),
    np.atleast_2d: lambda *arrays: _with_rank(2, arrays),
    np.hstack: lambda tup, /: xp.concat(
        given := [_with_rank(1, [each]) for each in tup], min(given[0].ndim - 1, 1)
    ),
    np.vstack: lambda tup, /: xp.concat([_with_rank(2, [each]) for each in tup]),
    np.column_stack: lambda tup, /: xp.concat(
        [x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)], 1
    ),
    np.lib.stride_tricks.sliding_window_view: padding.sliding_window_view,
    np.flipud: lambda m, /: xp.flip(m, 0),
    np.fliplr: lambda m, /: xp.flip(m, 1),
    np.argwhere: lambda a, /: xp.stack(xp.nonzero(a), 1),
    **{
        getattr(np, name): getattr(xp, name) for name in ("arange", "empty", "eye", "full", "ones", "zeros")
    },  # for like=
    np.append: lambda arr, values, /, axis=None: xp.concat([arr, values], axis),
}


def _with_rank(rank: int, values: Any) -> Any:
    arrays = tuple(x[(*[None] * max(rank - x.ndim, 0), ...)] for x in map(as_array, values))
    return arrays if len(arrays) > 1 else arrays[0]


# NumPy's own code for these asks the array only for its attributes and its views.
_THEIRS: Any = (
    np.shape,
    np.ndim,
    np.size,
    np.iscomplexobj,
    np.isrealobj,
    np.common_type,
    np.split,
    np.array_split,
)

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    theirs: _in_numpy_s_words(theirs, ours) for theirs, ours in _OURS.items()
}
FUNCTIONS |= {function: function._implementation for function in _THEIRS}
