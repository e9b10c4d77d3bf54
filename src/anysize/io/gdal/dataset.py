"""Opening a file with GDAL, and reading its bands or its mask a block at a time."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import MaskFlags

from anysize.compiler.ir.call import Shape
from anysize.io.chunks import ChunkedStore

Dataset = Any  # rasterio's

# GDAL's own cache would take a twentieth of the host's memory.
_CACHE_BYTES = 32 * 2**20
_LEAST_CHUNK_ELEMENTS = 2**18


@contextmanager
def settings() -> Iterator[None]:
    options = {"GDAL_CACHEMAX": _CACHE_BYTES, "GDAL_TIFF_INTERNAL_MASK": True, "GDAL_NUM_THREADS": "ALL_CPUS"}
    with rasterio.Env(**options):
        yield


@contextmanager
def opened(path: Path | str, driver: str, mode: str = "r", **options: Any) -> Iterator[Dataset]:
    """The driver is named, so that a file is never taken for one that points to other files or to servers."""
    with settings(), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, mode, driver=driver, **options) as dataset:
            yield dataset


def has_mask(dataset: Dataset) -> bool:
    """A mask band of its own. GDAL also makes one up from no-data or alpha."""
    flags = dataset.mask_flag_enums[0]
    return not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)


class Bands(ChunkedStore):
    """In the shape (bands, rows, columns). With `masks`, it holds their masks, or the one that they share."""

    def __init__(
        self, path: Path | str, driver: str, name: Path, masks: bool = False, overview: int | None = None
    ) -> None:
        options = {} if overview is None else {"overview_level": overview}
        with settings(), warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            self._dataset = dataset = rasterio.open(path, driver=driver, **options)
        count = 1 if masks and dataset.mask_flag_enums[0] else dataset.count
        rows, columns = dataset.block_shapes[0]
        rows *= max(_LEAST_CHUNK_ELEMENTS // (rows * columns), 1)
        dtype = np.dtype(bool if masks else np.result_type(*dataset.dtypes))
        super().__init__(name, (count, *dataset.shape), dtype, (count, rows, columns), writable=False)
        self._arguments, self._masks, self._turn = (
            (path, driver, name, masks, overview),
            masks,
            threading.Lock(),
        )

    def _decode(self, chunk: Shape) -> np.ndarray:
        bands, rows, columns = self._box(chunk)
        indexes, window = [k + 1 for k in bands], ((rows.start, rows.stop), (columns.start, columns.stop))
        with self._turn, settings():
            if self._masks:
                return np.asarray(self._dataset.read_masks(indexes, window=window) != 0)
            return np.stack([self._dataset.read(index, window=window) for index in indexes])

    def close(self) -> None:
        super().close()
        with self._turn:
            self._dataset.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return super().__reduce__() if self.origin else (Bands, self._arguments)
