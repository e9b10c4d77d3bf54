"""Writing HDF5. Coordinates are dimension scales with CF's attributes, so NetCDF's readers take them too."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from anysize.array.array import Array
from anysize.files.atomic import Staging
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.cf.tree import Attributes, Tree, Variable, flat
from anysize.io.cf.write import NewTree, new_tree
from anysize.io.chunks import default_chunks
from anysize.io.formats import HDF5
from anysize.io.handle import Handle
from anysize.io.hdf5.read import BARE_DIMENSION, attributes_of, is_bare_dimension
from anysize.io.hdf5.stores import new_store, offset_of
from anysize.io.sliced import LOCK, LibraryArray, LibraryFile

_COPIED_BYTES = 2**20


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    with new_tree(blueprints, HDF5) as new:
        choose_storage(new, blueprints, "HDF5")
        if new.keeps_rest and new.source and new.source.format is HDF5:
            # A copy keeps what no walk through the file would: links, references, named types, the user block.
            _copy_without_values(new.source.origin.path, staging.path, new.paths)
            with LOCK, h5py.File(staging.path, "r+") as file:
                for variable in new.filled:
                    _reuse(file, variable, new.source.tree.variables[variable.path])
        else:
            with LOCK, h5py.File(staging.path, "w") as file:
                _write_tree(file, new)
    return unfinished(staging, new.paths, blueprints, new.notes)


def _copy_without_values(source: Path, target: Path, paths: Sequence[str]) -> None:
    """Where these datasets lie in one piece, the copy has a gap."""
    with LOCK, h5py.File(source) as file:
        own = [file[path] for path in paths if file[path].file == file]
        gaps = sorted((offset, each.nbytes) for each in own if (offset := offset_of(each)) is not None)
    with source.open("rb") as old, target.open("wb") as new:
        for end, skipped in [*gaps, (source.stat().st_size, 0)]:
            while block := old.read(min(end - old.tell(), _COPIED_BYTES)):
                new.write(block)
            new.seek(old.seek(end + skipped))
        new.truncate()


def choose_storage(new: NewTree, blueprints: Sequence[Blueprint], format: str) -> None:
    for variable, blueprint in zip(new.filled, blueprints, strict=True):
        usual = "zlib" if variable.is_compressed else "none"
        is_compressed = blueprint.checked_compression(format, ("zlib", "gzip", "none"), usual) != "none"
        chunks = variable.chunks or (
            default_chunks(blueprint.shape, blueprint.dtype) if is_compressed else None
        )
        new.tree.add(replace(variable, chunks=chunks, is_compressed=is_compressed))


def _fitting_chunks(variable: Variable) -> tuple[int, ...] | None:
    """No side may be longer than its axis."""
    if not variable.chunks or 0 in variable.shape:
        return None
    return tuple(map(min, variable.chunks, variable.shape))


def _write_tree(file: Any, new: NewTree) -> None:
    for path, attributes in new.tree.groups.items():
        _set_attributes(file.require_group(f"/{path}"), attributes)
    for variable in new.tree.variables.values():
        if variable.datatype and variable.dtype.kind == "O":
            new.leave_out(variable, "HDF5")
            continue
        dataset = _create_dataset(file, variable)
        if variable.values is not None:
            variable.copy_to(dataset)
    for variable in new.tree.variables.values():
        if variable.path in file:
            _attach_scales(file, new.tree, variable)


def _create_dataset(file: Any, variable: Variable) -> Any:
    chunks = _fitting_chunks(variable)
    options = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    dataset = file.create_dataset(
        variable.path,
        variable.shape,
        h5py.string_dtype() if variable.dtype.kind == "O" else variable.dtype,
        chunks=chunks,
        **(options if chunks and variable.is_compressed else {}),
    )
    _set_attributes(dataset, variable.attributes)
    return dataset


def _set_attributes(node: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        node.attrs[key] = value if isinstance(value, np.generic) else flat(value)


def _attach_scales(file: Any, tree: Tree, variable: Variable) -> None:
    if variable.dims == (variable.name,):
        file[variable.path].make_scale(variable.name)
        return
    coordinates = [tree.coordinate(variable, k) for k in range(len(variable.shape))]
    for k, (dim, coordinate) in enumerate(zip(file[variable.path].dims, coordinates, strict=True)):
        if name := variable.dims[k]:
            dim.label = name
        if coordinate and coordinate is not variable and coordinate.path in file:
            dim.attach_scale(file[coordinate.path])
        elif name and all(variable.dims):  # NetCDF's library needs a scale for every axis, or for none
            dim.attach_scale(_bare_dimension(file[f"/{variable.group}"], name, variable.shape[k]))


def _bare_dimension(group: Any, name: str, length: int) -> Any:
    while name in group and not (is_bare_dimension(group[name]) and len(group[name]) == length):
        name = f"{name}_{length}"
    if name not in group:
        group.create_dataset(name, (length,), "i1").make_scale(f"{BARE_DIMENSION}{length:10}")
    return group[name]


def _reuse(file: Any, variable: Variable, original: Variable) -> None:
    """Make the copy of a dataset ready for its new values."""
    if not isinstance(file.get(variable.path, getlink=True), h5py.HardLink):  # it lies in another file
        del file[variable.path]
        _create_dataset(file, variable)
        return
    dataset = file[variable.path]
    is_same = (dataset.shape, dataset.dtype.newbyteorder("=")) == (variable.shape, variable.dtype)
    is_same &= dataset.chunks == variable.chunks
    # Writing to a virtual or an external dataset would change other files, and scale-offset would round.
    if is_same and not (dataset.is_virtual or dataset.external or dataset.scaleoffset is not None):
        for key in attributes_of(dataset).keys() - variable.attributes.keys():
            del dataset.attrs[key]
        own = original.attributes
        changed = {k: v for k, v in variable.attributes.items() if not np.array_equal(own.get(k, ()), v)}
        _set_attributes(dataset, changed)
        return
    scales = [(dim.label, dim.values()) for dim in dataset.dims]
    for dim, (_, attached) in zip(dataset.dims, scales, strict=True):
        for scale in attached:
            dim.detach_scale(scale)
    del file[variable.path]
    for dim, (label, attached) in zip(_create_dataset(file, variable).dims, scales, strict=True):
        if label:
            dim.label = label
        for scale in attached:
            dim.attach_scale(scale)


def unfinished(
    staging: Staging,
    paths: Sequence[str],
    blueprints: Sequence[Blueprint],
    notes: Sequence[str],
    implied: Collection[str] = (),
) -> Unfinished:
    """For a staged file in which these datasets are defined. The `implied` ones need no attribute for no-data."""
    file = LibraryFile(partial(h5py.File, staging.path, "r+"), writable=True)
    handle = Handle(staging.path, staging.name, writable=True)
    datasets = [LibraryArray(file, itemgetter(path)) for path in paths]
    with LOCK:
        for dataset, blueprint in zip(datasets, blueprints, strict=True):
            if dataset.opened.shape != blueprint.shape:  # along an unlimited dimension
                dataset.opened.resize(blueprint.shape)
        stores = [new_store(handle, dataset) for dataset in datasets]

    def finish(arrays: Sequence[Array]) -> None:
        for array, path, dataset, (_, complete) in zip(arrays, paths, datasets, stores, strict=True):
            complete()
            with LOCK:
                if (
                    array.nodata is not None
                    and path not in implied
                    and "_FillValue" not in dataset.opened.attrs
                ):
                    dataset.opened.attrs["_FillValue"] = np.array([array.nodata], dataset.opened.dtype)
        handle.close()
        file.close()

    return Unfinished([Array(store) for store, _ in stores], finish, tuple(notes))
