"""Storing an expression in an array that exists."""

from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.assignment import with_marks
from anysize.array.readers import PENDING, before_assigning, before_writing
from anysize.array.valid import nearest_to
from anysize.compiler.ir.call import MAX_RANK
from anysize.expression import evaluation
from anysize.expression.elementwise import BOOL, bare, converted, copied, where
from anysize.expression.flattening import View
from anysize.expression.replacing import replaced
from anysize.launch.write_locks import past_lock
from anysize.runtime.store import Store
from anysize.warning import warn

# To look through more waiting arrays would make a loop that keeps its results quadratic.
_MOST_SEARCHED = 256


def fill_output(out: Any, results: list[Array], name: str, casting: Any, mask: Any = True) -> Any:
    """`out=` of the function `name`. The first result is taken off its list, so that no write need wait for it."""
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"the output of {name} must be an array, and is {type(out).__name__}")
    if not np.can_cast(results[0].dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast '{name}' output from {results[0].dtype!r} to {out.dtype!r} with casting rule '{casting}'"
        )
    if mask is not True:
        if getattr(mask, "dtype", BOOL) != BOOL:
            raise TypeError(f"where must hold bools, and holds {mask.dtype}")
        results[0] = where(bare(mask), converted(results[0], out.dtype), out)
    if results[0].ndim > out.ndim:
        raise ValueError(f"an output of the shape {out.shape} cannot hold a result of {results[0].shape}")
    if isinstance(out, Array):
        results[0] = with_marks(out, results[0])
    overwrite(out, results)
    return out


def overwrite(target: Array | np.ndarray, results: list[Array]) -> None:
    """With the stored values of the first result, which is taken off its list."""
    if isinstance(target, Array) and target._is_pending and _can_be_rebound(target, results[0]):
        target._store = copied(bare(results.pop(0)), target.dtype)._store
    else:
        store_into(target, results.pop(0)._operand())


def _can_be_rebound(target: Array, result: Array) -> bool:
    """An expression that nothing else is a view of need not be stored to be changed: it becomes the new one."""
    node, new = target._store, result._store
    if target._settle() or _whole_of(node) is not node or (node.shape, node.order) != (new.shape, new.order):
        return False
    if len(PENDING) > _MOST_SEARCHED:
        return False
    others = (
        array for each in list(PENDING.values()) if (array := each()) is not None and array is not target
    )
    return new.is_pending and not any(_whole_of(each._store) is node for each in others)


def _whole_of(store: Any) -> Any:
    while store.is_pending and type(store.what) is View and store.operands:
        store = store.operands[0]
    return store


def store_into(target: Array | np.ndarray, source: Array | Store) -> None:
    """With NumPy's broadcasting. The expressions that read the target's old values keep them."""
    store, shape = source._operand() if isinstance(source, Array) else source, target.shape
    if store.dtype.kind == "c" and target.dtype.kind in "iuf":
        warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning)
    if store.shape != shape:
        spare = max(len(store.shape) - len(shape), 0)  # NumPy lets leading axes of length 1 go
        index = (*(0 if n == 1 else slice(None) for n in store.shape[:spare]), ...)
        try:
            store = store.viewed(lambda view: np.broadcast_to(view[index], shape, subok=True))
        except ValueError:
            raise ValueError(
                f"could not broadcast input array from shape {store.shape} into shape {shape}"
            ) from None
    if isinstance(target, Array) and not target.writable:
        cure = f": {target._store.name} is open for reading. Write `a = a + b` for `a += b`, or write to az.create(...)"
        raise ValueError("assignment destination is read-only" + cure * bool(target._store.root.origin))
    if isinstance(target, np.ndarray):
        before_writing(target, None)
    elif not (target._is_resident or target._is_pending):
        target._before_writing()
    elif store.is_pending and replaced(target._resident(), store):
        return
    else:
        before_assigning(target._resident())
    if (
        len(shape) > MAX_RANK and store.is_pending
    ):  # it takes several launches, and they may write what it reads
        store = store.computed()  # type: ignore[attr-defined]
    evaluation.store(store, target._part() if isinstance(target, Array) else past_lock(target))


def marked(source: Array, valid: Array, dtype: np.dtype, nodata: Any) -> Array:
    """As `array.valid.marked`, for an expression."""
    values, valid = converted(bare(source), dtype), bare(valid)
    if nodata is None or nodata != nodata:
        return where(valid, values, dtype.type(np.nan if dtype.kind in "fc" else 0))
    mark = dtype.type(nodata)
    return where(valid, where(values == mark, nearest_to(nodata, dtype), values), mark)
