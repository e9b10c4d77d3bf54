"""A dict for what is dear to work out, which forgets its oldest entry when it is full."""

import threading
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Cache(dict[_Key, _Value]):
    """Any thread may look things up, as quickly as in any dict. Add them with `keep`."""

    def __init__(self, most: int) -> None:
        self._most, self._changing = most, threading.Lock()

    def keep(self, key: _Key, value: _Value) -> None:
        with self._changing:
            if len(self) >= self._most and key not in self:
                del self[next(iter(self))]
            self[key] = value

    def clear(self) -> None:
        with self._changing:
            super().clear()
