"""The eight orientations of EXIF and TIFF. Any other value counts as upright, as it does in viewers."""

from dataclasses import replace

from anysize.io.array import FileArray
from anysize.io.layout import Layout

_TRANSPOSED = (5, 6, 7, 8)
_BOTTOM_UP = (3, 4, 7, 8)
_RIGHT_TO_LEFT = (2, 3, 6, 7)


def is_turned(orientation: int) -> bool:
    return orientation in _TRANSPOSED + _BOTTOM_UP + _RIGHT_TO_LEFT


def keeps_row_order(orientation: int) -> bool:
    return orientation not in _TRANSPOSED + _BOTTOM_UP


def upright_layout(stored: Layout) -> Layout:
    metadata = stored.metadata
    if not is_turned(metadata.orientation):
        return replace(stored, metadata=replace(metadata, orientation=1))
    # GeoTIFF's coordinates are those of the stored rows and columns.
    turned = replace(metadata, orientation=1, geotiff=())
    if metadata.orientation not in _TRANSPOSED:
        return replace(stored, metadata=turned)
    turned = replace(turned, resolution=metadata.resolution and metadata.resolution[::-1])
    return replace(stored, rows=stored.columns, columns=stored.rows, metadata=turned)


def upright(pixels: FileArray, orientation: int) -> FileArray:
    """A view of (..., rows, columns, channels) the right way up."""
    if orientation in _TRANSPOSED:
        pixels = pixels.transpose(*range(pixels.ndim - 3), -2, -3, -1)
    if orientation in _BOTTOM_UP:
        pixels = pixels[..., ::-1, :, :]
    if orientation in _RIGHT_TO_LEFT:
        pixels = pixels[..., ::-1, :]
    return pixels
