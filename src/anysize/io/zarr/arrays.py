"""One new Zarr array."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from anysize.compiler.ir.call import Shape
from anysize.io.blueprint import CHUNKS_IN_MEMORY, Blueprint
from anysize.io.cf.tree import Attributes, Variable, plain
from anysize.io.chunks import default_chunks
from anysize.io.zarr.attributes import DIMENSIONS, fill_attribute, is_nan
from anysize.io.zarr.read import ZARR, Encoding
from anysize.runtime.host import host_memory_limit

# Each as version 3 and version 2 spell it.
_COMPRESSORS: dict[str, tuple[Any, Any]] = {
    "zstd": ({"name": "zstd", "configuration": {"level": 1}}, {"id": "zstd", "level": 1}),
    "gzip": ({"name": "gzip", "configuration": {"level": 1}}, {"id": "gzip", "level": 1}),
    "blosc": ({"name": "blosc", "configuration": {"cname": "lz4"}}, {"id": "blosc", "cname": "lz4"}),
    "none": (None, None),
}


def storage_of(blueprint: Blueprint, version: int) -> dict[str, Any]:
    """Arguments for `zarr.create_array`."""
    like: Encoding | None = blueprint.metadata.native.get(ZARR)
    usual = like.compression if like and blueprint.keeps_rest and like.compression in _COMPRESSORS else "zstd"
    compression = blueprint.checked_compression("Zarr", _COMPRESSORS, usual)
    chunks = blueprint.checked_chunks() or default_chunks(blueprint.shape, blueprint.dtype)
    storage = {"chunks": chunks, "compressors": _COMPRESSORS[compression][version == 2]}
    if like and like.shards and version == 3 and chunks:
        storage["shards"] = _shards(blueprint, chunks, like)
    if like and like.key_encoding and version == 2:
        storage["chunk_key_encoding"] = like.key_encoding
    return storage


def _shards(blueprint: Blueprint, chunks: Shape, like: Encoding) -> Shape:
    """As many chunks as the other array's have, as far as the limit on memory allows."""
    counts = [like.shards.get(axis.name or k, 1) for k, axis in enumerate(blueprint.metadata.axes)]
    most = host_memory_limit() // CHUNKS_IN_MEMORY // blueprint.dtype.itemsize

    def sides() -> Shape:
        return tuple(count * side for count, side in zip(counts, chunks, strict=True))

    while max(counts) > 1 and math.prod(map(min, sides(), blueprint.shape)) > most:
        counts[counts.index(max(counts))] = -(-max(counts) // 2)
    return sides()


def create_array(
    folder: Path, variable: Variable, version: int, is_ome: bool = False, **storage: Any
) -> zarr.Array:
    """It is all zeros. `declare_fill` says what value is missing, once it has been written."""
    attributes: Attributes = plain(
        {key: each for key, each in variable.attributes.items() if key != "_FillValue"}
    )
    if version == 3 and any(variable.dims):
        storage["dimension_names"] = variable.dims
    if version == 2 and is_ome:
        storage["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    elif version == 2 and (any(variable.dims) or not variable.shape):
        attributes[DIMENSIONS] = [name or f"dim_{k}" for k, name in enumerate(variable.dims)]
    dtype = str if variable.dtype.kind == "O" else np.dtype(variable.dtype.str).newbyteorder("=")
    with warnings.catch_warnings(action="ignore"):  # that version 3 does not yet define bytes
        return zarr.create_array(
            zarr.storage.LocalStore(folder),
            shape=variable.shape,
            dtype=dtype,
            zarr_format=version,
            attributes=attributes,
            overwrite=True,
            **storage,
        )


def declare_fill(folder: Path, nodata: Any) -> None:
    """Where xarray looks for it: an attribute in version 3, and the fill value itself in version 2."""
    array = zarr.open_array(zarr.storage.LocalStore(folder), mode="r+")
    if array.dtype.kind not in "biufc":
        return
    if array.metadata.zarr_format == 2 and (DIMENSIONS in array.attrs or is_nan(nodata)):
        _change_fill_value(folder, array, nodata)
    if nodata is not None and DIMENSIONS not in array.attrs:
        array = zarr.open_array(array.store, mode="r+")
        array.attrs["_FillValue"] = fill_attribute(nodata, array.dtype)


def _change_fill_value(folder: Path, array: zarr.Array, nodata: Any) -> None:
    """Chunks of zeros have been left out, and would take on the new fill value."""
    if nodata != 0:
        eager = zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, {"write_empty_chunks": True}))
        for index in np.ndindex(array.cdata_shape if array.shape else ()):
            if not (folder / array.metadata.encode_chunk_key(index)).exists():
                eager.blocks[index] = 0
    kind = array.metadata.dtype
    value = None if nodata is None else kind.to_json_scalar(kind.cast_scalar(nodata), zarr_format=2)
    header = folder / ".zarray"
    changed = header.with_suffix(".partial")
    changed.write_text(json.dumps(json.loads(header.read_bytes()) | {"fill_value": value}, indent=2))
    changed.replace(header)
