"""The driver's objects that each thread has for itself."""

import os
import threading
from typing import Any
from weakref import WeakSet


class _Holder:
    def __init__(self, value: object) -> None:
        self.value = value


_holders: WeakSet[_Holder] = WeakSet()
_held: list[_Holder] = []
_lock = threading.Lock()


def keep_for_thread(local: threading.local, name: str, value: Any) -> None:
    """A forked child drops the other threads' objects, and NVIDIA's driver crashes if it releases them there."""
    setattr(local, name, value)
    local.holder = _Holder(value)
    with _lock:
        _holders.add(local.holder)


def _hold() -> None:
    with _lock:
        _held.extend(_holders)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_held.clear)
