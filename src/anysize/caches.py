"""A dict for what is dear to work out, which forgets its oldest entry when it is full."""

from contextlib import suppress
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Cache(dict[_Key, _Value]):
    """Any thread may look things up, as quickly as in any dict. Add them with `keep`."""

    def __init__(self, most: int) -> None:
        self._most = most

    def keep(self, key: _Key, value: _Value) -> None:
        self[key] = value
        # With no lock, which would cost a launch in a loop a twentieth of its time, another thread may interfere.
        if len(self) > self._most:
            with suppress(RuntimeError, StopIteration, KeyError):
                while len(self) > self._most:
                    del self[next(iter(self))]
