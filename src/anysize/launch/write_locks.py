"""Making NumPy arrays read-only for a while, so that the host's assignment to one raises where it is made.

The flag belongs to the array object. So a lock takes in the array's bases, and a view that is made under it inherits
the flag.
"""

import threading
from collections import Counter
from typing import Any

import numpy as np

from anysize.job.memory_maps import bases

_WRITEABLE = 0x400  # NPY_ARRAY_WRITEABLE. To ask for it by name warns on what `broadcast_arrays` gives.

_holders: Counter[int] = Counter()  # by the array's id
_changing = threading.RLock()


class WriteLocks:
    """Those of one holder."""

    def __init__(self) -> None:
        self._arrays: dict[int, np.ndarray] = {}

    def __contains__(self, array: object) -> bool:
        return id(array) in self._arrays

    def add(self, array: np.ndarray) -> None:
        if array in self:
            return
        with _changing:
            for each in _arrays_under(array):
                if id(each) not in self._arrays and (id(each) in _holders or _can_be_restored(each)):
                    self._arrays[id(each)] = each
                    _holders[id(each)] += 1
                    each.flags.writeable = False

    def release(self) -> None:
        with _changing:
            arrays, self._arrays = self._arrays, {}
            for key, array in sorted(arrays.items(), key=lambda item: len(_arrays_under(item[1]))):
                _holders[key] -= 1
                if not _holders[key]:
                    del _holders[key]
                    _make_writable(array)


def is_locked(array: Any) -> bool:
    """Whether it is read-only just because of a lock. A broadcast view would be so anyway."""
    if not _holders or not isinstance(array, np.ndarray) or array.flags.num & _WRITEABLE:
        return False
    if id(array) in _holders:
        return True
    pairs = zip(array.shape, array.strides, strict=True)
    return id(array.base) in _holders and not any(n > 1 and not stride for n, stride in pairs)


def past_lock(array: Any) -> Any:
    """A view through which a launch can write to a locked array. Anything else stays as it is."""
    with _changing:
        if not is_locked(array):
            return array
        _make_writable(view := array.view())
        return view


def without_lock(array: Any) -> Any:
    """Once the lock is gone: the array of which `past_lock` gave a view, so that the jobs for that array serve."""
    base = array.base if type(array) is np.ndarray else None
    is_same = type(base) is np.ndarray and base.__array_interface__ == array.__array_interface__
    return base if is_same else array


def _arrays_under(array: np.ndarray) -> list[np.ndarray]:
    return [each for each in bases(array) if isinstance(each, np.ndarray)]


def _can_be_restored(array: np.ndarray) -> bool:
    """NumPy refuses to set the flag again where it cannot tell that the memory may be written, as a tensor's."""
    if not (array.flags.num & _WRITEABLE or is_locked(array)) or (
        array.base is None and not array.flags.owndata
    ):
        return False
    try:
        _make_writable(array)
    except ValueError:
        return False
    return True


def _make_writable(array: np.ndarray) -> None:
    """NumPy allows it only while a base is writable."""
    locked = [each for each in _arrays_under(array)[1:] if id(each) in _holders]
    try:
        for each in [*reversed(locked), array]:
            each.flags.writeable = True
    finally:
        for each in locked:
            each.flags.writeable = False
