"""A launch that needs nothing of the host once it is enqueued, kept so that it can be enqueued again."""

from collections.abc import Callable, Collection, Mapping, Sequence

import pyopencl as cl

from anysize.plan.paging import piece_numbers
from anysize.plan.tiles import Tiling
from anysize.plan.windows import Layout, Window
from anysize.runtime.opencl.drivers import Driver
from anysize.runtime.opencl.eventless import enqueuer
from anysize.runtime.opencl.memory import wrap
from anysize.runtime.opencl.stage import Buffers, Stage
from anysize.runtime.resident import pending
from anysize.runtime.resident.allocation import Allocation
from anysize.runtime.resident.heap import Piece, clock


class Wrapped:
    """On a CPU, this stands where a GPU has a piece. It owns no memory."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: cl.Buffer | None) -> None:
        self.buffer = buffer


Source = Piece | Wrapped
_NOTHING = Wrapped(None)


def pieces_of(allocation: Allocation, layout: Layout, window: Window) -> list[Piece]:
    return [allocation.pieces[number] for number in piece_numbers(layout, window)]


def wrapped(driver: Driver, tiling: Tiling, k: int, address: int, window: Window) -> list[Wrapped]:
    """For a window in the memory of an array whose first element is at `address`."""
    return [
        Wrapped(wrap(driver.context, address + window.start + start, nbytes, True))
        for start, nbytes in (tiling.segments_of(k, window) if window.nbytes else ())
    ]


class Table:
    """A small input of the host's, such as a filter's weights. It is copied, since it may change at once."""

    def __init__(self) -> None:
        self._contents = b""
        self._source = _NOTHING

    def holding(self, driver: Driver, contents: bytes) -> Wrapped:
        if contents != self._contents:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            self._contents, self._source = (
                contents,
                Wrapped(cl.Buffer(driver.context, flags, hostbuf=contents)),
            )
        return self._source


class Ready:
    def __init__(
        self,
        driver: Driver,
        stage: Stage,
        tiling: Tiling,
        sources: Sequence[Sequence[Sequence[Source]]],
        written: Mapping[int, Collection[Piece]],
    ) -> None:
        """`sources` are by tile and array. `written` has the pieces of each allocation, by its serial number."""
        self._line, self._stage = pending.line_of(driver), stage
        self._tiles = [
            (
                tile,
                [
                    [*own, *[_NOTHING] * (count - len(own))]
                    for own, count in zip(arrays, tiling.segments, strict=True)
                ],
            )
            for tile, arrays in zip(tiling.tiles, sources, strict=True)
        ]
        self._pieces = list(
            {each: None for arrays in sources for own in arrays for each in own if isinstance(each, Piece)}
        )
        self._serials = frozenset(written)
        self._written = [piece for pieces in written.values() for piece in pieces]
        # A launch that comes twice running gets a kernel of its own, whose arguments need not be set again.
        self._kernel: cl.Kernel | None = None
        self._again: Callable[[], int] | None = None
        self._last_scalars: bytes | None = None
        self._set_at = 0

    def enqueue(self, homes: Collection[Allocation], scalars: bytes) -> bool:
        """False, with nothing done, if a piece has left the device. The caller holds the lock."""
        now = clock()
        for piece in self._pieces:
            if piece.buffer is None:
                return False
            if piece.arrived > self._set_at:
                self._last_scalars = None
            piece.last_used = now
        for piece in self._written:
            piece.contents, piece.is_dirty = "data", True
        for home in homes:
            home.contents = "data"
        if not self._pieces:
            self._line.keep([home.host for home in homes])
        if scalars is self._last_scalars:
            if self._again and self._line.repeat(self._stage, self._again):
                return True
            if not self._kernel and len(self._tiles) == 1 and self._stage.is_plain:
                self._kernel, sizes = self._stage.built.new_kernel(), self._stage.sizes(self._tiles[0][0])
                self._again = enqueuer(self._line.channel.queue, self._kernel, sizes)
        self._enqueue_anew(scalars, now)
        return True

    def _enqueue_anew(self, scalars: bytes, now: int) -> None:
        self._last_scalars = None  # an error may leave the arguments half set
        for tile, arrays in self._tiles:
            buffers: list[Buffers] = []
            for own in arrays:
                buffers.append([own[0].buffer] if len(own) == 1 else [source.buffer for source in own])
            self._line.enqueue(self._stage, tile, buffers, scalars, self._serials, self._kernel)
        self._last_scalars, self._set_at = scalars, now
        self._line.limit()
