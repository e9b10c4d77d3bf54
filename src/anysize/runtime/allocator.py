"""The allocator of working arrays: it gives the host's memory while that lasts, and then a scratch file."""

import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from anysize.runtime.choice import CHOICE
from anysize.runtime.host import LIMITED, Arrays, available_memory, bytes_in, resident_memory
from anysize.runtime.scratch import Scratch, require_disk

# What OpenCL asks of a buffer, and more than JAX needs to share memory.
ALIGNMENT = 128
# Less than this is never worth a file.
SMALL_BYTES = 2**20
# Without a limit, less than this is taken to fit: asking the system would cost more than a launch on it.
_SURELY_FREE = 32 * 2**20

# The working arrays in memory that were made with no `using(host_memory=)`.
_unlimited: Arrays = weakref.WeakValueDictionary()


def fits_in_memory(nbytes: int, on_gpu: int = 0, promised: int = 0) -> bool:
    """Whether one more working array fits, after `promised` bytes of others that are yet to be made.

    `on_gpu` is the memory of the GPU that will hold what it can of them.
    """
    limit = CHOICE.get().host_memory
    if nbytes < (SMALL_BYTES if limit else _SURELY_FREE):
        return True
    if limit:
        return nbytes <= max(limit, on_gpu) and _total(LIMITED) + promised + nbytes <= limit + on_gpu
    if _total(_unlimited) + promised + nbytes <= on_gpu:
        return True
    # The system counts as free the pages that earlier arrays have yet to touch.
    free, untouched = available_memory(), max(_total(_unlimited) - resident_memory(), 0)
    return nbytes <= max(free, on_gpu) and untouched + promised + nbytes <= free + on_gpu


def require_scratch(sizes: Sequence[int], on_gpu: int = 0) -> None:
    """Raise unless working arrays of these sizes, made in this order, would all find room in memory or on the disk."""
    if fits_in_memory(sum(sizes), on_gpu):
        return
    in_memory = on_disk = 0
    for nbytes in sizes:
        if fits_in_memory(nbytes, on_gpu, in_memory):
            in_memory += nbytes
        else:
            on_disk += nbytes
    if on_disk:
        require_disk(on_disk, scratch_folder())


def working_memory(
    nbytes: int, on_gpu: int = 0, zeroed: bool = False, may_go_unused: bool = False
) -> np.ndarray:
    """The bytes for a working array. If they `may_go_unused`, a scratch file waits for `Scratch.reserve`."""
    if fits_in_memory(nbytes, on_gpu):
        with suppress(MemoryError):
            memory = (np.zeros if zeroed else np.empty)(nbytes + ALIGNMENT, np.uint8)
            if nbytes >= SMALL_BYTES and (CHOICE.get().host_memory or not may_go_unused):
                (LIMITED if CHOICE.get().host_memory else _unlimited)[id(memory)] = memory
            return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]
    return scratch_memory(nbytes, may_go_unused)


def scratch_memory(nbytes: int, may_go_unused: bool = False) -> np.ndarray:
    """Zeros in a scratch file."""
    scratch = Scratch(nbytes, scratch_folder())
    if not may_go_unused:
        scratch.reserve()
    return np.frombuffer(scratch, np.uint8)


def scratch_folder() -> str:
    return CHOICE.get().scratch or tempfile.gettempdir()


def _total(arrays: Arrays) -> int:
    return bytes_in(arrays) - ALIGNMENT * len(arrays)
