"""An expression with Dask arrays among its operands. Its launch makes a Dask array, which the cluster computes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.operators import above
from anysize.array.resident import Resident
from anysize.compiler.ir.call import MAX_RANK
from anysize.job.overlap import changes
from anysize.kernels.arguments import cluster
from anysize.launch import deferral
from anysize.runtime.store import Store


def is_remote(root: Any) -> bool:
    """Whether it is an expression of a Dask array, in a shape that one launch takes."""
    if not (root.is_pending and root.reads_files and 0 < len(root.shape) <= MAX_RANK):
        return False
    return 0 not in root.shape and any(each.root.is_remote for each in _arrays_in(root))


def can_fill(root: Any, target: Any) -> bool:
    """Tasks take their turns in any order, so none may read a file that is being filled."""
    if not is_remote(root) or (isinstance(target, Store) and target.root.is_remote):
        return False
    return not any(
        changes(target, each)
        for each in _arrays_in(root)
        if each.location is None and not each.root.is_remote
    )


def _arrays_in(root: Any) -> Iterator[Store]:
    return (each for node in root.nodes() for each in node.inputs() if not each.is_pending)


def placeholder_of(root: Store, dtype: Any = None) -> Array:
    """An array whose launches only add to the Dask graph that it has so far."""
    placeholder = Array(cluster().Placeholder(root.shape, dtype or root.dtype))
    above("expression.evaluation").store(root, placeholder._store)
    return placeholder


def fill(target: Any, placeholder: Any) -> None:
    """Compute it, into a store or a NumPy array."""
    with deferral.suspended():
        cluster().write(
            placeholder._store.contents, target if isinstance(target, np.ndarray) else Array(target)
        )


def result_of(op: Callable[[Array], Array], x: Array) -> Array:
    """What an op makes of a resident array or an expression. One of Dask arrays is taken to the cluster."""
    if not is_remote(x._store):
        return op(x)
    placeholder = op(placeholder_of(x._store))
    fill(result := Resident.new(placeholder.shape, placeholder.dtype, "any"), placeholder)
    return Array(result)
