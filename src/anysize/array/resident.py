"""The arrays of `az.asarray`, `az.empty` and `az.zeros`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.passes.copying import copy_program
from anysize.errors import Error
from anysize.job.overlap import changes
from anysize.launch import deferral
from anysize.launch.dispatch import launch
from anysize.runtime.choice import current
from anysize.runtime.devices import Device
from anysize.runtime.foreign import as_sliced, unmasked
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation, allocate
from anysize.runtime.resident.heap import Contents
from anysize.runtime.resident.view import ResidentView
from anysize.runtime.scratch import copy
from anysize.runtime.storage import part_of

_WIDEST_ELEMENT = 8
_DLPACK_CPU = (1, 0)


class Unusable(Error, ValueError):
    """An array that has been freed, or a temporary outside its block."""


class ResidentArray(ResidentView):
    """An array that stays on the device. Slices and the like are views of it, as in NumPy."""

    __slots__ = ("__weakref__", "_allocation", "_identity", "_view")

    def __init__(self, allocation: Allocation, view: np.ndarray) -> None:
        """`view` lies in the allocation's host memory, which may be out of date: it serves for its geometry."""
        self._allocation, self._view = allocation, view
        self._identity: str | None = None

    @classmethod
    def _allocated(cls, shape: Shape, dtype: np.dtype, contents: Contents) -> ResidentArray:
        device = current()[0]
        allocation = allocate(math.prod(shape) * dtype.itemsize, contents, device)
        with pending.LOCK:
            allocation.move_to(device)
        allocation.whole = np.ndarray(shape, dtype, allocation.host)
        return cls(allocation, allocation.whole)

    shape = property(lambda self: self._view.shape)
    dtype = property(lambda self: self._view.dtype)
    strides = property(lambda self: self._view.strides)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(lambda self: self.transpose())
    real = property(lambda self: self._viewed(np.real))
    imag = property(lambda self: self._viewed(np.imag))

    @property
    def device(self) -> Device | None:
        """The one that used it last."""
        return self._allocation.device

    def __repr__(self) -> str:
        place = self._allocation.problem or f"on {self.device.name if self.device else 'no device yet'}"
        return f"<resident array of {self.shape} {self.dtype}: {place}>"

    def __len__(self) -> int:
        return len(self._view)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous")
        return bool(self.numpy())

    def __eq__(self, other: object) -> bool:
        """Python's own answer, False, would pass for a mask."""
        if other is None or isinstance(other, str):
            return NotImplemented
        raise TypeError(
            "a resident array has no comparisons of its own: compare its .numpy(), or write a kernel"
        )

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return resident_copy, (self.numpy(),)

    def __getitem__(self, index: Any) -> Any:
        part = self._part(index)
        is_element = not part.ndim and not any(each is ... for each in _listed(index))
        return part.numpy()[()] if is_element else part

    def __setitem__(self, index: Any, value: Any) -> None:
        target = self._part(index)
        if not target._view.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if isinstance(value, ResidentArray) and value.dtype == self.dtype:
            target._copy_from(value)
            return
        deferral.run_writers_of([value])
        values = np.asarray(as_sliced(unmasked(value, "the value")), self.dtype)
        if values.shape == target.shape and target._view.flags.c_contiguous and not deferral.is_fusing():
            target._upload(values)
        else:
            target._copy_from(values.copy() if deferral.is_fusing() else values)

    def transpose(self, *axes: Any) -> ResidentArray:
        return self._viewed(lambda view: view.transpose(*axes))

    def reshape(self, *shape: Any) -> ResidentArray:
        """A view where NumPy's would be one, and otherwise a copy."""
        new = np.broadcast_to(False, self.shape).reshape(*shape).shape
        try:
            return self._viewed(lambda view: view.reshape(new, copy=False))
        except Unusable:
            raise
        except ValueError:
            return self.copy().reshape(new)

    def view(self, dtype: DTypeLike) -> ResidentArray:
        return self._viewed(lambda view: view.view(dtype))

    def copy(self) -> ResidentArray:
        copy = ResidentArray._allocated(self.shape, self.dtype, "any")
        copy._copy_from(self)
        return copy

    def numpy(self) -> np.ndarray:
        """Wait for the launches on it, and give a copy in the host's memory."""
        view, allocation = self._for_the_host()
        result = np.empty_like(view, order="K" if view.flags.forc else "C")
        if not result.nbytes:
            return result
        if not view.flags.forc and allocation.pieces and _as_words(view) is not None:
            with deferral.suspended():
                self._move(self, result, allocation.device)
            return result
        with pending.LOCK:
            pending.settle({allocation.serial})
            if view.flags.forc:
                allocation.read(self._offset, result.reshape(-1, order="A").view(np.uint8))
            else:
                allocation.to_host(False)
                copy(result, view)
        return result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a resident array becomes a NumPy array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """From a CPU this shares the memory, and later launches on the array wait. From a GPU it is a copy."""
        view, allocation = self._for_the_host()
        if allocation.pieces and copy is False:
            raise BufferError("the array is on a GPU, so it cannot be shared without a copy")
        if copy or allocation.pieces:
            return self.numpy().__dlpack__(**options)
        pending.settle({allocation.serial})
        allocation.is_shared, allocation.contents = True, "data"
        return view.__dlpack__(**options)

    def free(self) -> None:
        """Give up its memory now, rather than when the last view of it goes. No view can be used after this."""
        deferral.refuse_overtaking([self._allocation.host], [0])
        deferral.run_recorded()
        with pending.LOCK:
            self._allocation.free("this array has been freed, by .free() on it or on another view of it")
        self._view = np.broadcast_to(np.empty((), self.dtype), self.shape)

    def _usable(self) -> np.ndarray:
        if self._allocation.problem:
            raise Unusable(self._allocation.problem)
        return self._view

    def _for_the_host(self, to_write: bool = False) -> tuple[np.ndarray, Allocation]:
        view, allocation = self._usable(), self._allocation
        deferral.refuse_overtaking([view], [0] * to_write)
        deferral.run_recorded()
        if allocation.written is not None and view.size:
            if to_write:
                allocation.written.append(view)
            elif not any(changes(part, view) for part in allocation.written):
                raise Unusable("these elements of a temporary are read before anything has written them")
        return view, allocation

    def _viewed(self, function: Callable[[np.ndarray], np.ndarray]) -> ResidentArray:
        """What a function of NumPy's that gives a view, such as `moveaxis`, gives of this array."""
        own = self._usable()
        view = function(own)
        if view.size and not self._allocation.holds(view):
            raise ValueError(f"that would be a copy of {self!r}, not a view: use .numpy() first")
        return ResidentArray(self._allocation, view)

    def _part(self, index: Any) -> ResidentArray:
        parts = _listed(index)
        for part in parts:
            is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
            if not (is_integer or isinstance(part, slice) or part is None or part is ...):
                raise IndexError(
                    "a resident array takes integers, slices, None and ... as indices, "
                    f"not {type(part).__name__}: index .numpy() instead, or write a kernel"
                )
        whole = parts if any(part is ... for part in parts) else (*parts, ...)
        return self._viewed(lambda view: view[whole])

    @property
    def _offset(self) -> int:
        return int(self._view.ctypes.data - self._allocation.address)

    def _identify(self) -> str:
        """Equal only for the same view of the same array. A string, since that remembers its hash."""
        view = self._view
        facts = (
            self._allocation.serial,
            self._offset,
            view.shape,
            view.strides,
            hash(view.dtype),
            view.flags.writeable,
        )
        self._identity = str(facts)
        return self._identity

    def _upload(self, values: np.ndarray) -> None:
        deferral.refuse_overtaking([self._view], [0])
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        with pending.LOCK:
            pending.drain()
            self._allocation.write(self._offset, data)

    def _copy_from(self, source: ResidentArray | np.ndarray) -> None:
        """By a kernel, unless the arrays have more axes than one can take."""
        shape = self.shape
        leading = source.shape[: max(source.ndim - len(shape), 0)]
        surplus: tuple = (0,) * len(leading) if set(leading) == {1} else ()  # which NumPy drops too

        def spread(view: np.ndarray) -> np.ndarray:
            return np.broadcast_to(part_of(view, surplus), shape)

        source = source._viewed(spread) if isinstance(source, ResidentArray) else spread(source)
        if not self.nbytes:
            return
        if _as_words(self._view) is not None:
            self._move(source, self, None)
            return
        values, (view, allocation) = np.asarray(source), self._for_the_host(to_write=True)
        with pending.LOCK:
            pending.settle({allocation.serial})
            allocation.to_host(True)
            copy(view, values)

    @staticmethod
    def _move(
        source: ResidentArray | np.ndarray, target: ResidentArray | np.ndarray, device: Device | None
    ) -> None:
        pair = (source, target)
        arrays: list[Any] = [
            _as_words(each._usable() if isinstance(each, ResidentArray) else each) for each in pair
        ]
        homes = {k: each._allocation for k, each in enumerate(pair) if isinstance(each, ResidentArray)}
        call = Call(copy_program(arrays[1].dtype, arrays[1].ndim), arrays[1].shape, arrays, [], homes=homes)
        launch(call, device or current()[0], True, None, time.perf_counter())


def resident_copy(values: Any, dtype: DTypeLike | None = None) -> ResidentArray:
    if isinstance(values, ResidentArray) and (dtype is None or values.dtype == dtype):
        return values.copy()
    values = np.asarray(values, dtype)
    array = ResidentArray._allocated(values.shape, checked_dtype(values.dtype), "any")
    array._upload(np.asarray(values, array.dtype))
    return array


def checked_dtype(dtype: DTypeLike) -> np.dtype:
    checked = np.dtype(dtype)
    if checked.kind not in "biufcV" or checked.hasobject or not checked.itemsize or checked.shape:
        raise TypeError(
            f"a device cannot hold an array of {checked}: use a number's dtype, or a record of them"
        )
    return checked.newbyteorder("=")


def _listed(index: Any) -> tuple:
    return index if isinstance(index, tuple) else (index,)


def _as_words(view: np.ndarray) -> np.ndarray | None:
    """The same bytes as unsigned integers, so that one program copies many dtypes. None if it has too many axes."""
    size = math.gcd(view.itemsize, _WIDEST_ELEMENT)
    words = view[..., np.newaxis].view(f"u{size}")
    words = words[..., 0] if size == view.itemsize and view.ndim else words
    return words if words.ndim <= MAX_RANK else None
