"""The executor's work, written out for its commonest case: one small tile that PoCL runs in the arrays.

The general executor's bookkeeping would cost such a launch twice what the driver does.
"""

import time
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile
from anysize.plan.windows import Window
from anysize.runtime.opencl.drivers import Driver
from anysize.runtime.opencl.memory import wrap
from anysize.runtime.opencl.stage import Stage

# Waking a thread takes as long as a tiny kernel does, so a launch that was that quick last time is polled.
_MOST_SPIN_SECONDS = 100e-6
_COMPLETE = cl.command_execution_status.COMPLETE


class InPlace:
    def __init__(self, driver: Driver, tile: Tile, arguments: Sequence[int]) -> None:
        self._driver, self._tile, self._arguments = driver, tile, arguments
        self._units = size_of(tile.box)
        self._patience = 0.0
        # PoCL spends a command on each new buffer. These own no memory, so they can wait for the same addresses.
        self._last: tuple[list[int] | None, list[tuple[cl.Buffer | None]]] = None, []

    def run(self, stage: Stage, arrays: Sequence[np.ndarray], scalars: bytes) -> bool:
        """False, with nothing done, if the launch needs the general executor after all."""
        if not stage.is_quick(self._units):
            return False
        channel, started, event = self._driver.channel, time.perf_counter(), None
        addresses = [arrays[argument].ctypes.data for argument in self._arguments]
        try:
            known, buffers = self._last
            if addresses != known:
                buffers = [(self._wrap(*pair),) for pair in zip(addresses, self._tile.windows, strict=True)]
                self._last = addresses, buffers
            event = stage.enqueue(channel, self._tile, self._tile.box, buffers, scalars)
            while (status := event.command_execution_status) > _COMPLETE and (
                time.perf_counter() < started + self._patience
            ):
                pass
            stage.finish(channel, has_ended=status <= _COMPLETE)
        except BaseException as error:
            channel.abandon()
            if event is None and isinstance(error, cl.Error | MemoryError):
                return False
            raise
        seconds = time.perf_counter() - started
        stage.seconds_per_unit = seconds / self._units
        self._patience = (
            _MOST_SPIN_SECONDS if seconds < _MOST_SPIN_SECONDS and self._driver.compute_units > 1 else 0
        )
        return True

    def _wrap(self, address: int, window: Window) -> cl.Buffer | None:
        if not window.nbytes:
            return None
        return wrap(self._driver.context, address + window.start, window.nbytes, window.written is not None)
