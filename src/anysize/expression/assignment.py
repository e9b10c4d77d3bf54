"""Storing an expression in an array that exists."""

from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.valid import nearest_to
from anysize.compiler.ir.call import MAX_RANK
from anysize.expression import evaluation
from anysize.expression.elementwise import bare, converted, where
from anysize.launch.write_locks import past_lock
from anysize.runtime.store import Store
from anysize.warning import warn


def store_into(target: Array | np.ndarray, source: Array | Store) -> None:
    """With NumPy's broadcasting. Whatever reads the target's old values must have been seen to."""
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
    if isinstance(target, Array) and not target.writable and (target._is_resident or not target.size):
        raise ValueError("assignment destination is read-only")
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
