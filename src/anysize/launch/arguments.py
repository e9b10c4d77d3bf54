"""Arguments that a front end must see as NumPy arrays: resident arrays, and other libraries' tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anysize.errors import KernelError
from anysize.ir.call import Call
from anysize.launch.resident_array import ResidentArray
from anysize.runtime.resident.allocation import Allocation

PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None), *np.sctypeDict.values()})
_DLPACK_HOSTS = (1, 3)  # kDLCPU, and kDLCUDAHost for a pinned tensor


class BadTensor(KernelError, TypeError):
    pass


def bind_unusual(bind: Callable[[tuple, dict[str, Any]], Call], args: tuple, kwargs: dict[str, Any]) -> Call:
    homes: dict[int, Allocation] = {}
    values = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(value, ResidentArray):
            view = value._usable()
            homes[id(view)] = value._allocation
            values.append(view)
        else:
            values.append(value if type(value) in PLAIN else without_tensor(value))
    count = len(args)
    call = bind(tuple(values[:count]), kwargs and dict(zip(kwargs, values[count:], strict=True)))
    if homes:
        call.homes = found = {}
        for k, array in enumerate(call.arrays):
            if home := homes.get(id(array)) or _home_by_address(array, homes):
                found[k] = home
    return call


def _home_by_address(array: Any, homes: dict[int, Allocation]) -> Allocation | None:
    """A front end may have made another view: of a complex array's parts, or a flat one."""
    if not isinstance(array, np.ndarray):
        return None
    return next((home for home in homes.values() if home.holds(array)), None)


def without_tensor(value: Any) -> Any:
    """For a tensor of PyTorch, JAX or the like, a NumPy array in the same memory. Anything else stays as it is."""
    if isinstance(value, np.ndarray | ResidentArray) or not hasattr(type(value), "__dlpack__"):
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
    return not (array.flags.writeable if isinstance(array, np.ndarray) else getattr(array, "writable", True))


def may_overlap(a: Any, b: Any) -> bool:
    """For arrays of any kind."""
    views = [each._usable() if isinstance(each, ResidentArray) else each for each in (a, b)]
    if all(isinstance(view, np.ndarray) for view in views):
        return bool(np.may_share_memory(views[0], views[1]))
    return a is b
