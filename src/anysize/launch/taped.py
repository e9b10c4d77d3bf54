"""Replaying a function whose launches follow from the shapes and places of its resident arrays alone.

A GPU reads 250 MB in the time that Python needs to take a few views and find one launch. So the function runs once
with a tape. The next time that it would get the same memory to work in, its replays are enqueued in its stead.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.launch.deferral import OPEN
from anysize.launch.dispatch import is_recording, recording
from anysize.runtime.choice import CHOICE
from anysize.runtime.devices import Device
from anysize.runtime.opencl.drivers import refuse_if_forked
from anysize.runtime.replay import Replay
from anysize.runtime.resident.allocation import Allocation, allocate
from anysize.runtime.resident.heap import Contents
from anysize.runtime.resident.tape import TAPE, Tape

_MOST_KEPT = 512


class Placed(NamedTuple):
    """An array, with its allocation if it is resident."""

    view: np.ndarray
    allocation: Allocation | None = None


class _Result(NamedTuple):
    position: int
    whole: tuple[Shape, np.dtype]  # that its allocation was made with
    view: tuple[Shape, np.dtype]
    offset: int
    strides: Shape

    def placed(self, allocation: Allocation) -> Placed:
        allocation.whole = np.ndarray(*self.whole, allocation.host)
        return Placed(np.ndarray(*self.view, allocation.host, self.offset, self.strides), allocation)


@dataclass(frozen=True, slots=True)
class _Recording:
    """Allocations go by their positions: the inputs, and then those that were made."""

    steps: list[tuple[Replay, list[int], tuple]]
    results: list[_Result]


_made: dict[Hashable, list[tuple[int, Contents]]] = {}
_recordings: dict[Hashable, _Recording] = {}


def taped(
    key: Hashable, inputs: Sequence[Allocation], device: Device, run: Callable[[], list[Placed]]
) -> list[Placed]:
    """What `run` gives, which are arrays that it makes. `key` holds all that its launches depend on."""
    choice = CHOICE.get()
    if OPEN or choice.progress or is_recording():
        return run()
    key = key, device, choice.host_memory
    if (sizes := _made.get(key)) and (result := _replayed(key, inputs, sizes, device)):
        return result
    token = TAPE.set(tape := Tape())
    try:
        with recording() as reports:
            result = run()
    finally:
        TAPE.reset(token)
    if tape.is_whole and len(reports) == len(tape.enqueued):
        _keep(key, inputs, tape, result)
    return result


def _replayed(
    key: Hashable, inputs: Sequence[Allocation], sizes: list[tuple[int, Contents]], device: Device
) -> list[Placed] | None:
    """None if it must run after all. It has then written nothing but arrays of its own."""
    refuse_if_forked()
    made = [allocate(nbytes, contents, device) for nbytes, contents in sizes]
    known, arrays = _recordings.get((key, *[each.serial for each in made])), [*inputs, *made]
    if known and all(replay.enqueue([arrays[k] for k in own], *rest) for replay, own, rest in known.steps):
        return [result.placed(arrays[result.position]) for result in known.results]
    return None


def _keep(key: Hashable, inputs: Sequence[Allocation], tape: Tape, results: list[Placed]) -> None:
    made = [each for each, _ in tape.made]
    arrays, given = [*inputs, *made], {each.serial for each in inputs}
    is_closed = all(each in arrays for _, own, _ in tape.enqueued for each in own)
    # A replay that stops half way is followed by a whole run, which must find the inputs as they were.
    can_restart = all(given.isdisjoint(replay.written) for replay, _, _ in tape.enqueued[:-1])
    found = [
        _Result(
            arrays.index(own),
            (own.whole.shape, own.whole.dtype),
            (view.shape, view.dtype),
            view.ctypes.data - own.address,
            view.strides,
        )
        for view, own in results
        if own and own in made and view.size
    ]
    if not (len(found) == len(results) and is_closed and can_restart):
        return
    if len(_recordings) >= _MOST_KEPT:
        _recordings.clear()
        _made.clear()
    _made[key] = [(each.nbytes, contents) for each, contents in tape.made]
    _recordings[key, *[each.serial for each in made]] = _Recording(
        [(replay, list(map(arrays.index, own)), rest) for replay, own, rest in tape.enqueued],
        found,
    )
