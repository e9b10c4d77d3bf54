"""Tuples, named tuples and frozen dataclasses as arguments. A launch sees only the numbers and arrays inside them."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from anysize.compiler.frontend.python.values import Tuple, Value


class Layout(NamedTuple):
    """Of one structure. None stands for a part that is no structure."""

    kind: type
    parts: tuple["Layout | None", ...]


def fields_of(kind: Any) -> tuple[str, ...] | None:
    """None unless it is a kind of structure. A plain tuple's fields have no names."""
    if issubclass(kind, tuple):
        return tuple(getattr(kind, "_fields", ()))
    is_frozen = hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen
    return tuple(field.name for field in dataclasses.fields(kind)) if is_frozen else None


def parts_of(structure: Any) -> tuple[Any, ...]:
    if isinstance(structure, tuple):
        return structure
    return tuple(getattr(structure, name) for name in fields_of(type(structure)) or ())


def is_structure(value: Any) -> bool:
    kind: Any = type(value)
    return _is_kind_of_structure(kind)


@functools.lru_cache(maxsize=1024)
def _is_kind_of_structure(kind: Any) -> bool:
    """An array or a function may be a dataclass too."""
    is_more = not {"__call__", "__array__", "__getitem__"}.isdisjoint(dir(kind))
    return issubclass(kind, tuple) or (fields_of(kind) is not None and not is_more)


def flatten(value: Any, leaves: list[Any]) -> Layout | None:
    if not is_structure(value):
        leaves.append(value)
        return None
    return Layout(type(value), tuple([flatten(part, leaves) for part in parts_of(value)]))


def leaf_names(name: str, layout: Layout | None) -> Iterator[str]:
    if layout is None:
        yield name
        return
    fields = fields_of(layout.kind)
    for k, part in enumerate(layout.parts):
        yield from leaf_names(f"{name}.{fields[k]}" if fields else f"{name}[{k}]", part)


def assembled(layout: Layout | None, leaves: Iterator[Value]) -> Value:
    return (
        next(leaves)
        if layout is None
        else of_kind(layout.kind, [assembled(part, leaves) for part in layout.parts])
    )


def of_kind(kind: type, items: list[Value]) -> Tuple:
    fields = fields_of(kind) or ()
    return Tuple(tuple(items), fields, kind if fields else None)
