"""`az.open` and `az.create`."""

import operator
import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anysize.array.array import Array
from anysize.array.readers import before_replacing
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable, failing_to
from anysize.io.blueprint import Blueprint
from anysize.io.formats import format_of_name
from anysize.io.like import chunks_like, metadata_like, with_axes, with_nodata
from anysize.io.origin import Origin
from anysize.io.output import Output

_INHERITED: Any = type("Inherited", (), {"__repr__": lambda _: "<that of like>"})()


def open(path: str | os.PathLike[str], name: str | int | None = None) -> Array:
    """Open the array in a file, for reading.

    Only the header is read now. A kernel or an op reads the array a tile at a time, so it may be far larger than the
    host's memory, and `.numpy()` reads it all.

    Parameters
    ----------
    path : str or path
        The file, or a Zarr folder. Its content decides the format.
    name : str or int, optional
        The variable, dataset, series or level. A file with one array needs none.

    Examples
    --------
    ```python
    np.save("ramp.npy", np.arange(12).reshape(3, 4))
    ramp = az.open("ramp.npy")
    print(ramp[1, ::2].numpy())  # [4 6]
    ```
    """
    return Origin.of_finished(Path(path).expanduser(), None if name is None else str(name)).open()


def create(
    path: str | os.PathLike[str],
    shape: int | Shape | None = None,
    dtype: DTypeLike | None = None,
    *,
    chunks: Shape | None = None,
    compression: str | None = None,
    like: Any = None,
    axes: str | Sequence[str | None] | None = None,
    spacing: float | Sequence[float | None] | Mapping[str, float | None] | None = None,
    units: str | Sequence[str | None] | Mapping[str, str | None] | None = None,
    nodata: float | None = _INHERITED,
) -> Array:
    """Create an array of zeros in a new file.

    Use it in `with`. The file gets its name when the block ends without an error, and replaces any older one only
    then. After that the array can be read like one from `az.open`.

    Parameters
    ----------
    path : str or path
        The name's ending chooses the format, as in `.npy`, `.tif` or `.zarr`.
    shape : int or tuple of int, optional
        The length of each axis.
    dtype : dtype, optional
        The type of the elements.
    chunks : tuple of int, optional
        The shape of the blocks that the file is encoded in, if its format has them.
    compression : str, optional
        A method that the format has, such as "zstd", or "none".
    like : array, optional
        Gives whatever is left out, with its place on a map or in a scanner. What describes its values, such as a scale
        or no-data, is taken only if the dtype is the same.
    axes : str or sequence of str, optional
        A name for each axis, as in "zyx".
    spacing : float, sequence or dict, optional
        The distance between neighbours: one for all spatial axes, one for each axis, or a dict by their names.
    units : str, sequence or dict, optional
        The units of `spacing`, given in the same ways.
    nodata : float or None, optional
        The value that stands for a missing element.

    Examples
    --------
    ```python
    with az.create("tile.tif", (64, 64), np.float32, axes="yx", spacing=0.5, units="µm") as tile:
        tile[:32] = 1
    print(tile.spacing)  # (0.5, 0.5)
    ```
    """
    name, blueprint = Path(path).expanduser(), _blueprint(shape, dtype, chunks, compression, like)
    metadata = with_axes(blueprint.metadata, axes, spacing, units)
    if nodata is not _INHERITED:
        metadata = with_nodata(metadata, nodata, blueprint.dtype)
    with failing_to("write", name):
        format = format_of_name(name, for_arrays=True)
        if not format.holds_nodata:
            if nodata is not _INHERITED and nodata is not None:
                raise Unsuitable(f"{format.name} cannot declare no-data. Write TIFF (.tif) or Zarr instead")
            metadata = replace(metadata, nodata=None)
    output = Output(name, format, [replace(blueprint, metadata=metadata)])
    # A view of its own, since the output outlives it.
    array: Array = output.arrays[0][...]
    array._unfinished = _Unfinished(name, output)
    if nodata is _INHERITED:
        _inherit_mask(array, like)
    return array


def save(path: str | os.PathLike[str], array: Any, **options: Any) -> None:
    """Write an array to a new file. An expression is computed a tile at a time as it is written.

    Parameters
    ----------
    path : str or path
        Its ending chooses the format, as for `az.create`.
    array : array
        An array of any kind. Its axes, spacing, georeferencing and missing elements are kept.
    **options
        Those of `az.create`, such as `dtype`, `chunks` and `compression`.

    Examples
    --------
    ```python
    az.save("squares.npy", az.asarray([1, 2, 3]) ** 2)
    print(np.load("squares.npy"))  # [1 4 9]
    ```
    """
    array = array if hasattr(array, "dtype") and hasattr(array, "shape") else np.asarray(array)
    with create(path, **({"like": array} | options)) as file:
        file[...] = array


def _inherit_mask(array: Array, like: Any) -> None:
    """A mask says which values are missing, so like no-data it is taken only for the same dtype."""
    if not isinstance(like, Array) or (like.shape, like.dtype) != (array.shape, array.dtype):
        return
    if like._mask_band is not None and not like._is_pending and (new_mask := array._description.new_mask):
        mask = array._description.mask = new_mask()
        Array(mask)[...] = like._mask_band


def _blueprint(shape: Any, dtype: Any, chunks: Any, compression: str | None, like: Any) -> Blueprint:
    if like is not None and not (hasattr(like, "shape") and hasattr(like, "dtype")):
        raise TypeError(f"like must be an array, such as az.open(path), and is {like!r}")
    if like is None and (shape is None or dtype is None):
        raise TypeError("az.create needs a shape and a dtype, or like= an array that has them")
    if not isinstance(compression, str | None):
        raise TypeError(f'compression must be a name such as "zstd" or "none", and is {compression!r}')
    sizes = _sizes(like.shape if shape is None else shape, "shape", least=0)
    stored = np.dtype(like.dtype if dtype is None else dtype).newbyteorder("=")
    if stored.kind not in "biufc":
        raise TypeError(f"a file array holds numbers, and the dtype is {stored}")
    if isinstance(chunks, int | np.integer):
        chunks = (chunks,) * len(sizes)
    sides = None if chunks is None else _sizes(chunks, "chunks", least=1)
    metadata = metadata_like(like, sizes, stored)
    blueprint = Blueprint(sizes, stored, metadata, sides, compression, like_chunks=chunks_like(like, sizes))
    return (
        replace(blueprint, like=like, name=like._description.name) if isinstance(like, Array) else blueprint
    )


def _sizes(value: Any, what: str, least: int) -> Shape:
    sizes = tuple(map(operator.index, value if np.iterable(value) else (value,)))
    if any(n < least for n in sizes):
        raise ValueError(f"each size in {what} must be at least {least}, and they are {sizes}")
    return sizes


class _Unfinished:
    """A file that `create` has begun. If its array is collected first, the file is given up with a warning."""

    def __init__(self, name: Path, output: Output) -> None:
        self._name, self._output = Path(os.path.abspath(name)), output
        self._unclosed = weakref.finalize(self, _abandon, name, output, os.getpid())

    def commit(self) -> Array:
        before_replacing(self._name)
        self._unclosed.detach()
        self._output.commit()
        (written,), finished = self._output.arrays, open(self._name)
        finished._description.is_finished = True
        # A format may drop axes of length 1, or hold several axes as one of bands.
        is_alike = finished.squeeze().shape == written.squeeze().shape
        return finished.reshape(written.shape) if is_alike else finished

    def abandon(self) -> None:
        self._unclosed.detach()
        self._output.abandon()


def _abandon(name: Path, output: Output, creator: int) -> None:
    if os.getpid() == creator:
        output.abandon()
        warnings.warn(
            f"{name} was not written, since it was never closed. Write `with az.create(...) as array:`",
            RuntimeWarning,
            stacklevel=1,
        )
