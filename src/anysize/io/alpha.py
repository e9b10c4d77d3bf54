"""Copying alpha as the colours are written, so that neither file is gone through twice."""

import numpy as np

from anysize.io.array import FileArray
from anysize.io.selection import Ranges, slices_of
from anysize.io.store import Store
from anysize.ir.call import Shape


def with_alpha_from(alpha: FileArray, output: FileArray, channel: int) -> FileArray:
    """`output`, whose `channel` is taken from `alpha` whatever is written. If it is the last, it is hidden."""
    return FileArray(_WithAlpha(alpha, output, channel))


class _WithAlpha(Store):
    def __init__(self, alpha: FileArray, output: FileArray, channel: int) -> None:
        *plane, channels = output.shape
        shown = channel if channel == channels - 1 else channels
        super().__init__(output._store.name, (*plane, shown), output.dtype, writable=True)
        self._alpha, self._output, self._channel = alpha._part(), output._part(), channel
        self.journal = self._output.journal

    @property
    def grain(self) -> Shape | None:
        return self._output.chunks

    def allow_memory(self, limit: int) -> int:
        return self._output.store.allow_memory(limit)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        self._output.read(slices_of(box), out)

    def write(self, box: Ranges, values: np.ndarray) -> None:
        *where, channels = self._widened(box)
        pixels = np.empty((*values.shape[:-1], len(channels)), self.dtype)
        pixels[..., : values.shape[-1]] = values
        if self._channel in channels:
            self._alpha.read(slices_of(tuple(where)), pixels[..., channels.index(self._channel)])
        self._output.write(slices_of((*where, channels)), pixels)

    def is_finished(self, box: Ranges) -> bool:
        return self._output.is_finished(slices_of(self._widened(box)))

    def _widened(self, box: Ranges) -> Ranges:
        """A hidden alpha goes with the channel before it."""
        channels = box[-1]
        is_next = channels.stop == self._channel == self.shape[-1]
        return (*box[:-1], range(channels.start, channels.stop + 1)) if is_next else box
