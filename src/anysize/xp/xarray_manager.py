"""xarray takes any array that has `.chunks` for a lazy one, and asks this class to compute it."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from xarray.namedarray.parallelcompat import ChunkManagerEntrypoint

import anysize.public as az
from anysize import xp
from anysize.array.copying import boxes_of
from anysize.runtime.store import slices_of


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

    def persist(self, *data: Any, **_: Any) -> tuple[Any, ...]:
        return tuple(az.asarray(each) if isinstance(each, az.Array) else each for each in data)

    def store(self, sources: Any, targets: Any, regions: Any = None, **_: Any) -> None:
        """Into the variables of a file that xarray is writing, a box at a time."""
        for source, target, region in zip(sources, targets, regions or [None] * len(sources), strict=True):
            corner = [each.start or 0 for each in region] if isinstance(region, tuple) else [0] * source.ndim
            for box in boxes_of(source._part()):
                place = (
                    slice(own.start + start, own.stop + start) for own, start in zip(box, corner, strict=True)
                )
                target[tuple(place)] = source[(*slices_of(box), ...)].numpy()

    @property
    def array_api(self) -> Any:
        """xarray asks it only for `full`."""
        return SimpleNamespace(full=lambda shape, value, dtype, **_: xp.full(shape, value, dtype))
