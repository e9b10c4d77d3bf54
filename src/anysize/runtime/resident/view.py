"""What a launch needs of an array that stays on a device."""

import numpy as np

from anysize.runtime.resident.allocation import Allocation


class ResidentView:
    __slots__ = ()

    _is_resident: bool  # False for an array in a file
    _allocation: Allocation | None  # None for that, and for a temporary that has yet to be used
    _identity: str | None  # what `_identify` gave, once it has been asked

    def _usable(self) -> np.ndarray:
        """A view of the allocation's host memory, for its geometry. It raises if the array has been freed."""
        raise NotImplementedError

    def _identify(self) -> str:
        """Equal only for the same view of the same memory."""
        raise NotImplementedError


def is_resident(value: object) -> bool:
    return isinstance(value, ResidentView) and value._is_resident
