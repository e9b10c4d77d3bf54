"""JPEG files."""

import math
import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from anysize.io import vips
from anysize.io.array import FileArray
from anysize.io.atomic import Staging
from anysize.io.blueprint import Unfinished
from anysize.io.handle import Handle
from anysize.io.layout import Colour, Layout
from anysize.io.metadata import CENTIMETRE
from anysize.io.origin import Origin
from anysize.io.picture import Picture

_QUALITY = 95  # from 90 up, libvips also keeps colour at full resolution, which thin edges need
_START_OF_IMAGE, _APP0, _APP2, _START_OF_SCAN = 0xFFD8, 0xFFE0, 0xFFE2, 0xFFDA
_PER_INCH, _PER_CENTIMETRE = 1, 2
_TOLERANCE = 1e-3  # PNG counts in metres, so its 72 dpi are 72.009
_MORE_PICTURES_NOTE = "further pictures are attached to this JPEG (MPO): only the main one is read"


def open_array(origin: Origin) -> FileArray:
    return vips.as_array(*open_pictures(origin, in_order=False))


def open_pictures(origin: Origin, in_order: bool = True) -> list[Picture]:
    handle = Handle(origin.path, origin.name)
    # Phones attach previews and gain maps to ordinary photographs, so these are no reason to refuse.
    notes = (_MORE_PICTURES_NOTE,) if _has_attached_pictures(handle.file) else ()
    return [replace(vips.load(handle, "jpegload_source", _is_damage, in_order), notes=notes)]


def _is_damage(warning: str) -> bool:
    """libjpeg fills in what it cannot decode, and only warns. Padding between segments is harmless."""
    return "Corrupt JPEG data" in warning and "extraneous bytes" not in warning


def _has_attached_pictures(file: BinaryIO) -> bool:
    file.seek(2)
    while len(header := file.read(8)) == 8:
        marker, length, label = struct.unpack(">HH4s", header)
        if (marker, label) == (_APP2, b"MPF\0"):
            return True
        if marker == _START_OF_SCAN or marker >> 8 != 0xFF:
            break
        file.seek(length - 6, os.SEEK_CUR)
    return False


def create_pictures(staging: Staging, layouts: Sequence[Layout]) -> Unfinished:
    (layout,) = layouts
    opening = _jfif_opening(layout)
    keep = vips.KEEP_ICC | (vips.KEEP_EXIF if layout.metadata.per_millimetre and not opening else 0)
    pixels = vips.create(
        staging, layout, saver="jpegsave_target", start=len(opening[2:]), Q=_QUALITY, keep=keep
    )

    def finish() -> None:
        pixels.finish()
        with staging.path.open("r+b") as file:
            file.write(opening)  # its end covers libvips's own start-of-image marker

    return Unfinished(pixels.arrays, finish)


def _jfif_opening(layout: Layout) -> bytes:
    """The start of the file with the resolution, if JFIF can state it.

    libvips writes it only as EXIF, and many programs do not look there.
    """
    metadata = layout.metadata
    if not metadata.per_millimetre or layout.colour is Colour.CMYK:
        return b""
    unit, millimetres = (_PER_CENTIMETRE, 10) if metadata.unit == CENTIMETRE else (_PER_INCH, 25.4)
    exact = [each * millimetres for each in metadata.per_millimetre]
    if not all(round(each) < 2**16 and math.isclose(round(each), each, rel_tol=_TOLERANCE) for each in exact):
        return b""
    return struct.pack(
        ">HHH5sBBBHHBB", _START_OF_IMAGE, _APP0, 16, b"JFIF", 1, 1, unit, *map(round, exact), 0, 0
    )
