"""The chunk files that we read and write ourselves are those of Zarr's own library."""

import numcodecs
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import anysize as az
from anysize.io.zarr import chunk_files
from anysize.io.zarr.chunk_files import ChunkFiles

VALUES = np.arange(7 * 10).reshape(7, 10) * (np.arange(10) > 3)
PLAIN = {
    "zstd": {"compressors": zarr.codecs.ZstdCodec(level=3, checksum=True)},
    "gzip": {"compressors": zarr.codecs.GzipCodec(), "dtype": "c8"},
    "blosc": {"compressors": zarr.codecs.BloscCodec(shuffle="bitshuffle"), "fill_value": 5},
    "bytes": {"compressors": None, "dtype": "u1", "chunk_key_encoding": {"name": "v2", "separator": "."}},
    "version 2": {"zarr_format": 2, "compressors": numcodecs.Zlib(), "dtype": ">i4", "fill_value": None},
}
OTHERS = {
    "shards": {"shards": (8, 8)},
    "big-endian": {"serializer": zarr.codecs.BytesCodec(endian="big")},
    "transposed": {"filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
    "checksum": {"compressors": zarr.codecs.Crc32cCodec()},
    "fortran": {"zarr_format": 2, "order": "F"},
}


@pytest.mark.parametrize("name", [*PLAIN, *OTHERS])
def test_each_reads_what_the_other_writes(name, tmp_path, monkeypatch):
    monkeypatch.setattr(chunk_files, "available_memory", lambda: 0)
    monkeypatch.setattr(chunk_files, "_BYTES_BEHIND", 0)
    options = {"dtype": "f4"} | (PLAIN | OTHERS)[name]
    array = zarr.create_array(path := tmp_path / "a.zarr", shape=VALUES.shape, chunks=(4, 4), **options)
    array[:4] = VALUES[:4]
    assert_array_equal(az.open(path), array[:])
    files = ChunkFiles.of(array, path)
    assert (files is not None) == (name in PLAIN)
    if files:
        for y, x in np.ndindex(array.cdata_shape):
            files.write((y, x), VALUES[::-1, ::-1][4 * y : 4 * y + 4, 4 * x : 4 * x + 4])
        assert_array_equal(array[:], VALUES[::-1, ::-1])
        assert array.nchunks_initialized == (6 if name == "blosc" else 4)
