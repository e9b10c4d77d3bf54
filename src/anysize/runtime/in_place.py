"""The executor's work, written out for its commonest case: one small tile that PoCL runs in the arrays.

The general executor's bookkeeping would cost such a launch twice what the driver does.
"""

import ctypes
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile
from anysize.plan.windows import Layout, packed_strides
from anysize.runtime.drivers import Driver
from anysize.runtime.memory import READ_HOST, WRITE_HOST
from anysize.runtime.stage import Stage


class InPlace:
    def __init__(
        self, driver: Driver, tile: Tile, arguments: Sequence[int], layouts: Sequence[Layout]
    ) -> None:
        self._driver, self._context, self._tile = driver, driver.context, tile
        self._units = size_of(tile.box)
        self._buffers = [
            (
                argument,
                READ_HOST if window.written is None else WRITE_HOST,
                window.nbytes,
                # Asking NumPy for an address is slow, and needless if the array can be passed as it is.
                None if _is_contiguous(layout) and not window.start else window.start,
            )
            for argument, window, layout in zip(arguments, tile.windows, layouts, strict=True)
        ]

    def run(self, stage: Stage, arrays: Sequence[np.ndarray], scalars: bytes) -> bool:
        """False, with nothing done, if the launch needs the general executor after all."""
        if not stage.is_quick(self._units):
            return False
        channel, buffers = self._driver.channel, []
        started, event = time.perf_counter(), None
        try:
            for argument, flags, nbytes, start in self._buffers:
                memory: Any = arrays[argument]
                if start is not None and nbytes:
                    memory = (ctypes.c_char * nbytes).from_address(memory.ctypes.data + start)
                buffers.append((cl.Buffer(self._context, flags, nbytes, memory) if nbytes else None,))
            event = stage.enqueue(channel, self._tile, self._tile.box, buffers, scalars)
            stage.finish(channel)
        except BaseException as error:
            channel.abandon()
            if event is None and isinstance(error, cl.Error | MemoryError):
                return False
            raise
        stage.seconds_per_unit = (time.perf_counter() - started) / self._units
        return True


def _is_contiguous(layout: Layout) -> bool:
    return layout.strides == packed_strides(layout.shape, tuple(range(len(layout.shape))), layout.itemsize)
