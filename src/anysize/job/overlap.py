"""Whether writing to one array may change another: through an address, a file, or what a lazy array will read.

Each array is taken apart into NumPy arrays and `Place`s, and those are compared. When unsure, two arrays overlap;
but they are the same (`identity`) only when that is certain, since one may then be read in place of the other.
"""

import contextlib
import io
import itertools
import os
import posixpath
import threading
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from anysize.job.memory_maps import file_id, is_on_heap, mapping_of
from anysize.runtime.foreign import NETCDF_LOCK, Sliceable, is_instance, library_of
from anysize.runtime.gpu_arrays import GpuArray
from anysize.runtime.resident.view import is_resident
from anysize.runtime.storage import HostArray
from anysize.runtime.store import Store, own_store

# Whether two views share an element is a hard problem in general; past this effort we take it that they do.
_EFFORT = 10_000
_LONGEST_PATH = 4096
_LOCKS = type(threading.Lock()), type(threading.RLock())


@dataclass(frozen=True, slots=True)
class Place:
    """Where elements are kept outside the host's memory."""

    container: Hashable  # a file or folder, the address of a store, or the object itself
    member: str | None = None  # the dataset or variable in it; None for any part
    dataset: Any = None  # h5py's, which may have other names too


def changes(written: Any, other: Any) -> bool:
    """Whether a write to the first array may change an element of the second."""
    written, other = (each.array if type(each) is HostArray else each for each in (written, other))
    if isinstance(written, np.ndarray) and isinstance(other, np.ndarray):
        return _share_addresses(written, other) or changes_elsewhere(written, other)
    return changes_elsewhere(written, other)


def changes_elsewhere(written: Any, other: Any) -> bool:
    """The same, in the ways that the addresses of two NumPy arrays do not show."""
    if isinstance(written, np.ndarray) and isinstance(other, np.ndarray):
        return _through_maps(written, other)
    ours, theirs = _store_of_file(written), _store_of_file(other)
    if ours and theirs and ours.root.identity == theirs.root.identity:
        return ours.overlaps(theirs)
    if ours and theirs and isinstance(ours.root, GpuArray):
        return ours.root.overlaps(theirs)
    return any(itertools.starmap(_meet, itertools.product(_parts(written), _parts(other))))


def may_overlap(a: Any, b: Any) -> bool:
    """For arrays of any kind, whichever is written. It is quick, and may say so of views that only interleave."""
    if any(getattr(each, "_is_pending", False) and not each._settle() for each in (a, b)):
        return a is b  # what an expression reads is seen to before anything writes it
    a, b = (each._usable() if is_resident(each) else each for each in (a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b):
        return True
    return changes_elsewhere(a, b) or changes_elsewhere(b, a)


def identity(array: Any) -> Hashable:
    """Equal for two arrays that are the very same elements, in the same order."""
    if isinstance(array, np.ndarray):
        return array.ctypes.data, array.shape, array.strides, array.dtype
    return store.identity if (store := _store_of_file(array)) else id(array)


def relations(arrays: Sequence[Any], written: Collection[int]) -> tuple[tuple[int, int, bool], ...]:
    """For a job's key: the pairs that overlap other than by address, and whether each is one view."""
    if all(map(is_on_heap, arrays)):
        return ()
    return tuple(
        (j, k, identity(arrays[j]) == identity(other))
        for j in written
        for k, other in enumerate(arrays)
        if j != k and changes_elsewhere(arrays[j], other)
    )


def forget_chunks(array: Any) -> None:
    """For an array whose file is changed through another handle: what it has decoded is out of date."""
    if store := _store_of_file(array):
        store.root.forget()


def _share_addresses(a: np.ndarray, b: np.ndarray) -> bool:
    if a.size and b.size and a.ctypes.data == b.ctypes.data:
        return True
    try:
        return bool(np.may_share_memory(a, b) and np.shares_memory(a, b, max_work=_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _through_maps(written: np.ndarray, other: np.ndarray) -> bool:
    ours = mapping_of(written)
    theirs = mapping_of(other) if ours and not ours.is_private else None
    if not (ours and theirs) or ours == theirs or ours.file != theirs.file:
        return False
    (low, high), (start, end) = ours.span(written), theirs.span(other)
    return low < end and start < high


def _meet(written: np.ndarray | Place, other: np.ndarray | Place) -> bool:
    if isinstance(written, Place):
        return _places_meet(written, other) if isinstance(other, Place) else _maps(other, written)
    if isinstance(other, Place):
        return _maps(written, other) and not getattr(mapping_of(written), "is_private", False)
    return changes(written, other)


def _maps(array: np.ndarray, place: Place) -> bool:
    mapping = mapping_of(array)
    return mapping is not None and mapping.file == place.container


def _places_meet(a: Place, b: Place) -> bool:
    if a.container != b.container:
        return False
    if a.member is None or b.member is None or a.member.strip("/") == b.member.strip("/"):
        return True
    return any(
        one.dataset is not None and one.dataset.file.get(other.member) == one.dataset
        for one, other in ((a, b), (b, a))
    )


def _parts(array: Any) -> Iterator[np.ndarray | Place]:
    if (known := _own_parts(array)) is not None:
        yield from known
        return
    yield Place(id(array))
    if library_of(array) == "dask" and hasattr(array, "dask"):
        yield from _held_by(array.dask.layers.values())
    elif library_of(array) == "xarray":
        yield from _held_by([getattr(array, "variable", array)._data])
    elif library_of(array) == "pandas":
        yield from _held_by([array])


def _own_parts(value: Any) -> list[np.ndarray | Place] | None:
    """None for a kind of object that is not known here."""
    if isinstance(value, np.ndarray):
        return [value]
    if store := _store_of_file(value):
        root = store.root
        if isinstance(root, Sliceable | HostArray):
            return list(_parts(root.source if isinstance(root, Sliceable) else root.array))
        return [_place(root.origin.path, root.origin.member or None) if root.origin else Place(id(root))]
    if is_instance(value, "zarr", "Array"):
        return [_zarr_place(value)]
    if is_instance(value, "h5py", "Dataset"):
        return list(_hdf5_places(value))
    if is_instance(value, "netCDF4", "Variable"):
        with NETCDF_LOCK:
            return [_place(value.group().filepath(), posixpath.join(value.group().path, value.name))]
    if is_instance(value, "xarray.backends", "BackendArray"):
        store = getattr(value, "datastore", None)
        if hasattr(store, "_filename") and hasattr(store, "_group"):
            return [_place(store._filename, posixpath.join(store._group or "", value.variable_name))]  # type: ignore[union-attr]
    return None


def _store_of_file(array: Any) -> Store | None:
    """For an `az.Array` that is not resident."""
    return None if is_resident(array) else own_store(array)


def _place(path: Any, member: str | None = None) -> Place:
    """In a folder, each member is a folder of its own."""
    if not isinstance(path, str | os.PathLike):
        return Place(id(path), member)
    if os.path.isdir(path):
        path, member = Path(path, (member or "").strip("/")), None
    return Place(file_id(path) or str(path), member)


def _zarr_place(array: Any) -> Place:
    store = array.store
    while is_instance(store, "zarr.store", "WrapperStore"):
        store = store._store
    if isinstance(root := getattr(store, "root", None), Path):
        return _place(root, array.path)
    if is_instance(store, "zarr.store", "ZipStore") or (hasattr(store, "fs") and "file" in store.fs.protocol):
        return _place(store.path, array.path)
    # Its text has the address of a remote store, and the identity of one in memory.
    return Place(f"{store}/{array.path}".rstrip("/"))


def _hdf5_places(dataset: Any) -> Iterator[Place]:
    file = dataset.file
    # The name may be relative to another working folder than the present one.
    own = file_id(file.id.get_vfd_handle() if file.driver == "sec2" and os.name == "posix" else file.filename)
    own = own or ("HDF5", file.id.fileno)
    yield Place(own, dataset.name, dataset)
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        beside = Path(file.filename).parent / source.file_name
        yield Place(own, source.dset_name) if source.file_name == "." else _place(beside, source.dset_name)
    for name, *_ in dataset.external or ():
        yield _place(name)


def _held_by(holders: Collection[Any]) -> list[np.ndarray | Place]:
    """Libraries wrap an array in many ways, but pickling reaches all that an object holds, and a function's text."""
    found: list[np.ndarray | Place] = []
    names: set[str | os.PathLike] = set()

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, str):
                if len(value) < _LONGEST_PATH and ("." in value or os.sep in value):
                    names.add(value)
            elif isinstance(value, os.PathLike):
                names.add(value)
            elif type(value) in (int, tuple, slice, list, dict):
                return None
            elif not isinstance(value, _LOCKS):
                if (known := _own_parts(value)) is None:
                    return None
                found.extend(known)
            return 0

    for holder in holders:
        with contextlib.suppress(Exception):  # under threads, a graph may hold what cannot be pickled
            Finder(io.BytesIO()).dump(holder)
    return [*found, *(Place(file) for file in map(file_id, names) if file)]
