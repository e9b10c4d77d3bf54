"""One built kernel, ready to be enqueued for any tile of its plan."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import pyopencl as cl

from anysize.compiler.codegen.program import Source
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.faults import error_of
from anysize.compiler.ir.types import U64
from anysize.plan.problem import shape_of, size_of, with_span
from anysize.plan.schedule import Dispatch
from anysize.plan.tiles import Tile
from anysize.runtime.opencl.drivers import Channel
from anysize.runtime.opencl.internals import set_bytes
from anysize.runtime.opencl.memory import constant_buffer
from anysize.runtime.opencl.programs import Built
from anysize.runtime.opencl.textures import image_of
from anysize.runtime.opencl.widest_grids import widest_grid

# Well under the two seconds after which Windows resets a GPU, and soon enough to answer Ctrl-C.
_SLICE_SECONDS = 0.25
_FIRST_SLICE = 64
_GROWTH = 8
_MOST_PREPARED = 2**15

Kernel: TypeAlias = cl.Kernel
Buffers = list[cl.Buffer | None]

# For one enqueue: the numbers that the source names, as they are or packed, and OpenCL's global and local sizes.
Numbers: TypeAlias = tuple[tuple[int, ...], Shape, Shape]
Command: TypeAlias = tuple[bytes, Shape, Shape]


def packed_command(numbers: Numbers) -> Command:
    values, global_size, local_size = numbers
    return struct.pack(f"={len(values)}q", *values), global_size, local_size


@dataclass(slots=True, eq=False)
class Stage:
    built: Built
    source: Source
    order: Shape
    # A tile's numbers by name, and OpenCL's sizes, for the items in a box of that tile.
    describe: Callable[[Tile, Box], tuple[dict[str, int], Dispatch]]
    # The fewest units of the grid that keep the device busy.
    least_slice: int
    may_be_long: bool
    appendices: Mapping[Box, bytes] = field(default_factory=dict)  # to a buffer of parameters, by tile
    # Whether one work item may run for seconds, or for ever, so that no slice is short enough to answer Ctrl-C.
    has_long_items: bool = False
    seconds_per_unit: float | None = None
    # By the tile's identity. Each entry keeps its tile alive.
    _prepared: dict[tuple[int, Box], tuple[Command, Tile]] = field(default_factory=dict)

    def enqueue(
        self,
        channel: Channel,
        tile: Tile,
        box: Box,
        buffers: Sequence[Sequence[cl.Buffer | None]],
        scalars: bytes,
        after: list[cl.Event] | None = None,
        kernel: cl.Kernel | None = None,
        command: Command | None = None,
    ) -> cl.Event:
        """A `command` takes the place of the box's own."""
        numbers, global_size, local_size = command or self.command(tile, box)
        kernel, position = kernel or self.built.kernel, 0
        if self.source.textures:
            images = [
                image_of(channel.queue, t, tile.windows[k], buffers[k][0]) for k, t in self.source.textures
            ]
            buffers = [*buffers, images]  # type: ignore[list-item]
        for segments in buffers:
            for buffer in segments:
                kernel.set_arg(position, buffer)
                position += 1
        if self.source.checks:
            kernel.set_arg(position, channel.fault_buffer())
            position += 1
        if self.source.parameters_in_buffer:
            contents = numbers + scalars + self.appendices.get(tile.box, b"")
            parameters = constant_buffer(channel.queue.context, contents)
            kernel.set_arg(position, parameters)
        else:
            set_bytes(kernel, position, numbers + scalars)
        if self.built.minds_wider_grids:
            event = widest_grid(self.built.key, local_size).enqueue(
                channel, kernel, global_size, local_size, after
            )
        else:
            event = cl.enqueue_nd_range_kernel(channel.queue, kernel, global_size, local_size, None, after)
        channel.launches.append(event)
        return event

    @property
    def is_plain(self) -> bool:
        """Whether a kernel's arguments, once set, serve for as long as the arrays' buffers last."""
        return not (self.source.textures or self.source.checks or self.source.parameters_in_buffer)

    def command(self, tile: Tile, box: Box, numbers: Numbers | None = None) -> Command:
        """It is worked out once, from `numbers` if the caller has them."""
        if prepared := self._prepared.get((id(tile), box)):
            return prepared[0]
        command = packed_command(numbers or self.numbers(tile, box))
        if len(self._prepared) < _MOST_PREPARED:
            self._prepared[id(tile), box] = command, tile
        return command

    def numbers(self, tile: Tile, box: Box) -> Numbers:
        values, dispatch = self.describe(tile, box)
        return tuple([values[name] for name in self.source.fields]), dispatch.global_size, dispatch.local_size

    def finish(self, channel: Channel, has_ended: bool = False) -> None:
        """Wait for the channel's queue, and raise the error of a check that failed."""
        channel.finish(self.has_long_items and not has_ended, by_a_read=bool(self.source.checks))
        if self.source.checks and (error := self.error(channel)):
            raise error

    def error(self, channel: Channel) -> Exception | None:
        if not (fault := channel.take_fault()):
            return None
        check = self.source.checks[fault[0] - 1]
        values = [n % 2**64 if e.type == U64 else n for n, e in zip(fault[1:], check.values, strict=False)]
        return error_of(check, values)

    def is_quick(self, size: int) -> bool:
        """Whether so many units of the grid are too few, or known to be too quick, to be run in slices."""
        if self.seconds_per_unit is None:
            return size <= 2 * self.least_slice or not self.may_be_long
        return size <= self.least_slice or size * self.seconds_per_unit < 2 * _SLICE_SECONDS

    def slices(self, box: Box) -> Iterator[Box]:
        """Parts of the box, each sized by the time that the last took, which the caller notes."""
        shape, size = shape_of(box), size_of(box)
        axis = next((axis for axis in self.order if shape[axis] >= _FIRST_SLICE), None)
        axis = max(self.order, key=shape.__getitem__) if axis is None else axis
        each = size // shape[axis]
        least = -(-self.least_slice // each)
        low, end = box[axis]
        step = max(shape[axis] // _FIRST_SLICE**2, least)
        while low < end:
            if self.seconds_per_unit:
                step = max(min(int(_SLICE_SECONDS / self.seconds_per_unit / each), step * _GROWTH), least)
            high = min(low + step, end)
            yield with_span(box, axis, (low, high))
            low = high


class Step(NamedTuple):
    """A stage with its scalars. In a fused job it has some of the tile's arrays, and work items of its own."""

    stage: Stage
    scalars: bytes
    arrays: tuple[int | None, ...] | None = None  # the place among the tile's of each array that it touches
    parts: Mapping[Box, Sequence[Tile]] | None = None  # what it runs, by the box of the fused job's tile

    def buffers(self, of_tile: Sequence[Buffers]) -> Sequence[Buffers]:
        return of_tile if self.arrays is None else [[None] if k is None else of_tile[k] for k in self.arrays]

    def parts_of(self, tile: Tile) -> Sequence[Tile]:
        return (tile,) if self.parts is None else self.parts[tile.box]
