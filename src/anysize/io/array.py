"""A file as an array. Slicing gives a view, and nothing is read until values are asked for."""

import math
import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anysize.array.metadata import Metadata
from anysize.array.selection import Selection
from anysize.compiler.analysis.footprint import whole_region
from anysize.compiler.ir.call import Shape
from anysize.files.errors import FileError
from anysize.io.journal import Journal
from anysize.io.raw import spool_for
from anysize.io.store import Store
from anysize.io.valid import Valid, marked, usual_nodata
from anysize.launch import run_recorded
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.host import host_memory_limit, require_memory
from anysize.runtime.storage import Slices, portions

_SMALL_BYTES = 16 * 2**20


class FileStorage:
    """A view of a store, as the executor sees it."""

    location = None
    cached_bytes = 0

    def __init__(self, store: Store, selection: Selection) -> None:
        self.store, self.selection = store, selection
        self.dtype = store.dtype

    @property
    def chunks(self) -> Shape | None:
        grain = self.store.grain
        return None if grain is None else self.selection.chunk_grid(grain)[0]

    @property
    def chunk_origin(self) -> Shape:
        grain = self.store.grain
        return () if grain is None else self.selection.chunk_grid(grain)[1]

    @property
    def shape(self) -> Shape:
        return self.selection.shape

    @property
    def identity(self) -> Hashable:
        """Equal for the very same view."""
        return self._file, self.selection

    def overlaps(self, other: object) -> bool:
        if not isinstance(other, FileStorage):
            return False
        if self.store.base or other.store.base:
            return (self.store.base or self).overlaps(other.store.base or other)
        return self._file == other._file and self.selection.overlaps(other.selection)

    @property
    def _file(self) -> Hashable:
        return self.store.origin or id(self.store)

    def read(self, box: Slices, out: np.ndarray) -> None:
        if out.size:
            part = self.selection[box]
            self.store.read(part.box, part.as_stored(out))

    def write(self, box: Slices, values: np.ndarray) -> None:
        if not self.store.writable:
            raise FileError(
                f"cannot write {self.store.name}: it is open for reading. Write to az.create(...)"
            )
        if values.size:
            part = self.selection[box]
            self.store.write(part.box, part.as_stored(values))

    def forget(self) -> None:
        self.store.forget()

    @property
    def journal(self) -> Journal | None:
        return self.store.journal

    def is_finished(self, box: Slices) -> bool:
        return self.store.is_finished(self.selection[box].box)


@dataclass(eq=False)
class Description:
    """What all views of one array share. For a file that is being written, an op may add to it."""

    metadata: Metadata
    mask: Store | None = None  # in the array's shape: True where an element is valid
    name: str = ""  # among the file's arrays
    notes: tuple[str, ...] = ()  # what the user should be told about how the file was understood
    # How a file that is being written can come to declare missing elements.
    takes_nodata: bool = False
    new_mask: Callable[[], Store] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # What another process declared would never reach the file.
        return Description, (self.metadata, self.mask, self.name)


class FileArray:
    """An array in a file. It takes NumPy's basic indexing, and `np.asarray` reads it."""

    def __init__(
        self,
        store: Store,
        selection: Selection | None = None,
        description: Description | None = None,
        shown: Selection | None = None,
    ) -> None:
        self._store = store
        self._selection = selection or Selection.whole(store.shape)
        # A format describes its array, which may itself be a view of the store. This is the view of that array.
        self._shown = shown or Selection.whole(self.shape)
        self._description = description or Description(Metadata.blank(self.ndim))

    @property
    def shape(self) -> Shape:
        return self._selection.shape

    @property
    def dtype(self) -> np.dtype:
        return self._store.dtype

    @property
    def chunks(self) -> Shape | None:
        """The shape of the blocks that the file is encoded in, if it has any."""
        chunks = self._store.chunks
        return None if chunks is None else self._selection.chunk_grid(chunks)[0]

    @property
    def writable(self) -> bool:
        return self._store.writable

    @property
    def axes(self) -> tuple[str | None, ...] | None:
        """The name of each axis, such as ("y", "x"). None if the file does not say."""
        names = tuple(axis.name for axis in self._metadata.axes)
        return names if any(names) else None

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """The distance between neighbours along each axis, in `units`. None for an axis that has none."""
        return tuple(axis.spacing for axis in self._metadata.axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of each axis, such as "m", "µm" or "s". None for an axis that has none."""
        return tuple(axis.unit for axis in self._metadata.axes)

    @property
    def nodata(self) -> float | None:
        """The value that stands for a missing element, if the file declares one."""
        return self._description.metadata.nodata

    @property
    def valid(self) -> "FileArray":
        """A lazy bool array: False where an element is missing, by its value or by the file's mask."""
        mask = self._mask_band
        store = Valid(self._part(), self.nodata, None if mask is None else mask._part())
        return FileArray(store)._described(self._metadata.for_other_values())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> "FileArray":
        return self.transpose()

    def transpose(self, *axes: Any) -> "FileArray":
        order = _listed(axes) or tuple(reversed(range(self.ndim)))
        return self._view(Selection.transposed, order)

    def reshape(self, *shape: Any) -> "FileArray":
        """A view with axes of length 1 added or taken away. No other change of shape is possible."""
        return self._view(Selection.reshaped, _listed(shape))

    def squeeze(self, axis: int | Shape | None = None) -> "FileArray":
        return self.reshape(np.broadcast_to(0, self.shape).squeeze(axis).shape)

    def __getitem__(self, index: Any) -> Any:
        view = self._view(Selection.__getitem__, index)
        has_dots = any(item is ... for item in (index if isinstance(index, tuple) else (index,)))
        return view if view.ndim or has_dots else np.asarray(view)[()]

    def __setitem__(self, index: Any, values: Any) -> None:
        run_recorded()  # in a fused block, launches that use it may be waiting
        view = self._view(Selection.__getitem__, index)
        if isinstance(values, FileArray) and values.shape == view.shape and values.nbytes > _SMALL_BYTES:
            _copy(values._copied() if values._part().overlaps(view._part()) else values, view)
            return
        if isinstance(values, FileArray) and values._declares_missing:
            view._write_incomplete(np.asarray(values), np.asarray(values.valid), values.nodata)
        elif isinstance(values, np.ma.MaskedArray):
            view._write_incomplete(values.data, ~np.ma.getmaskarray(values), None)
        else:
            view._write(np.asarray(values, self.dtype))

    def _write(self, array: np.ndarray) -> None:
        spare = max(array.ndim - self.ndim, 0)  # NumPy lets leading axes of length 1 go
        self._storage.write((), np.broadcast_to(array.squeeze(tuple(range(spare))), self.shape))

    def _write_incomplete(self, values: np.ndarray, valid: np.ndarray, nodata: float | None) -> None:
        """What is missing stays missing. `nodata` is the value that marks it in the source, if one does."""
        if not valid.all():
            own = nodata if values.dtype == self.dtype else None
            is_whole = self.dtype.kind in "biu"  # such a type has no value to spare, so a mask is better
            self._declare_missing(usual_nodata(self.dtype) if own is None else own, is_whole and own is None)
            if is_whole and not self._declares_missing:
                raise ValueError(
                    f"{self._store.name} has no way to mark the missing elements of an array of {self.dtype}. "
                    "Fill them in, write floats, or write TIFF or Zarr"
                )
        mask = self._mask_band
        self._write(marked(values, valid, self.dtype, self.nodata, has_mask=mask is not None))
        if mask is not None:
            mask._write(valid)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"{self._store.name} cannot be made an array without a copy")
        run_recorded()
        if self.nbytes > _SMALL_BYTES:
            require_memory(self.nbytes, f"an array of {self.shape} from {self._store.name}")
        values = np.empty(self.shape, self.dtype)
        self._storage.read((), values)
        return values if dtype is None else values.astype(dtype, copy=False)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array with no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> Any:
        """Element by element. Python's own answer, False, would pass for a mask."""
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    def __repr__(self) -> str:
        return f"<{self._store.name}: shape {self.shape}, {self.dtype}, chunks {self.chunks}>"

    def close(self) -> None:
        """Close the file, for all views of it. It is also closed when the last of them is collected."""
        run_recorded()
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return FileArray, (self._store, self._selection, self._description, self._shown)

    def __dask_tokenize__(self) -> str:
        return repr(self._storage.identity)

    def _close(self) -> None:
        self._store.close()
        if self._description.mask:
            self._description.mask.close()

    def _view(self, change: Callable[[Selection, Any], Selection], how: Any) -> "FileArray":
        return FileArray(
            self._store, change(self._selection, how), self._description, change(self._shown, how)
        )

    def _described(self, metadata: Metadata, mask: Store | None = None, **more: Any) -> "FileArray":
        """The same elements, with this meaning. `more` are further fields of a `Description`."""
        return FileArray(self._store, self._selection, Description(metadata, mask, **more))

    @property
    def _metadata(self) -> Metadata:
        return self._description.metadata.viewed(self._shown)

    @property
    def _mask_band(self) -> "FileArray | None":
        """The file's mask band, if it has one: True where an element is valid."""
        mask = self._description.mask
        return None if mask is None else FileArray(mask, self._shown)

    @property
    def _declares_missing(self) -> bool:
        return self.nodata is not None or self._description.mask is not None

    def _declare_missing(self, nodata: float | None, by_mask: bool = False) -> bool:
        """Give a file that is being written a way to mark missing elements, unless it has one.

        Returns False if its format has none.
        """
        description = self._description
        if self._declares_missing:
            return True
        if description.new_mask and (by_mask or not description.takes_nodata):
            description.mask = description.new_mask()
        elif description.takes_nodata and nodata is not None:
            description.metadata = replace(description.metadata, nodata=self.dtype.type(nodata).item())
        return self._declares_missing

    @property
    def _storage(self) -> FileStorage:
        """Asked for in the launching thread, which alone knows the limit that `using` has set."""
        storage = FileStorage(self._store, self._selection)
        storage.cached_bytes = self._store.allow_memory(host_memory_limit() // 2)
        return storage

    def _copied(self) -> "FileArray":
        """A copy to read while this is written. It may be too large for memory."""
        copy = FileArray(spool_for(self._store.name, self.shape, self.dtype))
        _copy(FileArray(self._store, self._selection), copy)
        mask = self._mask_band
        return copy._described(self._metadata, None if mask is None else mask._copied()._store)

    def _zarr(self) -> Any:
        """For Dask's workers to write: the `zarr.Array` that this is the whole of, or None."""
        return self._store.shared_zarr() if self._selection == Selection.whole(self._store.shape) else None

    def _part(self) -> FileStorage:
        """For a store that is made of other arrays, and passes on the limit itself."""
        return FileStorage(self._store, self._selection)


def _copy(source: FileArray, target: FileArray) -> None:
    """A stretch of rows at a time."""
    order = tuple(range(source.ndim))
    layout = Layout(source.shape, packed_strides(source.shape, order), source.itemsize, mappable=False)
    most = min(_SMALL_BYTES, host_memory_limit() // 4)
    for _, _, part in portions(whole_region(source.shape), layout, most):
        box = (*(slice(*pieces[0]) for pieces in part), ...)
        target[box] = source[box]


def row_bands(array: FileArray) -> Iterator[slice]:
    """Stretches of the first axis that are small enough to read at once."""
    most = min(_SMALL_BYTES, host_memory_limit() // 4)
    height = max(most * len(array) // max(array.nbytes, 1), 1)
    return (slice(top, min(top + height, len(array))) for top in range(0, len(array), height))


def _listed(arguments: tuple[Any, ...]) -> Shape:
    """From f(1, 0), f((1, 0)) or f(None)."""
    if len(arguments) == 1 and not isinstance(arguments[0], int | np.integer):
        arguments = () if arguments[0] is None else arguments[0]
    return tuple(map(operator.index, arguments))
