"""Zarr arrays of versions 2 and 3, in a folder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import zarr

from anysize.io.array import FileArray
from anysize.io.atomic import Staging, sync
from anysize.io.axes import Axis
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.chunks import ChunkedStore
from anysize.io.errors import Unsuitable
from anysize.io.formats import ZARR_HEADERS
from anysize.io.members import Member
from anysize.io.metadata import Metadata
from anysize.io.origin import Origin
from anysize.io.selection import Ranges, slices_of
from anysize.io.store import describe
from anysize.ir.call import Shape

_CHUNK_BYTES = 2**20
_MOST_CHANNELS = 4
_NAMED_MEMBERS = 5
# Each as version 3 and version 2 spell it.
_COMPRESSORS: dict[str, tuple[Any, Any]] = {
    "zstd": ({"name": "zstd", "configuration": {"level": 1}}, {"id": "zstd", "level": 1}),
    "gzip": ({"name": "gzip", "configuration": {"level": 5}}, {"id": "gzip", "level": 5}),
    "blosc": ({"name": "blosc", "configuration": {"cname": "lz4"}}, {"id": "blosc", "cname": "lz4"}),
    "none": (None, None),
}


class _ZarrStore(ChunkedStore):
    def __init__(self, origin: Origin, array: zarr.Array) -> None:
        super().__init__(origin.name, array.shape, np.dtype(array.dtype), array.chunks, origin.writable)
        self._array, self._folder = array, origin.path
        self._inode: int | None = origin.path.stat().st_ino

    def _decode(self, chunk: Shape) -> np.ndarray:
        values = np.asarray(self._array[slices_of(self._box(chunk))])
        self._check_in_place()
        return values

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        self._check_in_place()
        self._array[slices_of(self._box(chunk))] = values

    def _check_in_place(self) -> None:
        """Chunks are found by name, and one that is missing reads as the fill value."""
        if self._inode is None:
            raise Unsuitable("it has been closed")
        if not self._folder.exists() or self._folder.stat().st_ino != self._inode:
            raise Unsuitable("it has been replaced or removed since it was opened")

    def _place(self, chunk: Shape) -> str:
        box = self._box(chunk)
        return f"in {self._key(box)}, at {describe(box)}"

    def _key(self, box: Ranges) -> str:
        """The file that holds a chunk."""
        sides = self._array.shards or self.chunks
        index = tuple(each.start // side for each, side in zip(box, sides, strict=True))
        return str(self._array.metadata.encode_chunk_key(index))

    def shared_zarr(self) -> zarr.Array:
        self._check_in_place()
        self.share()
        return self._array

    def sync(self, boxes: Sequence[Ranges]) -> None:
        files = {self._folder / name for name in (*ZARR_HEADERS, *map(self._key, boxes))}
        folders = {each for file in files for each in file.parents if each.is_relative_to(self._folder)}
        for path in (*files, *folders):
            with suppress(FileNotFoundError):  # a chunk of nothing but the fill value is left out
                sync(path)

    def close(self) -> None:
        super().close()
        self._inode = None


@contextmanager
def members(origin: Origin) -> Iterator[list[Member]]:
    yield [Member("", lambda: _open(origin))]


def _open(origin: Origin) -> FileArray:
    folder = zarr.storage.LocalStore(origin.path, read_only=not origin.writable)
    node = zarr.open(folder, mode="r+" if origin.writable else "r")
    if isinstance(node, zarr.Group):
        names = sorted(name for name, each in node.members(max_depth=None) if isinstance(each, zarr.Array))
        listed = ", ".join(str(origin.name / name) for name in names[:_NAMED_MEMBERS])
        raise Unsuitable(f"it is a Zarr group. Name one of its {len(names)} arrays: {listed}")
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    own = {"zarr_format": node.metadata.zarr_format, "attributes": dict(node.attrs)}
    metadata = Metadata(tuple(map(Axis.named, names or [None] * node.ndim)), native={"Zarr": own})
    return FileArray(_ZarrStore(origin, node))._described(metadata)


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    (blueprint,) = blueprints
    own = dict(blueprint.metadata.native.get("Zarr", {}))
    names = [axis.name for axis in blueprint.metadata.axes]
    if any(names) and own.get("zarr_format") != 2:
        own["dimension_names"] = names
    spellings = _COMPRESSORS[blueprint.checked_compression("Zarr", _COMPRESSORS, "zstd")]
    if staging.path.exists():
        for scrap in staging.path.rglob("*.partial"):  # a chunk that was being written when a run was killed
            scrap.unlink()
    else:
        zarr.create_array(
            zarr.storage.LocalStore(staging.path),
            shape=blueprint.shape,
            dtype=blueprint.dtype,
            chunks=blueprint.checked_chunks() or _default_chunks(blueprint),
            compressors=spellings[own.get("zarr_format") == 2],
            **own,
        )
    return Unfinished([Origin(staging.path, staging.name, None).open()])


def _default_chunks(blueprint: Blueprint) -> Shape:
    """About as long along each axis, by powers of two. A few channels stay together."""
    sides = [max(n, 1) for n in blueprint.shape]
    while math.prod(sides) * blueprint.dtype.itemsize > _CHUNK_BYTES and max(sides) > _MOST_CHANNELS:
        axis = sides.index(max(sides))
        sides[axis] = 1 << (sides[axis] - 1).bit_length() - 1
    return tuple(sides)
