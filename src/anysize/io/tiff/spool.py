"""The compressed segments of a TIFF that is being written. They have no place in it until all are known."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION

from anysize.compiler.ir.call import Shape
from anysize.files.errors import check_still_open
from anysize.io.chunks import ChunkedStore, padded
from anysize.io.handle import Handle
from anysize.io.tiff.pages import Pages

_COUNT = np.dtype("<u8")
# The fastest levels: the usual ones take several times as long, and save a few per cent.
_LEVELS = {
    COMPRESSION.ADOBE_DEFLATE: {"level": 1},
    COMPRESSION.ZSTD: {"level": 1},
    COMPRESSION.LZMA: {"level": 1},
}


class Spool(ChunkedStore):
    """In `Pages.stored_shape`. Each segment has a slot in a sparse file, so that many processes can write."""

    def __init__(self, path: Path, name: Path, pages: Pages) -> None:
        shape = pages.stored_shape
        chunks = *(1,) * (len(shape) - 3), *pages.segment, shape[-1]
        super().__init__(name, shape, pages.dtype, chunks, writable=True)
        self._path, self._pages = path, pages
        self._counts = tuple(-(-n // side) for n, side in zip(shape, chunks, strict=True))
        # LZW, at 12 bits for a byte, grows most.
        self._slot_bytes = _COUNT.itemsize + math.prod(chunks) * pages.dtype.itemsize * 8 // 5 + 512
        with path.open("ab") as file:
            file.truncate(math.prod(self._counts) * self._slot_bytes)
        self._file = Handle(path, name, writable=True)

    def encoded(self) -> Iterator[bytes]:
        """Every segment, in the order of the file."""
        blanks: dict[Shape, bytes] = {}
        for chunk in np.ndindex(self._counts):
            if not (data := self._stored(chunk)) and (shape := self._shape_of(chunk)) not in blanks:
                blanks[shape] = self._compressed(np.zeros(shape, self.dtype))
            yield data or blanks[self._shape_of(chunk)]

    def most_bytes(self) -> int:
        """A segment that was never written is zeros, which shrink far more than this allows for."""
        counts = (self._count(chunk) or self._slot_bytes // 16 for chunk in np.ndindex(self._counts))
        return sum(count + 16 for count in counts)

    def _shape_of(self, chunk: Shape) -> Shape:
        """A tile is filled up at the picture's edge, and a strip is not."""
        return self.chunks if self._pages.tile else tuple(map(len, self._box(chunk)))

    def _slot(self, chunk: Shape) -> int:
        return int(np.ravel_multi_index(chunk, self._counts)) * self._slot_bytes

    def _count(self, chunk: Shape) -> int:
        return int(np.frombuffer(self._file.read(self._slot(chunk), _COUNT.itemsize), _COUNT)[0])

    def _stored(self, chunk: Shape) -> bytes:
        return self._file.read(self._slot(chunk) + _COUNT.itemsize, self._count(chunk))

    def _compressed(self, values: np.ndarray) -> bytes:
        compression = self._pages.compression
        predicted = np.ascontiguousarray(tifffile.TIFF.PREDICTORS[self._pages.predictor](values, axis=-2))
        compress = tifffile.TIFF.COMPRESSORS[compression]
        return bytes(compress(predicted.reshape(-1).view(np.uint8), **_LEVELS.get(compression, {})))

    def _decode(self, chunk: Shape) -> np.ndarray:
        if not (data := self._stored(chunk)):
            return np.zeros(self.chunks, self.dtype)
        decompressed = bytearray(tifffile.TIFF.DECOMPRESSORS[self._pages.compression](data))
        predicted = np.frombuffer(decompressed, self.dtype).reshape(self._shape_of(chunk))
        return np.asarray(tifffile.TIFF.UNPREDICTORS[self._pages.predictor](predicted, axis=-2))

    def _encode(self, chunk: Shape, values: np.ndarray) -> None:
        data = self._compressed(padded(values, self._shape_of(chunk)))
        assert _COUNT.itemsize + len(data) <= self._slot_bytes
        self._file.write(
            self._slot(chunk), np.frombuffer(np.array(len(data), _COUNT).tobytes() + data, np.uint8)
        )

    def close(self) -> None:
        super().close()
        self._file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self.share()
        return _reopened, (self._path, self.name, self._pages)


def _reopened(path: Path, name: Path, pages: Pages) -> Spool:
    check_still_open(path, name)
    spool = Spool(path, name, pages)
    spool.share()
    return spool
