"""The Array API standard's namespace, version 2025.12, with its `fft` extension.

Its functions take arrays of any size, and also NumPy's further arguments where the two have one name.
"""

import numpy as _np
from numpy import (
    bool,
    broadcast_shapes,
    complex64,
    complex128,
    e,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    isdtype,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from anysize.xp import fft
from anysize.xp.creation import (
    arange,
    asarray,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
    zeros_like,
)
from anysize.xp.differences import diff
from anysize.xp.elementwise import clip, imag, real, round, where
from anysize.xp.elementwise import of_ufunc as _of_ufunc
from anysize.xp.indexing import nonzero, take, take_along_axis
from anysize.xp.info import VERSIONS as _VERSIONS
from anysize.xp.info import NamespaceInfo as __array_namespace_info__
from anysize.xp.info import astype, can_cast, finfo, iinfo, result_type
from anysize.xp.manipulation import (
    broadcast_arrays,
    broadcast_to,
    concat,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    permute_dims,
    reshape,
    squeeze,
    stack,
    tile,
    unstack,
)
from anysize.xp.padding import repeat, roll
from anysize.xp.products import matmul, tensordot, vecdot
from anysize.xp.reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumulative_prod,
    cumulative_sum,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from anysize.xp.sets import isin, unique_all, unique_counts, unique_inverse, unique_values
from anysize.xp.sorting import argsort, searchsorted, sort

__array_api_version__ = _VERSIONS[-1]

# NumPy has a ufunc of each of these names.
_UFUNCS = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_left_shift",
    "bitwise_invert", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "ceil", "conj", "copysign", "cos", "cosh",
    "divide", "equal", "exp", "expm1", "floor", "floor_divide", "greater", "greater_equal", "hypot", "isfinite",
    "isinf", "isnan", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative", "nextafter",
    "not_equal", "positive", "pow", "reciprocal", "remainder", "sign", "signbit", "sin", "sinh", "square", "sqrt",
    "subtract", "tan", "tanh", "trunc",
]  # fmt: skip
globals().update({name: _of_ufunc(getattr(_np, name), name) for name in _UFUNCS})

__all__ = [
    "__array_namespace_info__",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "astype",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "clip",
    "complex64",
    "complex128",
    "concat",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "e",
    "empty",
    "empty_like",
    "expand_dims",
    "eye",
    "fft",
    "finfo",
    "flip",
    "float32",
    "float64",
    "from_dlpack",
    "full",
    "full_like",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "isin",
    "linspace",
    "matmul",
    "matrix_transpose",
    "max",
    "mean",
    "meshgrid",
    "min",
    "moveaxis",
    "nan",
    "newaxis",
    "nonzero",
    "ones",
    "ones_like",
    "permute_dims",
    "pi",
    "prod",
    "real",
    "repeat",
    "reshape",
    "result_type",
    "roll",
    "round",
    "searchsorted",
    "sort",
    "squeeze",
    "stack",
    "std",
    "sum",
    "take",
    "take_along_axis",
    "tensordot",
    "tile",
    "tril",
    "triu",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "var",
    "vecdot",
    "where",
    "zeros",
    "zeros_like",
]  # fmt: skip
__all__ += _UFUNCS


def __getattr__(name: str) -> object:
    """Whatever else of NumPy's takes an `az.Array`, since xarray looks here for such functions as `pad`."""
    if name == "lib":  # whose functions hand an `az.Array` back to us
        return _np.lib
    function = None if name.startswith("_") else getattr(_np, name, None)
    if isinstance(function, _np.ufunc):
        return _of_ufunc(function, name)
    if callable(function):  # Python also asks here for a submodule that it has yet to import
        from anysize.xp.dispatch import FUNCTIONS

        if function in FUNCTIONS:
            return FUNCTIONS[function]
    raise AttributeError(f"module 'anysize.xp' has no attribute {name!r}")
