"""What a translation took from outside the kernel, and a quick test that none of it has changed."""

import builtins
import operator
from collections.abc import Callable, Hashable
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

MISSING = object()
MAX_TABLE_BYTES = 16 * 1024
MAX_ITEMS = 16 * 1024

Reader = Callable[[], Any]


class Captures:
    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        # Each entry: how to read the value again, the object if being that object is enough, a slower test.
        self._watched: list[tuple[Reader, object, Callable[[Any], bool]]] = []

    def unchanged(self) -> bool:
        for read, same, is_equal in self._watched:
            if (value := read()) is not same and not is_equal(value):
                return False
        return True

    def values(self) -> list[Any]:
        return [read() for read, _, _ in self._watched]

    def name(self, function: FunctionType, name: str) -> object:
        """What a name that is not local means inside `function`, or MISSING."""
        free = function.__code__.co_freevars
        if name in free and function.__closure__:
            cell = function.__closure__[free.index(name)]
            return self._watch(id(cell), partial(_cell_contents, cell))
        value = self.item(function.__globals__, name)
        return vars(builtins).get(name, MISSING) if value is MISSING else value

    def item(self, mapping: dict[Any, Any], key: Hashable) -> object:
        return self._watch((id(mapping), "item", key), partial(mapping.get, key, MISSING))

    def keys(self, mapping: dict[Any, Any]) -> list[Any]:
        self._watch((id(mapping), "keys"), partial(list, mapping))
        return list(mapping)

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self.item(vars(owner), name)
        return self._watch((id(owner), "attribute", name), partial(_attribute, owner, name))

    def _watch(self, key: Hashable, read: Reader) -> object:
        value = read()
        if key not in self._seen:
            self._seen.add(key)
            self._watched.append((read, object() if _is_mutable(value) else value, _equality_test(value)))
        return value


def is_too_large(value: object) -> bool:
    """Whether a value is too large to compile in. A list that holds itself is."""
    pending = [value]
    for item in pending:
        if isinstance(item, np.ndarray) and item.nbytes > MAX_TABLE_BYTES:
            return True
        if isinstance(item, tuple | list):
            if len(pending) + len(item) > MAX_ITEMS + 1:
                return True
            pending.extend(item)
    return False


def _cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _attribute(owner: object, name: str) -> object:
    try:
        return getattr(owner, name)
    except Exception:  # a property may raise anything
        return MISSING


def _is_mutable(value: object) -> bool:
    if isinstance(value, tuple):
        return is_too_large(value) or any(map(_is_mutable, value))
    return isinstance(value, list | np.ndarray)


def _equality_test(original: object) -> Callable[[Any], bool]:
    contents = _contents(original)
    if type(original) is not list or is_too_large(original) or any(map(_is_mutable, original)):
        return lambda value: _contents(value) == contents
    items = original.copy()

    def holds_the_same(value: Any) -> bool:
        if type(value) is list and len(value) == len(items) and all(map(operator.is_, value, items)):
            return True
        return _contents(value) == contents

    return holds_the_same


def _contents(value: object) -> object:
    """Something that compares equal for two values only if a kernel cannot tell them apart."""
    if isinstance(value, tuple | list | np.ndarray) and is_too_large(value):
        return MISSING
    return _spelled_out(value)


def _spelled_out(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, float | complex | range):
        return type(value), repr(value)  # tells -0.0 from 0.0, and makes NaN equal to itself
    if type(value) in (bool, int, str):
        return type(value), value
    if isinstance(value, tuple | list):
        return type(value), [_spelled_out(item) for item in value]
    if isinstance(value, MethodType):
        return _Identity(value.__func__), _Identity(value.__self__)
    return _Identity(value)


class _Identity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value
