"""NumPy's own functions, when one of their arguments is an `az.Array`."""

import inspect
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

import anysize.public as az
from anysize import xp
from anysize.expression.assignment import fill_output
from anysize.expression.elementwise import as_array, unsupported
from anysize.job.overlap import may_overlap
from anysize.xp import (
    binning,
    creation,
    differences,
    elementwise,
    fft,
    indexing,
    joining,
    manipulation,
    numerical,
    padding,
    products,
    quantiles,
    reductions,
    selecting,
    sets,
    updating,
)

# Arguments that choose a method or a layout, and change no value.
_HINTS = frozenset({"kind", "like", "overwrite_input", "sorted", "subok"})
# Where these give no axes, NumPy's result is still an array. That of any other function is a scalar.
_GIVING_ARRAYS = frozenset(
    "array asarray astype broadcast_to copy empty empty_like flip full full_like moveaxis ones ones_like ravel real "  # noqa: SIM905
    "imag reshape squeeze transpose where zeros zeros_like".split()
)


def function_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise unsupported(f"{function.__module__}.{function.__name__}".replace("numpy", "np"))
    return FUNCTIONS[function](*args, **kwargs)


def _in_numpy_s_words(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """It takes the arguments as NumPy orders and names them, and fills `out`."""
    name, own = theirs.__name__, inspect.signature(ours).parameters
    leading = sum(each.kind is each.POSITIONAL_ONLY for each in own.values())
    takes_any = any(each.kind is each.VAR_KEYWORD for each in own.values())
    signature = _signature_of(theirs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if signature and not (len(args) == leading and kwargs.keys() <= own.keys()):
            args, kwargs = _renamed(signature, leading, args, kwargs)
        out = kwargs.pop("out", None)
        if unknown := kwargs.keys() - own.keys():
            kwargs = {key: value for key, value in kwargs.items() if key not in unknown & _HINTS}
            if not takes_any and unknown - _HINTS:
                raise unsupported(f"np.{name} with {', '.join(sorted(unknown - _HINTS))}=")
        if out is not None:
            return fill_output(out, [ours(*args, **kwargs)], name, "unsafe")
        result = ours(*args, **kwargs)
        return result._as_result() if type(result) is az.Array and name not in _GIVING_ARRAYS else result

    return call


def _signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    """None if its arguments are passed on as they are."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # older versions of NumPy describe none of those that are written in C
        return None
    return (
        None if any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()) else signature
    )


def _renamed(
    signature: inspect.Signature, leading: int, args: Any, kwargs: Any
) -> tuple[Any, dict[str, Any]]:
    """The first few by position, and by name those of the others that do not have NumPy's default."""
    given = signature.bind(*args, **kwargs).arguments
    first, more = [given.pop(name) for name in list(given)[:leading]], given.pop("kwargs", {})
    return first, more | {
        name: value for name, value in given.items() if value is not signature.parameters[name].default
    }


def _einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> az.Array:
    """It also takes each operand followed by a list of numbers for its axes."""
    if not isinstance(operands[0], str):
        lists = [*operands[1::2], *operands[-1:] * (len(operands) % 2)]
        words = ["".join("..." if k is ... else chr(65 + k + 6 * (k > 25)) for k in each) for each in lists]
        count = len(operands) // 2
        operands = ("->".join([",".join(words[:count]), *words[count:]]), *operands[: 2 * count : 2])
    return products.einsum(*operands, optimize=optimize, dtype=dtype)


_NAMED: dict[Any, str] = {
    binning: "bincount digitize histogram histogram2d histogram_bin_edges histogramdd",
    creation: "diag logspace",
    differences: "ediff1d gradient trapezoid unwrap",
    elementwise: "allclose angle array_equal isclose nan_to_num select sinc",
    indexing: "argwhere choose compress ix_ ravel_multi_index unravel_index",
    joining: "append atleast_1d atleast_2d atleast_3d block column_stack delete dstack hstack insert vstack",
    manipulation: "diagonal ravel rollaxis rot90 swapaxes",
    numerical: "average convolve corrcoef correlate cov cross interp kron polyval",
    padding: "pad resize",
    products: "dot inner outer trace vdot",
    quantiles: "median percentile quantile",
    reductions: "ptp",
    selecting: "flatnonzero",
    sets: "intersect1d lexsort setdiff1d setxor1d union1d unique",
    updating: "copyto fill_diagonal place put put_along_axis putmask",
    xp: "arange asarray empty eye full ones zeros",  # for like=
}
_WITH_NAN_FORMS = (
    xp.min, xp.max, xp.argmin, xp.argmax, xp.mean, xp.var, xp.std, quantiles.median, quantiles.percentile,
    quantiles.quantile,
)  # fmt: skip
_OURS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, name): getattr(xp, name)
        for name in xp.__all__
        if callable(getattr(xp, name)) and hasattr(getattr(np, name, None), "_implementation")
    },
    **{getattr(np.fft, name): getattr(fft, name) for name in fft.__all__},
    **{
        getattr(np, name): getattr(module, name) for module, names in _NAMED.items() for name in names.split()
    },
    **{getattr(np, f"nan{each.__name__}"): reductions.without_nan(each) for each in _WITH_NAN_FORMS},
    np.nansum: reductions.without_nan(xp.sum, 0),
    np.nanprod: reductions.without_nan(xp.prod, 1),
    np.nancumsum: reductions.without_nan(xp.cumulative_sum, 0),
    np.nancumprod: reductions.without_nan(xp.cumulative_prod, 1),
    np.amin: xp.min,
    np.amax: xp.max,
    np.around: xp.round,
    np.cumsum: xp.cumulative_sum,
    np.cumprod: xp.cumulative_prod,
    np.einsum: _einsum,
    np.shares_memory: may_overlap,
    np.may_share_memory: may_overlap,
    np.lib.stride_tricks.sliding_window_view: padding.sliding_window_view,
    np.linalg.matmul: products.matmul,
    np.linalg.matrix_norm: numerical.matrix_norm,
    np.linalg.matrix_power: numerical.matrix_power,
    np.linalg.multi_dot: lambda arrays, /: reduce(products.dot, arrays),
    np.linalg.norm: numerical.norm,
    np.linalg.outer: lambda x1, x2, /: products.outer(x1, x2),
    np.linalg.vector_norm: numerical.vector_norm,
    # A sorted array is partitioned at every place.
    np.partition: lambda a, kth, /, axis=-1: xp.sort(a, axis),
    np.argpartition: lambda a, kth, /, axis=-1: xp.argsort(a, axis),
    np.array: lambda object, /, dtype=None, copy=True: xp.asarray(object, dtype, copy=copy),
    np.copy: lambda a, /, order="K": a.astype(a.dtype, order),
    np.diagflat: lambda v, /, k=0: creation.diag(as_array(v).ravel(), k),
    np.extract: lambda condition, arr, /: indexing.compress(as_array(condition).ravel(), arr),
    np.fix: lambda x, /: np.trunc(x),
    np.fliplr: lambda m, /: xp.flip(m, 1),
    np.flipud: lambda m, /: xp.flip(m, 0),
    np.imag: lambda val, /: val.imag if val._is_resident else xp.imag(val),
    np.real: lambda val, /: val.real if val._is_resident else xp.real(val),
    np.iscomplex: lambda x, /: xp.imag(x) != 0,
    np.isreal: lambda x, /: xp.imag(x) == 0,
    np.isneginf: lambda x, /: np.isinf(x) & (x < 0),
    np.isposinf: lambda x, /: np.isinf(x) & (x > 0),
}
# NumPy's own code for these asks the array only for its attributes and its views.
_THEIRS: Any = (
    np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.common_type, np.split, np.array_split, np.hsplit,
    np.vsplit, np.dsplit, np.tril_indices_from, np.triu_indices_from,
)  # fmt: skip

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    theirs: _in_numpy_s_words(theirs, ours) for theirs, ours in _OURS.items()
}
FUNCTIONS |= {function: function._implementation for function in _THEIRS}
