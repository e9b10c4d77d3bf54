"""BMP files, through Pillow, which knows all their headers. GDAL refuses the newest, and libvips has no reader."""

from typing import Any

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.metadata import Colours, picture_metadata
from anysize.compiler.ir.call import Shape
from anysize.files.errors import truncated
from anysize.files.sidecars import has_sidecar
from anysize.io.chunks import ChunkedStore
from anysize.io.handle import Handle
from anysize.io.origin import Origin

_CHUNK_BYTES = 2**20
_DECODED_MODES = {"1": "L", "P": "RGB"}


def open_array(origin: Origin) -> Array:
    handle = Handle(origin.path, origin.name)
    image = BmpImageFile(handle.file)
    pixels = Array(_Rows(handle, image))
    channels = pixels.shape[-1]
    metadata = picture_metadata(channels, Colours.RGB, alpha=3)
    for role, per_inch in zip((Role.X, Role.Y), image.info.get("dpi", ()), strict=False):
        metadata = metadata.with_role(role, step=1 / per_inch, unit="in") if per_inch > 0 else metadata
    array = (pixels if channels > 1 else pixels[..., 0])._described(metadata)
    if not has_sidecar(origin.path):
        return array
    from anysize.io.gdal.read import with_gdal_metadata

    return with_gdal_metadata(array, origin.path, "BMP")


class _Rows(ChunkedStore):
    """Plain rows are decoded a band at a time. A run-length coded picture is one chunk."""

    is_in_strips = True

    def __init__(self, handle: Handle, image: BmpImageFile) -> None:
        self._handle, self._image, self._mode = handle, image, _DECODED_MODES.get(image.mode, image.mode)
        codec, _, self._offset, arguments = image.tile[0]
        self._arguments: Any = (
            arguments  # of a plain one: its mode, the bytes in a row, and -1 if it is bottom up
        )
        shape = image.height, image.width, len(self._mode)
        self._is_plain = codec == "raw"
        height = max(_CHUNK_BYTES // (shape[1] * shape[2]), 1) if self._is_plain else image.height
        super().__init__(handle.name, shape, np.dtype(np.uint8), (height, *shape[1:]), writable=False)
        if self._is_plain and self._offset + (nbytes := self._row_bytes * image.height) > handle.size:
            raise truncated(f"{image.width}×{image.height} pixels", nbytes)

    @property
    def _row_bytes(self) -> int:
        return int(self._arguments[1])

    def _decode(self, chunk: Shape) -> np.ndarray:
        band = self._band(self._box(chunk)[0]) if self._is_plain else self._image
        return np.atleast_3d(np.asarray(band.convert(self._mode)))

    def _band(self, rows: range) -> Image.Image:
        image, is_bottom_up = self._image, self._arguments[2] < 0
        first = image.height - rows.stop if is_bottom_up else rows.start
        data = self._handle.read(self._offset + first * self._row_bytes, len(rows) * self._row_bytes)
        band = Image.frombytes(image.mode, (image.width, len(rows)), data, "raw", self._arguments)
        if image.mode == "P" and image.palette:
            band.putpalette(image.palette)
        return band

    def close(self) -> None:
        super().close()
        self._handle.close()
