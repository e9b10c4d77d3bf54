"""The value of a `.reduce`, put together from the columns of numbers that the launches combine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from anysize.array.array import Array
from anysize.array.resident import Resident
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.nodes import Program
from anysize.compiler.ir.types import I64
from anysize.launch.reduce import BadReduction
from anysize.launch.taped import Placed

_OPERATIONS = ("sum", "prod", "min", "max", "argmin", "argmax")


class _Item(NamedTuple):
    """One of the values that the kernel returns, once it is reduced."""

    shape: Shape
    dtype: np.dtype
    numbers: tuple[tuple[int, ...], ...]  # for each element its column, or the two of a complex number


@dataclass(frozen=True, slots=True)
class Results:
    operations: tuple[str, ...]  # one for each column
    items: tuple[_Item, ...]
    kind: type | None

    def on_host(self, columns: Sequence[Placed]) -> Any:
        """It waits for the device."""
        values = []
        for item in self.items:
            parts = np.array([[_read(columns[k]) for k in own] for own in item.numbers])
            values.append(parts.view(item.dtype).reshape(item.shape)[()])
        if self.kind is None:
            return values[0]
        return tuple(values) if self.kind is tuple else self.kind(*values)

    def numbers(self, columns: Sequence[Placed]) -> tuple:
        """For `store_numbers`."""
        arrays = [Array(Resident(own, view)) if own else view for view, own in columns]
        return tuple([tuple([arrays[k] for k in own]) for item in self.items for own in item.numbers])

    def places_in(self, out: Any) -> tuple:
        """For `store_numbers`. `out` is one array for all the numbers, or a tuple of one for each value."""
        groups = [[item] for item in self.items] if isinstance(out, tuple) else [list(self.items)]
        arrays = out if isinstance(out, tuple) else (out,)
        if len(arrays) != len(groups):
            raise BadReduction(f"out= has {len(arrays)} arrays, and the kernel returns {len(groups)} values")
        for array, items in zip(arrays, groups, strict=True):
            _check_output(array, items)
        return tuple([(array, tuple(np.ndindex(*array.shape))) for array in arrays])


def store_numbers(places: Any, numbers: Any) -> None:
    """A kernel for one work item. Each number is an array of one element, or one for each part."""
    targets = tuple((array, index) for array, indices in places for index in indices)
    for (array, index), own in zip(targets, numbers, strict=True):
        parts = tuple(part[(0,) * part.ndim] for part in own)
        array[index] = complex(*parts) if len(parts) == 2 else parts[0]


def _read(column: Placed) -> Any:
    view, allocation = column
    if allocation:
        allocation.read(0, (view := np.empty(1, view.dtype)).view(np.uint8))
    return view.flat[0]


def _check_output(array: Any, items: Sequence[_Item]) -> None:
    count = sum(len(item.numbers) for item in items)
    if not (hasattr(array, "shape") and hasattr(array, "__setitem__")):
        raise BadReduction(f"out= must be an array, such as az.empty({count}) or a slice a[k : k + {count}]")
    if math.prod(array.shape) != count:
        raise BadReduction(
            f"the result has {count} number{'s' * (count > 1)}, and out= has the shape {array.shape}"
        )
    for item in items:
        if not np.can_cast(item.dtype, array.dtype, "same_kind"):
            raise BadReduction(f"out= holds {array.dtype}, which cannot take a result of {item.dtype}")


def results_of(program: Program, operation: Any) -> Results:
    names = tuple(operation) if isinstance(operation, tuple | list) else (operation,)
    if not all(isinstance(name, str) and name in _OPERATIONS for name in names):
        known = ", ".join(f'"{name}"' for name in _OPERATIONS)
        raise BadReduction(f".reduce takes one of {known} first, or a tuple of them, not {operation!r}")
    if not program.results:
        raise BadReduction(f"'{program.name}' returns nothing to reduce")
    count = len(program.returned.items)
    if not isinstance(operation, str) and len(names) != count:
        raise BadReduction(
            f".reduce is given {len(names)} operations, and '{program.name}' returns {count} "
            f"value{'s' * (count > 1)}. Return one for each operation, as in `return x, x`."
        )
    return _results(program, names * count if isinstance(operation, str) else names)


@lru_cache(maxsize=256)
def _results(program: Program, names: tuple[str, ...]) -> Results:
    operations: list[str] = []
    items, types = [], iter(var.type for var in program.results)
    for name, (shape, is_complex) in zip(names, program.returned.items, strict=True):
        if is_complex and name not in ("sum", "prod"):
            raise BadReduction(f"complex numbers have no {name}. Return abs() of them, or their .real.")
        numbers = []
        for _ in range(math.prod(shape)):
            dtype, *_ = [next(types) for _ in range(1 + is_complex)]
            if name.startswith("arg"):
                operations += name, "position"
                dtype = I64
            else:
                operations += ("real", "imag") if is_complex and name == "prod" else [name] * (1 + is_complex)
            numbers.append(tuple(range(len(operations)))[-1 - is_complex :])
        items.append(
            _Item(shape, np.result_type(dtype, np.complex64) if is_complex else dtype, tuple(numbers))
        )
    return Results(tuple(operations), tuple(items), program.returned.kind)
