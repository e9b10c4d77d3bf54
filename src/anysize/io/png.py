"""PNG files."""

import os
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from anysize.array.array import Array
from anysize.array.metadata import Colours
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable, truncated
from anysize.io import vips, vips_write
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.handle import Handle
from anysize.io.layout import Layout
from anysize.io.origin import Origin

_COMPRESSION = 3
# The longest side is libvips's limit.
_LIMITS = vips_write.Limits(
    "PNG", 10_000_000, ("uint8", "uint16"), (Colours.GREY, Colours.RGB), has_alpha=True
)


def open_array(origin: Origin) -> Array:
    handle = Handle(origin.path, origin.name)
    chunks = dict(_chunks(handle.file))
    array = vips.load(origin, handle, "pngload_source", states_resolution=b"pHYs" in chunks)
    if b"IEND" not in chunks:
        raise truncated(Layout.of(array.shape, array.dtype, array._metadata), array.nbytes)
    # libvips would show an animation's first frame, and say nothing of the rest.
    if (frames := chunks.get(b"acTL", 1)) > 1:
        raise Unsuitable(f"it is an animated PNG of {frames} frames. Save them as the pages of a TIFF")
    return array


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each chunk's name, and the number that it starts with."""
    file.seek(8)
    while len(header := file.read(12)) == 12:
        length, name, first_field = struct.unpack(">I4sI", header)
        yield name, first_field
        if name == b"IEND":
            return
        file.seek(length, os.SEEK_CUR)


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    (blueprint,) = blueprints
    return vips_write.create(
        staging,
        blueprint,
        _LIMITS,
        saver="pngsave_target",
        compression=_COMPRESSION,
        keep=vips_write.KEEP_ICC,
    )
