"""Files of a header and raw elements, which may be compressed as a whole by gzip."""

import gzip
import math
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, cast

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable, failing_to, truncated
from anysize.io.blueprint import Blueprint
from anysize.io.formats import GZIP_SIGNATURE
from anysize.io.handle import Handle
from anysize.io.raw import RawStore, temporary_file
from anysize.runtime.store import Ranges
from anysize.runtime.threads import host_threads

_BLOCK_BYTES = 2**20
_GZIP_HEADER = GZIP_SIGNATURE + b"\x08\0\0\0\0\0\x04\xff"  # deflate, with no name and no time


def content_of(handle: Handle) -> BinaryIO:
    """The file from its start, decompressed if need be."""
    handle.file.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=handle.file, mode="rb") if _is_gzip(handle) else handle.file)


def elements_of(handle: Handle, offset: int, shape: Shape, stored: np.dtype) -> RawStore:
    if _is_gzip(handle):
        return _Gzipped(handle, offset, shape, stored)
    _check_size(handle.size, offset, shape, stored)
    return RawStore(handle, offset, shape, stored)


def _check_size(size: int, offset: int, shape: Shape, stored: np.dtype) -> None:
    if offset + (nbytes := math.prod(shape) * stored.itemsize) > size:
        raise truncated(f"{'×'.join(map(str, shape))} {stored.name}", nbytes)


def _is_gzip(handle: Handle) -> bool:
    return handle.size >= len(GZIP_SIGNATURE) and handle.read(0, len(GZIP_SIGNATURE)) == GZIP_SIGNATURE


class _Gzipped(RawStore):
    """The first read decompresses it all to a temporary file: tiles come in any order, and only the checksum at
    the end shows damage."""

    def __init__(self, handle: Handle, offset: int, shape: Shape, stored: np.dtype) -> None:
        super().__init__(handle, offset, shape, stored)
        self._compressed, self._turn = handle, threading.Lock()

    def read(self, box: Ranges, out: np.ndarray) -> None:
        with self._turn:
            if self._handle is self._compressed:
                self._handle = self._decompressed()
                self._compressed.close()
        super().read(box, out)

    def _decompressed(self) -> Handle:
        spool, position = temporary_file(self.name, 0), 0
        end = self._offset + math.prod(self.shape) * self.dtype.itemsize
        with failing_to("read", self.name):
            content = content_of(self._compressed)
            while block := content.read(_BLOCK_BYTES):
                with failing_to("write", spool.name):
                    spool.write(position, np.frombuffer(block, np.uint8)[: max(end - position, 0)])
                position += len(block)
            _check_size(position, self._offset, self.shape, self.dtype)
        return spool


def check_plain(blueprint: Blueprint, format: str, suffix: str) -> None:
    if blueprint.chunks or (blueprint.compression or "none").lower() != "none":
        raise Unsuitable(
            f"{format} has neither chunks nor a choice of compression. A name that ends in {suffix}.gz compresses it"
        )


def compress_if_named_so(staging: Staging) -> None:
    """Blocks are compressed side by side, and joined into one gzip stream."""
    if staging.name.suffix.lower() != ".gz":
        return
    plain = staging.path.rename(staging.folder / "plain")
    checksum, threads = 0, host_threads()
    with plain.open("rb") as source, staging.path.open("wb") as target, ThreadPoolExecutor(threads) as pool:
        target.write(_GZIP_HEADER)
        while blocks := [block for _ in range(2 * threads) if (block := source.read(_BLOCK_BYTES))]:
            for block, deflated in zip(blocks, pool.map(_deflated, blocks), strict=True):
                checksum = zlib.crc32(block, checksum)
                target.write(deflated)
        target.write(zlib.compressobj(wbits=-zlib.MAX_WBITS).flush())
        target.write(struct.pack("<II", checksum, source.tell() % 2**32))
    plain.unlink()


def _deflated(block: bytes) -> bytes:
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    return compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)
