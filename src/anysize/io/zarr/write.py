"""Writing Zarr: a plain array, a group as xarray reads it, or an OME-Zarr image."""

import itertools
import os
import shutil
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from anysize.array.array import Array
from anysize.compiler.ir.call import Shape
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable
from anysize.files.zarr_layout import is_array, is_group, nodes_of
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.cf.read import CF, REFERENCES
from anysize.io.cf.tree import Attributes, Variable, plain
from anysize.io.cf.write import NewTree, attributes_of, new_tree
from anysize.io.chunks import default_chunks
from anysize.io.formats import ZARR as ZARR_FORMAT
from anysize.io.origin import Origin
from anysize.io.zarr import ome
from anysize.io.zarr.arrays import create_array, declare_fill, storage_of
from anysize.io.zarr.attributes import GEOMETRY, geometry_of
from anysize.io.zarr.pyramid import shrink
from anysize.io.zarr.read import ZARR, Encoding


@dataclass(frozen=True, slots=True)
class _Target:
    """Where a blueprint's values go."""

    folder: Path
    order: Shape | None = None  # of the blueprint's axes, as they are stored
    lower_levels: list[Path] = field(default_factory=list)
    image: str = ""  # for OME-Zarr: "picture" or "labels"


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    for scrap in staging.path.rglob("*.partial"):  # a chunk that was being written when a run was killed
        scrap.unlink()
    parent, like = staging.target.parent, _encoding(blueprints[0])
    if is_array(parent):
        raise Unsuitable(f"{parent.name} is a Zarr array, and only a group holds others")
    version = (
        (3 if (parent / "zarr.json").is_file() else 2) if is_group(parent) else like.version if like else 3
    )
    with new_tree(blueprints, ZARR_FORMAT) as new:
        if is_array(staging.path):  # an earlier run began it so
            targets = [_Target(staging.path)]
        elif new.keeps_rest and like and like.is_member:
            targets = _like_whole_group(staging.path, new, blueprints, version)
        elif _is_ome(staging, blueprints):
            targets = _ome_images(staging.path, blueprints, version)
        elif _is_group(staging, new, blueprints):
            targets = _group(staging.path, new, blueprints, version)
        else:
            targets, new.notes = [_lone_array(staging, new, blueprints[0], version)], []
    staging.check_nothing_lost()
    arrays = [Origin(each.folder, staging.name, None).open() for each in targets]
    turned = [
        a.transpose(np.argsort(t.order)) if t.order else a for a, t in zip(arrays, targets, strict=True)
    ]
    return Unfinished(
        turned, partial(_finish, staging.path, targets), tuple(new.notes), partial(_enlist, parent)
    )


def _encoding(blueprint: Blueprint) -> Encoding | None:
    return blueprint.metadata.native.get(ZARR)


def _is_ome(staging: Staging, blueprints: Sequence[Blueprint]) -> bool:
    like, metadata = _encoding(blueprints[0]), blueprints[0].metadata
    is_like = like and like.is_member and ome.OME in metadata.native and not is_group(staging.target.parent)
    is_wanted = is_like or staging.name.name.lower().endswith(".ome.zarr")
    return bool(is_wanted) and all(ome.stored_order(each.metadata) for each in blueprints)


def _is_group(staging: Staging, new: NewTree, blueprints: Sequence[Blueprint]) -> bool:
    """What comes from a file of variables stays one, since only in a group does xarray find coordinates."""
    metadata, like = blueprints[0].metadata, _encoding(blueprints[0])
    if len(blueprints) > 1:
        return True
    if is_group(staging.target.parent):
        return False
    if like:
        return like.is_member and ome.OME not in metadata.native
    return CF in metadata.native and len(new.tree.variables) > 1


def _new_array(folder: Path, variable: Variable, version: int, is_ome: bool = False, **storage: Any) -> None:
    """One that an earlier run began is left as it is."""
    if not is_array(folder):
        create_array(folder, variable, version, is_ome, **storage)


def _new_group(folder: Path, attributes: Attributes, version: int) -> None:
    if not is_group(folder):
        zarr.create_group(zarr.storage.LocalStore(folder), zarr_format=version, attributes=plain(attributes))


def _with_crs(variable: Variable, blueprint: Blueprint) -> Variable:
    """Where GDAL looks for it in Zarr."""
    place = blueprint.metadata.place
    is_stated = {"grid_mapping", GEOMETRY} & set(variable.attributes)
    own = {"_CRS": {"wkt": place.crs}} if place and place.crs and is_stated else {}
    return replace(variable, attributes=own | variable.attributes)


def _lone_array(staging: Staging, new: NewTree, blueprint: Blueprint, version: int) -> _Target:
    metadata, original = blueprint.metadata, new.filled[0]
    attributes = attributes_of(metadata, blueprint.dtype) | geometry_of(metadata, blueprint.shape)
    for key in REFERENCES:  # to arrays of the group that it joins
        names = original.text(key).split()
        if names and all(is_array(staging.target.parent / name) for name in names):
            attributes[key] = original.text(key)
    variable = replace(original, dims=tuple(axis.name for axis in metadata.axes), attributes=attributes)
    _new_array(staging.path, _with_crs(variable, blueprint), version, **storage_of(blueprint, version))
    return _Target(staging.path)


def _group(root: Path, new: NewTree, blueprints: Sequence[Blueprint], version: int) -> list[_Target]:
    for path, attributes in new.tree.groups.items():
        _new_group(root / path, attributes, version)
    filled = dict(zip(new.paths, blueprints, strict=True))
    for path, variable in new.tree.variables.items():
        # xarray opens no group in which an axis lacks a name.
        dims = tuple(name or f"{variable.name}_dim_{k}" for k, name in enumerate(variable.dims))
        variable = replace(variable, dims=dims)
        if blueprint := filled.get(path):
            _new_array(root / path, _with_crs(variable, blueprint), version, **storage_of(blueprint, version))
        elif variable.is_numeric or (variable.dtype.kind in "OS" and not variable.datatype):
            chunks = variable.chunks or default_chunks(variable.shape, variable.dtype)
            variable.copy_to(create_array(root / path, variable, version, chunks=chunks))
            declare_fill(root / path, variable.attributes.get("_FillValue"))
        else:
            new.leave_out(variable, "Zarr")
    return [_Target(root / path) for path in new.paths]


def _ome_images(root: Path, blueprints: Sequence[Blueprint], version: int) -> list[_Target]:
    if len(blueprints) == 1:
        return [_ome_image(root, blueprints[0], version)]
    _new_group(root, ome.series_attributes(version), version)
    return [_ome_image(root / str(number), each, version) for number, each in enumerate(blueprints)]


def _ome_image(root: Path, blueprint: Blueprint, version: int) -> _Target:
    order = ome.stored_order(blueprint.metadata)
    assert order is not None
    chunks = blueprint.checked_chunks()
    blueprint = replace(blueprint.transposed(order), chunks=chunks and tuple(chunks[k] for k in order))
    metadata, storage = blueprint.metadata, storage_of(blueprint, version)
    _new_group(root, ome.attributes_of(metadata, blueprint.dtype, blueprint.name, version), version)
    own = attributes_of(metadata, blueprint.dtype)
    geometry = geometry_of(metadata, blueprint.shape) if metadata.place else {}  # OME-Zarr has no place
    own = {key: value for key, value in own.items() if key != "long_name"}  # which its channels have
    folders = []
    for level, reductions in enumerate(ome.reductions_of(metadata)):
        shape = tuple(-(-n // factor) for n, factor in zip(blueprint.shape, reductions, strict=True))
        variable = Variable(
            str(level),
            tuple(ome.names_of(metadata)),
            shape,
            blueprint.dtype,
            own if level else own | geometry,
        )
        folders.append(root / variable.path)
        _new_array(folders[-1], variable, version, True, **storage)
    return _Target(folders[0], order, folders[1:], _kind(metadata.native.get(ome.OME)))


def _kind(image: ome.Image | None) -> str:
    return "labels" if image and image.is_labels else "picture"


def _like_whole_group(
    root: Path, new: NewTree, blueprints: Sequence[Blueprint], version: int
) -> list[_Target]:
    """The source's files are copied as they are, other than those of the arrays that are made anew."""
    assert new.source and new.source.format is ZARR_FORMAT
    targets, made = [], []
    for variable, blueprint in zip(new.filled, blueprints, strict=True):
        image: ome.Image | None = blueprint.metadata.native.get(ome.OME)
        levels = [path for path in image.levels if path in new.tree.variables] if image else [variable.path]
        for path in levels:
            old = new.source.tree.variables[path]
            own = old.attributes if image else variable.attributes
            own = own | {key: value for key, value in old.attributes.items() if key == GEOMETRY}
            level = replace(blueprint, shape=old.shape, like_chunks=old.chunks) if image else blueprint
            each = replace(variable, shape=level.shape, attributes=own)
            _new_array(root / path, each, version, bool(image), **storage_of(level, version))
        made += levels
        lower = [root / path for path in levels[1:]]
        targets.append(_Target(root / levels[0], None, lower, _kind(image) if image else ""))
    _copy_files(new.source.origin.path, root, made)
    new.note_copies(but=made)
    return targets


def _copy_files(source: Path, root: Path, left_out: Sequence[str]) -> None:
    if source.is_dir():
        # Not with their permissions: the source may be read-only.
        for folder, folders, files in os.walk(source, followlinks=True):
            own = Path(folder).relative_to(source)
            (root / own).mkdir(exist_ok=True)
            folders[:] = [
                name
                for name in folders
                if (own / name).as_posix() not in left_out and not name.startswith(".anysize-")
            ]
            for name in files:
                shutil.copyfile(Path(folder, name), root / own / name)
        return
    top, prefixes = nodes_of(source)[0], tuple(f"{path}/" for path in left_out)
    with zipfile.ZipFile(source) as archive:
        for entry in archive.infolist():
            is_within = entry.filename.startswith(top and f"{top}/") and not entry.is_dir()
            entry.filename = entry.filename.removeprefix(top).lstrip("/")
            if is_within and not entry.filename.startswith(prefixes):
                archive.extract(entry, root)


def _finish(root: Path, targets: Sequence[_Target], arrays: Sequence[Array]) -> None:
    for target, array in zip(targets, arrays, strict=True):
        folders = [target.folder, *target.lower_levels]
        levels = [zarr.open_array(zarr.storage.LocalStore(each), mode="r+") for each in folders]
        for above, below in itertools.pairwise(levels):
            shrink(above, below, array.nodata, target.image == "labels")
        for folder in folders:
            declare_fill(folder, array.nodata)
    for group in {each for target in targets for each in target.folder.parents if each.is_relative_to(root)}:
        _consolidate(group, even_if_new=group == root and not targets[0].image)


def _enlist(parent: Path) -> None:
    """The groups above a new array may keep a list of their members."""
    for group in itertools.takewhile(is_group, (parent, *parent.parents)):
        _consolidate(group)


def _consolidate(group: Path, even_if_new: bool = False) -> None:
    """xarray reads a group's members from that list, and warns if there is none."""
    store = zarr.storage.LocalStore(group)
    with warnings.catch_warnings(action="ignore"):  # that version 3 does not define it, and of other files
        if even_if_new or zarr.open_group(store, mode="r").metadata.consolidated_metadata is not None:
            zarr.consolidate_metadata(store)
