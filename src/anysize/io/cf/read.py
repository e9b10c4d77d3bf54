"""What a tree's variables mean, and which of them are the file's main arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.axes import Axis, Band, Role, role_of
from anysize.array.metadata import Metadata, Place
from anysize.array.valid import Valid, stored_nodata
from anysize.io.cf.coordinates import axis_of, stated_role
from anysize.io.cf.mapping import place_of
from anysize.io.cf.packing import PACKING, RANGES, Packing
from anysize.io.cf.tree import Attributes, Tree, Variable, plain
from anysize.io.decoded import Decoded
from anysize.io.members import Member
from anysize.io.origin import Origin
from anysize.runtime.store import Store

CF = "CF"  # in `Metadata.native`
FLAGS = ("flag_values", "flag_masks", "flag_meanings")
REFERENCES = ("coordinates", "grid_mapping", "ancillary_variables", "cell_measures")  # to other variables
# Lists with an entry for each channel, and the field of `Band` in each. The first four are rioxarray's.
BAND_LISTS = {
    "long_name": "name",
    "units": "unit",
    "scales": "scale",
    "offsets": "offset",
    "colours": "colour",
}
AFFINE = "ras_affine"  # our attribute for the rows of a scan's `Place`
VOXEL_SIZE = "element_size_um"  # Fiji's and ilastik's, for the last axes
_MOST_COLUMNS = 4  # an array without names that is no wider is a table, such as one of points
_OF_VALUES = ("standard_name", "cell_methods", "units_metadata", *FLAGS)
_INTERPRETED = (*PACKING, *RANGES, *REFERENCES, *BAND_LISTS, *_OF_VALUES, AFFINE, VOXEL_SIZE, "_CRS")


@dataclass(frozen=True, slots=True, eq=False)
class Native:
    origin: Origin | None
    path: str
    attributes: Attributes  # the variable's own, other than those that `Metadata` has a field for
    mapping_name: str
    mapping: Attributes
    has_voxel_size: bool


def members_of(tree: Tree, open: Callable[[Tree, Variable], Array]) -> list[Member]:
    numeric = [each for each in tree.variables.values() if each.store]
    main = set(_main_variables(tree, numeric))
    return [
        Member(each.path, partial(open, tree, each), each in main, aliases=(each.name, *each.links))
        for each in numeric
    ]


def _main_variables(tree: Tree, numeric: list[Variable]) -> list[Variable]:
    """Those with rows and columns. Failing that, those that come closest."""
    data = data_variables(tree, numeric)
    planes = [each for each in data if len(each.shape) > 1 and 0 not in each.shape]
    measured = list(filter(_is_measured, planes))
    maps = [each for each in measured if _has_plane(tree, each)]
    return maps or measured or planes or data


def _is_measured(variable: Variable) -> bool:
    """Not flags, dates, truth values or complex numbers."""
    is_coded = variable.datatype or set(FLAGS) & set(variable.attributes) or variable.text("dtype") == "bool"
    return variable.dtype.kind in "iuf" and not is_coded and " since " not in variable.text("units")


def _has_plane(tree: Tree, variable: Variable) -> bool:
    if any(variable.dims):
        return {Role.Y, Role.X} <= set(_roles(tree, variable))
    return sorted(variable.shape)[-2] > _MOST_COLUMNS


def data_variables(tree: Tree, among: list[Variable]) -> list[Variable]:
    """Those that do not say where another's elements are."""
    helpers = {
        helper
        for each in tree.variables.values()
        for helper in (
            *tree.companions(each),
            *tree.named_by(each, "grid_mapping", "cell_measures", "bounds"),
        )
    }
    return [each for each in among if each not in helpers and each.dims != (each.name,)]


def _roles(tree: Tree, variable: Variable) -> list[Role | None]:
    coordinates = (tree.coordinate(variable, k) for k in range(len(variable.shape)))
    roles = [
        (coordinate and stated_role(coordinate)) or role_of(name and name.removesuffix("_stag"))
        for name, coordinate in zip(variable.dims, coordinates, strict=True)
    ]
    # A curvilinear grid has a latitude for each element, whatever its dimensions are called.
    for each in tree.named_by(variable, "coordinates"):
        is_latitude = (stated_role(each) or role_of(each.name)) is Role.Y and len(each.dims) == 2
        if is_latitude and not {Role.Y, Role.X} & set(roles) and set(each.dims) <= set(variable.dims):
            row, column = sorted(map(variable.dims.index, each.dims))
            roles[row], roles[column] = Role.Y, Role.X
    return roles


def unpacked(tree: Tree, variable: Variable, default_fill: Any) -> Array:
    """As netCDF4 reads it."""
    store, packing = _store_of(variable), Packing.of(variable, default_fill)
    if not packing.is_plain or packing.dtype != store.dtype:
        store = Decoded(store, packing)
    return Array(store)._described(replace(metadata_of(tree, variable, Band()), nodata=packing.nodata))


def as_stored(tree: Tree, variable: Variable) -> Array:
    """As h5py and Zarr read it, with its scale and offset left to the metadata."""
    store, packing = _store_of(variable), Packing.of(variable)
    array = Array(store if packing.integers == store.dtype else Decoded(store, packing.only_sign()))
    scale, offset = (1 if packing.scale is None else packing.scale), packing.offset or 0
    metadata = metadata_of(tree, variable, Band(scale=float(scale), offset=float(offset)))
    nodata, *others = [stored_nodata(each.real.item(), array.dtype) for each in packing.markers] or [None]
    mask: Store | None = None
    for marker in others:
        mask = Valid(array._part(), marker, None if mask is None else Array(mask)._part())
    return array._described(replace(metadata, nodata=nodata), mask)


def _store_of(variable: Variable) -> Store:
    assert variable.store
    return variable.store()


def metadata_of(tree: Tree, variable: Variable, band: Band) -> Metadata:
    attributes = variable.attributes
    axes = tuple(
        replace(axis_of(name, tree.coordinate(variable, k)), role=role)
        for k, (name, role) in enumerate(zip(variable.dims, _roles(tree, variable), strict=True))
    )
    name, mapping = next(
        ((each.name, each.attributes) for each in tree.named_by(variable, "grid_mapping")), ("", {})
    )
    if not mapping and isinstance(crs := attributes.get("_CRS"), dict) and "wkt" in crs:  # GDAL's, in Zarr
        mapping = {"crs_wkt": crs["wkt"]}
    others = {key: value for key, value in attributes.items() if key not in _INTERPRETED}
    # Other conventions use these names too, as for a list with a unit for each axis.
    lists = _band_lists(Metadata(axes), variable)
    others |= {
        key: attributes[key]
        for key in (*BAND_LISTS, *REFERENCES)
        if key in attributes and key not in lists and not variable.text(key)
    }
    band = replace(
        band,
        name=variable.text("long_name") or None,
        unit=variable.text("units") or None,
        attributes={key: attributes[key] for key in _OF_VALUES if key in attributes},
    )
    native = Native(tree.origin, variable.path, others, name, mapping, VOXEL_SIZE in attributes)
    metadata = _with_voxel_size(Metadata(axes, band=band, native={CF: native}), attributes.get(VOXEL_SIZE))
    return _with_bands(_with_place(metadata, mapping, attributes.get(AFFINE)), lists)


def _with_place(metadata: Metadata, mapping: Attributes, affine: Any) -> Metadata:
    if np.size(affine) == 3 * (len(metadata.axes) + 1):
        return replace(metadata, place=Place(np.array(affine, float).reshape(3, -1)))
    place = place_of(metadata, mapping)
    if place and not any(axis.step for axis in metadata.axes if axis.role is Role.X):
        return metadata.placed(place, None)
    return replace(metadata, place=place)


def _with_voxel_size(metadata: Metadata, sizes: Any) -> Metadata:
    if np.asarray(sizes).dtype.kind not in "iuf":
        return metadata
    positions = reversed(range(len(metadata.axes)))
    for position, name, size in zip(positions, "xyz", np.ravel(sizes)[::-1], strict=False):
        if (axis := metadata.axes[position]).step is None:
            named = axis if axis.name else Axis.named(name)
            metadata = metadata.with_axis(
                position, name=named.name, role=named.role, step=float(str(size)), unit="µm"
            )
    return metadata


def _band_lists(metadata: Metadata, variable: Variable) -> dict[str, list[Any]]:
    count = None if metadata.channel_axis is None else variable.shape[metadata.channel_axis]
    lists = {key: plain(variable.attributes.get(key)) for key in BAND_LISTS}
    return {key: each for key, each in lists.items() if isinstance(each, list) and len(each) == count}


def _with_bands(metadata: Metadata, lists: dict[str, list[Any]]) -> Metadata:
    def band(entries: tuple[Any, ...]) -> Band:
        own = zip(lists, entries, strict=True)
        return replace(metadata.band, **{BAND_LISTS[key]: entry for key, entry in own if entry != ""})

    if not lists or metadata.channel_axis is None:
        return metadata
    bands = tuple(map(band, zip(*lists.values(), strict=True)))
    role = Role.SAMPLE if "colours" in lists else Role.CHANNEL
    return metadata.with_axis(metadata.channel_axis, bands=bands, role=role)
