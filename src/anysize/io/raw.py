"""An array that lies in a file as it would in memory.

It is copied with plain reads and writes. A memory map would count as resident memory, and would answer a
full disk or a shortened file with a signal.
"""

import itertools
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anysize.compiler.ir.call import Shape
from anysize.files.errors import failure
from anysize.io.handle import Handle
from anysize.io.store import FileStore, describe
from anysize.plan.windows import packed_strides
from anysize.runtime.allocator import scratch_folder
from anysize.runtime.scratch import scratch_file
from anysize.runtime.store import Ranges

# A system call costs about as much as copying this many bytes.
_CALL_BYTES = 16 * 1024
_MOST_STRETCH_BYTES = 2**20


class _Stretch(NamedTuple):
    """Bytes of the file that are moved in one call, and the part of the box that lies in them."""

    offset: int
    nbytes: int
    part: tuple[Any, ...]
    strides: Shape


class RawStore(FileStore):
    def __init__(self, handle: Handle, offset: int, shape: Shape, stored: np.dtype) -> None:
        super().__init__(handle.name, shape, stored, handle.writable)
        self._handle, self._offset, self._stored = handle, offset, stored
        self._strides = packed_strides(shape, tuple(range(len(shape))), stored.itemsize)
        self._sole_writer: int | None = os.getpid()
        self._writing = threading.Lock()

    @property
    def grain(self) -> Shape:
        return tuple(
            max(min(_CALL_BYTES // max(stride, 1), n), 1)
            for n, stride in zip(self.shape, self._strides, strict=True)
        )

    def read(self, box: Ranges, out: np.ndarray) -> None:
        try:
            for stretch in self._stretches(box, _CALL_BYTES):
                part = out[stretch.part]
                if part.nbytes == stretch.nbytes and part.dtype == self._stored and part.flags.c_contiguous:
                    self._handle.read_into(stretch.offset, part)
                else:
                    part[...] = self._with_gaps(stretch, part.shape)[1]
        except Exception as error:
            raise failure("read", self.name, error, f"at {describe(box)}") from error

    def write(self, box: Ranges, values: np.ndarray) -> None:
        # Writing across a gap puts back what was read there, which would undo another writer's work.
        is_alone = self._sole_writer == os.getpid()
        try:
            for stretch in self._stretches(box, _CALL_BYTES if is_alone else 0):
                part = values[stretch.part].astype(self._stored, copy=False)
                with self._writing if is_alone else nullcontext():
                    if part.nbytes < stretch.nbytes:
                        memory, elements = self._with_gaps(stretch, part.shape)
                        elements[...], part = part, memory
                    self._handle.write(stretch.offset, part)
        except Exception as error:
            raise failure("write", self.name, error, f"at {describe(box)}") from error
        if self.journal:
            self.journal.note(box)

    def share(self) -> None:
        self._sole_writer = None

    def sync(self, boxes: Sequence[Ranges]) -> None:
        self._handle.sync()

    def close(self) -> None:
        self._handle.close()

    def _with_gaps(self, stretch: _Stretch, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """The stretch as it is in the file, and a view of the box's elements in it."""
        memory = np.empty(stretch.nbytes, np.uint8)
        self._handle.read_into(stretch.offset, memory)
        return memory, np.ndarray(shape, self._stored, memory, 0, stretch.strides)

    def _stretches(self, box: Ranges, widest_gap: int) -> Iterator[_Stretch]:
        """A stretch takes in the last axes for as long as the gaps are narrow, and a run along one more."""
        steps = [each.step * stride for each, stride in zip(box, self._strides, strict=True)]
        start = self._offset + sum(each.start * s for each, s in zip(box, self._strides, strict=True))
        axis, span, run = len(box), self._stored.itemsize, 1
        while axis:
            axis -= 1
            count, step = len(box[axis]), steps[axis]
            run = 1 if step - span > widest_gap else max(min(_MOST_STRETCH_BYTES // step, count), 1)
            if run < count or not axis:
                break
            span += (count - 1) * step
        if not box:
            yield _Stretch(start, span, (...,), ())
            return
        strides = tuple(steps[axis:])
        for outer in itertools.product(*(range(len(each)) for each in box[:axis])):
            offset = start + sum([position * size for position, size in zip(outer, steps, strict=False)])
            for first in range(0, count, run):
                nbytes = (min(run, count - first) - 1) * step + span
                yield _Stretch(offset + first * step, nbytes, (*outer, slice(first, first + run)), strides)


def spool_for(original: Path, shape: Shape, dtype: np.dtype) -> RawStore:
    return RawStore(temporary_file(original, math.prod(shape) * dtype.itemsize), 0, shape, dtype)


def temporary_file(original: Path, nbytes: int) -> Handle:
    """Room for a copy, in a file that has no name and so outlives no process."""
    with scratch_file(nbytes, folder := scratch_folder()) as file:
        name = Path(f"a scratch copy of {original} in {folder} (az.using(scratch=) or TMPDIR moves it)")
        return Handle(os.dup(file.fileno()), name, writable=True)
