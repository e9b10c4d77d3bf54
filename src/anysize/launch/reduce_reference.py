"""The tree of `.reduce` in NumPy, for the interpreter. It shares no code with the kernels."""

from collections.abc import Sequence

import numpy as np


def combined_in_numpy(
    operations: Sequence[str], columns: Sequence[np.ndarray], axis: int
) -> list[np.ndarray]:
    """From each item's results, an array of one element for each operation."""
    results: list[np.ndarray] = []
    while (k := len(results)) < len(columns):
        operation, values = operations[k], columns[k]
        if operation in ("argmin", "argmax"):
            position = getattr(np, operation)(values)
            results += values.flat[[position]], np.array([position], np.int64)
            continue
        rows = np.moveaxis(np.stack(columns[k : k + 1 + (operation == "real")]), axis + 1, 1)
        along_axis = _pairwise(operation, rows)
        results += list(_pairwise(operation, along_axis.reshape(len(rows), -1)))
    return results


def _pairwise(operation: str, values: np.ndarray) -> np.ndarray:
    """Along the second axis. The first has the parts of a complex number."""
    while (length := values.shape[1]) > 1:
        pairs = length // 2 * 2
        with np.errstate(all="ignore"):
            combined = _combine(operation, values[:, :pairs:2], values[:, 1:pairs:2])
        values = np.concatenate([combined, values[:, pairs:]], axis=1)
    return values


def _combine(operation: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if operation == "real":
        return np.stack([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])
    if operation in ("min", "max"):
        return np.where((b != b) | (b < a if operation == "min" else b > a), b, a)
    return np.asarray(a + b if operation == "sum" else a * b)
