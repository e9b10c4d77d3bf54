"""Reading NetCDF. Values are unpacked and masked by netCDF4's rules."""

import mmap
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import h5py
import netCDF4
import numpy as np

from anysize.array.array import Array
from anysize.files.errors import Unsuitable
from anysize.io.cf.read import members_of, unpacked
from anysize.io.cf.tree import Attributes, Tree, Variable
from anysize.io.handle import Handle
from anysize.io.hdf5.stores import direct_store, library_store
from anysize.io.members import Member
from anysize.io.origin import Origin
from anysize.io.sliced import LOCK, LibraryArray, LibraryFile
from anysize.runtime.store import Store

_SMALL_FILE_BYTES, _READ_AHEAD_BYTES = 16 * 2**20, 2**16
_COMPRESSORS = ("zlib", "szip", "zstd", "bzip2", "blosc")


def open_dataset(path: Path, mode: Literal["r", "w", "r+"] = "r", **options: Any) -> Any:
    """For values as they are stored. The path is absolute, so that it is never taken for a URL."""
    try:
        dataset = netCDF4.Dataset(path.absolute(), mode, **options)
    except OSError as error:
        # The library's own errors have negative numbers, and are about the content.
        raise ValueError(error.strerror) if (error.errno or 0) < 0 else error from None
    dataset.set_auto_maskandscale(False)
    dataset.set_auto_chartostring(False)
    return dataset


def dataset_path(file: Any, path: str) -> str:
    """In HDF5, a variable has a prefix if a dimension has its name and it is not that dimension's coordinate."""
    group, name = posixpath.split(path)
    renamed = posixpath.join(group, f"_nc4_non_coord_{name}")
    return renamed if renamed in file else path


@contextmanager
def members(origin: Origin) -> Iterator[list[Member]]:
    with open_tree(origin) as tree:
        yield members_of(tree, _open)


def _open(tree: Tree, variable: Variable) -> Array:
    """What was never written has the type's default fill value, unless filling is off. Bytes have none."""
    with LOCK:
        is_filled = variable.dtype.itemsize > 1 and variable.values.opened.get_fill_value() is not None
    return unpacked(tree, variable, netCDF4.default_fillvals[variable.dtype.str[1:]] if is_filled else None)


@contextmanager
def open_tree(origin: Origin) -> Iterator[Tree]:
    with ExitStack() as opened:
        file = opened.enter_context(LibraryFile(partial(open_dataset, origin.path)))
        tree, handle, hdf5 = (
            Tree(origin, data_model=file.opened.data_model),
            Handle(origin.path, origin.name),
            None,
        )
        with LOCK:
            if tree.data_model.startswith("NETCDF3"):
                _check_complete(handle, file.opened)
            else:
                hdf5 = opened.enter_context(h5py.File(origin.path))
            for group in _groups(file.opened):
                _add_group(tree, group, file, partial(_store, handle, hdf5))
        yield tree


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups(child)


def _add_group(tree: Tree, group: Any, file: LibraryFile, store: Any) -> None:
    place = group.path.strip("/")
    tree.groups[place] = _attributes_of(group)
    for name, dimension in group.dimensions.items():
        tree.dimensions[posixpath.join(place, name)] = len(dimension)
        if dimension.isunlimited():
            tree.unlimited.add(posixpath.join(place, name))
    for name, variable in group.variables.items():
        path = posixpath.join(place, name)
        values = LibraryArray(file, itemgetter(path))
        is_list = isinstance(variable.datatype, netCDF4.VLType)
        dtype = np.dtype(object if is_list else variable.dtype)
        chunks = tuple(sides) if isinstance(sides := variable.chunking(), list) else None
        is_compressed = any((variable.filters() or {}).get(each) for each in _COMPRESSORS)
        layout = variable.shape, dtype, chunks, is_compressed
        tree.variables[path] = Variable(
            path,
            variable.dimensions,
            variable.shape,
            dtype,
            _attributes_of(variable),
            values,
            partial(store, path, values, layout) if dtype.kind in "iuf" else None,
            chunks,
            is_compressed,
            datatype=None
            if variable.dtype is str or isinstance(variable.datatype, np.dtype)
            else variable.datatype,
        )


def _attributes_of(node: Any) -> Attributes:
    return {key: node.getncattr(key) for key in node.ncattrs()}


def _store(handle: Handle, hdf5: Any, path: str, values: LibraryArray, layout: tuple[Any, ...]) -> Store:
    with LOCK:
        dataset = None if hdf5 is None else hdf5.get(dataset_path(hdf5, path))
        # A variable may be shorter than its unlimited dimension, and only NetCDF fills in the rest.
        is_whole = dataset is not None and dataset.shape == layout[0]
        return (is_whole and direct_store(handle, dataset)) or library_store(handle.name, values, *layout)


def _check_complete(handle: Handle, dataset: Any) -> None:
    """From a file, the library reads zeros past the end of NetCDF-3. From memory it fails, so it is asked both ways.

    It reads ahead in a header, which may be most of a small file. So that gets a tail, which is not zeros.
    """
    content: bytes | mmap.mmap
    if handle.size < _SMALL_FILE_BYTES:
        content = handle.read(0, handle.size) + b"\xff" * _READ_AHEAD_BYTES
    else:
        content = mmap.mmap(handle.file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        with open_dataset(Path("in memory"), memory=content) as twin:
            is_complete = _last_elements(twin) == _last_elements(dataset)
    except (OSError, RuntimeError, ValueError):
        is_complete = False
    if not is_complete:
        raise Unsuitable("it is truncated: the file ends before its last variable does")


def _last_elements(dataset: Any) -> list[bytes]:
    filled = (each for each in dataset.variables.values() if 0 not in each.shape)
    return [np.asarray(each[(-1,) * each.ndim or ...]).tobytes() for each in filled]
