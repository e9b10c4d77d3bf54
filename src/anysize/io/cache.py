"""The decoded chunks that all files keep between them."""

import threading
from collections import Counter, OrderedDict

import numpy as np

from anysize.compiler.ir.call import Shape

Key = tuple[int, Shape]  # a store's number, and the chunk's index

_ENTRY_BYTES = 512  # what Python takes to keep a chunk, which counts where a strip is one short row


class ChunkCache:
    """Drops the chunks that were used longest ago, but first those that were not expected to be used again."""

    def __init__(self) -> None:
        self._chunks: OrderedDict[Key, np.ndarray] = OrderedDict()
        # A stack has a store for each page, so nothing here goes through all stores or all chunks.
        self._keys: dict[int, set[Key]] = {}
        self._wishes: dict[int, int] = {}
        self._wishers: Counter[int] = Counter()
        self._capacity = self._nbytes = 0
        # A store may be collected, and so forgotten, in a thread that holds this.
        self._lock = threading.RLock()

    def allow(self, store: int, wish: int, limit: int) -> int:
        """The cache is as large as its most demanding store wishes, within the latest limit."""
        with self._lock:
            if store not in self._wishes:
                self._wishes[store] = wish
                self._wishers[wish] += 1
            self._capacity = min(max(list(self._wishers)), limit)
            self._shrink()
        return min(wish, limit)

    def get(self, key: Key, wanted_again: bool) -> np.ndarray | None:
        with self._lock:
            chunk = self._chunks.get(key)
            if chunk is not None and wanted_again:
                self._chunks.move_to_end(key)
            return chunk

    def put(self, key: Key, chunk: np.ndarray, wanted_again: bool) -> None:
        with self._lock:
            self._drop(key)
            self._chunks[key] = chunk
            self._chunks.move_to_end(key, last=wanted_again)
            self._keys.setdefault(key[0], set()).add(key)
            self._nbytes += chunk.nbytes + _ENTRY_BYTES
            self._shrink()

    def forget(self, store: int) -> None:
        with self._lock:
            if (wish := self._wishes.pop(store, None)) is not None:
                self._wishers -= Counter([wish])
            for key in self._keys.pop(store, ()):
                self._drop(key)

    def _shrink(self) -> None:
        # The last chunk was in memory anyway, and the next tile may lie in it too.
        while self._nbytes > self._capacity and len(self._chunks) > 1:
            self._drop(next(iter(self._chunks)))

    def _drop(self, key: Key) -> None:
        if (chunk := self._chunks.pop(key, None)) is not None:
            self._nbytes -= chunk.nbytes + _ENTRY_BYTES
            self._keys.get(key[0], set()).discard(key)


CACHE = ChunkCache()
