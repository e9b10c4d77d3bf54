"""Products of vectors, matrices and tensors. Each is a matrix product, or a sum of an expression."""

import math
import string
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import anysize.public as az
from anysize.expression.elementwise import as_array, bare, converted, unsupported
from anysize.opkit.nodata import complete
from anysize.xp import reductions
from anysize.xp.info import result_type
from anysize.xp.manipulation import broadcast_to, diagonal, moveaxis

# The terms are added in order within stretches of this many, and so are the stretches. A work item then needs little
# of a long row at once, and rounding errors grow more slowly.
_STRETCH = 1024


def _operands(*values: Any) -> list[az.Array]:
    arrays = [bare(complete(as_array(each), "an operand of the product")) for each in values]
    return [converted(each, result_type(*arrays)) for each in arrays]


def _sum_of(products: az.Array, axis: Any) -> az.Array:
    return reductions.sum(products, axis, products.dtype)


def matmul(x1: Any, x2: Any, /) -> az.Array:
    a, b = _operands(x1, x2)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} have no core dimension in common")
    if b.ndim == 1:
        return _sum_of(a * b, -1)
    if a.ndim == 1:
        return _sum_of(a[:, np.newaxis] * b, -2)
    (rows, length), columns, batch = (
        a.shape[-2:],
        b.shape[-1],
        np.broadcast_shapes(a.shape[:-2], b.shape[:-2]),
    )
    if 1 in (rows, columns) or rows * columns * math.prod(batch) * _STRETCH < length or not length:
        return _sum_of(a[..., np.newaxis] * b[..., np.newaxis, :, :], -2)
    if a.dtype.char == "e":
        return converted(matmul(converted(a, np.float32), b), a.dtype)
    if b.ndim == 2 and a.ndim > 2:
        return matmul(a.reshape(math.prod(a.shape[:-1]), length), b).reshape(*a.shape[:-1], columns)
    if batch:
        a, b = (
            broadcast_to(each, batch + each.shape[-2:]).reshape(math.prod(batch), *each.shape[-2:])
            for each in (a, b)
        )
    product = az.empty((*a.shape[:-1], columns), a.dtype)
    b = (
        b if b._is_resident and b.strides[-1] == b.itemsize else b.copy()
    )  # neighbouring work items read its rows
    for start in range(0, length, _STRETCH):
        terms = slice(start, start + _STRETCH)
        _multiply[product.shape](a[..., terms], b[..., terms, :], product, "add" if start else "set")
    return product.reshape(*batch, rows, columns)


@az.kernel
def _multiply(a: Any, b: Any, product: Any, how: str) -> None:
    *batch, row, column = az.index()
    total = product.dtype.type(0)
    for k in range(a.shape[-1]):
        total += a[(*batch, row, k)] * b[(*batch, k, column)]
    product[az.index()] = product[az.index()] + total if how == "add" else total


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> az.Array:
    a, b = _operands(x1, x2)
    given = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    ours, theirs = (normalize_axis_tuple(each, x.ndim) for each, x in zip(given, (a, b), strict=True))
    if [a.shape[k] for k in ours] != [b.shape[k] for k in theirs]:
        raise ValueError("shape-mismatch for sum")
    a, b = moveaxis(a, ours, range(-len(ours), 0)), moveaxis(b, theirs, range(len(theirs)))
    rows, length, columns = (
        a.shape[: a.ndim - len(ours)],
        math.prod(b.shape[: len(theirs)]),
        b.shape[len(theirs) :],
    )
    return matmul(a.reshape(math.prod(rows), length), b.reshape(length, math.prod(columns))).reshape(
        rows + columns
    )


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> az.Array:
    a, b = (moveaxis(each, axis, -1) for each in _operands(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
    return _sum_of((a.conj() if a.dtype.kind == "c" else a) * b, -1)


def dot(a: Any, b: Any) -> az.Array:
    if not (np.ndim(a) and np.ndim(b)):
        return as_array(a) * as_array(b)
    return matmul(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


def vdot(a: Any, b: Any) -> az.Array:
    return vecdot(as_array(a).ravel(), as_array(b).ravel())


def inner(a: Any, b: Any) -> az.Array:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


def outer(a: Any, b: Any) -> az.Array:
    return as_array(a).ravel()[:, np.newaxis] * as_array(b).ravel()


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> az.Array:
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> az.Array:
    """Of vectors, and Frobenius's of matrices."""
    x = as_array(x)
    sizes = abs(x if x.dtype.kind in "fc" else converted(x, float))
    if ord not in (None, "fro") and len(reductions.axes_of(x, axis)) != 1:
        raise unsupported(f"the norm {ord!r} of a matrix")
    if ord in (np.inf, -np.inf):
        return (reductions.max if ord > 0 else reductions.min)(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return reductions.sum(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    power = 2 if ord in (None, "fro") else ord
    return reductions.sum(sizes**power, axis, keepdims=keepdims) ** (1 / power)


_Term = tuple[az.Array, str]  # with a letter for each axis


def einsum(subscripts: str, *operands: Any, optimize: Any = False, dtype: Any = None) -> az.Array:
    """The operands are taken two at a time, from the left."""
    if not isinstance(subscripts, str):
        raise unsupported("np.einsum with lists for subscripts")
    arrays = _operands(
        *(operands if dtype is None else (converted(as_array(each), dtype) for each in operands))
    )
    np.einsum(subscripts, *(np.zeros([min(n, 1) for n in each.shape]) for each in arrays))  # for its errors
    names, output = _letters(subscripts.replace(" ", ""), [each.ndim for each in arrays])
    (result, own), *rest = map(_without_repeats, zip(arrays, names, strict=True))
    for k, term in enumerate(rest):
        result, own = _contracted(
            (result, own), term, output + "".join(letters for _, letters in rest[k + 1 :])
        )
    result, own = _summed((result, own), output)
    return result.transpose([own.index(letter) for letter in output])


def _letters(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """With unused letters for the axes of `...`, and the result's where they are left out."""
    inputs, arrow, output = subscripts.partition("->")
    unused, terms = "".join(sorted(set(string.ascii_letters) - set(subscripts))), inputs.split(",")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    if not arrow:
        output = "..." + "".join(
            sorted(letter for letter, n in Counter(inputs).items() if n == 1 and letter.isalpha())
        )
    dots = unused[: max(spare)]
    return [
        term.replace("...", dots[len(dots) - n :]) for term, n in zip(terms, spare, strict=True)
    ], output.replace("...", dots)


def _without_repeats(term: _Term) -> _Term:
    array, letters = term
    while letter := next((each for each in letters if letters.count(each) > 1), None):
        first, second = letters.index(letter), letters.rindex(letter)
        if array.shape[first] != array.shape[second]:
            raise ValueError(f"the axes that are both named '{letter}' have different lengths")
        array = diagonal(array, 0, first, second)
        letters = letters[:first] + letters[first + 1 : second] + letters[second + 1 :] + letter
    return array, letters


def _summed(term: _Term, needed: str) -> _Term:
    array, letters = term
    axes = tuple(k for k, letter in enumerate(letters) if letter not in needed)
    return (_sum_of(array, axes) if axes else array), "".join(
        letter for letter in letters if letter in needed
    )


def _contracted(left: _Term, right: _Term, needed: str) -> _Term:
    (a, ours), (b, theirs) = _summed(left, needed + right[1]), _summed(right, needed + left[1])
    batch, summed = (
        "".join(c for c in ours if c in theirs and (c in needed) == is_kept) for is_kept in (True, False)
    )
    rows, columns = "".join(c for c in ours if c not in theirs), "".join(c for c in theirs if c not in ours)
    every = batch + rows + columns + summed
    a, b = (
        x.transpose([own.index(c) for c in every if c in own])[
            (*(slice(None) if c in own else None for c in every), ...)
        ]
        for x, own in ((a, ours), (b, theirs))
    )
    if not (rows and columns and summed):
        return _summed((a * b, every), needed)
    lengths = dict(zip(every, np.broadcast_shapes(a.shape, b.shape), strict=True))

    def matrices(x: az.Array, own: str, outer: str) -> az.Array:
        whole = broadcast_to(x, [lengths[c] if c in own else 1 for c in every])
        return whole.reshape([math.prod(lengths[c] for c in group) for group in (batch, outer, summed)])

    product = matmul(matrices(a, ours, rows), matrices(b, theirs, columns).mT)
    return product.reshape([lengths[c] for c in batch + rows + columns]), batch + rows + columns
