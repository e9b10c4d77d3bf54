"""`az.Array`: a view of a store, with what its numbers mean."""

from __future__ import annotations

import hashlib
import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from anysize.array import readers
from anysize.array.assignment import assign
from anysize.array.conversions import Conversions, Flat
from anysize.array.copying import BOX_BYTES, boxes_of, host_copy, values_in
from anysize.array.metadata import Description, Metadata
from anysize.array.operators import Operators, above
from anysize.array.resident import Resident
from anysize.array.selection import Selection, basic_index, without_ones
from anysize.array.strided import StridedView
from anysize.array.valid import Valid
from anysize.array.view import View
from anysize.compiler.ir.call import Shape
from anysize.launch import deferral
from anysize.plan.windows import packed_strides
from anysize.runtime.choice import current, using
from anysize.runtime.devices import Device
from anysize.runtime.host import require_memory
from anysize.runtime.resident.view import ResidentView
from anysize.runtime.storage import HostArray, store_of
from anysize.runtime.store import Store, Stored, all_of

_DLPACK_CPU = (1, 0)
_UNDESCRIBED = Description(Metadata.blank(0))


class Unfinished(Protocol):
    """A file that is being written, and has yet to get its name."""

    def commit(self) -> Array: ...

    def abandon(self) -> None: ...


class Array(Operators, Conversions, ResidentView, Stored):
    """An array of any size, whose elements are on a device, in a scratch file or in a file of yours.

    `az.asarray`, `az.empty`, `az.zeros` and `az.temporary` make *resident* arrays, which stay on the device between
    launches. `az.open` and `az.create` make arrays in files, which a launch reads and writes a tile at a time. Kernels
    and ops take either wherever they take a NumPy array.

    It has NumPy's operators, methods and indexing, and NumPy's functions take it. Their results are *expressions*,
    which are computed in one kernel when their values are needed.

    Indexing by integers, slices, `None` and `...` gives a view and reads nothing, except that a single element is a
    NumPy scalar. `with array:` closes the array when the block ends.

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
        "_is_pending",
        "_is_resident",
        "_is_scalar",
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
        self._store, self._identity, self._is_temporary, self._is_scalar = store, None, False, False
        self._allocation = store.allocation if type(store) is Resident else None
        self._is_pending = store.is_pending
        if self._is_pending:
            readers.note_pending(self)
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
        """The device that used a resident array last. For an expression it is the one that would compute it now.

        It is None for a file.
        """
        if self._is_pending and not self._settle():
            return current()[0]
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
        """An array of bools that is False where an element is missing, by its value or by the file's mask."""
        mask = self._mask_band
        if self._is_resident or self._is_pending:
            valid: Any = above("expression.elementwise").valid_of(self)
            valid = np.full_like(self, True, bool) if valid is None else valid.astype(bool)
            return valid._described(self._metadata.for_other_values())  # type: ignore[no-any-return]
        store = Valid(self._part(), self.nodata, None if mask is None else mask._part())
        return Array(store)._described(self._metadata.for_other_values())

    @property
    def _mask(self) -> Any:
        """By this name, `np.ma.asarray` and the rest of `np.ma` find the missing elements."""
        return ~self.valid.numpy() if self._declares_missing else np.ma.nomask

    def filled(self, value: Any) -> Array:
        """An expression in which no element is missing.

        Parameters
        ----------
        value : number
            What takes the place of each missing element.
        """
        elementwise = above("expression.elementwise")
        values = elementwise.where(
            elementwise.bare(self.valid), elementwise.bare(self), self.dtype.type(value)
        )
        return values._described(self._metadata.with_nodata(None))  # type: ignore[no-any-return]

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order."""
        return self.transpose()

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return self._viewed(np.real) if self.dtype.kind == "c" else self[...]

    @real.setter
    def real(self, values: Any) -> None:
        self.real[...] = values

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts. Those of a real array are zeros."""
        return self._viewed(np.imag) if self.dtype.kind == "c" else np.zeros_like(self)  # type: ignore[return-value]

    @imag.setter
    def imag(self, values: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = values

    @property
    def flat(self) -> Flat:
        """The elements in C order, to index, assign to or iterate over."""
        return Flat(self)

    @property
    def mT(self) -> Array:
        """A view with the last two axes exchanged."""
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return self.transpose(*range(self.ndim - 2), -1, -2)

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

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements in another shape.

        It is a view, except that a resident array is copied where NumPy would copy. The axes keep their names and
        spacing if only axes of length 1 come or go.

        Parameters
        ----------
        *shape : int, or one tuple of int
            The new shape. One length may be -1, and is then worked out.
        order : str
            In which order the elements are taken and placed: "C", "F" or "A", as in NumPy.
        copy : bool, optional
            If true, the result is never a view. If false, it raises ValueError rather than copy.

        Examples
        --------
        ```python
        print(az.empty((2, 3, 4)).reshape(6, -1).shape)  # (6, 4)
        ```
        """
        if order != "C" and self._is_in_fortran_order(order):
            return self.T.reshape(self._new_shape(shape)[::-1], copy=copy).T
        if copy:
            return self.astype(self.dtype).reshape(*shape)
        if copy is not None and self._part().has_views:
            self._viewed(lambda view: view.reshape(*shape, copy=False))  # for NumPy's error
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

    def view(self, dtype: DTypeLike | None = None) -> Array:
        """A view of the same bytes as another type.

        Parameters
        ----------
        dtype : dtype, optional
            If its size differs, the length of the last axis changes to match, as in NumPy.

        Examples
        --------
        ```python
        print(az.zeros(4, np.float32).view(np.uint8).shape)  # (16,)
        ```
        """
        return (
            self[...] if dtype is None or self.dtype == dtype else self._viewed(lambda view: view.view(dtype))
        )

    def copy(self, order: str = "C") -> Array:
        """A resident array with the same elements, axes and missing elements.

        Parameters
        ----------
        order : str
            Its layout, as in NumPy. That is Fortran's for "F", and for "A" and "K" if this array's is.
        """
        is_reversed = order != "C" and self._is_in_fortran_order(order)
        return self.T._copied_as(self.dtype).T if is_reversed else self._copied_as(self.dtype)

    def flatten(self, order: str = "C") -> Array:
        """A copy with one axis.

        Parameters
        ----------
        order : str
            In which order the elements are taken, as in `numpy.ravel`.
        """
        return self.astype(self.dtype).ravel(order)  # type: ignore[no-any-return]

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Array:
        """An expression of the elements in another type.

        Parameters
        ----------
        dtype : dtype
            The type to convert to.
        order : str
            Its layout, as in NumPy.
        casting : str
            Which conversions are allowed, as in `numpy.can_cast`.
        copy : bool
            If false, an array that has the type already is given back itself.
        """
        np.empty(0, self.dtype).astype(
            dtype if casting != "unsafe" else self.dtype, casting=casting
        )  # for NumPy's errors
        is_same = not copy and self.dtype == dtype
        result: Array = self if is_same else above("expression.elementwise").copied(self, dtype)
        if order == "K" or self.ndim < 2:
            return result
        laid_out = result.T if self._is_in_fortran_order(order) else result
        is_packed = laid_out.strides == packed_strides(
            laid_out.shape, tuple(range(self.ndim)), result.itemsize
        )
        return result if is_packed else result.copy(order)

    def fill(self, value: Any) -> None:
        """Set every element.

        Parameters
        ----------
        value : number
            It is cast to the array's type.
        """
        self[...] = value

    def sort(self, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
        """Sort the array in place.

        Parameters
        ----------
        axis : int
            The axis to sort along.
        kind, stable : optional
            They are ignored, since every sort is stable.
        """
        self[...] = np.sort(self, axis)

    def partition(self, kth: Any, axis: int = -1) -> None:
        """Sort the array in place, which partitions it everywhere.

        Parameters
        ----------
        kth : int or sequence of int
            It is ignored.
        axis : int
            The axis to sort along.
        """
        self.sort(axis)

    def item(self, *index: int) -> Any:
        """One element, as a Python number.

        Parameters
        ----------
        *index : int
            One for each axis, or its place in C order. An array of one element needs none.
        """
        if index:
            return (self.flat[index[0]] if len(index) == 1 else self[index]).item()
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return self.numpy().item()

    def tobytes(self) -> bytes:
        """The bytes of the elements, in C order."""
        return self.numpy().tobytes()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.numpy().tolist()

    def to_device(self, device: Device | None, /, *, stream: Any = None) -> Array:
        """A copy on that device, or the array itself if it is there. It moves on to any other device that uses it.

        Parameters
        ----------
        device : Device
            One of `az.devices()`.
        stream : None
            There are none.
        """
        if device is None or device == self.device:
            return self
        with using(device):
            return self.copy()

    def numpy(self) -> np.ndarray:
        """Wait for the launches that write it, and give its elements as a new NumPy array, as `np.asarray` does.

        Raises
        ------
        az.TooLargeError
            If the host's memory has no room for them.
        """
        if not (self._allocation and self._allocation.scratch is None) and self.nbytes > BOX_BYTES:
            require_memory(self.nbytes, f"an array of {self.shape} from {self._store.name}")
        if self._is_resident or (self._is_pending and (self._settle() or self._is_kept_once_read())):
            return self._resident().numpy()
        deferral.run_recorded()
        return values_in(store_of(self), all_of(self.shape))

    def close(self) -> None:
        """Give up what it holds, for all its views, rather than when the last of them is collected.

        A resident array's memory is freed, and a file is closed. The array that `az.create` gave is finished and
        gets its name, and can then be read like one from `az.open`.
        """
        deferral.run_recorded()
        readers.before_closing(self._resident() if self._is_pending else self._store)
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
            readers.before_closing(self._store)
            self._unfinished = None
            unfinished.abandon()
        elif self._unfinished or not self._description.is_finished:
            self.close()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str) and self.dtype.names:
            return self._viewed(lambda view: view[index])
        if (whole := basic_index(index)) is None:
            return above("xp.indexing").gathered(self, index)
        part = self._changed(lambda view: view[whole])
        has_dots = index is ... or (type(index) is tuple and len(index) == len(whole))
        return part if part.shape or has_dots else part.numpy()[()]

    def __setitem__(self, index: Any, values: Any) -> None:
        if isinstance(index, str) and self.dtype.names:
            return assign(self[index], values)
        if (whole := basic_index(index)) is None:
            return above("xp.indexing").scatter(self, index, values)  # type: ignore[no-any-return]
        assign(self._changed(lambda view: view[whole]), values)

    def __hash__(self) -> int:
        return hash(self._scalar()) if self._is_scalar else object.__hash__(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"{self._store.name} cannot be made a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """A resident array on a CPU shares its memory, and later launches on it wait. Any other gives a copy."""
        shared = None
        if not copy and (self._is_resident or self._is_pending):
            self._before_writing()
            shared = self._resident().shared()
        elif not copy and type(self._store) is HostArray:
            self._before_writing()
            shared = self._store.array
        if shared is None and copy is False:
            raise BufferError("the array is on a GPU or in a file, so it cannot be shared without a copy")
        return (self.numpy() if shared is None else shared).__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device
        )

    def __repr__(self) -> str:
        return above("array.showing").text_of(self)  # type: ignore[no-any-return]

    def __str__(self) -> str:
        """One with no axes, such as a sum, is its number."""
        return repr(self) if self.shape or self._is_temporary else str(self._scalar())

    def _repr_html_(self) -> str:
        return above("array.showing").html_of(self)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        """A file is opened again, and a resident array takes its elements along."""
        if self._is_temporary:
            return Array._temporary, (self.shape, self.dtype)
        if self._is_resident or self._is_pending:
            return uploaded, (self.numpy(), self._shown and self._description, self._shown)
        return Array, (self._store, self._picked, self._description, self._shown)

    def __dask_tokenize__(self) -> str:
        if self._is_resident:
            return f"{self.shape}{self.dtype}{hashlib.sha256(self.numpy().tobytes()).hexdigest()}"
        # Only a file has an identity that outlasts the object.
        return repr(self._part().identity) if self._store.root.origin else uuid.uuid4().hex

    def _as_result(self) -> Array:
        """Where NumPy would give a scalar, `x += 1` must make a new `x`, and leave its other names alone."""
        self._is_scalar = not self.shape
        return self

    # Views.

    def _is_in_fortran_order(self, order: str) -> bool:
        """Whether NumPy's `order=` means that one for this array."""
        if order.upper() not in ("C", "F", "A", "K"):
            raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
        flags = as_strided(np.empty(1, self.dtype), self.shape, self.strides).flags
        return order in "Ff" or (order not in "Cc" and flags.fnc)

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
        is_streamed = not (self._is_resident or self._is_pending or type(self._store) is HostArray)
        return (Array(StridedView.of(self._part())) if is_streamed else self.copy())._reshaped(new)

    def _part(self) -> Store:
        if self._is_resident or (self._is_pending and self._settle()):
            return self._resident()
        if not self._picked:
            return self._store
        self._view = self._view or View(self._store, self._picked)  # each launch asks several times
        return self._view

    # For launches on a resident array.

    def _resident(self) -> Resident:
        """An expression is computed, and a temporary comes to belong to the open block."""
        store: Any = self._store
        if type(store) is not Resident:
            self._adopt(
                store := store.computed() if store.is_pending else Resident.temporary(self.shape, self.dtype)
            )
        return store  # type: ignore[no-any-return]

    def _adopt(self, store: Resident) -> None:
        self._store, self._allocation, self._picked = store, store.allocation, None
        self._is_resident, self._is_pending = True, False
        readers.PENDING.pop(id(self), None)

    def _settle(self) -> bool:
        """Whether it is resident. An expression is, once it has been stored for any of its views or readers."""
        store: Any = self._store
        if store.is_pending and (resolved := store.resolved()):
            self._adopt(resolved)
        return self._is_resident

    def _is_kept_once_read(self) -> bool:
        """An expression is stored when its values are asked for, unless that would take far more than they do."""
        node: Any = self._store
        return not node.reads_files and max(each.nbytes for each in node.nodes()) <= max(
            self.nbytes, BOX_BYTES
        )

    def _operand(self) -> Store:
        """The store with views that an expression reads."""
        store = self._part()
        if not store.has_views:
            store = StridedView.of(store)
        elif type(store) is Resident:
            store.view  # noqa: B018  which raises if the array has been freed
        readers.note_read(store)
        return store

    def _before_writing(self) -> None:
        store = self._resident() if self._is_pending else self._part()
        if readers.PENDING:
            readers.before_writing(store, self._allocation)

    def _usable(self) -> np.ndarray:
        return self._resident().view

    def _identify(self) -> str:
        self._identity = identity = self._resident().identity
        return identity

    # Metadata.

    def _described(self, metadata: Metadata, mask: Store | None = None, **more: Any) -> Array:
        """The same elements, with this meaning. `more` are further fields of a `Description`."""
        if mask is not None and mask.is_pending:
            more["owner_of_mask"] = Array(mask)
        return Array(self._store, self._picked, Description(metadata, mask, **more))

    @property
    def _metadata(self) -> Metadata:
        return self._description.metadata.viewed(self._shown) if self._shown else Metadata.blank(self.ndim)

    @property
    def _mask_band(self) -> Array | None:
        """The file's mask band, if it has one: True where an element is valid."""
        mask = self._description.mask
        if mask is not None and mask.has_views:
            return Array(mask)._viewed(self._shown.taken_of) if self._shown else Array(mask)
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
        elif (self._is_resident or self._is_pending) and {dtype.kind, self.dtype.kind} <= set("biufc"):
            above("expression.evaluation").store(self._part(), copy)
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
        return Array(host_copy(store_of(self)))._described(self._metadata, _mask_on_host(self._mask_band))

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
    return None if mask is None else host_copy(store_of(mask))
