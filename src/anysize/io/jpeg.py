"""JPEG files."""

import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from anysize.io import vips
from anysize.io.layout import Layout, Picture

_QUALITY = 95  # from 90 up, libvips also keeps colour at full resolution, which thin edges need
_APP2, _START_OF_SCAN = 0xFFE2, 0xFFDA
_MORE_PICTURES_NOTE = "further pictures are attached to this JPEG (MPO): only the main one is read"


def open_pictures(file: BinaryIO) -> list[Picture]:
    # Phones attach previews and gain maps to ordinary photographs, so these are no reason to refuse.
    notes = (_MORE_PICTURES_NOTE,) if _has_attached_pictures(file) else ()
    return [replace(vips.load(file, "jpegload_source", _is_damage), notes=notes)]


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


def write(file: BinaryIO, layouts: Sequence[Layout], arrays: Sequence[np.ndarray]) -> None:
    (layout,), (pixels,) = layouts, arrays
    vips.save(file, layout, pixels, "jpegsave_target", Q=_QUALITY)
