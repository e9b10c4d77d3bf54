"""The replay of a job whose windows all lie where the device computes, so that to run it is only to enqueue it.

The executor's bookkeeping would cost such a launch twice what the driver does.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from anysize.plan.problem import size_of
from anysize.plan.tiles import Tile, Tiling
from anysize.plan.windows import Window
from anysize.runtime.devices import Device
from anysize.runtime.opencl.drivers import Buffer, DriverError
from anysize.runtime.opencl.internals import enqueuer, set_bytes
from anysize.runtime.opencl.memory import constant_buffer, wrap
from anysize.runtime.opencl.stage import Buffers, Command, Kernel, Stage
from anysize.runtime.opencl.waiting import has_ended_by
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.heap import Piece, clock
from anysize.runtime.resident.tape import TAPE

# Waking a thread takes as long as a tiny kernel does, so a launch that was that quick last time is polled.
_MOST_SPIN_SECONDS = 100e-6
_FIRST_GUESS_SECONDS = 5e-9  # for each work item
# A kernel object takes as long to make as so many launches lose without one.
_LAUNCHES_WITHOUT_KERNEL = 8


class Fixed:
    """A buffer that never leaves the device, as a piece of a resident array may."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Buffer | None) -> None:
        self.buffer = buffer


Source = Piece | Fixed
NOTHING = Fixed(None)
Arguments = tuple[Collection[Allocation], bytes, "Variation | None"]  # as `Replay.enqueue` takes them


class Variation(NamedTuple):
    """How one tile runs for another grid or other steering scalars, on the same arrays."""

    command: Command
    spans: tuple[tuple[int, int], ...]  # each window's start and size, in bytes


def spans_of(tile: Tile) -> tuple[tuple[int, int], ...]:
    return tuple([(window.start, window.nbytes) for window in tile.windows])


def wrapped(device: Device, tiling: Tiling, k: int, address: int, window: Window) -> list[Source]:
    """For a window in the memory of an array whose first element is at `address`. The buffers own no memory."""
    driver, is_written = device._driver, window.written is not None
    return [
        Fixed(wrap(driver, address + window.start + start, nbytes, is_written))
        for start, nbytes in (tiling.segments_of(k, window) if window.nbytes else ())
    ]


class Table:
    """A small input of the host's, such as a filter's weights. It is copied, since it may change at once."""

    def __init__(self) -> None:
        self._held = b"", NOTHING

    def holding(self, device: Device, contents: bytes) -> Fixed:
        if contents != (held := self._held)[0]:
            held = self._held = contents, Fixed(constant_buffer(device._driver.context, contents))
        return held[1]


class Replay:
    def __init__(
        self,
        device: Device,
        stage: Stage,
        tiling: Tiling,
        sources: Sequence[Sequence[Sequence[Source]]],
        written: Mapping[int, Collection[Piece]],
        addresses: Sequence[int] = (),
    ) -> None:
        """`sources` are by tile and array. `written` has the pieces of each allocation, by its serial number.

        With the `addresses` of arrays in the host's memory, a variation may move their windows.
        """
        self._device, self._driver, self._stage = device, device._driver, stage
        self._tiles: list[tuple[Tile, list[list[Source]]]] = [
            (
                tile,
                [
                    [*own, *[NOTHING] * (count - len(own))]
                    for own, count in zip(arrays, tiling.segments, strict=True)
                ],
            )
            for tile, arrays in zip(tiling.tiles, sources, strict=True)
        ]
        self._pieces = list(
            {each: None for arrays in sources for own in arrays for each in own if type(each) is Piece}
        )
        self.written = frozenset(written)
        self._written = [piece for pieces in written.values() for piece in pieces]
        self._fixed: list[Buffers] | None = None
        self._units = size_of(tiling.tiles[0].box)
        # A launch that comes twice running gets a kernel of its own, whose arguments need not be set again.
        self._kernel: Kernel | None = None
        self._again: Callable[[], int] | None = None
        self._last_scalars: bytes | None = None
        self._last_variation: Variation | None = None
        self._addresses, self._buffer_count, self._count = addresses, sum(tiling.segments), 0
        self._moved: dict[int, Buffer] = {}  # OpenCL does not keep a buffer for being a kernel's argument
        self._set_at = 0

    def run(self, scalars: bytes) -> bool:
        """Run its one tile on this thread's queue, and wait. False, with nothing done, if it needs the executor."""
        stage, (tile, arrays), units = self._stage, self._tiles[0], self._units
        if not stage.is_quick(units):
            return False
        self._fixed = self._fixed or _buffers(arrays)
        channel, started, event = self._driver.channel, time.perf_counter(), None
        seconds = stage.seconds_per_unit or (1 if stage.may_be_long else _FIRST_GUESS_SECONDS)
        was_tiny = seconds * units < _MOST_SPIN_SECONDS and self._driver.compute_units > 1
        try:
            event = stage.enqueue(channel, tile, tile.box, self._fixed, scalars)
            stage.finish(channel, has_ended_by(event, started + _MOST_SPIN_SECONDS * was_tiny))
        except BaseException as error:
            channel.abandon()
            if event is None and isinstance(error, DriverError | MemoryError):
                return False
            raise
        stage.seconds_per_unit = (time.perf_counter() - started) / units
        return True

    @cached_property
    def _own(self) -> Variation:
        tile = self._tiles[0][0]
        return Variation(self._stage.command(tile, tile.box), spans_of(tile))

    def admits(self, variation: Variation) -> bool:
        return bool(self._addresses) or variation.spans == self._own.spans

    def enqueue(
        self,
        allocations: Collection[Allocation],
        scalars: bytes,
        variation: Variation | None = None,
        is_claimant: bool = False,
    ) -> bool:
        """Put it in the device's own queue. False, with nothing done, if an array is not where it was, or if
        another launch has claimed it."""
        queue = pending.queue_of(self._driver)
        with queue.lock:
            if not self._take(queue, allocations, now := clock(), is_claimant):
                return False
            is_same = scalars is self._last_scalars and variation is self._last_variation
            if not (is_same and self._again and queue.repeat(self._stage, self._again)):
                self._enqueue_anew(queue, scalars, variation, now, is_same)
        queue.limit()
        if tape := TAPE.get():
            tape.enqueued.append((self, allocations, (scalars, variation)))
        return True

    @staticmethod
    def enqueue_in_turn(turns: Sequence["Replay"], given: Mapping["Replay", Arguments]) -> int:
        """Enqueue each of these, for one device, as it last was. Gives how many were, which may be none."""
        queue = pending.queue_of(turns[0]._driver)
        with queue.lock:
            for each, (allocations, scalars, variation) in given.items():
                is_set = each._take(queue, allocations, clock(), False) and scalars is each._last_scalars
                is_set = is_set and variation is each._last_variation
                if not (is_set and each._again and each._driver is queue.driver):
                    return 0
            for count, each in enumerate(turns):
                if not (each._again and queue.repeat(each._stage, each._again)):
                    return count
        queue.limit()
        return len(turns)

    def _take(
        self, queue: pending.DeviceQueue, allocations: Collection[Allocation], now: int, is_claimant: bool
    ) -> bool:
        """Note the use of the arrays. False if one is claimed, or a piece has left the device."""
        for each in allocations:
            if each.device is not self._device or each.is_shared or (each.claims and not is_claimant):
                return False
        if not self._pieces:
            queue.keep([each.host for each in allocations])
        for piece in self._pieces:
            if piece.buffer is None:
                return False
            if piece.arrived > self._set_at:
                self._last_scalars = None
            piece.last_used = now
        for piece in self._written:
            piece.contents, piece.is_dirty = "data", True
        for each in allocations:
            each.contents = "data"
        return True

    def _enqueue_anew(
        self, queue: pending.DeviceQueue, scalars: bytes, variation: Variation | None, now: int, is_same: bool
    ) -> None:
        was_set, self._last_scalars = self._last_scalars is not None, None  # an error may leave them half set
        if not (was_set and self._enqueue_changes(queue, scalars, variation or self._own)):
            self._count += 1
            if (
                (is_same or self._count > _LAUNCHES_WITHOUT_KERNEL)
                and not self._tiles[1:]
                and self._stage.is_plain
            ):
                self._kernel = self._kernel or self._stage.built.new_kernel()
            self._again, command = None, variation and variation.command
            for tile, arrays in self._tiles:
                buffers = self._moved_buffers(variation) if variation else _buffers(arrays)
                queue.enqueue(self._stage, tile, buffers, scalars, self.written, self._kernel, command)
            if self._kernel and (is_same or self._has_last_sizes(variation or self._own)):
                self._again = enqueuer(queue.channel.queue, self._kernel, (command or self._own.command)[1:])
        self._last_scalars, self._last_variation, self._set_at = scalars, variation, now

    def _has_last_sizes(self, variation: Variation) -> bool:
        return variation.command[1:] == (self._last_variation or self._own).command[1:]

    def _enqueue_changes(self, queue: pending.DeviceQueue, scalars: bytes, variation: Variation) -> bool:
        """Set only those of its own kernel's arguments that differ from the last launch's."""
        if not (self._kernel and self._again):
            return False
        if variation is not (last := self._last_variation or self._own):
            if not self._has_last_sizes(variation):
                return False
            for k, span in enumerate(variation.spans):
                if span != last.spans[k]:
                    self._kernel.set_arg(k, self._moved_buffer(k, span))
        set_bytes(self._kernel, self._buffer_count, variation.command[0] + scalars)
        return queue.repeat(self._stage, self._again)

    def _moved_buffers(self, variation: Variation) -> list[Buffers]:
        buffers = _buffers(self._tiles[0][1])
        for k, span in enumerate(variation.spans):
            if span != self._own.spans[k]:
                buffers[k] = [self._moved_buffer(k, span)]
        return buffers

    def _moved_buffer(self, k: int, span: tuple[int, int]) -> Buffer:
        is_written = self._tiles[0][0].windows[k].written is not None
        self._moved[k] = wrap(self._driver, self._addresses[k] + span[0], span[1], is_written)
        return self._moved[k]


def _buffers(arrays: Sequence[Sequence[Source]]) -> list[Buffers]:
    buffers: list[Buffers] = []
    for own in arrays:
        buffers.append([own[0].buffer] if len(own) == 1 else [source.buffer for source in own])
    return buffers
