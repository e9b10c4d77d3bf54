"""Reading Zarr: a group, an array by its own path, or either in a zip file."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from anysize.array.array import Array
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable
from anysize.files.zarr_layout import is_array, is_group, nodes_of
from anysize.io.cf.read import as_stored, members_of
from anysize.io.cf.tree import Attributes, Tree, Variable
from anysize.io.members import Member
from anysize.io.origin import Origin
from anysize.io.zarr import ome
from anysize.io.zarr.attributes import DIMENSIONS, GEOMETRY, fill_value_of, is_nan, with_geometry
from anysize.io.zarr.store import ZarrStore

ZARR = "Zarr"  # in `Metadata.native`


@dataclass(frozen=True, slots=True)
class Encoding:
    """How an array is stored, for another to follow."""

    version: int
    is_member: bool  # it was opened through its group
    compression: str | None
    shards: dict[str | int, int]  # chunks in a shard, by the name or else the number of each axis
    key_encoding: dict[str, str] | None


@contextmanager
def members(origin: Origin) -> Iterator[list[Member]]:
    if origin.writable:
        array = zarr.open_array(zarr.storage.LocalStore(origin.path), mode="r+")
        yield [Member("", lambda: Array(ZarrStore(origin, array, origin.path)))]
        return
    with open_tree(origin) as tree:
        images = ome.images_of(tree)
        if not tree.groups or is_array(origin.path):
            variable = next(iter(tree.variables.values()))
            yield [Member("", partial(_open, images, False, tree, variable))] if variable.store else []
        else:
            yield _with_images(members_of(tree, partial(_open, images, True)), images)


def _with_images(listed: list[Member], images: list[ome.Image]) -> list[Member]:
    """The first level of each is a main array, and answers to its group's name too."""
    firsts = {image.levels[0]: image for image in images}
    has_pictures = not all(image.is_labels for image in images)

    def changed(member: Member) -> Member:
        if (image := firsts.get(member.name)) is None:
            return replace(member, is_main=False, aliases=())
        aliases = image.group, posixpath.basename(image.group)
        return replace(member, is_main=not (image.is_labels and has_pictures), aliases=aliases)

    return list(map(changed, listed)) if images else listed


def _open(images: list[ome.Image], is_member: bool, tree: Tree, variable: Variable) -> Array:
    attributes = dict(variable.attributes)
    geometry = attributes.pop(GEOMETRY, None)
    image = next((each for each in images if variable.path in each.levels), None)
    if image:
        variable = replace(
            variable, dims=tuple(axis.name for axis in ome.axes_of(image, len(variable.shape)))
        )
        if "_FillValue" not in variable.values.attrs:  # its fill value is the background
            attributes.pop("_FillValue", None)
    array = as_stored(tree, replace(variable, attributes=attributes))
    metadata = (
        ome.described(array._metadata, variable.shape, image, variable.path) if image else array._metadata
    )
    metadata = with_geometry(metadata, variable.shape, geometry)
    native = {**metadata.native, ZARR: _encoding_of(variable.values, metadata.axes, is_member)}
    return array._described(replace(metadata, native=native), array._description.mask)


def _encoding_of(array: zarr.Array, axes: Any, is_member: bool) -> Encoding:
    version, sides = array.metadata.zarr_format, zip(axes, array.shards or (), array.chunks, strict=False)
    names = [getattr(each, "codec_id", None) or each.to_dict()["name"] for each in array.compressors] or [
        "none"
    ]
    separator = getattr(array.metadata, "dimension_separator", None)
    return Encoding(
        version,
        is_member,
        names[0],
        {axis.name or k: shard // chunk for k, (axis, shard, chunk) in enumerate(sides)},
        {"name": "v2", "separator": separator} if separator else None,
    )


@contextmanager
def open_tree(origin: Origin) -> Iterator[Tree]:
    """For an array by its own path, that array comes first, and the rest is what its group says of it."""
    if is_array(origin.path):
        yield replace(_around(origin), is_portable=False)
        return
    is_zip = origin.path.is_file()
    store = (
        zarr.storage.ZipStore(origin.path) if is_zip else zarr.storage.LocalStore(origin.path, read_only=True)
    )
    paths, tree = nodes_of(origin.path), Tree(origin, {})
    for path in paths:
        # A zip file may hold the folder itself, rather than what is in it.
        own, node = path.removeprefix(paths[0]).strip("/"), _node(store, path)
        if isinstance(node, zarr.Group):
            tree.groups[own] = dict(node.attrs)
        else:
            tree.variables[own] = _variable(origin, own, node, origin.path if is_zip else origin.path / path)
    yield replace(tree, is_portable=not ome.images_of(tree))


def _node(store: Any, path: str) -> Any:
    """Consolidated metadata may be out of date, so each node is asked itself."""
    try:
        return zarr.open_array(store, path=path, mode="r")
    except (ValueError, FileNotFoundError) as error:
        try:
            return zarr.open_group(store, path=path, mode="r", use_consolidated=False)
        except (ValueError, FileNotFoundError):
            raise error from None


def _around(origin: Origin) -> Tree:
    def variable(folder: Path, path: str) -> Variable:
        array = zarr.open_array(zarr.storage.LocalStore(folder, read_only=True), mode="r")
        return _variable(origin, path, array, folder)

    parent = origin.path.parent
    if not is_group(parent):
        return Tree(origin, variables={"": variable(origin.path, "")})
    tree = Tree(origin, {"": dict(_node(zarr.storage.LocalStore(parent, read_only=True), "").attrs)})
    waiting: list[str | None] = [origin.path.name]
    for name in waiting:
        if name and name not in tree.variables and name == Path(name).name and is_array(parent / name):
            tree.add(found := variable(parent / name, name))
            named = " ".join(map(found.text, ("coordinates", "grid_mapping", "bounds")))
            waiting += [*found.dims, *named.replace(":", " ").split()]
    return tree


def _variable(origin: Origin, path: str, array: zarr.Array, folder: Path) -> Variable:
    attributes: Attributes = dict(array.attrs)
    listed = attributes.pop(DIMENSIONS, None)
    names = getattr(array.metadata, "dimension_names", None) or listed
    dtype: np.dtype = np.dtype(object if array.dtype.kind in "UTO" else array.dtype)
    fill = array.metadata.fill_value
    if "_FillValue" in attributes:
        attributes["_FillValue"] = fill_value_of(attributes["_FillValue"])
    elif is_nan(fill) or (listed is not None and array.metadata.zarr_format == 2 and dtype.kind in "iuf"):
        attributes["_FillValue"] = fill
    if attributes.get("_FillValue", 0) is None:
        del attributes["_FillValue"]
    dims = (
        tuple(names) if isinstance(names, list | tuple) and len(names) == array.ndim else (None,) * array.ndim
    )
    store = partial(ZarrStore, origin, array, folder) if dtype.kind in "biufc" else None
    try:
        chunks: Shape = array.chunks
    except NotImplementedError:
        raise Unsuitable("its chunks are rectilinear. Open it with zarr.open, and pass that array") from None
    return Variable(path, dims, array.shape, dtype, attributes, array, store, chunks, bool(array.compressors))
