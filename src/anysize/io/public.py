"""`az.open` and `az.create`."""

import operator
import os
import warnings
import weakref
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anysize.io.array import FileArray
from anysize.io.blueprint import Blueprint
from anysize.io.errors import Unsuitable, failing_to
from anysize.io.formats import NPY, TIFF, ZARR, format_of_name
from anysize.io.origin import Origin
from anysize.io.output import Output
from anysize.ir.call import Shape
from anysize.launch import run_recorded


def open(path: str | os.PathLike[str]) -> FileArray:
    """The array in a .npy, TIFF, JPEG or PNG file or a Zarr folder, for reading. Only its header is read now.

    Slicing it gives another such array. A kernel or an op reads it a tile at a time; `np.asarray` reads it all.
    """
    return Origin.of_finished(Path(path).expanduser()).open()


def create(
    path: str | os.PathLike[str],
    shape: int | Shape | None = None,
    dtype: DTypeLike | None = None,
    *,
    chunks: Shape | None = None,
    compression: str | None = None,
    like: Any = None,
) -> "NewFile":
    """A new array of zeros in a .npy, .tif or .zarr file. Use it in `with`: it gets its name on a clean exit.

    `like` is an array to take the shape, dtype and chunks from, where they are not given. If it came from
    `open`, its resolution, ICC profile, GeoTIFF tags or Zarr attributes are taken too.
    """
    name, blueprint = Path(path).expanduser(), _blueprint(shape, dtype, chunks, compression, like)
    with failing_to("write", name):
        if not any(name.suffix.lower() in each.suffixes for each in (NPY, TIFF, ZARR)):
            raise Unsuitable("its name must end in .npy, .tif or .zarr, which chooses the format")
        format = format_of_name(name)
        if format is not TIFF and chunks is not None and len(blueprint.chunks or ()) != len(blueprint.shape):
            raise Unsuitable(f"the chunks {chunks} must have one side for each axis of {blueprint.shape}")
        writer = import_module(format.writer)
    return NewFile(name, Output(name, format, lambda staging: writer.create_array(staging, blueprint)))


def _blueprint(shape: Any, dtype: Any, chunks: Any, compression: str | None, like: Any) -> Blueprint:
    if like is not None and not (hasattr(like, "shape") and hasattr(like, "dtype")):
        raise TypeError(f"like must be an array, such as az.open(path), and is {like!r}")
    if like is None and (shape is None or dtype is None):
        raise TypeError("az.create needs a shape and a dtype, or like= an array that has them")
    if not isinstance(compression, str | None):
        raise TypeError(f'compression must be a name such as "zstd" or "none", and is {compression!r}')
    sizes = _sizes(like.shape if shape is None else shape, "shape", least=0)
    stored = np.dtype(like.dtype if dtype is None else dtype)
    if stored.kind not in "biufc":
        raise TypeError(f"a file array holds numbers, and the dtype is {stored}")
    if isinstance(chunks, int | np.integer):
        chunks = (chunks,) * len(sizes)
    sides = None if chunks is None else _sizes(chunks, "chunks", least=1)
    blueprint = Blueprint(
        sizes, stored.newbyteorder("="), sides, compression, like_chunks=_chunks_of(like, sizes)
    )
    return (
        replace(blueprint, like=like, metadata=like._store.metadata)
        if isinstance(like, FileArray)
        else blueprint
    )


def _sizes(value: Any, what: str, least: int) -> Shape:
    sizes = tuple(map(operator.index, value if np.iterable(value) else (value,)))
    if any(n < least for n in sizes):
        raise ValueError(f"each size in {what} must be at least {least}, and they are {sizes}")
    return sizes


def _chunks_of(like: Any, shape: Shape) -> Shape | None:
    if isinstance(like, FileArray) and like._store.page and not like._store.page.tile:
        return None  # strips, which may be single rows
    chunks = getattr(like, "chunksize", None) or getattr(like, "chunks", None)  # Dask's come first
    fits = isinstance(chunks, tuple) and len(chunks) == len(shape)
    return chunks if fits and all(isinstance(side, int) and side > 0 for side in chunks or ()) else None


class NewFile(FileArray):
    """A file that is being written. Once it is closed, it can be read like one from `open`."""

    def __init__(self, name: Path, output: Output) -> None:
        (array,) = output.arrays
        super().__init__(array._store, array._selection)
        self._name, self._output = Path(os.path.abspath(name)), output
        self._unclosed = weakref.finalize(self, _abandon, name, output, os.getpid())

    def close(self) -> None:
        """Finish the file, and give it its name."""
        run_recorded()
        if not self._unclosed.detach():
            return super().close()
        self._output.commit()
        finished = open(self._name)
        self._store, self._selection = finished._store, finished._selection

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._unclosed.alive:
            self.close()
        elif self._unclosed.detach():
            self._output.abandon()


def _abandon(name: Path, output: Output, creator: int) -> None:
    if os.getpid() == creator:
        output.abandon()
        warnings.warn(
            f"{name} was not written, since it was never closed. Write `with az.create(...) as array:`",
            RuntimeWarning,
            stacklevel=1,
        )
