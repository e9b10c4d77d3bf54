"""Stores that are made of other arrays."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.array.metadata import Metadata
from anysize.compiler.ir.call import Shape
from anysize.files.errors import failing_to
from anysize.io.store import FileStore
from anysize.runtime.store import Ranges, Store, slices_of


class Stacked(FileStore):
    """Arrays of one shape and type, such as a TIFF's pages, arranged along new first axes."""

    def __init__(self, arrays: Sequence[Array], stack: Shape) -> None:
        first = arrays[0]
        super().__init__(first._store.name, (*stack, *first.shape), first.dtype, first.writable)
        self._pages, self._stack = [array._part() for array in arrays], stack
        self.chunks = first.chunks and (1,) * len(stack) + first.chunks
        self._allowed, self._arguments = 0, (arrays, stack)
        self.is_in_strips = first._store.is_in_strips

    @property
    def grain(self) -> Shape | None:
        grain = self._pages[0].grain
        return grain and (1,) * len(self._stack) + grain

    def allow_memory(self, limit: int) -> int:
        if limit != self._allowed:  # there may be very many pages
            for page in self._pages:
                page.allow_memory(limit)
            self._allowed = limit
        return self._pages[0].allow_memory(limit)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        within = box[len(self._stack) :]
        for page, position in self._met_by(box):
            page.read(within, out[position])

    def write(self, box: Ranges, values: np.ndarray) -> None:
        within = box[len(self._stack) :]
        for page, position in self._met_by(box):
            page.write(within, values[position])

    def forget(self) -> None:
        for page in self._pages:
            page.root.forget()

    def share(self) -> None:
        for page in self._pages:
            page.root.share()

    def flush(self) -> None:
        for page in self._pages:
            page.root.flush()

    def close(self) -> None:
        for page in self._pages:
            page.root.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return super().__reduce__() if self.origin else (Stacked, self._arguments)

    def _met_by(self, box: Ranges) -> Iterator[tuple[Store, Shape]]:
        """Each page, and its place in the box."""
        outer = box[: len(self._stack)]
        for position, index in zip(np.ndindex(*map(len, outer)), itertools.product(*outer), strict=True):
            yield self._pages[np.ravel_multi_index(index, self._stack)], position


def stacked(arrays: Sequence[Array], stack: Shape) -> Array:
    if len(arrays) == 1:
        return arrays[0].reshape(*stack, *arrays[0].shape)
    return Array(Stacked(arrays, stack))


class Broadcast(FileStore):
    """An array whose axes of length 1 are repeated, as when channels share one mask."""

    def __init__(self, array: Array, shape: Shape) -> None:
        super().__init__(array._store.name, shape, array.dtype)
        self._array, self._part = array, array._part()

    def allow_memory(self, limit: int) -> int:
        return self._part.allow_memory(limit)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        own = tuple(along if n > 1 else range(1) for along, n in zip(box, self._array.shape, strict=True))
        values = np.empty(tuple(map(len, own)), self.dtype)
        self._part.read(own, values)
        out[...] = values

    def close(self) -> None:
        self._part.root.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Broadcast, (self._array, self.shape)


class Converted(FileStore):
    """A whole stored array with its channels last, and each pixel changed by a function as it is read."""

    def __init__(
        self, samples: Array, convert: Callable[[np.ndarray], np.ndarray], channels: int, dtype: np.dtype
    ) -> None:
        super().__init__(samples._store.name, (*samples.shape[:-1], channels), dtype)
        self._samples, self._convert, self._stored_channels = samples._part(), convert, samples.shape[-1]
        self.chunks = samples.chunks and (*samples.chunks[:-1], channels)
        self.is_in_strips = samples._store.is_in_strips

    @property
    def grain(self) -> Shape | None:
        grain = self._samples.grain
        return grain and (*grain[:-1], self.shape[-1])

    def allow_memory(self, limit: int) -> int:
        return self._samples.allow_memory(limit)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        where, (channels,) = box[:-1], slices_of(box[-1:])
        samples = np.empty((*out.shape[:-1], self._stored_channels), self._samples.dtype)
        self._samples.read(where, samples)
        with failing_to("read", self.name):
            out[...] = self._convert(samples)[..., channels]

    def forget(self) -> None:
        self._samples.root.forget()

    def close(self) -> None:
        self._samples.root.close()


def redescribed(array: Array, metadata: Metadata, *notes: str) -> Array:
    """The same elements and mask, with other metadata."""
    description, mask = array._description, array._mask_band
    return array._described(
        metadata,
        None if mask is None else Broadcast(mask, array.shape),
        name=description.name,
        notes=description.notes + notes,
    )
