"""The eight orientations of EXIF and TIFF. Any other value counts as upright, as it does in viewers."""

from typing import Any

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.io.composed import redescribed

_TRANSPOSED = (5, 6, 7, 8)
_BOTTOM_UP = (3, 4, 7, 8)
_RIGHT_TO_LEFT = (2, 3, 6, 7)


def keeps_row_order(orientation: int) -> bool:
    return orientation not in _TRANSPOSED + _BOTTOM_UP


def upright(array: Array) -> Array:
    """A view of a picture the right way up. Its spacing and its place turn with it."""
    metadata = array._metadata
    orientation, rows, columns = metadata.display.orientation, metadata.find(Role.Y), metadata.find(Role.X)
    if orientation == 1 or rows is None or columns is None:
        return array
    order = list(range(array.ndim))
    if orientation in _TRANSPOSED:
        order[rows], order[columns] = columns, rows
    index: list[Any] = [slice(None)] * array.ndim
    index[rows] = slice(None, None, -1 if orientation in _BOTTOM_UP else 1)
    index[columns] = slice(None, None, -1 if orientation in _RIGHT_TO_LEFT else 1)
    turned = array.transpose(order)[tuple(index)]
    result = turned._metadata.with_display(orientation=1)
    for k in (rows, columns):
        result = result.with_axis(k, name=metadata.axes[k].name, role=metadata.axes[k].role)
        if not result.place:  # a picture has a size, and no direction
            result = result.with_axis(k, origin=None, step=result.axes[k].spacing)
    return redescribed(turned, result)
