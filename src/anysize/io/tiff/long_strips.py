"""A compressed strip that is too large to hold, as when a whole picture is one strip.

The codecs decode a strip in one call, so it is decoded from a map of the file into a map of a temporary one.
"""

import math
import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import tifffile
from tifffile import COMPRESSION

from anysize.compiler.ir.call import Shape
from anysize.files.errors import failing_to
from anysize.io.chunks import ChunkedStore
from anysize.io.handle import Handle
from anysize.io.raw import temporary_file
from anysize.io.tiff.series import Page

_LONG_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**20
_SECONDS_BETWEEN_RELEASES = 0.01
# Those that know nothing of pictures, so that their output can be cut into rows.
_BYTE_CODECS = ("LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")


def has_long_strips(page: Page) -> bool:
    is_plain = (
        page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1 and not page.is_subsampled
    )
    is_long = math.prod(page.chunks) * page.dtype.itemsize > _LONG_BYTES
    is_bytes = page.compression in [COMPRESSION[name] for name in _BYTE_CODECS]
    return bool(is_long and is_plain and is_bytes and not page.is_tiled and page.imagedepth == 1)


class LongStrips(ChunkedStore):
    is_in_strips = True

    def __init__(self, handle: Handle, page: Page) -> None:
        kind = page.keyframe
        self._row_bytes = math.prod(kind.shaped[-2:]) * kind.dtype.itemsize
        chunks = 1, 1, max(_CHUNK_BYTES // self._row_bytes, 1), *kind.shaped[-2:]
        super().__init__(handle.name, kind.shaped, kind.dtype, chunks, writable=False)
        self._handle, self._page, self._turn = handle, page, threading.Lock()
        self._copy: Handle | None = None

    def _decode(self, chunk: Shape) -> np.ndarray:
        kind, box = self._page.keyframe, self._box(chunk)
        # The predictor for floats works on the bytes as they are, and has an order of its own.
        is_ordered = kind.predictor in (1, 2)
        stored = self.dtype.newbyteorder(kind.parent.byteorder) if is_ordered else self.dtype
        samples = np.empty(tuple(map(len, box)), stored)
        self._decoded().read_into((box[0].start * self.shape[2] + box[2].start) * self._row_bytes, samples)
        unpredict = tifffile.TIFF.UNPREDICTORS[kind.predictor]
        return np.asarray(unpredict(samples.astype(self.dtype, copy=False), axis=-2))

    def _decoded(self) -> Handle:
        with self._turn:
            if self._copy is None:
                copy = temporary_file(self.name, self._page.keyframe.nbytes)
                with failing_to("write", copy.name):
                    if hasattr(os, "posix_fallocate"):  # a map answers a full disk with a signal
                        os.posix_fallocate(copy.file.fileno(), 0, copy.size)
                self._decode_into(copy)
                self._copy = copy
            return self._copy

    def _decode_into(self, copy: Handle) -> None:
        source = mmap.mmap(self._handle.file.fileno(), 0, access=mmap.ACCESS_READ)
        target = mmap.mmap(copy.file.fileno(), 0)
        with ThreadPoolExecutor(1) as pool:
            decoding = pool.submit(self._decode_strips, memoryview(source), memoryview(target))
            # Pages that have been touched count as the process's memory until they are given back to the system.
            while hasattr(mmap, "MADV_DONTNEED") and wait([decoding], _SECONDS_BETWEEN_RELEASES).not_done:
                source.madvise(mmap.MADV_DONTNEED)
                target.madvise(mmap.MADV_DONTNEED)
            decoding.result()

    def _decode_strips(self, source: memoryview, target: memoryview) -> None:
        page, rows = self._page, self.shape[2]
        decompress, height = (
            tifffile.TIFF.DECOMPRESSORS[page.keyframe.compression],
            page.keyframe.rowsperstrip,
        )
        heights = [min(height, rows - top) for top in range(0, rows, height)] * self.shape[0]
        for offset, count, height in zip(page.dataoffsets, page.databytecounts, heights, strict=False):
            strip, target = target[: height * self._row_bytes], target[height * self._row_bytes :]
            if len(decompress(source[offset : offset + count], out=strip)) < len(strip):
                raise ValueError("a strip ends too soon")

    def close(self) -> None:
        super().close()
        self._handle.close()
        if self._copy:
            self._copy.close()
