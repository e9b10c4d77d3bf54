"""A store whose elements are changed one by one as they are read, as when packed integers are unpacked."""

from collections.abc import Callable

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.io.store import FileStore
from anysize.runtime.store import Ranges, Store

_STEP_ELEMENTS = 2**16  # what a decoder works on at once, so that its temporaries stay in the cache


class Decoded(FileStore):
    def __init__(self, stored: Store, decode: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(stored.name, stored.shape, decode(np.zeros(1, stored.dtype)).dtype)
        self._stored, self._decode, self.chunks = stored, decode, stored.chunks

    @property
    def grain(self) -> Shape | None:
        return self._stored.grain

    def allow_memory(self, limit: int) -> int:
        return self._stored.allow_memory(limit)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        stored = np.empty_like(out, self._stored.dtype)
        self._stored.read(box, stored)
        modes: list = [["readonly"], ["writeonly"]]
        with np.nditer(
            [stored, out], ["external_loop", "buffered"], modes, buffersize=_STEP_ELEMENTS
        ) as runs:
            for before, after in runs:
                after[...] = self._decode(before)

    def forget(self) -> None:
        self._stored.forget()

    def close(self) -> None:
        self._stored.close()
