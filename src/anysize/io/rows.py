"""A picture that can be decoded only from its first row to its last, as JPEG and PNG can."""

import math
import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.io.cache import CACHE
from anysize.io.chunks import ChunkedStore
from anysize.io.handle import Handle
from anysize.io.raw import RawStore, spool_for
from anysize.plan.tiles import STREAMED_BYTES
from anysize.runtime.store import Ranges
from anysize.runtime.threads import host_threads

_BAND_BYTES = 2**20
# The cache holds what each stream is reading, and at least two rows of a result's chunks.
_CACHED_ROWS = 1100

# Given a height, decodes bands of that many rows. It raises at the latest when asked for one too many.
Decoder = Callable[[int], Generator[np.ndarray, None, None]]


class _OutOfOrder(Exception):
    """The band has been decoded and dropped, or lies so far ahead that those before it would be."""


class RowStore(ChunkedStore):
    """Bands wait in the cache for tiles that come roughly in order. Any other order needs a spool: a
    temporary file of all the pixels."""

    is_in_strips = True

    def __init__(
        self, handle: Handle, shape: Shape, dtype: np.dtype, decoder: Decoder, in_order: bool
    ) -> None:
        height = max(_BAND_BYTES // (math.prod(shape[1:]) * dtype.itemsize), 1)
        super().__init__(handle.name, shape, dtype, (height, *shape[1:]), writable=False)
        self._handle, self._decoder, self._in_order = handle, decoder, in_order
        self._bands, self._next, self._reach = decoder(height), 0, 0
        self._failure: Exception | None = None
        self._spool: RawStore | None = None
        self._turn = threading.Lock()
        # libvips ties a decoder's buffers to the thread that made them.
        self._thread = ThreadPoolExecutor(1, "anysize decoder")

    @property
    def grain(self) -> Shape:
        return self.chunks if self._in_order else RawStore(self._handle, 0, self.shape, self.dtype).grain

    def _cache_wish(self) -> int:
        return max(host_threads() * STREAMED_BYTES, _CACHED_ROWS * self._chunk_bytes // self.chunks[0])

    def allow_memory(self, limit: int) -> int:
        cached = super().allow_memory(limit)
        self._reach = max(cached // self._chunk_bytes, 1)
        return cached if self._in_order else 0

    def read(self, box: Ranges, out: np.ndarray) -> None:
        if self._in_order:
            try:
                return super().read(box, out)
            except _OutOfOrder:
                self._in_order = False
        self._spooled().read(box, out)

    def close(self) -> None:
        super().close()
        self._thread.submit(self._bands.close).result()
        if self._spool:
            self._spool.close()
        self._handle.close()

    def _fetch(self, chunk: Shape, wanted_again: bool) -> np.ndarray:
        key = self._number, chunk
        while (band := CACHE.get(key, False)) is None:
            with self._turn:
                if (band := CACHE.get(key, False)) is not None:
                    break
                if self._spool or not 0 <= chunk[0] - self._next < self._reach:
                    raise _OutOfOrder
                decoded = self._next, 0, 0
                CACHE.put((self._number, decoded), band := self._load(decoded), True)
                if decoded == chunk:
                    break
        return band

    def _decode(self, chunk: Shape) -> np.ndarray:
        """The next band. The last is not handed over until the decoder has had its last word."""
        if self._failure:  # another stream met it
            raise self._failure
        try:
            band = self._thread.submit(next, self._bands).result()
            if (self._next + 1) * self.chunks[0] >= self.shape[0]:
                self._thread.submit(next, self._bands, None).result()
        except Exception as error:
            self._failure = error
            raise
        self._next += 1
        return band

    def _place(self, chunk: Shape) -> str:
        rows = self._box(chunk)[0]
        return f"at or before rows {rows.start}:{rows.stop}"

    def _spooled(self) -> RawStore:
        with self._turn:
            if self._spool is None:
                self._thread.submit(self._bands.close).result()
                CACHE.forget(self._number)
                self._bands, self._next = self._decoder(self.chunks[0]), 0
                self._spool = self._spool_all()
            return self._spool

    def _spool_all(self) -> RawStore:
        spool = spool_for(self.name, self.shape, self.dtype)
        for band in range(-(-self.shape[0] // self.chunks[0])):
            spool.write(self._box((band, 0, 0)), self._load((band, 0, 0)))
        return spool
