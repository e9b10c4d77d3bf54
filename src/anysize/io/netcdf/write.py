"""Writing NetCDF. netCDF4 defines the file, and the values of version 4 are then written as HDF5's are."""

import math
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import h5py
import netCDF4
import numpy as np

from anysize.array.array import Array
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.cf.tree import Attributes, Tree, Variable, ancestors, flat
from anysize.io.cf.write import NewTree, new_tree
from anysize.io.chunks import default_chunks
from anysize.io.formats import NETCDF
from anysize.io.hdf5.write import choose_storage, unfinished
from anysize.io.netcdf.read import dataset_path, open_dataset
from anysize.io.sliced import LOCK, LibraryArray, LibraryFile, Sliced

_CLASSIC_TYPES = ("S1", "i1", "i2", "i4", "f4", "f8")
_TYPES = (*_CLASSIC_TYPES, "u1", "u2", "u4", "i8", "u8")
# What the older kinds of file have room for, less a header.
_MOST_FILE_BYTES = {"NETCDF3_CLASSIC": 2**31 - 2**24}
_MOST_VARIABLE_BYTES = {"NETCDF3_64BIT_OFFSET": 2**32 - 4}


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    for each in blueprints:
        if each.dtype.str[1:] not in _TYPES:
            raise Unsuitable(
                f"NetCDF cannot hold {each.dtype}. Choose another dtype, or write HDF5 (.h5) or Zarr"
            )
    with new_tree(blueprints, NETCDF) as new:
        choose_storage(new, blueprints, "NetCDF")
        model, implied = _data_model(new), _implied_fills(new)
        with LOCK, open_dataset(staging.path, "w", format=model) as file:
            _write_tree(file, new, implied)
    if model.startswith("NETCDF3"):
        return _unfinished_classic(staging, new, blueprints)
    with LOCK, h5py.File(staging.path) as file:
        paths = [dataset_path(file, path) for path in new.paths]
    return unfinished(
        staging,
        paths,
        blueprints,
        new.notes,
        {dataset for dataset, path in zip(paths, new.paths, strict=True) if path in implied},
    )


def _implied_fills(new: NewTree) -> set[str]:
    """The integers whose source left the default fill value unsaid. Were it said, xarray would read floats."""
    if not (new.keeps_rest and new.source):
        return set()
    return {
        each.path
        for each in new.filled
        if each.dtype.kind in "iu"
        and "_FillValue" not in new.source.tree.variables[each.path].attributes
        and each.attributes.get("_FillValue") == netCDF4.default_fillvals[each.dtype.str[1:]]
        and each.dtype.itemsize > 1
    }


def _data_model(new: NewTree) -> str:
    """That of the source, if it can hold the result."""
    tree, model = new.tree, new.tree.data_model
    types = _TYPES if model == "NETCDF3_64BIT_DATA" else _CLASSIC_TYPES
    variables = tree.variables.values()
    sizes = [math.prod(each.shape) * each.dtype.itemsize for each in variables]
    fits = (
        len(tree.groups) == 1
        and all(each.dtype.str[1:] in types for each in variables)
        and sum(sizes) <= _MOST_FILE_BYTES.get(model, math.inf)
        and max(sizes) <= _MOST_VARIABLE_BYTES.get(model, math.inf)
    )
    if model.startswith("NETCDF3"):
        fits &= not any(each.chunks or tree.unlimited.intersection(each.dims[1:]) for each in variables)
    return model if fits else "NETCDF4"


def _write_tree(file: Any, new: NewTree, implied: Collection[str]) -> None:
    tree = new.tree
    if file.data_model.startswith("NETCDF3"):
        file.set_fill_off()
    groups = {path: file.createGroup(path) if path else file for path in tree.groups}
    for path, attributes in tree.groups.items():
        _set_attributes(groups[path], attributes)
    lengths: dict[str, int] = {}
    for path, length in tree.dimensions.items():
        _add_dimension(groups, lengths, tree, path, length)
    copies = []
    # Coordinates come first, so that each dimension is defined in the group of its coordinate.
    for variable in tree.variables.values() if lengths else sorted(tree.variables.values(), key=_is_data):
        is_own = new.source is not None and new.source.format is NETCDF
        if variable.dtype.str[1:] in _TYPES or (is_own if variable.datatype else variable.dtype.kind == "O"):
            dims = [_dimension(groups, lengths, tree, variable, k) for k in range(len(variable.shape))]
            copies.append(
                (variable, _define(groups[variable.group], variable, dims, is_own, variable.path in implied))
            )
        else:
            new.leave_out(variable, "NetCDF")
    # Only now, since each definition may move the values of NetCDF-3.
    for variable, target in copies:
        if variable.values is not None:
            variable.copy_to(target)
        elif file.data_model.startswith("NETCDF3") and 0 not in variable.shape:
            target[tuple(n - 1 for n in variable.shape) or ...] = 0  # which gives it all its records


def _is_data(variable: Variable) -> bool:
    return variable.dims != (variable.name,)


def _add_dimension(
    groups: dict[str, Any], lengths: dict[str, int], tree: Tree, path: str, length: int
) -> None:
    group, name = posixpath.split(path)
    groups[group].createDimension(name, None if path in tree.unlimited else length)
    lengths[path] = length


def _dimension(
    groups: dict[str, Any], lengths: dict[str, int], tree: Tree, variable: Variable, axis: int
) -> Any:
    """The nearest with the axis's name and length, which is defined if there is none."""
    length = variable.shape[axis]
    name = variable.dims[axis] or f"phony_dim_{axis}"
    for group in ancestors(variable.group):
        if lengths.get(posixpath.join(group, name)) == length:
            return groups[group].dimensions[name]
    while lengths.get(path := posixpath.join(variable.group, name), length) != length:
        name = f"{name}_{length}"
    if path not in lengths:
        _add_dimension(groups, lengths, tree, path, length)
    return groups[variable.group].dimensions[name]


def _define(group: Any, variable: Variable, dims: list[Any], is_own: bool, has_default_fill: bool) -> Any:
    attributes, is_new = dict(variable.attributes), variable.values is None
    is_classic = group.data_model.startswith("NETCDF3")
    if is_new and not is_classic and not variable.chunks and any(dim.isunlimited() for dim in dims):
        variable = replace(variable, chunks=default_chunks(variable.shape, variable.dtype))
    sides = zip(variable.chunks or (), dims, strict=False)
    chunks = [side if dim.isunlimited() else min(side, len(dim)) for side, dim in sides] or None
    # A new variable is zeros, and is not filled. Version 4 then takes no fill value, so that is added at the end.
    fill = None if is_new and is_classic and not has_default_fill else attributes.pop("_FillValue", None)
    target = group.createVariable(
        variable.name,
        _type_of(group, variable, is_own),
        dims,
        compression="zlib" if chunks and variable.is_compressed and variable.is_numeric else None,
        complevel=1,
        chunksizes=chunks,
        fill_value=None if has_default_fill else False if is_new else fill,
    )
    target.set_auto_maskandscale(False)
    target.set_auto_chartostring(False)
    _set_attributes(target, attributes)
    return target


def _type_of(group: Any, variable: Variable, is_own: bool) -> Any:
    datatype = variable.datatype if is_own else None
    if datatype is None:
        return str if variable.dtype.kind == "O" else np.dtype(variable.dtype.str).newbyteorder("=")
    known = {**group.enumtypes, **group.vltypes, **group.cmptypes}
    if datatype.name in known:
        return known[datatype.name]
    if isinstance(datatype, netCDF4.EnumType):
        return group.createEnumType(datatype.dtype, datatype.name, datatype.enum_dict)
    make = group.createVLType if isinstance(datatype, netCDF4.VLType) else group.createCompoundType
    return make(datatype.dtype, datatype.name)


def _set_attributes(node: Any, attributes: Attributes) -> None:
    values = {key: flat(value) for key, value in attributes.items()}
    node.setncatts(
        {key: np.ravel(each) if isinstance(each, np.ndarray) else each for key, each in values.items()}
    )


def _unfinished_classic(staging: Staging, new: NewTree, blueprints: Sequence[Blueprint]) -> Unfinished:
    file = LibraryFile(partial(open_dataset, staging.path, "r+"), writable=True)
    targets = [LibraryArray(file, itemgetter(path)) for path in new.paths]

    def finish(arrays: Sequence[Array]) -> None:
        with LOCK:
            for array, target, blueprint in zip(arrays, targets, blueprints, strict=True):
                if array.nodata is not None and blueprint.metadata.nodata is None:
                    target.opened.setncatts({"_FillValue": array.dtype.type(array.nodata)})
        file.close()

    stores = (
        Sliced(staging.name, each.shape, each.dtype, target, writable=True)
        for each, target in zip(new.filled, targets, strict=True)
    )
    return Unfinished(list(map(Array, stores)), finish, tuple(new.notes))
