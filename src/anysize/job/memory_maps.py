"""NumPy arrays that are memory maps. Two maps of one file have the same bytes at different addresses."""

import contextlib
import mmap
import os
import weakref
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anysize.runtime.scratch import Scratch


@dataclass(frozen=True, slots=True)
class Mapping:
    file: Hashable
    address: int
    offset: int  # in the file, of the byte at `address`
    length: int
    is_private: bool  # what is written to it never reaches the file
    # Whether it certainly has the bytes of `file`. A name may have come to mean another file since.
    is_certain: bool = True

    def span(self, array: np.ndarray) -> tuple[int, int]:
        """The bytes of the file within which the array lies."""
        low, high = byte_bounds(array)
        return low - self.address + self.offset, high - self.address + self.offset


_known: weakref.WeakKeyDictionary[mmap.mmap, Mapping | None] = weakref.WeakKeyDictionary()


def file_id(path: Any) -> Hashable | None:
    """Equal for all names and links of one file or folder. None if there is no such thing."""
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def bases(array: Any) -> Iterator[Any]:
    """The array, what it is a view of, and so on to what owns the memory."""
    while array is not None:
        yield array
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)


def is_on_heap(array: Any) -> bool:
    """A quick test that nearly all arrays pass, for the path of every launch."""
    return type(array) is np.ndarray and (
        (base := array.base) is None or (type(base) is np.ndarray and base.base is None)
    )


def mapping_of(array: Any) -> Mapping | None:
    return _mapping(memory, array) if (memory := _memory_of(array)) is not None else None


def _memory_of(array: Any) -> mmap.mmap | None:
    if not isinstance(array, np.ndarray) or is_on_heap(array) or not array.size:
        return None
    *_, owner = bases(array)
    return owner if isinstance(owner, mmap.mmap) and not isinstance(owner, Scratch) else None


def _mapping(memory: mmap.mmap, array: np.ndarray) -> Mapping | None:
    address, known = np.frombuffer(memory, np.uint8).ctypes.data, _known.get(memory)
    # A map that is resized may move.
    if memory not in _known or (known and (known.address, known.length) != (address, len(memory))):
        try:
            known = _from_linux(address, len(memory))
        except OSError:
            known = _from_numpy(address, len(memory), array)
        _known[memory] = known
    return known


def _from_linux(address: int, length: int) -> Mapping | None:
    """See proc_pid_maps(5)."""
    with open("/proc/self/maps", "rb") as lines:
        for line in lines:
            addresses, permissions, offset, device, inode, *name = line.split(maxsplit=5)
            start, end = (int(each, 16) for each in addresses.split(b"-"))
            if start <= address < end and int(inode):
                # Btrfs and overlayfs list other numbers here than `stat` gives.
                listed = os.makedev(*(int(each, 16) for each in device.split(b":"))), int(inode)
                file = (name and file_id(name[0].rstrip(b"\n"))) or listed
                return Mapping(file, address, int(offset, 16) + address - start, length, b"p" in permissions)
    return None


def _from_numpy(address: int, length: int, array: np.ndarray) -> Mapping | None:
    for each in bases(array):
        if isinstance(each, np.memmap) and each.filename and (file := file_id(each.filename)):
            offset = each.offset - each.offset % mmap.ALLOCATIONGRANULARITY
            return Mapping(file, address, offset, length, each.mode == "c", is_certain=False)
    return None


def in_one_mapping(arrays: Sequence[Any]) -> Sequence[Any]:
    """Arrays in different maps of one file as views of a single map, wherever one spans the other.

    From there on they are like any other views of one memory.
    """
    shared = {
        k: (memory, mapping)
        for k, array in enumerate(arrays)
        if (memory := _memory_of(array)) is not None
        and (mapping := _mapping(memory, array))
        and mapping.is_certain
        and not mapping.is_private
    }
    if len(shared) < 2:
        return arrays
    writable = {mapping: memory for memory, mapping in shared.values() if not memoryview(memory).readonly}
    largest_first, moved = sorted(writable, key=lambda mapping: -mapping.length), list(arrays)
    for k, (_, own) in shared.items():
        array, (low, high) = arrays[k], own.span(arrays[k])
        spanning = (
            m for m in largest_first if m.file == own.file and m.offset <= low < high <= m.offset + m.length
        )
        if (target := next(spanning, own)) != own:
            start = array.ctypes.data - own.address + own.offset - target.offset
            moved[k] = np.ndarray(array.shape, array.dtype, writable[target], start, array.strides)
            moved[k].flags.writeable = array.flags.writeable
    return moved
