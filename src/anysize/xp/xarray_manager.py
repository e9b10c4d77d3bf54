"""xarray takes any array that has `.chunks` for a lazy one, and asks this class to compute it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray.namedarray.parallelcompat import ChunkManagerEntrypoint

import anysize.public as az


class Manager(ChunkManagerEntrypoint):  # type: ignore[misc]
    """To xarray, each array is one chunk, since anysize cuts the work itself."""

    def __init__(self) -> None:
        self.array_cls = az.Array

    def chunks(self, data: az.Array) -> tuple[tuple[int, ...], ...]:
        return tuple((length,) for length in data.shape)

    def normalize_chunks(
        self, chunks: Any, shape: Any = (), *_: Any, **__: Any
    ) -> tuple[tuple[int, ...], ...]:
        return tuple((length,) for length in shape)

    def from_array(self, data: Any, chunks: Any, **_: Any) -> az.Array:
        return az.asarray(data, copy=False)

    def rechunk(self, data: az.Array, chunks: Any, **_: Any) -> az.Array:
        return data

    def compute(self, *data: Any, **_: Any) -> tuple[Any, ...]:
        return tuple(np.asarray(each) if isinstance(each, az.Array) else each for each in data)

    def apply_gufunc(self, func: Callable[..., Any], signature: str, *args: Any, **_: Any) -> Any:
        return func(*args)
