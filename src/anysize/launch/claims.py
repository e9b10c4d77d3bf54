"""Keeping a block's arrays as its launches were given them, from when they are recorded until they run.

A small input is copied. Any other NumPy array is locked against the host's assignments. Since a lock does not reach
older views, tensors or other libraries' files, a sample of each array is compared as well.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anysize.compiler.ir.call import Call
from anysize.compiler.passes.outline import outline_of
from anysize.errors import Error
from anysize.job.memory_maps import is_on_heap
from anysize.job.overlap import changes, identity
from anysize.launch.write_locks import WriteLocks
from anysize.runtime.foreign import Sliceable, library_of
from anysize.runtime.storage import HostArray
from anysize.runtime.store import own_store

_SMALL_BYTES = 2**16
_SAMPLED_ELEMENTS = 256


class ChangedInBlock(Error, ValueError):
    pass


@dataclass(slots=True)
class _Claim:
    array: Any
    user: str  # the first parameter and kernel, for a message
    sample: bytes | None
    bounds: tuple[float, float]
    is_written: bool = False


class Claims:
    def __init__(self) -> None:
        self._claims: dict[Hashable, _Claim] = {}
        self._copies: dict[Hashable, np.ndarray] = {}
        self._locks = WriteLocks()
        self.written = 0  # how many of the arrays are

    def take(self, call: Call) -> Call:
        """The call to record."""
        written, arrays = outline_of(call.program).written, list(call.arrays)
        for k in sorted(range(len(arrays)), key=lambda k: k not in written):
            array, is_on_host = arrays[k], k not in call.allocations
            if is_on_host and k not in written and _is_small(array) and not self.clash([array], ()):
                arrays[k] = self._copy_of(array)
                continue
            if is_on_host and k in written and isinstance(array, np.ndarray):
                arrays[k] = array.view()  # which no lock reaches
            if claim := self._claims.get(key := identity(array)):
                _check(claim)
            else:
                user = f"'{call.program.arrays[k].name}' of '{call.program.name}'"
                claim = self._claims[key] = self._new_claim(array, user, is_on_host)
            if k in written and not claim.is_written:
                claim.is_written, self.written = True, self.written + 1
        return replace(call, arrays=arrays)

    def is_copy(self, array: Any) -> bool:
        return any(array is copy for copy in self._copies.values())

    def lock_views(self, values: Iterable[Any]) -> None:
        """The user's own objects, of which a launch may have been given only other views."""
        for value in values:
            if isinstance(value, np.ndarray) and value not in self._locks and self.clash([value], [0]):
                self._locks.add(value)

    def clash(self, arrays: Sequence[Any], written: Collection[int]) -> str | None:
        """The user of an array with which these cannot change places in time, if there is one."""
        for k, array in enumerate(arrays if self._claims else ()):
            low, high = _bounds(array)
            for claim in [
                each
                for each in tuple(self._claims.values())
                if low < each.bounds[1] and each.bounds[0] < high
            ]:
                if (claim.is_written and changes(claim.array, array)) or (
                    k in written and changes(array, claim.array)
                ):
                    return claim.user
        return None

    def check(self) -> None:
        for claim in self._claims.values():
            _check(claim)

    def unlock(self) -> None:
        self._locks.release()

    def clear(self) -> None:
        self._claims, self._copies = {}, {}
        self.unlock()

    def _new_claim(self, array: Any, user: str, is_on_host: bool) -> _Claim:
        if is_on_host and isinstance(array, np.ndarray):
            self._locks.add(array)
        return _Claim(array, user, _sample(array) if is_on_host else None, _bounds(array))

    def _copy_of(self, array: Any) -> np.ndarray:
        """The same copy while the elements are the same, so that the launches have one array between them."""
        copy = np.array(array)
        last = self._copies.get(key := identity(array))
        if last is None or last.tobytes() != copy.tobytes():
            self._copies[key] = copy
        return self._copies[key]


def _bounds(array: Any) -> tuple[float, float]:
    """The addresses outside which it overlaps nothing: a quick test, since a block may have thousands of arrays."""
    return byte_bounds(array) if is_on_heap(array) else (0, math.inf)


def _may_change(array: Any) -> bool:
    """Whether the host can change it unknown to us, and read it cheaply. Our own arrays first run what is recorded."""
    root = store.root if (store := own_store(array)) else array
    if isinstance(root, Sliceable):
        return library_of(root.source) not in ("anysize", "dask", "xarray")
    return isinstance(root, np.ndarray | HostArray)


def _is_small(array: Any) -> bool:
    return math.prod(array.shape) * array.dtype.itemsize <= _SMALL_BYTES and _may_change(array)


def _sample(array: Any) -> bytes | None:
    return sampled_part(array).tobytes() if _may_change(array) else None


def sampled_part(array: Any) -> np.ndarray:
    """Of a NumPy array, a view."""
    if _is_small(array):
        box = [slice(0, n) for n in array.shape]
    elif isinstance(array, np.ndarray):
        side = round(_SAMPLED_ELEMENTS ** (1 / sum(n > 1 for n in array.shape)))
        box = [slice(0, n, -(-n // side)) for n in array.shape]
    else:  # each further place would cost a chunk
        box = [slice(0, min(n, 4)) for n in array.shape]
    return np.asarray(array[tuple(box)] if box else array[...])


def _check(claim: _Claim) -> None:
    if claim.sample is not None and _sample(claim.array) != claim.sample:
        raise ChangedInBlock(
            f"the array for {claim.user} was changed inside `with az.fuse():`, before that launch had run.\n"
            "Call az.synchronize() before changing it, or give each launch an array of its own."
        )
