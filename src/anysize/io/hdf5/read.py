"""Reading HDF5. Axes have their names from labels or dimension scales."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from anysize.files.errors import Unsuitable
from anysize.io.cf.read import as_stored, members_of
from anysize.io.cf.tree import Attributes, Tree, Variable, plain
from anysize.io.handle import Handle
from anysize.io.hdf5.stores import direct_store, filters_of, library_store
from anysize.io.members import Member
from anysize.io.origin import Origin
from anysize.io.sliced import LOCK, LibraryArray, LibraryFile
from anysize.runtime.store import Store

_SCALE_ATTRIBUTES = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST")
# How NetCDF names a dimension scale that has no values.
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_NETCDF_MARKS = ("_NCProperties", "_nc3_strict", "_Netcdf4Dimid")


def is_netcdf(path: Path) -> bool:
    with LOCK, h5py.File(path) as file:
        nodes = [
            file,
            *(file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)),
        ]
        return any(mark in node.attrs for node in nodes for mark in _NETCDF_MARKS)


@contextmanager
def members(origin: Origin) -> Iterator[list[Member]]:
    with open_tree(origin) as tree:
        yield members_of(tree, as_stored)


@contextmanager
def open_tree(origin: Origin) -> Iterator[Tree]:
    handle = Handle(origin.path, origin.name)
    with LibraryFile(partial(h5py.File, origin.path)) as file:
        with LOCK:
            file.opened.flush()  # this process may also have it open for writing
            tree = Tree(origin, {"": attributes_of(file.opened)})
            for node, (path, *links) in _nodes(file.opened).items():
                if isinstance(node, h5py.Group) and node.file == file.opened:
                    tree.groups[path] = attributes_of(node)
                elif (
                    isinstance(node, h5py.Dataset) and node.shape is not None and not is_bare_dimension(node)
                ):
                    tree.add(replace(_variable(handle, file, path, node), links=tuple(links)))
        yield tree


def _nodes(file: Any) -> dict[Any, list[str]]:
    """The paths that lead to each, with a hard link first."""
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda path, link: links.append((path, link)))
    found: dict[Any, list[str]] = {}
    for path, _ in sorted(links, key=lambda each: not isinstance(each[1], h5py.HardLink)):
        if (node := file.get(path)) is not None:
            found.setdefault(node, []).append(path)
    return found


def is_bare_dimension(dataset: Any) -> bool:
    return getattr(dataset, "is_scale", False) and str(plain(dataset.attrs.get("NAME"))).startswith(
        BARE_DIMENSION
    )


def attributes_of(node: Any) -> Attributes:
    """Without references, which mean nothing in another file."""
    attributes = {}
    own = (*_SCALE_ATTRIBUTES, *(("CLASS", "NAME") if getattr(node, "is_scale", False) else ()))
    for key in node.attrs:
        with suppress(OSError, TypeError):  # NumPy has no such type
            if key not in own and not isinstance(value := node.attrs[key], h5py.Empty | h5py.Reference):
                is_text = np.asarray(value).dtype.kind in "SO"
                attributes[key] = plain(value) if is_text else value
    return attributes


def _variable(handle: Handle, file: LibraryFile, path: str, dataset: Any) -> Variable:
    scales = tuple(_scale_of(dim) for dim in dataset.dims)
    dims = [
        dim.label or (scale and posixpath.basename(scale))
        for dim, scale in zip(dataset.dims, scales, strict=True)
    ]
    if dataset.is_scale and dataset.ndim == 1:
        dims = [posixpath.basename(path)]
    is_text = h5py.check_string_dtype(dataset.dtype) is not None
    values = LibraryArray(
        file, (lambda opened: opened[path].asstr(errors="replace")) if is_text else itemgetter(path)
    )
    return Variable(
        path,
        tuple(dims),
        dataset.shape,
        np.dtype(object) if is_text else dataset.dtype,
        attributes_of(dataset),
        values,
        partial(_store, handle, values) if dataset.dtype.kind in "biufc" else None,
        dataset.chunks,
        bool(filters_of(dataset)),
        scales,
        datatype=dataset.dtype if dataset.dtype.metadata and not is_text else None,
    )


def _scale_of(dim: Any) -> str | None:
    with suppress(RuntimeError, KeyError):  # a copied dataset may refer to scales that stayed behind
        return dim[0].name.strip("/") if len(dim) and dim[0].name else None
    return None


def _store(handle: Handle, values: LibraryArray) -> Store:
    with LOCK:
        dataset = values.opened
        _check_sources(dataset)
        layout = dataset.shape, dataset.dtype, dataset.chunks, bool(filters_of(dataset))
        is_here = dataset.file == values.file.opened  # and not behind a link to another file
        return (is_here and direct_store(handle, dataset)) or library_store(handle.name, values, *layout)


def _check_sources(dataset: Any) -> None:
    """The library reads the fill value in place of a virtual dataset's source that it cannot find."""
    folder = Path(dataset.file.filename).parent
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        path = Path(source.file_name)
        is_pattern = source.file_name == "." or "%" in source.file_name
        if not is_pattern and not any(each.exists() for each in (path, folder / path, folder / path.name)):
            raise Unsuitable(f"{dataset.name} takes its values from {path}, which is missing")
