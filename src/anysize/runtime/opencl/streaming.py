"""Tiles in flight side by side, each in a slot: the host fills one while the device works on others."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import pyopencl as cl

from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile, Tiling
from anysize.runtime.done import Done
from anysize.runtime.opencl.internals import start_download, start_upload
from anysize.runtime.opencl.stage import Step
from anysize.runtime.opencl.streams import Slot
from anysize.runtime.opencl.timeline import Commands, Span, Stopwatch
from anysize.runtime.residence import Residence
from anysize.runtime.storage import pack, unpack

_ALIGNMENT = 256


class Streaming:
    def __init__(
        self,
        tiling: Tiling,
        steps: Sequence[Step],
        residence: Residence,
        advance: Callable[[int], None] | None,
        done: Done,
        spans: list[Span],
    ) -> None:
        self._steps, self._residence, self._advance = steps, residence, advance
        self._done, self._spans = done, spans
        self._streams: dict[Slot, int] = {}
        windows = {k: [tile.windows[k] for tile in tiling.extremes] for k in sorted(tiling.streamed)}
        self.buffer_bytes = {k: max(window.nbytes for window in own) for k, own in windows.items()}
        # Results come back into the memory that the inputs left from, which is still in the host's cache.
        self._up, sent = self._lay_out([k for k, own in windows.items() if any(w.upload for w in own)])
        self._down, received = self._lay_out(
            [k for k, own in windows.items() if any(w.written is not None for w in own)]
        )
        self.staging_bytes = max(sent, received)
        # OpenCL does not let kernels on different queues write one buffer at the same time.
        self._shares_output = any(
            window.written is not None
            for tile in tiling.extremes
            for k, window in enumerate(tile.windows)
            if k not in windows
        )
        self._last_kernel: list[cl.Event] = []
        # Each call into the driver lets go of the GIL, and winning it back from a crowd costs more than the
        # call. Streams that wait here are not in the crowd.
        self._submitting = threading.Lock()
        self._counting = threading.Lock()

    def _lay_out(self, arrays: list[int]) -> tuple[dict[int, int], int]:
        starts, end = {}, 0
        for k in arrays:
            starts[k] = end
            end += -(-self.buffer_bytes[k] // _ALIGNMENT) * _ALIGNMENT
        return starts, end

    def run(self, slot: Slot, tile: Tile) -> None:
        """Only one stream at a time runs Python, so what is done here bounds the rate of tiles."""
        residence, windows, staging = self._residence, tile.windows, slot.staging
        watch = Stopwatch(self._spans, self._streams.setdefault(slot, len(self._streams)))
        inputs = {k: staging[at : at + windows[k].nbytes] for k, at in self._up.items() if windows[k].upload}
        outputs = {
            k: staging[at : at + windows[k].nbytes]
            for k, at in self._down.items()
            if windows[k].written is not None
        }
        for k, memory in inputs.items():
            pack(residence.stores[k], residence.layouts[k], windows[k].region or (), memory)
        with self._submitting:
            watch.lap("upload", tile.box)
            commands = self._submit(slot, tile, inputs, outputs)
        self._steps[-1].stage.finish(slot.channel) if self._steps else slot.channel.finish(False)
        watch.lap("compute", tile.box, commands)
        for k, memory in outputs.items():
            region, written = windows[k].region or (), windows[k].written or ()
            unpack(residence.stores[k], residence.layouts[k], region, written, memory)
        watch.lap("download", tile.box)
        with self._counting:
            residence.mark_used()
            self._done.append(tile)
            residence.bytes_in += sum([memory.size for memory in inputs.values()])
            residence.bytes_out += sum([memory.size for memory in outputs.values()])
            if self._advance:
                self._advance(size_of(tile.box))

    def _submit(
        self, slot: Slot, tile: Tile, inputs: dict[int, np.ndarray], outputs: dict[int, np.ndarray]
    ) -> Commands:
        queue, buffers = slot.channel.queue, self._residence.buffers_for(tile)
        for k, buffer in slot.buffers.items():
            buffers[k] = [buffer]
        uploads = [start_upload(queue, slot.buffers[k], data) for k, data in inputs.items()]
        kernels = []
        for step in self._steps:
            own, after = step.buffers(buffers), self._last_kernel or None
            for part in step.parts_of(tile):
                kernels.append(step.stage.enqueue(slot.channel, part, part.box, own, step.scalars, after))
            if step.stage.source.checks and step is not self._steps[-1]:
                step.stage.finish(slot.channel)  # the steps share one buffer for their faults
        downloads = [start_download(queue, slot.buffers[k], data) for k, data in outputs.items()]
        if self._shares_output and kernels:
            self._last_kernel = kernels[-1:]
            queue.flush()  # another queue is about to wait for this one
        # PyOpenCL waits for a copy whose event is dropped, so those are all kept.
        return Commands(uploads, kernels[:1] + kernels[1:][-1:], downloads)
