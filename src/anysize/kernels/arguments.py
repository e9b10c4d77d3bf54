"""Arguments as a front end must see them: each array is NumPy's or an `az.Array`, and so has NumPy's views."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.foreign import as_argument
from anysize.array.readers import PENDING, before_writing
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Store
from anysize.compiler.passes.outline import outline_of
from anysize.job.overlap import changes
from anysize.launch.like_launches import PLAIN
from anysize.runtime.foreign import Sliceable, is_instance, library_of, refuse_query_planning
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.view import is_resident
from anysize.runtime.storage import HostArray
from anysize.runtime.store import is_lossy


def bind_unusual(bind: Callable[[tuple, dict[str, Any]], Call], args: tuple, kwargs: dict[str, Any]) -> Call:
    allocations: dict[int, Allocation] = {}
    values, foreign = [], []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is Array and value._is_pending:
            value._settle()
        if is_resident(value):
            view = value._usable()
            allocations[id(view)] = value._allocation
            values.append(view)
        elif type(value) is Array:
            values.append(value._store.array if type(value._store) is HostArray else value)
        elif type(value) in PLAIN:
            values.append(value)
        else:
            values.append(taken(value, _label(len(values), args, kwargs)))
            foreign.append(values[-1])
    count = len(args)
    call = bind(tuple(values[:count]), kwargs and dict(zip(kwargs, values[count:], strict=True)))
    if allocations:
        call.allocations = found = {}
        for k, array in enumerate(call.arrays):
            if allocation := allocations.get(id(array)) or _allocation_holding(array, allocations):
                found[k] = allocation
    for array in filter(is_lossy, foreign):
        _note_use(array._store, call)
    return with_expressions_seen_to(call) if PENDING else call


def with_expressions_seen_to(call: Call) -> Call:
    """Those that read what the call writes are computed. Its own become a part of its program, or are stored."""
    for k in outline_of(call.program).written:
        if getattr(call.arrays[k], "_is_pending", False):
            call = call.arrays[k]._store.for_kernel(call, k)
        before_writing(call.arrays[k], call.allocations.get(k))
    for k in reversed(range(len(call.arrays))):
        if type(array := call.arrays[k]) is Array and array._store.is_pending:
            call = call.arrays[k]._store.for_kernel(call, k)
        elif (
            type(array) is Array and array._is_resident
        ):  # it has just been stored, for another argument's sake
            arrays = [array._usable() if each is array else each for each in call.arrays]
            places = (j for j, each in enumerate(call.arrays) if each is array)
            call = replace(
                call,
                arrays=arrays,
                allocations={**call.allocations, **dict.fromkeys(places, array._allocation)},
            )
    return call


def is_streamed_expression(value: Any) -> bool:
    """Such an input may be computed by a launch of its own, which a fused block runs a tile at a time."""
    node = value._store if type(value) is Array and value._is_pending else None
    return node is not None and not node.is_read_once and node.is_streamed  # type: ignore[attr-defined]


def taken(value: Any, label: str) -> Any:
    """As `as_argument`, but a Dask array stays lazy."""
    data = value.data if library_of(value) == "xarray" and getattr(value, "chunks", None) else value
    is_dask = is_instance(data, "dask.array", "Array")
    return Array(cluster().DaskArray(data)) if is_dask else as_argument(value, label)


def cluster() -> ModuleType:
    """Importing it imports Dask, so that waits until a launch needs it."""
    try:
        from anysize.distribute import cluster
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "dask":
            raise
        message = ".lazy needs Dask. In anysize's checkout, run: pip install '.[dask]'"
        raise ModuleNotFoundError(message, name="dask") from None
    refuse_query_planning()
    return cluster


def _label(position: int, args: tuple, kwargs: dict[str, Any]) -> str:
    return f"argument {position + 1 if position < len(args) else repr(list(kwargs)[position - len(args)])}"


def _note_use(store: Sliceable, call: Call) -> None:
    read = {stmt.array for stmt in walk.accesses(call.program.body) if not isinstance(stmt, Store)}
    pairs = zip(call.program.arrays, call.arrays, strict=True)
    store.is_only_written = not any(name in read and changes(store, each) for name, each in pairs)


def _allocation_holding(array: Any, allocations: dict[int, Allocation]) -> Allocation | None:
    """A front end may have made another view: of a complex array's parts, or a flat one."""
    if not isinstance(array, np.ndarray):
        return None
    return next((allocation for allocation in allocations.values() if allocation.holds(array)), None)
