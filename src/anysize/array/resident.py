"""The store of a resident array: an allocation, which is on a GPU, in the host's memory or in a scratch file.

Its views are NumPy's own, of the allocation's host memory. That may be out of date, and serves for its geometry.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np

from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.passes.copying import copy_program
from anysize.errors import Error
from anysize.job.overlap import changes
from anysize.job.request import Request
from anysize.launch import deferral
from anysize.launch.dispatch import launch
from anysize.runtime.choice import current
from anysize.runtime.devices import Device
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation, allocate
from anysize.runtime.resident.heap import Contents
from anysize.runtime.scratch import copy
from anysize.runtime.storage import part_of
from anysize.runtime.store import Ranges, Store, slices_of

OUTSIDE = (
    "this temporary is used outside its `with az.fuse():` block, where its elements do not exist.\n"
    "Use az.empty for an array that outlives the block, or f[grid].lazy(...) for a Dask array."
)
_WIDEST_ELEMENT = 8


class Unusable(Error, ValueError):
    """An array that has been freed, or a temporary outside its block."""


class Resident(Store):
    """Reads and writes wait for the launches on it, or are launches, so they are for the user's own thread."""

    name = Path("a resident array")
    has_views = True
    _known_offset: int | None = None

    def __init__(self, allocation: Allocation, view: np.ndarray) -> None:
        self.allocation, self._view, self._base = allocation, view, allocation.address
        self.shape, self.dtype, self.writable = view.shape, view.dtype, view.flags.writeable

    @classmethod
    def new(cls, shape: Shape, dtype: np.dtype, contents: Contents) -> Resident:
        device = current()[0]
        allocation = allocate(math.prod(shape) * dtype.itemsize, contents, device)
        allocation.move_to(device)
        allocation.whole = np.ndarray(shape, dtype, allocation.host)
        made = cls(allocation, allocation.whole)
        made._known_offset = 0
        return made

    @classmethod
    def temporary(cls, shape: Shape, dtype: np.dtype) -> Resident:
        """For the open fused block. Its memory is touched only if the launches cannot be fused."""
        if not (scope := deferral.current_scope()):
            raise Unusable(OUTSIDE)
        allocation = allocate(math.prod(shape) * dtype.itemsize, "any", current()[0], may_go_unused=True)
        allocation.whole = np.ndarray(shape, dtype, allocation.host)
        allocation.is_temporary, allocation.written = True, None if scope.is_ours else []
        scope.temporaries.append(allocation)
        return cls(allocation, allocation.whole)

    @property
    def view(self) -> np.ndarray:
        allocation = self.allocation
        if allocation.problem:
            raise Unusable(allocation.problem)
        if allocation.thread != get_ident():
            allocation.note_other_thread()
        if self._base != allocation.address and self._view.size:  # an assignment has given it other memory
            self._view, self._base = self.view_in(allocation), allocation.address
        return self._view

    def view_in(self, allocation: Allocation) -> np.ndarray:
        """The same view of other memory of the same size."""
        view = np.ndarray(
            self.shape, self.dtype, allocation.host, self._offset * all(self.shape), self.strides
        )
        view.flags.writeable = self.writable
        return view

    @property
    def place(self) -> tuple[int, int]:
        """Which memory it is in, and where. It raises if that has been freed."""
        if self.allocation.problem or self.allocation.thread != get_ident():
            self.view  # noqa: B018
        return self.allocation.serial, self._offset

    @property
    def strides(self) -> Shape:
        return self._view.strides

    @property
    def identity(self) -> str:
        """A string, since that remembers its hash."""
        facts = self._offset, self.shape, self.strides, hash(self.dtype), self.writable
        return f"{self.allocation.serial}{facts}"

    def viewed(self, function: Callable[[np.ndarray], np.ndarray]) -> Resident:
        view = function(self.view)
        if view.size and not self.allocation.holds(view):
            raise ValueError("that would be a copy of a resident array, not a view: use .numpy() first")
        return Resident(self.allocation, view)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        self._inside(box).download(out)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        self._inside(box).assign(values)

    def download(self, out: np.ndarray) -> None:
        view, allocation = self._for_the_host(), self.allocation
        if not out.nbytes:
            return
        is_alike = (view.flags.c_contiguous and out.flags.c_contiguous) or (
            view.flags.f_contiguous and out.flags.f_contiguous
        )
        if not is_alike and allocation.pieces and _as_words(view) is not None:
            with deferral.suspended():
                _launch_copy(self, out, allocation.device)
            return
        if is_alike:
            allocation.read(self._offset, out.reshape(-1, order="A").view(np.uint8))
        else:
            with allocation.on_host(False):
                copy(out, view)

    def upload(self, values: np.ndarray) -> None:
        """At once, even in a fused block. It must be contiguous, and of the values' shape."""
        deferral.refuse_overtaking([self.view], [0])
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        self.allocation.write(self._offset, data)

    def assign(self, source: Resident | np.ndarray) -> None:
        """From an array of the same dtype, with broadcasting. By a kernel, unless there are too many axes for one."""
        view, shape = self.view, self.shape
        if not self.writable:
            raise ValueError("assignment destination is read-only")
        if isinstance(source, np.ndarray):
            if deferral.is_fusing():
                source = source.copy()
            elif source.shape == shape and view.flags.c_contiguous:
                return self.upload(source)
        leading = source.shape[: max(len(source.shape) - len(shape), 0)]
        surplus: tuple = (0,) * len(leading) if set(leading) == {1} else ()  # which NumPy drops too

        def spread(each: np.ndarray) -> np.ndarray:
            return np.broadcast_to(part_of(each, surplus), shape)

        source = source.viewed(spread) if isinstance(source, Resident) else spread(source)
        if not view.nbytes:
            return
        if _as_words(view) is not None:
            return _launch_copy(source, self, None)
        values = source.numpy() if isinstance(source, Resident) else source
        self._for_the_host(to_write=True)
        with self.allocation.on_host(True):
            copy(view, values)

    def numpy(self) -> np.ndarray:
        values = np.empty_like(self.view, order="K" if self.view.flags.forc else "C")
        self.download(values)
        return values

    def shared(self) -> np.ndarray | None:
        """Its own memory, for another library. None if it is on a GPU."""
        view, allocation = self._for_the_host(), self.allocation
        if allocation.pieces:
            return None
        pending.settle({allocation.serial})
        allocation.is_shared = True
        allocation.note_written([])
        return view

    def close(self) -> None:
        deferral.refuse_overtaking([self.allocation.host], [0])
        deferral.run_recorded()
        with self.allocation.claimed(True):
            self.allocation.free("this array has been freed, by .free() on it or on another view of it")
        self._view = np.broadcast_to(np.empty((), self.dtype), self.shape)

    @property
    def _offset(self) -> int:
        if self._known_offset is None:
            self._known_offset = int(self._view.ctypes.data - self._base)
        return self._known_offset

    def _inside(self, box: Ranges) -> Resident:
        return self.viewed(lambda view: part_of(view, slices_of(box)))

    def _for_the_host(self, to_write: bool = False) -> np.ndarray:
        view = self.view
        deferral.refuse_overtaking([view], [0] * to_write)
        deferral.run_recorded()
        if (written := self.allocation.written) is not None and view.size:
            if to_write:
                written.append(view)
            elif not any(changes(part, view) for part in written):
                raise Unusable("these elements of a temporary are read before anything has written them")
        return view


def _launch_copy(source: Resident | np.ndarray, target: Resident | np.ndarray, device: Device | None) -> None:
    pair = (source, target)
    arrays: list[Any] = [_as_words(each.view if isinstance(each, Resident) else each) for each in pair]
    allocations = {k: each.allocation for k, each in enumerate(pair) if isinstance(each, Resident)}
    call = Call(
        copy_program(arrays[1].dtype, arrays[1].ndim), arrays[1].shape, arrays, [], allocations=allocations
    )
    launch(Request(call, device or current()[0], True))


def _as_words(view: np.ndarray) -> np.ndarray | None:
    """The same bytes as unsigned integers, so that one program copies many dtypes. None if it has too many axes."""
    size = math.gcd(view.itemsize, _WIDEST_ELEMENT)
    words = view[..., np.newaxis].view(f"u{size}")
    words = words[..., 0] if size == view.itemsize and view.ndim else words
    return words if words.ndim <= MAX_RANK else None
