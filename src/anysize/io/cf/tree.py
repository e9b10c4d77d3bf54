"""A file's groups and variables, in terms that NetCDF, HDF5 and Zarr share."""

import json
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anysize.compiler.analysis.footprint import whole_region
from anysize.compiler.ir.call import Shape
from anysize.io.origin import Origin
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.storage import portions
from anysize.runtime.store import Store

Attributes = dict[str, Any]

_COPIED_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Variable:
    path: str  # from the root, as in "ocean/sst"
    dims: tuple[str | None, ...]
    shape: Shape
    dtype: np.dtype  # `object` for text
    attributes: Attributes
    values: Any = None  # slices give them as they are stored. None for a new variable that the caller fills.
    store: Callable[[], Store] | None = None  # the same values, for a variable of numbers in a file
    chunks: Shape | None = None
    is_compressed: bool = False
    scales: tuple[str | None, ...] = ()  # each axis's coordinate variable, where its name does not find it
    links: tuple[str, ...] = ()  # other paths that lead to it
    datatype: Any = None  # NetCDF's own, for an enumeration, a record or a list

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def group(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"

    def text(self, attribute: str) -> str:
        value = self.attributes.get(attribute)
        return value.strip() if isinstance(value, str) else ""

    def copy_to(self, target: Any) -> None:
        """A stretch of whole chunks at a time."""
        if 0 in self.shape:
            return
        sides = self.chunks or (1,) * len(self.shape)
        counts = tuple(-(-n // side) for n, side in zip(self.shape, sides, strict=True))
        chunk_bytes = int(np.prod(sides)) * max(self.dtype.itemsize, 1)
        layout = Layout(
            counts, packed_strides(counts, tuple(range(len(counts)))), chunk_bytes, mappable=False
        )
        for _, _, part in portions(whole_region(counts), layout, max(_COPIED_BYTES, chunk_bytes)):
            ends = zip((pieces[0] for pieces in part), sides, self.shape, strict=True)
            box = tuple(slice(start * side, min(stop * side, n)) for (start, stop), side, n in ends)
            target[box or ...] = np.asarray(self.values[box or ...])


@dataclass(slots=True, eq=False)
class Tree:
    origin: Origin | None = None  # of the file that it was read from
    groups: dict[str, Attributes] = field(default_factory=lambda: {"": {}})  # each after its parent
    variables: dict[str, Variable] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)  # those that NetCDF defines, by their paths
    unlimited: set[str] = field(default_factory=set)
    data_model: str = "NETCDF4"
    is_portable: bool = True  # it is a whole file, and means the same in any of the three formats

    def add(self, variable: Variable) -> None:
        for group in reversed(list(ancestors(variable.group))):
            self.groups.setdefault(group, {})
        self.variables[variable.path] = variable

    def find(self, name: str, beside: Variable) -> Variable | None:
        """A name is looked for in the variable's own group, and then in each one above it."""
        paths = (
            posixpath.normpath(posixpath.join(each, name)).strip("/") for each in ancestors(beside.group)
        )
        return next((self.variables[path] for path in paths if path in self.variables), None)

    def named_by(self, variable: Variable, *attributes: str) -> list[Variable]:
        names = (word.rstrip(":") for each in attributes for word in variable.text(each).split())
        return [found for name in names if (found := self.find(name, variable))]

    def coordinate(self, variable: Variable, axis: int) -> Variable | None:
        name = variable.dims[axis]
        if variable.scales and (path := variable.scales[axis]):
            found = self.variables.get(path)
        else:
            found = self.find(name, variable) if name else None
            found = found if found and found.dims == (name,) else None
        return found if found and found.shape == (variable.shape[axis],) else None

    def companions(self, variable: Variable) -> list[Variable]:
        """What says where its elements are: its coordinates of every kind, and their bounds."""
        listed = filter(None, (self.coordinate(variable, k) for k in range(len(variable.shape))))
        found = [*listed, *self.named_by(variable, "coordinates")]
        found += [bounds for each in found for bounds in self.named_by(each, "bounds", "climatology")]
        return [each for each in dict.fromkeys(found) if each is not variable]


def ancestors(group: str) -> Iterator[str]:
    """The group itself first, and the root last."""
    while group:
        yield group
        group = posixpath.dirname(group)
    yield ""


def flat(value: Any) -> Any:
    """An attribute as NetCDF and HDF5 hold it: text, numbers or a list of either. Any other becomes JSON."""
    if isinstance(value, str | bytes | np.ndarray | np.number):
        return value
    items = value if isinstance(value, list | tuple) else [value]
    if items and all(isinstance(each, str) for each in items):
        return list(items)
    if items and all(
        isinstance(each, int | float | np.number) and not isinstance(each, bool) for each in items
    ):
        return np.array(value)[()]
    return json.dumps(plain(value))


def plain(value: Any) -> Any:
    """An attribute as JSON holds it."""
    match value:
        case np.ndarray() | np.generic():
            return plain(value.tolist())
        case bytes():
            return value.decode(errors="replace")
        case list() | tuple():
            return [plain(each) for each in value]
        case dict():
            return {key: plain(each) for key, each in value.items()}
    return value if isinstance(value, str | int | float | None) else str(value)
