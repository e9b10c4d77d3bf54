"""Where a launch's arguments lie in memory, as the compiler's alias analysis asks it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize.compiler.passes.binding import View
from anysize.job import overlap
from anysize.job.views import view_of


@dataclass(frozen=True, slots=True, eq=False)
class ArgumentMemory:
    """The `aliasing.Memory` of a real array."""

    array: Any
    view: View

    def interleaves(self, other: "ArgumentMemory") -> bool:
        a, b = self.array, other.array
        return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and bool(np.may_share_memory(a, b))

    def changes(self, other: "ArgumentMemory") -> bool:
        return overlap.changes(self.array, other.array)

    def changes_elsewhere(self, other: "ArgumentMemory") -> bool:
        return overlap.changes_elsewhere(self.array, other.array)

    def identity(self) -> Hashable:
        return overlap.identity(self.array)

    def location(self) -> tuple[int, np.dtype]:
        return self.array.ctypes.data, self.array.dtype

    def why_unwritable(self) -> tuple[str, str] | None:
        array = self.array
        if getattr(array, "writable", True) is False:
            return "which is open for reading, or cannot be assigned to", "Write to az.create(...)."
        if not isinstance(array, np.ndarray) or not array.size:
            return None
        if not array.flags.writeable:
            return "which is read-only", "Pass a writable array."
        if _repeats_elements(array):
            cure = "Pass a copy of the broadcast or windowed view."
            return "in which different indices are the same element", cure
        return None


def memories_of(arrays: Sequence[Any]) -> list[ArgumentMemory]:
    return [ArgumentMemory(array, view_of(number, array)) for number, array in enumerate(arrays)]


def _repeats_elements(array: np.ndarray) -> bool:
    reach, is_nested = array.itemsize, True
    for stride, n in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        is_nested &= stride >= reach
        reach += stride * (n - 1)
    # Two indices that meet differ first along some axis, and by symmetry one of them is 0 there.
    rests = (array[(0,) * axis] for axis in range(array.ndim))
    return not is_nested and any(overlap.changes(rest[:1], rest[1:]) for rest in rests)
