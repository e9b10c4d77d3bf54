"""JPEG files."""

import math
import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from anysize.array.array import Array
from anysize.array.metadata import Colours, Metadata
from anysize.files.atomic import Staging
from anysize.io import vips, vips_write
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.handle import Handle
from anysize.io.origin import Origin

# The longest side is libjpeg's limit, a little under the format's 65535.
_LIMITS = vips_write.Limits("JPEG", 65500, ("uint8",), tuple(Colours), has_alpha=False)
_QUALITY = 95  # from 90 up, libvips also keeps colour at full resolution, which thin edges need
_START_OF_IMAGE, _APP0, _APP2, _START_OF_SCAN = 0xFFD8, 0xFFE0, 0xFFE2, 0xFFDA
_PER_INCH, _PER_CENTIMETRE = 1, 2
_TOLERANCE = 1e-3  # PNG counts in metres, so its 72 dpi are 72.009
_MORE_PICTURES_NOTE = "further pictures are attached to this JPEG (MPO): only the main one is read"
# libjpeg's warnings about headers and padding. After its others it makes pixels up.
_HARMLESS = (
    "extraneous bytes",
    "unknown JFIF revision",
    "Unknown Adobe",
    "Invalid SOS parameters",
    "bad ICC",
)


def open_array(origin: Origin) -> Array:
    handle = Handle(origin.path, origin.name)
    has_more = _has_attached_pictures(handle.file)
    array = vips.load(origin, handle, "jpegload_source", _is_harmless)
    # Phones attach previews and gain maps to ordinary photographs, so these are no reason to refuse.
    array._description.notes += (_MORE_PICTURES_NOTE,) * has_more
    return array


def _is_harmless(warning: str) -> bool:
    return any(words in warning for words in _HARMLESS)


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


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    (blueprint,) = blueprints
    opening = _jfif_opening(blueprint.metadata)
    needs_exif = vips_write.per_millimetre(blueprint.metadata) and not opening
    keep = vips_write.KEEP_ICC | (vips_write.KEEP_EXIF if needs_exif else 0)
    pixels = vips_write.create(
        staging, blueprint, _LIMITS, saver="jpegsave_target", start=len(opening[2:]), Q=_QUALITY, keep=keep
    )

    def finish(arrays: Sequence[Array]) -> None:
        pixels.finish(arrays)
        with staging.path.open("r+b") as file:
            file.write(opening)  # its end covers libvips's own start-of-image marker

    return replace(pixels, finish=finish)


def _jfif_opening(metadata: Metadata) -> bytes:
    """The start of the file with the resolution, if JFIF can state it.

    libvips writes it only as EXIF, and many programs do not look there.
    """
    resolution = vips_write.per_millimetre(metadata)
    if not resolution or metadata.colours is Colours.CMYK:
        return b""
    unit, millimetres = (_PER_CENTIMETRE, 10) if vips_write.is_metric(metadata) else (_PER_INCH, 25.4)
    exact = [each * millimetres for each in resolution]
    if not all(round(each) < 2**16 and math.isclose(round(each), each, rel_tol=_TOLERANCE) for each in exact):
        return b""
    return struct.pack(
        ">HHH5sBBBHHBB", _START_OF_IMAGE, _APP0, 16, b"JFIF", 1, 1, unit, *map(round, exact), 0, 0
    )
