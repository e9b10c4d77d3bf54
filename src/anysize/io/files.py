"""Opening and creating a file of pictures, in any format."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from anysize.io.atomic import Staging
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.errors import Unsuitable, failing_to
from anysize.io.formats import ZARR, Format, check_holds, format_of_name
from anysize.io.journal import Fingerprint
from anysize.io.layout import Layout
from anysize.io.origin import Origin, reader_of
from anysize.io.output import Output
from anysize.io.picture import Picture
from anysize.sizes import format_size


@contextmanager
def open_pictures(path: Path) -> Iterator[list[Picture]]:
    """Every picture in the file, in order. Only headers are read until pixels are asked for."""
    origin = Origin.of_finished(path)
    with failing_to("read", path):
        pictures = reader_of(path).open_pictures(origin)
    try:
        yield pictures
    finally:
        for picture in pictures:
            picture.pixels.close()


def written_layouts(path: Path, layouts: Sequence[Layout]) -> list[Layout]:
    """What a file of this name gets for results of these layouts: an array gets float32, whatever came in."""
    with failing_to("write", path):
        as_float = format_of_name(path).is_array
    return [replace(layout, dtype=np.dtype(np.float32)) if as_float else layout for layout in layouts]


def create_pictures(
    path: Path, layouts: Sequence[Layout], fingerprint: Fingerprint | None = None, resume: bool = False
) -> Output:
    """An array to fill for each layout, which can be reshaped to its `full_shape`.

    Whatever can be known to stop the writing is refused now, before any work is spent.
    """
    format = _format_for(path, layouts)

    def create(staging: Staging) -> Unfinished:
        writer = import_module(format.writer)
        if format is not ZARR:  # which is compressed as it is written
            _check_room(staging.folder, layouts)
        unfinished: Unfinished = (
            writer.create_array(staging, _blueprint(*layouts))
            if format.is_array
            else writer.create_pictures(staging, layouts)
        )
        return unfinished

    return Output(path, format, create, fingerprint if format.is_array else None, resume)


def _format_for(path: Path, layouts: Sequence[Layout]) -> Format:
    with failing_to("write", path):
        format = format_of_name(path)
        check_holds(format, layouts)
    return format


def _blueprint(layout: Layout) -> Blueprint:
    return Blueprint(layout.stored_shape, layout.dtype, metadata=layout.metadata)


def _check_room(folder: Path, layouts: Sequence[Layout]) -> None:
    needed, free = sum(layout.nbytes for layout in layouts), shutil.disk_usage(folder).free
    if needed > free:
        raise Unsuitable(
            f"there is no space: {max(layouts, key=lambda layout: layout.nbytes)} take {format_size(needed)}, "
            f"and the disk has {format_size(free)} free"
        )


@contextmanager
def create_output(path: Path, layouts: Sequence[Layout]) -> Iterator[Callable[[Sequence[np.ndarray]], None]]:
    """For pictures in memory: a function that writes one array for each layout, in its `shape`.

    A place that cannot be written is refused on entry. The encoder is not needed until the function is called.
    """
    trial = Staging(path, is_zarr=_format_for(path, layouts) is ZARR)
    trial.begin()
    trial.discard()

    def write(arrays: Sequence[np.ndarray]) -> None:
        output = unfinished.enter_context(create_pictures(path, layouts))
        for layout, array, target in zip(layouts, arrays, output.arrays, strict=True):
            if (array.shape, array.dtype) != (layout.shape, layout.dtype):
                raise ValueError(f"an array of {array.shape} {array.dtype} is not {layout}")
            target[...] = array.reshape(target.shape)

    with ExitStack() as unfinished:
        yield write
