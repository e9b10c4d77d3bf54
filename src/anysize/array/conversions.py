"""What Python's own functions make of an `az.Array`, and its `.flat`."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np


class Conversions:
    __slots__ = ()

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError("an array with no dimensions has no length")
        return int(self.shape[0])

    def __iter__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self: Any) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous")
        return bool(self.numpy())

    def __int__(self: Any) -> int:
        return int(self._scalar())

    def __float__(self: Any) -> float:
        return float(self._scalar())

    def __complex__(self: Any) -> complex:
        return complex(self._scalar())

    def __index__(self: Any) -> int:
        return operator.index(self._scalar())

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        return round(self._scalar(), ndigits)

    def __format__(self: Any, spec: str) -> str:
        return format(self._scalar(), spec) if spec or not self.shape else str(self)

    def __contains__(self: Any, value: Any) -> bool:
        return bool((self == value).any())

    def _scalar(self: Any) -> Any:
        if self.shape:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self.numpy()[()]


class Flat:
    """The elements in C order, as `numpy.flatiter` gives them."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self._array.ravel()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._array.ravel(), dtype)

    def __getitem__(self, index: Any) -> Any:
        return self._array.flatten()[index]

    def __setitem__(self, index: Any, values: Any) -> None:
        self._array.put(np.arange(len(self), like=self._array)[index], values)
