"""PNG files."""

import os
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from anysize.io import vips
from anysize.io.array import FileArray
from anysize.io.atomic import Staging
from anysize.io.blueprint import Unfinished
from anysize.io.errors import Unsuitable, truncated
from anysize.io.handle import Handle
from anysize.io.layout import Layout
from anysize.io.origin import Origin
from anysize.io.picture import Picture

_COMPRESSION = 3


def open_array(origin: Origin) -> FileArray:
    return vips.as_array(*open_pictures(origin, in_order=False))


def open_pictures(origin: Origin, in_order: bool = True) -> list[Picture]:
    handle = Handle(origin.path, origin.name)
    chunks = dict(_chunks(handle.file))
    picture = vips.load(handle, "pngload_source", _is_damage, in_order, states_resolution=b"pHYs" in chunks)
    if b"IEND" not in chunks:
        raise truncated(picture.layout, picture.layout.nbytes)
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


def create_pictures(staging: Staging, layouts: Sequence[Layout]) -> Unfinished:
    return vips.create(
        staging, *layouts, saver="pngsave_target", compression=_COMPRESSION, keep=vips.KEEP_ICC
    )
