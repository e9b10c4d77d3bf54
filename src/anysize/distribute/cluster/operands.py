"""Binding a kernel to arrays that are not in memory, and that must not be read to do so.

The front end is given a tiny stand-in for each. How it views that shows how to view the array itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Access, Load, Store
from anysize.distribute.cluster.deferred import Deferred
from anysize.errors import KernelError
from anysize.runtime.foreign import as_sliced

Bind: TypeAlias = Callable[[tuple, dict[str, Any]], Call]

# Enough elements for any unit that a pointer may count in, and for the channels of a pixel.
_STAND_IN_LENGTH = 16


@dataclass(eq=False, slots=True)
class Operand:
    """One array of a launch, as its user gave it."""

    given: Any
    shown: np.ndarray  # to the front end
    write: Access | None = None  # the kernel's first
    is_read: bool = False
    uses: int = 0  # the parameters through which the kernel reaches it

    def refusal(self, problem: str, cure: str) -> KernelError:
        assert self.write
        return BadOutput(self.write.at.describe(f"'{self.write.array.name}' is written, {problem}", cure))


class BadOutput(KernelError, TypeError, ValueError):
    pass


class Operands:
    def __init__(self, bind: Bind, args: tuple, kwargs: dict[str, Any]) -> None:
        self.all: list[Operand] = []
        self._call = bind(tuple(map(self._shown, args)), {k: self._shown(v) for k, v in kwargs.items()})
        self._owners = [self._owner(array) for array in self._call.arrays]
        accesses = list(walk.accesses(self._call.program.body))
        for array, operand in zip(self._call.program.arrays, self._owners, strict=True):
            own = [stmt for stmt in accesses if stmt.array == array]
            operand.uses += bool(own)
            operand.is_read |= any(not isinstance(stmt, Store) for stmt in own)
            operand.write = operand.write or next((stmt for stmt in own if not isinstance(stmt, Load)), None)

    @property
    def written(self) -> list[Operand]:
        return [operand for operand in self.all if operand.write]

    @property
    def dask_arrays(self) -> list[Any]:
        return [operand.given for operand in self.all if isinstance(operand.given, da.Array)]

    def call(self, deferred: dict[Operand, Deferred]) -> Call:
        arrays = [
            _seen_as(deferred[operand], operand.shown, seen)
            for operand, seen in zip(self._owners, self._call.arrays, strict=True)
        ]
        return replace(self._call, arrays=arrays)

    def _shown(self, value: Any) -> Any:
        if type(value).__module__.startswith("xarray."):
            value = value.data
        value = as_sliced(value)
        is_array = hasattr(value, "shape") and isinstance(getattr(value, "dtype", None), np.dtype)
        if not is_array or isinstance(value, np.ndarray | np.generic):
            return value
        operand = next((each for each in self.all if each.given is value), None)
        if operand is None:
            last = len(value.shape) - 1
            shape = [
                _STAND_IN_LENGTH if axis == 0 else min(_STAND_IN_LENGTH, max(1, n)) if axis == last else 1
                for axis, n in enumerate(value.shape)
            ]
            stand_in = np.zeros(shape, value.dtype.newbyteorder("="))
            self.all.append(operand := Operand(value, stand_in))
        return operand.shown

    def _owner(self, array: Any) -> Operand:
        for operand in self.all:
            if operand.given is not operand.shown and np.may_share_memory(operand.shown, array):
                return operand
        self.all.append(Operand(array, array))
        return self.all[-1]


def _seen_as(array: Deferred, shown: np.ndarray, seen: np.ndarray) -> Deferred:
    """A complex array is seen as pairs of floats, and a pointer sees a flat one, in units of its own."""
    if seen.ndim != shown.ndim:
        array = array.reshape((array.size,) if seen.ndim == 1 else (*array.shape, 1))
    return array if seen.dtype == shown.dtype else array.view(seen.dtype)
