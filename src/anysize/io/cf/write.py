"""The tree of a new file: a variable for each blueprint, and whatever goes with them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from anysize.array.array import Array
from anysize.array.axes import SPATIAL, Axis, Band
from anysize.array.metadata import Metadata
from anysize.array.selection import Selection
from anysize.files.errors import Unsuitable
from anysize.io.blueprint import Blueprint
from anysize.io.cf.coordinates import coordinate_of, is_geographic
from anysize.io.cf.mapping import described_on_map, mapping_of
from anysize.io.cf.packing import RANGES
from anysize.io.cf.read import AFFINE, BAND_LISTS, CF, REFERENCES, VOXEL_SIZE, Native, data_variables
from anysize.io.cf.tree import Attributes, Tree, Variable, ancestors
from anysize.io.formats import Format, format_of_content
from anysize.io.origin import Origin, stamp
from anysize.io.sliced import Sliced
from anysize.io.units import converted

_DEFAULT_NAME = "data"
_EXTENTS = ("geospatial_", "time_coverage_")  # how global attributes begin that a crop makes untrue
_MOST_NAMED = 8


@dataclass(frozen=True, slots=True)
class Source:
    """The file that the blueprints are like."""

    origin: Origin
    format: Format
    tree: Tree


@dataclass(slots=True)
class NewTree:
    tree: Tree
    paths: list[str]  # of the variable for each blueprint
    source: Source | None = None
    keeps_rest: bool = False  # it is the source's tree, with those variables replaced
    notes: list[str] = field(default_factory=list)

    @property
    def filled(self) -> list[Variable]:
        return [self.tree.variables[path] for path in self.paths]

    def note_copies(self, but: Sequence[str]) -> None:
        """Name the arrays that a user may expect to find filtered."""
        planes = [
            each for each in self.tree.variables.values() if each.path not in but and len(each.shape) > 1
        ]
        names = [each.path for each in data_variables(self.tree, planes)]
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        self.notes = [f"copied without filtering: {', '.join(names[:_MOST_NAMED])}{more}"] if names else []

    def leave_out(self, variable: Variable, format: str) -> None:
        self.notes.append(f"{variable.path} is left out, since {format} cannot hold its type")


@contextmanager
def new_tree(blueprints: Sequence[Blueprint], format: Format) -> Iterator[NewTree]:
    """Within the block, the variables that come from another file can be read."""
    with _source_of(blueprints[0]) as source:
        keeps_rest = (
            source and blueprints[0].keeps_rest and (source.tree.is_portable or source.format is format)
        )
        if source and keeps_rest and all(_replaces(each, source.tree) for each in blueprints):
            yield _whole(blueprints, source)
            return
        new = NewTree(Tree(), [], source)
        for number, blueprint in enumerate(blueprints):
            _add(new, blueprint, _path_of(blueprint, number if len(blueprints) > 1 else None, new.tree))
        if source and keeps_rest and len(source.tree.variables) > len(new.tree.variables):
            new.notes.append("the other variables are left out, since the result has other dimensions")
        yield new


@contextmanager
def _source_of(blueprint: Blueprint) -> Iterator[Source | None]:
    origin = native.origin if (native := _native(blueprint)) else None
    if origin is None or not origin.path.exists() or stamp(origin.path) != origin.stamp:
        yield None
        return
    format = format_of_content(origin.path)
    with format.load().open_tree(origin) as tree:
        yield Source(origin, format, tree)


def _native(blueprint: Blueprint) -> Native | None:
    return blueprint.metadata.native.get(CF)


def _original(blueprint: Blueprint, tree: Tree) -> Variable | None:
    native = _native(blueprint)
    return tree.variables.get(native.path) if native else None


def _replaces(blueprint: Blueprint, tree: Tree) -> bool:
    if (original := _original(blueprint, tree)) is None:
        return False
    return _is_transposed(blueprint, original) or original.shape == blueprint.shape


def _is_transposed(blueprint: Blueprint, original: Variable) -> bool:
    names = tuple(axis.name for axis in blueprint.metadata.axes)
    sizes, own = (
        dict(zip(names, blueprint.shape, strict=True)),
        zip(original.dims, original.shape, strict=True),
    )
    return names != original.dims and all(names) and sizes == dict(own)


def _whole(blueprints: Sequence[Blueprint], source: Source) -> NewTree:
    new = NewTree(replace(source.tree, variables=dict(source.tree.variables)), [], source, keeps_rest=True)
    for blueprint in blueprints:
        original = _original(blueprint, source.tree)
        assert original
        names = tuple(axis.name for axis in blueprint.metadata.axes)
        dims = names if _is_transposed(blueprint, original) else original.dims
        attributes = attributes_of(blueprint.metadata, blueprint.dtype)
        attributes |= {
            key: original.attributes[key] for key in (*REFERENCES, "_CRS") if key in original.attributes
        }
        variable = _variable(blueprint, original.path, dims, attributes, original)
        new.tree.add(replace(variable, scales=original.scales if dims == original.dims else ()))
        new.paths.append(original.path)
    new.note_copies(but=new.paths)
    return new


def _variable(
    blueprint: Blueprint,
    path: str,
    dims: Sequence[str | None],
    attributes: Attributes,
    original: Variable | None,
) -> Variable:
    chunks = blueprint.checked_chunks()
    is_compressed = original is not None and original.is_compressed
    return Variable(
        path,
        tuple(dims),
        blueprint.shape,
        blueprint.dtype,
        attributes,
        chunks=chunks,
        is_compressed=is_compressed,
    )


def _path_of(blueprint: Blueprint, number: int | None, tree: Tree) -> str:
    """Each of several arrays gets a group, since their dimensions may have one name and differ."""
    native = _native(blueprint)
    path = native.path if native and native.path and not native.path.isdigit() else _DEFAULT_NAME
    if number is None:
        return path
    group = re.sub(r"\W+", "_", blueprint.name).strip("_")
    return f"{group if group and group not in tree.groups else f'array_{number}'}/{posixpath.basename(path)}"


def _add(new: NewTree, blueprint: Blueprint, path: str) -> None:
    metadata, group, native = blueprint.metadata, posixpath.dirname(path), _native(blueprint)
    original = _original(blueprint, new.source.tree) if new.source else None
    attributes = attributes_of(metadata, blueprint.dtype)
    is_named = any(axis.name or axis.step or axis.coordinates is not None for axis in metadata.axes)
    dims = [axis.name or (f"dim_{k}" if is_named else None) for k, axis in enumerate(metadata.axes)]
    if unfit := [name for name in dims if name and ("/" in name or name.startswith("."))]:
        raise Unsuitable(f"an axis cannot be named {unfit[0]!r} in this format. Give other names in axes=")
    new.tree.add(_variable(blueprint, path, dims, attributes, original))
    new.paths.append(path)
    if new.source and original:
        _add_from_source(new.tree, new.source.tree, original, blueprint, path)
    for axis, name, length in zip(metadata.axes, dims, blueprint.shape, strict=True):
        # On a turned map the transform alone says where elements are.
        is_turned = (
            metadata.place and metadata.place.is_map and axis.origin is None and axis.role in SPATIAL[1:]
        )
        if not name or is_turned or (own := posixpath.join(group, name)) in new.tree.variables:
            continue
        if coordinate := coordinate_of(axis, length, own, described_on_map(metadata.place, axis.role)):
            new.tree.add(coordinate)
    is_implied = (
        native
        and not native.mapping
        and all(is_geographic(a) for a in metadata.axes if a.role in SPATIAL[1:])
    )
    if not is_implied and (mapping := mapping_of(metadata, native.mapping if native else {})):
        attributes["grid_mapping"] = name = (native and native.mapping_name) or "spatial_ref"
        zero = np.zeros((), np.int32)
        new.tree.add(Variable(posixpath.join(group, name), (), (), zero.dtype, mapping, zero))


def _add_from_source(tree: Tree, source: Tree, original: Variable, blueprint: Blueprint, path: str) -> None:
    """Coordinates of every kind are cut as the view is. An axis that it drops leaves a scalar coordinate."""
    variable, cuts = tree.variables[path], _cuts(blueprint, original)
    is_whole = blueprint.shape == original.shape
    auxiliary, kept = source.named_by(original, "coordinates"), []
    for each in source.companions(original):
        if all(name in cuts for name in each.dims if name in original.dims):
            kept.append((each, _cut(each, cuts, variable.group, is_whole)))
            tree.add(kept[-1][1])
    if names := [
        new.name for old, new in kept if new.dims != (new.name,) and (old in auxiliary or not new.dims)
    ]:
        variable.attributes["coordinates"] = " ".join(names)
    for group in ancestors(original.group):
        if group in tree.groups and source.is_portable:
            own = source.groups[group].items()
            tree.groups[group] = {
                key: value for key, value in own if is_whole or not key.startswith(_EXTENTS)
            }
    unlimited = {posixpath.basename(each) for each in source.unlimited}
    tree.unlimited |= {posixpath.join(variable.group, name) for name in unlimited & set(variable.dims)}
    tree.data_model = source.data_model


def _cuts(blueprint: Blueprint, original: Variable) -> dict[str | None, int | slice]:
    """What the view takes of each dimension, unless the new file has changed that dimension further."""
    if (like := blueprint.like) is None or like._store.shape != original.shape:
        return {}
    shown = like._picked or Selection.whole(like.shape)
    own = dict(zip(shown.axes, like._metadata.axes, strict=True))

    def geometry(axis: Axis, length: int) -> tuple[object, ...]:
        return axis.name, length, axis.origin, axis.step, axis.unit

    wanted = set(map(geometry, blueprint.metadata.axes, blueprint.shape))
    cuts: dict[str | None, int | slice] = {}
    for k, (name, pick) in enumerate(zip(original.dims, shown.picks, strict=False)):
        if name and k not in shown.axes and all(axis.name != name for axis in blueprint.metadata.axes):
            cuts[name] = pick[0]
        elif name and k in own and own[k].name == name and geometry(own[k], len(pick)) in wanted:
            cuts[name] = (
                slice(pick.start, pick.stop if pick.stop >= 0 else None, pick.step) if pick else slice(0)
            )
    return cuts


def _cut(variable: Variable, cuts: dict[str | None, int | slice], group: str, is_whole: bool) -> Variable:
    index = [cuts.get(name, slice(None)) for name in variable.dims]
    store = Sliced(Path(variable.path), variable.shape, variable.dtype, _Borrowed(variable))
    values = Array(store)[(*index, ...)]
    stale = () if is_whole else ("actual_range", "step")
    attributes = {
        key: value for key, value in variable.attributes.items() if key not in (*stale, "formula_terms")
    }
    dims = tuple(name for name, each in zip(variable.dims, index, strict=True) if isinstance(each, slice))
    path = posixpath.join(group, variable.name)
    return Variable(path, dims, values.shape, variable.dtype, attributes, values, datatype=variable.datatype)


class _Borrowed:
    """A variable's values, for a store that does not keep their file open."""

    def __init__(self, variable: Variable) -> None:
        self._values = variable.values

    def __getitem__(self, index: tuple[slice, ...]) -> object:
        return self._values[index or ...]


def attributes_of(metadata: Metadata, dtype: np.dtype) -> Attributes:
    """No range of values is among them: the new values may leave it, and would then read as missing."""
    native: Native | None = metadata.native.get(CF)
    attributes = dict(native.attributes) if native else {}
    attributes |= _attributes_of_bands(metadata.bands)
    if metadata.nodata is not None:
        attributes["_FillValue"] = dtype.type(metadata.nodata)
    if metadata.place and not metadata.place.is_map:
        attributes[AFFINE] = metadata.place.matrix.ravel()
    sizes = [converted(axis.spacing, axis.unit, "µm") for axis in metadata.axes if axis.role in SPATIAL]
    if native and native.has_voxel_size and sizes and all(sizes):
        attributes[VOXEL_SIZE] = np.array(sizes)
    return attributes


def _attributes_of_bands(bands: Sequence[Band]) -> Attributes:
    first = bands[0]
    attributes = {
        key: value
        for key, value in first.attributes.items()
        if key not in RANGES
        and not isinstance(value, dict)  # which is another format's own
        and all(np.array_equal(band.attributes.get(key, ()), value) for band in bands)
    }
    for key, name in BAND_LISTS.items():
        values = [getattr(band, name) for band in bands]
        if len(set(values)) > 1:
            attributes[key] = ["" if each is None else each for each in values]
    shared = {"long_name": first.name, "units": first.unit}
    if first.is_packed and not {"scales", "offsets"} & set(attributes):
        attributes |= {"scale_factor": float(first.scale), "add_offset": float(first.offset)}
    elif {"scales", "offsets"} & set(attributes):
        attributes |= {"scales": [float(b.scale) for b in bands], "offsets": [float(b.offset) for b in bands]}
    return {key: value for key, value in shared.items() if value} | attributes
