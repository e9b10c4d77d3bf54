"""`az.Array`: a view of a store, with what its numbers mean."""

from __future__ import annotations

import hashlib
import math
import operator
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from anysize.array.assignment import assign
from anysize.array.copying import SMALL_BYTES, boxes_of, on_host, values_in
from anysize.array.metadata import Description, Metadata
from anysize.array.resident import Resident
from anysize.array.selection import Selection, basic_index, without_ones
from anysize.array.strided import StridedView
from anysize.array.valid import Valid
from anysize.array.view import View
from anysize.compiler.ir.call import Shape
from anysize.launch import deferral
from anysize.plan.windows import packed_strides
from anysize.runtime.devices import Device
from anysize.runtime.host import require_memory
from anysize.runtime.resident.view import ResidentView
from anysize.runtime.storage import store_of
from anysize.runtime.store import Store, Stored, all_of

_DLPACK_CPU = (1, 0)
_UNDESCRIBED = Description(Metadata.blank(0))


class Unfinished(Protocol):
    """A file that is being written, and has yet to get its name."""

    def commit(self) -> Array: ...

    def abandon(self) -> None: ...


class Array(ResidentView, Stored):
    """An array of any size, whose elements are on a device, in a scratch file or in a file of yours.

    `az.asarray`, `az.empty`, `az.zeros` and `az.temporary` make *resident* arrays, which stay on the device between
    launches. `az.open` and `az.create` make arrays in files, which a launch reads and writes a tile at a time. Kernels
    and ops take either wherever they take a NumPy array.

    Indexing by integers, slices, `None` and `...` gives a view and reads nothing, except that a single element is a
    NumPy scalar. Assignment broadcasts as in NumPy. `with array:` closes the array when the block ends.

    Examples
    --------
    ```python
    a = az.zeros((3, 4), np.float32)
    a[1:, ::2] = 7
    print(a.T[0].numpy())  # [0. 7. 7.]
    ```
    """

    __slots__ = (
        "__weakref__",
        "_allocation",
        "_description",
        "_identity",
        "_is_resident",
        "_is_temporary",
        "_picked",
        "_shown",
        "_store",
        "_unfinished",
        "_view",
    )

    def __init__(
        self,
        store: Store,
        selection: Selection | None = None,
        description: Description = _UNDESCRIBED,
        shown: Selection | None = None,
    ) -> None:
        # A store that has views is itself the view. Of any other, `selection` is what this array picks.
        self._store, self._identity, self._is_temporary = store, None, False
        self._allocation = store.allocation if isinstance(store, Resident) else None
        self._is_resident = self._allocation is not None
        self._picked = None if store.has_views else selection or Selection.whole(store.shape)
        if description is _UNDESCRIBED and self._picked:
            description = Description(Metadata.blank(self.ndim))
        # What is described may itself be a view of the store. `shown` is this array as a view of that.
        self._description = description
        self._shown = None if description is _UNDESCRIBED else shown or Selection.whole(self.shape)
        self._unfinished: Unfinished | None = None
        self._view: View | None = None

    @staticmethod
    def _temporary(shape: Shape, dtype: np.dtype) -> Array:
        """It has no memory until a fused block uses it."""
        array = Array(Store(Resident.name, shape, dtype, writable=True))
        array._is_resident = array._is_temporary = True
        array._description, array._shown = _UNDESCRIBED, None
        return array

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return (self._picked or self._store).shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the elements, in the machine's own byte order."""
        return self._store.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all elements, before any compression."""
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The bytes between neighbours along each axis. A file is taken to lie in memory in C order."""
        return self._store.strides or packed_strides(self.shape, tuple(range(self.ndim)), self.itemsize)

    @property
    def chunks(self) -> Shape | None:
        """The shape of the blocks that its file is encoded in, or None if it has none."""
        return self._store.chunks and self._part().chunks

    @property
    def writable(self) -> bool:
        """Whether it can be assigned to, and be the output of a launch. What `az.open` gives cannot."""
        return self._store.writable

    @property
    def device(self) -> Device | None:
        """The device that used a resident array last. It is None for a file."""
        return self._allocation.device if self._allocation else None

    @property
    def axes(self) -> tuple[str | None, ...] | None:
        """The name of each axis, such as `("y", "x")`, or None if no axis has one."""
        names = tuple(axis.name for axis in self._metadata.axes)
        return names if any(names) else None

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """The distance between neighbours along each axis, in `units`. It is None for an axis that has none."""
        return tuple(axis.spacing for axis in self._metadata.axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of each axis, such as "m", "µm" or "s". It is None for an axis that has none."""
        return tuple(axis.unit for axis in self._metadata.axes)

    @property
    def nodata(self) -> float | None:
        """The value that stands for a missing element, or None if the array declares none."""
        return self._description.metadata.nodata

    @property
    def valid(self) -> Array:
        """An array of bools that is False where an element is missing, by its value or by the file's mask.

        That of a file is read as it is needed. That of a resident array is a copy, made now.
        """
        mask = self._mask_band
        store = Valid(self._part(), self.nodata, None if mask is None else mask._part())
        valid = Array(store)._described(self._metadata.for_other_values())
        return valid.copy() if self._is_resident else valid

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order."""
        return self.transpose()

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return self._viewed(np.real) if self.dtype.kind == "c" else self[...]

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts of a complex array."""
        if self.dtype.kind != "c":
            raise ValueError(f"an array of {self.dtype} has no imaginary parts to view")
        return self._viewed(np.imag)

    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in another order.

        Parameters
        ----------
        *axes : int, or one tuple of int
            For each axis of the view, the axis of this array that it is. By default their order is reversed.

        Examples
        --------
        ```python
        print(az.empty((2, 3, 4)).transpose(2, 0, 1).shape)  # (4, 2, 3)
        ```
        """
        return self._changed(lambda view: view.transpose(*axes))

    def reshape(self, *shape: Any) -> Array:
        """The same elements, in C order, in another shape.

        It is a view, except that a resident array is copied where NumPy would copy. The axes keep their names and
        spacing if only axes of length 1 come or go.

        Parameters
        ----------
        *shape : int, or one tuple of int
            The new shape. One length may be -1, and is then worked out.

        Examples
        --------
        ```python
        print(az.empty((2, 3, 4)).reshape(6, -1).shape)  # (6, 4)
        ```
        """
        if self._shown and without_ones(new := self._new_shape(shape)) == without_ones(self.shape):
            return self._changed(lambda view: view.reshape(new))
        array, mask = self._reshaped(shape), self._mask_band
        if not self._declares_missing:
            return array
        new = array.shape
        metadata = replace(Metadata.blank(len(new)), nodata=self.nodata)
        return array._described(metadata, None if mask is None else mask.reshape(new)._part())

    def squeeze(self, axis: int | Shape | None = None) -> Array:
        """A view without the axes of length 1.

        Parameters
        ----------
        axis : int or tuple of int, optional
            Only these axes go. By default all of length 1 do.
        """
        np.broadcast_to(False, self.shape).squeeze(axis)  # for NumPy's errors
        gone = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        index = [0 if k in gone and n == 1 else slice(None) for k, n in enumerate(self.shape)]
        return self._changed(lambda view: view[(*index, ...)])

    def view(self, dtype: DTypeLike) -> Array:
        """A view of the same bytes as another type.

        Parameters
        ----------
        dtype : dtype
            If its size differs, the length of the last axis changes to match, as in NumPy.

        Examples
        --------
        ```python
        print(az.zeros(4, np.float32).view(np.uint8).shape)  # (16,)
        ```
        """
        return self._viewed(lambda view: view.view(dtype))

    def copy(self) -> Array:
        """A resident array with the same elements, axes and missing elements."""
        return self._copied_as(self.dtype)

    def numpy(self) -> np.ndarray:
        """Wait for the launches that write it, and give its elements as a new NumPy array, as `np.asarray` does.

        Raises
        ------
        az.TooLargeError
            If the host's memory has no room for them.
        """
        if not (self._allocation and self._allocation.scratch is None) and self.nbytes > SMALL_BYTES:
            require_memory(self.nbytes, f"an array of {self.shape} from {self._store.name}")
        if self._is_resident:
            return self._resident().numpy()
        deferral.run_recorded()
        return values_in(store_of(self), all_of(self.shape))

    def close(self) -> None:
        """Give up what it holds, for all its views, rather than when the last of them is collected.

        A resident array's memory is freed, and a file is closed. The array that `az.create` gave is finished and
        gets its name, and can then be read like one from `az.open`.
        """
        deferral.run_recorded()
        if unfinished := self._unfinished:
            self._unfinished = None
            done = unfinished.commit()
            Array.__init__(self, done._store, done._picked, done._description, done._shown)
        else:
            self._close()

    def free(self) -> None:
        """The same as `close`. Using a resident array or any view of it after this raises `az.Error`."""
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and (unfinished := self._unfinished):
            self._unfinished = None
            unfinished.abandon()
        elif self._unfinished or not self._description.is_finished:
            self.close()

    def __getitem__(self, index: Any) -> Any:
        whole = basic_index(index)
        part = self._changed(lambda view: view[whole])
        return part if part.shape or whole is index or index is ... else part.numpy()[()]

    def __setitem__(self, index: Any, values: Any) -> None:
        whole = basic_index(index)
        assign(self._changed(lambda view: view[whole]), values)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous")
        return bool(self.numpy())

    def __eq__(self, other: object) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compared(operator.ne, other)

    __hash__ = object.__hash__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"{self._store.name} cannot be made a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """A resident array on a CPU shares its memory, and later launches on it wait. Any other gives a copy."""
        shared = self._resident().shared() if self._is_resident and not copy else None
        if shared is None and copy is False:
            raise BufferError("the array is on a GPU or in a file, so it cannot be shared without a copy")
        return (self.numpy() if shared is None else shared).__dlpack__(**options)

    def __repr__(self) -> str:
        if self._is_temporary:
            return f"<temporary of {self.shape} {self.dtype}>"
        if not self._allocation:
            return f"<{self._store.name}: shape {self.shape}, {self.dtype}, chunks {self.chunks}>"
        place = self._allocation.problem or f"on {self.device.name if self.device else 'no device yet'}"
        return f"<resident array of {self.shape} {self.dtype}: {place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A file is opened again, and a resident array takes its elements along."""
        if self._is_temporary:
            return Array._temporary, (self.shape, self.dtype)
        if self._is_resident:
            return uploaded, (self.numpy(), self._shown and self._description, self._shown)
        return Array, (self._store, self._picked, self._description, self._shown)

    def __dask_tokenize__(self) -> str:
        if self._is_resident:
            return f"{self.shape}{self.dtype}{hashlib.sha256(self.numpy().tobytes()).hexdigest()}"
        # Only a file has an identity that outlasts the object.
        return repr(self._part().identity) if self._store.root.origin else uuid.uuid4().hex

    # Views.

    def _changed(self, change: Callable[[Any], Any]) -> Array:
        """The view that basic indexing gives. `change` takes a NumPy array or a `Selection` alike."""
        shown = self._shown and change(self._shown)
        if self._is_resident or not self._picked:
            return Array(self._part().viewed(change), None, self._description, shown)
        return Array(self._store, change(self._picked), self._description, shown)

    def _viewed(self, function: Callable[[np.ndarray], np.ndarray]) -> Array:
        """What any function of NumPy's that gives a view, such as `broadcast_to`, gives of it. Metadata is dropped."""
        store = self._part()
        return Array((store if store.has_views else StridedView.of(store)).viewed(function))

    def _new_shape(self, shape: tuple[Any, ...]) -> Shape:
        """With NumPy's errors."""
        return tuple(np.broadcast_to(False, self.shape).reshape(*shape).shape)

    def _reshaped(self, shape: tuple[Any, ...]) -> Array:
        with suppress(ValueError):
            return self._viewed(lambda view: view.reshape(*shape, copy=False))
        new = self._new_shape(shape)
        return (self.copy() if self._is_resident else Array(StridedView.of(self._part())))._reshaped(new)

    def _part(self) -> Store:
        if self._is_resident:
            return self._resident()
        if not self._picked:
            return self._store
        self._view = self._view or View(self._store, self._picked)  # each launch asks several times
        return self._view

    # For launches on a resident array.

    def _resident(self) -> Resident:
        if not isinstance(self._store, Resident):  # a temporary belongs to the block that uses it first
            self._store = store = Resident.temporary(self.shape, self.dtype)
            self._allocation, self._picked = store.allocation, None
        return self._store

    def _usable(self) -> np.ndarray:
        return self._resident().view

    def _identify(self) -> str:
        self._identity = identity = self._resident().identity
        return identity

    # Metadata.

    def _described(self, metadata: Metadata, mask: Store | None = None, **more: Any) -> Array:
        """The same elements, with this meaning. `more` are further fields of a `Description`."""
        return Array(self._store, self._picked, Description(metadata, mask, **more))

    @property
    def _metadata(self) -> Metadata:
        return self._description.metadata.viewed(self._shown) if self._shown else Metadata.blank(self.ndim)

    @property
    def _mask_band(self) -> Array | None:
        """The file's mask band, if it has one: True where an element is valid."""
        mask = self._description.mask
        return None if mask is None else Array(mask, self._shown)

    @property
    def _declares_missing(self) -> bool:
        return self.nodata is not None or self._description.mask is not None

    def _declare_missing(self, nodata: float | None, by_mask: bool = False) -> bool:
        """Give a file that is being written a way to mark missing elements. Returns whether it then has one."""
        description = self._description
        if self._declares_missing:
            return True
        if description.new_mask and (by_mask or not description.takes_nodata):
            description.mask = description.new_mask()
        elif description.takes_nodata and nodata is not None:
            description.metadata = replace(description.metadata, nodata=self.dtype.type(nodata).item())
        return self._declares_missing

    # Copies.

    def _copied_as(self, dtype: np.dtype) -> Array:
        """A resident copy of the stored values. In another dtype, no value is sure to stand for the missing ones."""
        copy = Resident.new(self.shape, dtype, "any")
        if self._is_resident and dtype == self.dtype:
            copy.assign(self._resident())
        else:
            deferral.run_recorded()
            source = store_of(self)
            with deferral.suspended():
                for box in boxes_of(source, copy.view.nbytes):
                    copy.write(box, values_in(source, box).astype(dtype, copy=False))
        if not self._shown:
            return Array(copy)
        if dtype == self.dtype:
            return Array(copy)._described(self._metadata, _mask_on_host(self._mask_band))
        mask = self.valid if self._declares_missing else None
        return Array(copy)._described(self._metadata.for_other_values(), _mask_on_host(mask))

    def _snapshot(self) -> Array:
        """A copy off the device, to read while this is written."""
        return Array(on_host(store_of(self)))._described(self._metadata, _mask_on_host(self._mask_band))

    def _compared(self, compare: Callable[[Any, Any], Any], other: object) -> Any:
        """Element by element, or not at all: Python's own answer, False, would pass for a mask."""
        if not self._is_resident:
            return compare(self.numpy(), other)
        if other is None or isinstance(other, str):
            return NotImplemented
        raise TypeError(
            "a resident array has no comparisons of its own: compare its .numpy(), or write a kernel"
        )

    def _close(self) -> None:
        self._store.close()
        if self._description.mask:
            self._description.mask.close()


def uploaded(
    values: np.ndarray, description: Description | None = None, shown: Selection | None = None
) -> Array:
    """A resident copy of a NumPy array whose dtype a device can hold."""
    store = Resident.new(values.shape, values.dtype, "any")
    store.upload(values)
    return Array(store, None, description or _UNDESCRIBED, shown)


def is_temporary(value: object) -> bool:
    """Whether `az.temporary` gave this very object."""
    return isinstance(value, Array) and value._is_temporary


def _mask_on_host(mask: Array | None) -> Store | None:
    return None if mask is None else on_host(store_of(mask))
