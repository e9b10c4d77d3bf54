"""Scratch files, which hold the working arrays that the host's memory should not.

A scratch file is mapped, so that its array has addresses, and NumPy views, like any other. The pages of a map count
as resident once they are touched, so its elements are moved with `copy`. That reads and writes the file itself where
the elements lie in long runs, and otherwise gives the map's pages back as it goes.
"""

import math
import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from anysize.errors import TooLargeError
from anysize.sizes import format_size

# One copy spans at most this much of a map, and so makes no more than this resident.
_SPAN_BYTES = 4 * 2**20
# Linux answers a fault by mapping the page's neighbours too, up to a huge page of them.
_HUGE_PAGE = 2 * 2**20
# To map such a page and give it back costs as much as this many calls that read or write the file.
_CALLS_FOR_A_PAGE = 16
# NumPy is slow along a short axis, so a run of up to this many bytes is copied as one element.
_SHORT_RUN = 256


@contextmanager
def _needing_room(
    nbytes: int, folder: str, what: str = "a working array of {} needs a scratch file"
) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        raise TooLargeError(
            f"{what.format(format_size(nbytes))} in {folder}: {getattr(error, 'strerror', error)}.\n"
            "Choose a disk with room for it, by az.using(scratch=folder) or TMPDIR."
        ) from None


def scratch_file(nbytes: int, folder: str) -> BinaryIO:
    """A sparse file of zeros. It has no name, so nobody else can open it and it outlives no process."""
    with _needing_room(nbytes, folder):
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        try:
            file.truncate(nbytes)
        except BaseException:
            file.close()
            raise
    return file


class Scratch(mmap.mmap):
    """The map of a scratch file. It takes no room on the disk until `reserve`."""

    _folder: str
    _file: BinaryIO | None = None
    _is_reserved = False

    def __new__(cls, nbytes: int, folder: str) -> "Scratch":
        file = scratch_file(nbytes, folder)
        untracked: dict[str, Any] = (
            {"trackfd": False} if sys.version_info >= (3, 13) and os.name == "posix" else {}
        )
        with _needing_room(nbytes, folder):
            self = super().__new__(cls, file.fileno(), nbytes, **untracked)
        self._folder, self._file = folder, file
        return self

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def reserve(self) -> None:
        """Call this before the first write, when a full disk is still an error and not a signal."""
        if self._file and not self._is_reserved and hasattr(os, "posix_fallocate"):
            with _needing_room(len(self), self._folder):
                _fallocate(self._file.fileno(), len(self))
        self._is_reserved = True

    def transfer(self, part: np.ndarray, memory: np.ndarray, writes: bool) -> None:
        """Write bytes in memory to a part of the file, or read them from it. The last axis of both is one run."""
        assert self._file
        move, descriptor = os.pwritev if writes else os.preadv, self._file.fileno()
        steps = [np.arange(n) * stride for n, stride in zip(part.shape[:-1], part.strides, strict=False)]
        offsets = np.ravel(sum(np.ix_(*steps), part.ctypes.data - self._origin())).tolist()
        with _needing_room(len(self), self._folder):
            for index, offset in zip(np.ndindex(part.shape[:-1]), offsets, strict=True):
                run, done = memory[index], 0
                while done < run.size:
                    done += move(descriptor, [run[done:].data], offset + done)

    def _origin(self) -> int:
        return np.frombuffer(self, np.uint8).ctypes.data

    def release(self, part: np.ndarray) -> None:
        """Take the pages of this part out of the process. The system's cache of the file keeps their contents."""
        if hasattr(mmap, "MADV_DONTNEED"):
            origin, (low, high) = self._origin(), byte_bounds(part)
            start = max(low - low % _HUGE_PAGE - origin, 0)
            self.madvise(mmap.MADV_DONTNEED, start, high + -high % _HUGE_PAGE - origin - start)


def _fallocate(descriptor: int, nbytes: int) -> None:
    # A reservation that fails fills the disk first, for every other program too, so ask before trying.
    _check_free(descriptor, nbytes)
    os.posix_fallocate(descriptor, 0, nbytes)


def _check_free(descriptor: int, nbytes: int) -> None:
    disk = os.fstatvfs(descriptor)
    if disk.f_blocks and nbytes > (free := disk.f_bavail * disk.f_frsize):
        raise OSError(0, f"only {format_size(free)} is free there")


def require_disk(nbytes: int, folder: str) -> None:
    """Raise unless scratch files of so many bytes in all could be made now."""
    needed = "this operation's working arrays need at least {} more of scratch files"
    with _needing_room(nbytes, folder, needed), tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "fstatvfs"):
            _check_free(file.fileno(), nbytes)


def scratch_of(array: Any) -> Scratch | None:
    """The scratch file that a NumPy array is a view of, if any."""
    while (base := array.obj if type(array) is memoryview else getattr(array, "base", None)) is not None:
        array = base
    return array if type(array) is Scratch else None


def copy(target: np.ndarray, source: np.ndarray) -> None:
    """`np.copyto` for two arrays that lie apart, either of which may be in a scratch file."""
    into, out_of = scratch_of(target), scratch_of(source)
    if into is None and out_of is None:
        np.copyto(target, source)
    elif target.size:
        _copy_with_scratch(target, np.broadcast_to(source, target.shape), into, out_of)


def _copy_with_scratch(
    target: np.ndarray, source: np.ndarray, into: Scratch | None, out_of: Scratch | None
) -> None:
    if target.dtype == source.dtype and target.flags.writeable:
        target, source = _as_runs(target, source)
        part, memory, scratch = (source, target, out_of) if into is None else (target, source, into)
        if scratch is not None and (into is None or out_of is None) and _has_few_runs(part):
            return scratch.transfer(part, memory, writes=into is not None)
        if target.shape[-1] <= _SHORT_RUN:
            target, source = (each.view(f"V{each.shape[-1]}") for each in (target, source))
    _copy_in_spans([(target, into), (source, out_of)])


def _has_few_runs(part: np.ndarray) -> bool:
    """Whether to move it by calls, which Windows lacks, and not through the map."""
    axes = [(n, abs(stride)) for n, stride in zip(part.shape, part.strides, strict=True)]
    span = sum((n - 1) * stride for n, stride in axes if stride < _HUGE_PAGE)
    pages = math.prod(n for n, stride in axes if stride >= _HUGE_PAGE) * (span // _HUGE_PAGE + 1)
    return hasattr(os, "preadv") and math.prod(part.shape[:-1]) <= _CALLS_FOR_A_PAGE * pages


def _as_runs(target: np.ndarray, source: np.ndarray) -> list[np.ndarray]:
    """Both as bytes, with the longest run that is unbroken in both as the last axis."""
    axes = [axis for axis in np.argsort(np.abs(target.strides))[::-1] if target.shape[axis] > 1]
    run = target.itemsize
    while axes and target.strides[axes[-1]] == source.strides[axes[-1]] == run:
        run *= target.shape[axes.pop()]
    shape = (*(target.shape[axis] for axis in axes), run)
    return [
        as_strided(each[..., None].view(np.uint8), shape, (*(each.strides[axis] for axis in axes), 1))
        for each in (target, source)
    ]


def _copy_in_spans(pair: list[tuple[np.ndarray, Scratch | None]]) -> None:
    shape = pair[0][0].shape
    mapped = [(array, scratch) for array, scratch in pair if scratch is not None]
    reaches = [max(abs(array.strides[k]) for array, _ in mapped) * (n - 1) for k, n in enumerate(shape)]
    if sum(reaches) <= _SPAN_BYTES:
        np.copyto(pair[0][0], pair[1][0])
        for array, scratch in mapped:
            scratch.release(array)
        return
    axis = reaches.index(max(reaches))
    for half in (slice(shape[axis] // 2), slice(shape[axis] // 2, None)):
        _copy_in_spans([(array[(*[slice(None)] * axis, half)], scratch) for array, scratch in pair])
