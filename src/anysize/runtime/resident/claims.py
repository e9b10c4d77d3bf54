"""Which threads are using resident arrays from the host. Any number may read one at once, or one may change it."""

import threading
from collections.abc import Collection
from typing import Protocol

from anysize.runtime.devices import Device

# It is held only to look at the claims. A thread that must wait lets go of it.
_lock = threading.RLock()
_released = threading.Condition(_lock)
_waiting: list["Claim"] = []


class Claimable(Protocol):
    device: Device | None
    claims: list[tuple[int, bool]]  # each is a thread, and whether it must be alone


class Claim:
    """Takes all its arrays at once, so that two launches cannot each hold what the other waits for."""

    __slots__ = ("_arrays", "_device", "_held", "_written")

    def __init__(
        self, arrays: Collection[Claimable], written: Collection[Claimable], device: Device | None = None
    ) -> None:
        """To move an array to `device` changes it, as a write does."""
        self._arrays, self._written, self._device = arrays, written, device

    def __enter__(self) -> None:
        with _lock:
            while not self._take():
                _waiting.append(self)
                try:
                    _released.wait()
                finally:
                    _waiting.remove(self)
        for array in self._arrays:
            if array.device and (driver := array.device._hardware):
                with driver.root.resident_lock:
                    pass  # a replay that began before the claim is now in the queue, where it can be waited for

    def _take(self) -> bool:
        """A thread never waits for its own claims."""
        me, self._held = threading.get_ident(), []
        for array in self._arrays:
            is_alone = array in self._written or (
                self._device is not None and self._device is not array.device
            )
            for thread, was_alone in array.claims:
                if thread != me and (is_alone or was_alone):
                    return False
            self._held.append((array.claims, (me, is_alone)))
        for claims, own in self._held:
            claims.append(own)
        return True

    def __exit__(self, *_: object) -> None:
        with _lock:
            for claims, own in self._held:
                claims.remove(own)
            if _waiting:
                _released.notify_all()
