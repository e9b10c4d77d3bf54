"""What JPEG and PNG share: libvips.

It is given descriptors, never the user's names, since it would read the end of "scan[2]" as options.
"""

import logging
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyvips

from anysize.io.array import FileArray
from anysize.io.atomic import Staging
from anysize.io.blueprint import Unfinished
from anysize.io.errors import complaints
from anysize.io.handle import Handle
from anysize.io.layout import Colour, Layout
from anysize.io.metadata import CENTIMETRE, INCH, Metadata
from anysize.io.orientation import keeps_row_order, upright, upright_layout
from anysize.io.picture import Picture
from anysize.io.rows import RowStore
from anysize.runtime.host import require_memory

T = TypeVar("T")

KEEP_ICC, KEEP_EXIF = pyvips.ForeignKeep.ICC, pyvips.ForeignKeep.EXIF

_DTYPES: dict[str, np.dtype] = {"uchar": np.dtype(np.uint8), "ushort": np.dtype(np.uint16)}
_INTERPRETATIONS = {
    (Colour.GREY, "uchar"): "b-w",
    (Colour.GREY, "ushort"): "grey16",
    (Colour.RGB, "uchar"): "srgb",
    (Colour.RGB, "ushort"): "rgb16",
    (Colour.CMYK, "uchar"): "cmyk",
}
_COLOURS = {name: colour for (colour, _), name in _INTERPRETATIONS.items()}
# libvips gives every PNG a resolution. Viewers assume this one where a file has none.
_USUAL_PER_MILLIMETRE = 72 / 25.4


def load(
    handle: Handle,
    loader: str,
    is_damage: Callable[[str], bool],
    in_order: bool,
    states_resolution: bool = False,
) -> Picture:
    """The file's picture. `is_damage` picks out the decoder's warnings that mean wrong pixels.

    Some come only at the end, so `in_order` is for a caller that will read every row.
    """
    image = _open(handle, loader)
    colour = _COLOURS[image.interpretation]
    alpha = colour.channels if image.bands > colour.channels else None
    metadata = _metadata(image, states_resolution)
    stored = Layout(
        image.height, image.width, image.bands, _DTYPES[image.format], colour, alpha, metadata=metadata
    )
    # Progressive JPEG holds two bytes for every sample until its last scan; interlaced PNG holds less.
    scratch = 2 * stored.nbytes if _field(image, "interlaced", 0) else 0
    decoder = partial(_bands, handle, loader, is_damage)
    store = RowStore(handle, stored, decoder, in_order and keeps_row_order(metadata.orientation))
    return Picture(upright_layout(stored), upright(FileArray(store), metadata.orientation), scratch)


def as_array(picture: Picture) -> FileArray:
    require_memory(picture.scratch_bytes, f"{picture.pixels._store.name}, which is interlaced,")
    picture.pixels._store.metadata, picture.pixels._store.page = picture.layout.metadata, picture.layout
    return picture.pixels.reshape(picture.layout.stored_shape)


def _metadata(image: pyvips.Image, states_resolution: bool) -> Metadata:
    metadata = Metadata(
        icc=image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else None,
        orientation=_field(image, "orientation", 1),
    )
    # Where a file gives no resolution, libvips makes one up.
    unit = image.get("resolution-unit") if image.get_typeof("resolution-unit") else None
    if not (unit or states_resolution):
        return metadata
    millimetres, code = (10, CENTIMETRE) if unit == "cm" else (25.4, INCH)
    across, down = (round(each * millimetres, 4) for each in (image.xres, image.yres))
    return replace(metadata, resolution=(across, down), unit=code) if across and down else metadata


def _open(handle: Handle, loader: str) -> pyvips.Image:
    pyvips.vips_lib.vips_error_clear()  # or an earlier file's warnings would be quoted with this one's
    handle.file.seek(0)
    source = pyvips.Source.new_from_descriptor(handle.file.fileno())
    # Sequential access decodes only what is asked for; random access would keep a copy of it all.
    with _giving_detail():
        return pyvips.Operation.call(loader, source, access="sequential", fail_on="error", unlimited=True)


def _bands(
    handle: Handle, loader: str, is_damage: Callable[[str], bool], height: int
) -> Generator[np.ndarray, None, None]:
    image = _open(handle, loader)
    rows, shape, dtype = image.height, (-1, image.width, image.bands), _DTYPES[image.format]
    region = pyvips.Region.new(image)
    for top in range(0, rows, height):
        with _failing_on_damage(is_damage), _giving_detail():
            memory = region.fetch(0, top, shape[1], min(height, rows - top))
        yield np.frombuffer(memory, dtype).reshape(shape)
    with _failing_on_damage(is_damage):
        del region, image  # only now does libvips log libjpeg's warnings


@contextmanager
def _failing_on_damage(is_damage: Callable[[str], bool]) -> Iterator[None]:
    with complaints("pyvips", logging.WARNING) as warnings:
        yield
    if damage := next(filter(is_damage, warnings), None):
        raise ValueError(damage.removeprefix("VIPS: "))


def create(staging: Staging, layout: Layout, *, saver: str, start: int = 0, **options: Any) -> Unfinished:
    """The encoder wants rows in order, and tiles come in any, so they are gathered in a plain TIFF first.

    It begins `start` bytes into the file.
    """
    from anysize.io.tiff_write import empty_pictures  # reading a JPEG needs no tifffile

    # Bare pixels would do, but libvips maps those whole, and they would count as resident memory.
    spool = staging.folder / "pixels"
    arrays = empty_pictures(spool, staging.name, [replace(layout, tile=None, metadata=Metadata())])

    def finish() -> None:
        with (
            closing(Handle(spool, staging.name)) as pixels,
            staging.path.open("wb") as file,
            _giving_detail(),
        ):
            image = _described(_open(pixels, "tiffload_source"), layout)
            file.seek(start)
            target = pyvips.Target.new_to_descriptor(file.fileno())
            _interruptibly(image, lambda: pyvips.Operation.call(saver, image, target, **options))

    return Unfinished(arrays, finish)


def _described(image: pyvips.Image, layout: Layout) -> pyvips.Image:
    metadata = layout.metadata
    across, down = metadata.per_millimetre or (_USUAL_PER_MILLIMETRE,) * 2
    image = image.copy(xres=across, yres=down)
    image.set_type(pyvips.GValue.gstr_type, "resolution-unit", "cm" if metadata.unit == CENTIMETRE else "in")
    if metadata.icc:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", metadata.icc)
    return image


@contextmanager
def _giving_detail() -> Iterator[None]:
    """Report the codec's own words. pyvips leads with "unable to write to memory", even for a cut file."""
    try:
        yield
    except pyvips.Error as error:
        lines = dict.fromkeys(error.detail.splitlines())
        raise ValueError("; ".join(lines) or "libvips gives no reason") from error


def _field(image: pyvips.Image, name: str, default: int) -> int:
    return int(image.get(name)) if image.get_typeof(name) else default


def _interruptibly(image: pyvips.Image, work: Callable[[], T]) -> T:
    """Work on another thread: Python sees Ctrl-C only between C calls, and this one can take a minute."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(work).result()
        except KeyboardInterrupt:
            image.set_kill(True)
            raise
