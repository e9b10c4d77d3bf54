"""JPEG files."""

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
from anysize.io.layout import Layout
from anysize.io.origin import Origin
from anysize.io.picture import Picture

_QUALITY = 95  # from 90 up, libvips also keeps colour at full resolution, which thin edges need
_APP2, _START_OF_SCAN = 0xFFE2, 0xFFDA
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
    return vips.create(staging, *layouts, saver="jpegsave_target", Q=_QUALITY)
