"""Arguments as a front end must see them: NumPy arrays where they can be, and foreign arrays with true dtypes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Store
from anysize.errors import KernelError
from anysize.job.overlap import changes, changes_elsewhere
from anysize.launch.write_locks import is_locked
from anysize.runtime.foreign import Decoded, as_sliced, library_of, unmasked
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.view import ResidentView, is_resident

PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None), *np.sctypeDict.values()})
_DLPACK_HOSTS = (1, 3)  # kDLCPU, and kDLCUDAHost for a pinned tensor


class BadTensor(KernelError, TypeError):
    pass


def bind_unusual(bind: Callable[[tuple, dict[str, Any]], Call], args: tuple, kwargs: dict[str, Any]) -> Call:
    allocations: dict[int, Allocation] = {}
    values = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if is_resident(value):
            view = value._usable()
            allocations[id(view)] = value._allocation
            values.append(view)
        else:
            values.append(
                value if type(value) in PLAIN else as_argument(value, _label(len(values), args, kwargs))
            )
    count = len(args)
    call = bind(tuple(values[:count]), kwargs and dict(zip(kwargs, values[count:], strict=True)))
    if allocations:
        call.allocations = found = {}
        for k, array in enumerate(call.arrays):
            if allocation := allocations.get(id(array)) or _allocation_holding(array, allocations):
                found[k] = allocation
    if any(isinstance(array, Decoded) for array in call.arrays):
        call.arrays = [_with_its_use(k, call) for k in range(len(call.arrays))]
    return call


def _label(position: int, args: tuple, kwargs: dict[str, Any]) -> str:
    return f"argument {position + 1 if position < len(args) else repr(list(kwargs)[position - len(args)])}"


def _with_its_use(k: int, call: Call) -> Any:
    array = call.arrays[k]
    if not isinstance(array, Decoded):
        return array
    read = {stmt.array for stmt in walk.accesses(call.program.body) if not isinstance(stmt, Store)}
    pairs = zip(call.program.arrays, call.arrays, strict=True)
    return replace(
        array, is_only_written=not any(name in read and changes(array, each) for name, each in pairs)
    )


def _allocation_holding(array: Any, allocations: dict[int, Allocation]) -> Allocation | None:
    """A front end may have made another view: of a complex array's parts, or a flat one."""
    if not isinstance(array, np.ndarray):
        return None
    return next((allocation for allocation in allocations.values() if allocation.holds(array)), None)


def as_argument(value: Any, label: str) -> Any:
    """What a device is to take of any value. Where it can be, that is a NumPy array in the same memory."""
    if library_of(value) == "xarray" and getattr(getattr(value, "variable", value), "_in_memory", False):
        value = value.data
    return as_sliced(_from_tensor(unmasked(value, label)))


def without_tensor(value: Any) -> Any:
    """For an op: a tensor as a NumPy array, and a packed array with its true dtype. Anything else stays as it is."""
    sliced = as_sliced(value := _from_tensor(value))
    return value if sliced is value or sliced.dtype == value.dtype.newbyteorder("=") else sliced


def _from_tensor(value: Any) -> Any:
    """For a tensor of PyTorch, JAX or the like, a NumPy array in the same memory."""
    if isinstance(value, np.ndarray | ResidentView) or not hasattr(type(value), "__dlpack__"):
        return value
    name = f"{type(value).__module__.partition('.')[0]} {type(value).__name__}"
    if value.__dlpack_device__()[0] not in _DLPACK_HOSTS:
        raise BadTensor(f"this {name} is not in the host's memory: move it to the CPU first")
    try:
        array = np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise BadTensor(f"this {name} cannot be shared through DLPack: {error}") from None
    if hasattr(value, "at"):  # JAX's way to update arrays that never change
        array.flags.writeable = False
    elif not array.flags.writeable and hasattr(value, "__array__"):
        # DLPack before version 1 could not say that memory may be written, so NumPy takes it that it may not.
        own = np.asarray(value)
        return own if own.ctypes.data == array.ctypes.data else array
    return array


def is_read_only(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return not (array.flags.writeable or is_locked(array))
    return not getattr(array, "writable", True)


def may_overlap(a: Any, b: Any) -> bool:
    """For arrays of any kind."""
    a, b = (each._usable() if is_resident(each) else each for each in (a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b):
        return True
    return changes_elsewhere(a, b) or changes_elsewhere(b, a)
