"""NumPy's reductions, products and linear algebra."""

from typing import Any

import numpy as np

from anysize.compiler.frontend.python import arithmetic
from anysize.compiler.frontend.python.arrays import elements, folds, slicing
from anysize.compiler.frontend.python.arrays.elements import ShapeError, as_array, shape_of
from anysize.compiler.frontend.python.conversions import element_type, truth
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics import array_prelude, prelude
from anysize.compiler.frontend.python.intrinsics.ndarrays import axes_of
from anysize.compiler.frontend.python.intrinsics.registry import WrittenInPython, meaning_of
from anysize.compiler.frontend.python.memory import ONE, ZERO
from anysize.compiler.frontend.python.values import (
    NONE,
    AnyArray,
    Axis,
    Complex,
    Scalar,
    Tuple,
    Value,
    Vector,
    number,
)
from anysize.compiler.ir import build

_FALSE = number(False)

# NumPy's functions that `array_prelude` has by the same name, and whose first argument is an array.
_IN_PRELUDE = (
    *(np.mean, np.average, np.var, np.std, np.ptp, np.count_nonzero, np.cumsum, np.cumprod, np.diff),
    *(np.nansum, np.nanmean, np.nanvar, np.nanstd, np.nanmin, np.nanmax),
    *(np.array_equal, np.allclose, np.flatnonzero, np.unique, np.roll, np.shape),
    *(np.outer, np.inner, np.vdot, np.trace, np.linalg.norm),
)


def _operand(emit: Emitter, value: Value) -> AnyArray:
    """A number is an array of one."""
    return as_array(emit, Tuple((value,)) if isinstance(value, Scalar | Complex) else value)


def _with_axes_kept(emit: Emitter, result: Value, rank: int, axes: list[int], keepdims: Value) -> Value:
    if truth(emit, keepdims) == build.FALSE:
        return result
    array, kept = _operand(emit, result), [k for k in range(rank) if k not in axes]
    spanned = [
        Axis(kept.index(k), array.shape[kept.index(k)]) if k in kept else Axis(None, ONE) for k in range(rank)
    ]
    return slicing.rearranged(emit, array, [ZERO] * len(array.shape), spanned)


def _register_fold(name: str, *functions: object) -> None:
    @meaning_of(*functions)
    def handler(
        emit: Emitter, a: Value, axis: Value = NONE, dtype: Value = NONE, *, keepdims: Value = _FALSE
    ) -> Value:
        array = _operand(emit, a)
        if dtype != NONE:
            array = as_array(emit, elements.converted(emit, array, element_type(emit, dtype)))
        axes = axes_of(emit, array, axis)
        return _with_axes_kept(emit, folds.reduced(emit, name, array, axes), len(array.shape), axes, keepdims)


def _register_position(name: str, function: object) -> None:
    @meaning_of(function)
    def handler(emit: Emitter, a: Value, axis: Value = NONE) -> Value:
        array = _operand(emit, a)
        if len(axes := axes_of(emit, array, axis)) > 1:
            array, axes = slicing.flat(emit, whole(emit, array, axis)), [0]
        return folds.position_of_extreme(emit, name, array, axes[0])


def whole(emit: Emitter, a: Value, axis: Value) -> AnyArray:
    """The array, for a function that takes all its elements at once."""
    array = _operand(emit, a)
    if len(axes_of(emit, array, axis)) < len(array.shape):
        raise emit.refuse(
            "in a kernel this function takes all the axes of an array", "Call it for each row, in a loop."
        )
    return array


def _register_prelude(function: Any) -> None:
    @meaning_of(function)
    def handler(emit: Emitter, a: Value, /, *args: Value, **kwargs: Value) -> WrittenInPython:
        array = _operand(emit, a)
        shape_of(emit, array)  # so that `.shape` is constant there
        return WrittenInPython(getattr(array_prelude, function.__name__), (array, *args), kwargs)


@meaning_of(array_prelude.count)
def _count(emit: Emitter, a: Value, axis: Value) -> Value:
    array = as_array(emit, a)
    return Scalar(elements.size_of(tuple(shape_of(emit, array)[k] for k in axes_of(emit, array, axis))))


@meaning_of(array_prelude.as_floats)
def _as_floats(emit: Emitter, a: Value) -> Value:
    array = as_array(emit, a)
    if array.dtype.kind in "fc":
        return array
    return elements.elementwise(emit, lambda item: arithmetic.binary(emit, "*", item, number(1.0)), array)


@meaning_of(np.dot, np.matmul)
def _dot(emit: Emitter, a: Value, b: Value, /) -> Value | WrittenInPython:
    if isinstance(a, Scalar | Complex) or isinstance(b, Scalar | Complex):
        return elements.binary(emit, "*", a, b)
    flat = (
        isinstance(v, Tuple | Vector) and all(isinstance(x, Scalar | Complex) for x in slicing.items_of(v))
        for v in (a, b)
    )
    # The items of tuples keep their own types.
    return WrittenInPython(prelude.dot, (a, b)) if all(flat) else folds.matrix_product(emit, a, b)


@meaning_of(np.cross, np.linalg.cross)
def _cross(emit: Emitter, a: Value, b: Value, /) -> WrittenInPython:
    vectors = [as_array(emit, each) for each in (a, b)]
    shapes = {elements.constant_shape(shape_of(emit, each)) for each in vectors}
    if shapes not in ({(3,)}, {(2,)}):
        cure = "Pass rows of that length, or slices such as a[i, :3]."
        raise emit.refuse("np.cross takes two vectors of 3 elements, or of 2", cure, ShapeError)
    return WrittenInPython(array_prelude.cross, vectors)


def _square(emit: Emitter, a: Value) -> AnyArray:
    matrix = as_array(emit, _as_floats(emit, a))
    if len(shape := shape_of(emit, matrix)) != 2:
        raise emit.refuse(
            "a matrix is needed here, with 2 dimensions", "Index the leading axes first.", ShapeError
        )
    elements.same_length(emit, shape[0], shape[1], "a matrix of {} by {} is not square")
    return matrix


def _is_tiny(emit: Emitter, matrix: AnyArray) -> bool:
    """Up to 3×3, a formula is quicker than elimination."""
    return elements.constant_shape(shape_of(emit, matrix)) in ((2, 2), (3, 3))


@meaning_of(np.linalg.det)
def _det(emit: Emitter, a: Value) -> WrittenInPython:
    matrix = _square(emit, a)
    return WrittenInPython(array_prelude.tiny_det if _is_tiny(emit, matrix) else array_prelude.det, [matrix])


@meaning_of(np.linalg.inv)
def _inv(emit: Emitter, a: Value) -> WrittenInPython:
    matrix = _square(emit, a)
    return WrittenInPython(array_prelude.tiny_inv if _is_tiny(emit, matrix) else array_prelude.inv, [matrix])


@meaning_of(np.linalg.solve)
def _solve(emit: Emitter, a: Value, b: Value) -> WrittenInPython:
    matrix, right = _square(emit, a), as_array(emit, b)
    if len(right.shape) > 2:
        raise emit.refuse(
            "the right side must be a vector or a matrix", "Index its leading axes first.", ShapeError
        )
    lengths = shape_of(emit, matrix)[0], shape_of(emit, right)[0]
    elements.same_length(emit, *lengths, "{} equations cannot have {} right sides")
    _, dtype = elements.common_type(
        emit, [elements.sample(each.dtype, each.weak) for each in (matrix, right)]
    )
    copies = [elements.converted(emit, each, dtype) for each in (matrix, right)]
    return WrittenInPython(array_prelude.solve_in_place, copies)


for _name in ("sum", "prod", "any", "all"):
    _register_fold(_name, getattr(np, _name))
_register_fold("min", np.min, np.amin)
_register_fold("max", np.max, np.amax)
_register_position("min", np.argmin)
_register_position("max", np.argmax)
for _function in _IN_PRELUDE:
    _register_prelude(_function)
