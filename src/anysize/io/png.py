"""PNG files."""

import os
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from anysize.io import vips
from anysize.io.errors import Unsuitable, truncated
from anysize.io.layout import Layout, Picture

_COMPRESSION = 3


def open_pictures(file: BinaryIO) -> list[Picture]:
    picture = vips.load(file, "pngload_source", _is_damage)
    chunks = dict(_chunks(file))
    if b"IEND" not in chunks:
        raise truncated(picture.layout)
    # libvips would show an animation's first frame, and say nothing of the rest.
    if (frames := chunks.get(b"acTL", 1)) > 1:
        raise Unsuitable(f"it is an animated PNG of {frames} frames. Save them as the pages of a TIFF")
    return [picture]


def _is_damage(warning: str) -> bool:
    """Most of libpng's warnings are about metadata. IDAT is where the pixels are."""
    return "IDAT" in warning


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each chunk's name, and the number that it starts with."""
    file.seek(8)
    while len(header := file.read(12)) == 12:
        length, name, first_field = struct.unpack(">I4sI", header)
        yield name, first_field
        if name == b"IEND":
            return
        file.seek(length, os.SEEK_CUR)


def write(file: BinaryIO, layouts: Sequence[Layout], arrays: Sequence[np.ndarray]) -> None:
    (layout,), (pixels,) = layouts, arrays
    vips.save(file, layout, pixels, "pngsave_target", compression=_COMPRESSION)
