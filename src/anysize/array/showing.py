"""An array as text, and as a picture in a notebook. It shows values only where they cost next to nothing."""

import html
import math

import numpy as np

from anysize.array.array import Array
from anysize.launch.deferral import is_fusing
from anysize.sizes import format_size

_MOST_SHOWN = 1000
_SIDE, _LEAST_SIDE, _MOST_LINES = 120, 12, 24


def text_of(array: Array) -> str:
    heading = f"<{_heading(array)}>"
    return f"{heading}\n{np.ma.asarray(array)}" if _is_cheap(array) else heading


def _heading(array: Array) -> str:
    form = f"{array.shape} {array.dtype}"
    if array._is_temporary:
        return f"temporary of {form}"
    if array._settle() and (allocation := array._allocation):
        place = allocation.problem or f"on {allocation.device.name if allocation.device else 'no device yet'}"
        return f"resident array of {form}: {place}"
    if array._is_pending:
        return f"expression of {form}"
    return f"{array._store.name}: shape {array.shape}, {array.dtype}, chunks {array.chunks}"


def _is_cheap(array: Array) -> bool:
    """A few elements that are resident, or that come from a few such."""
    if array.size > _MOST_SHOWN or array._is_temporary or is_fusing():
        return False
    if allocation := array._allocation:
        return not (allocation.problem or allocation.is_temporary)
    return array._is_pending and array._is_kept_once_read()


def html_of(array: Array) -> str:
    facts = f"{text_of(array)}\n{format_size(array.nbytes)}" + (f", axes {array.axes}" if array.axes else "")
    return f"<div>{_drawing(array) if array.ndim and array.size else ''}<pre>{html.escape(facts)}</pre></div>"


def _drawing(array: Array) -> str:
    """Its last two axes as a rectangle, with the lines between its chunks."""
    shape = (1, *array.shape)[-2:]
    chunks = (1, *(array.chunks or array.shape))[-2:]
    height, width = (max(_SIDE * n / max(shape), _LEAST_SIDE) for n in shape)
    down, across = (
        [k * side / n for k in range(1, math.ceil(n / side))] if n <= side * _MOST_LINES else []
        for n, side in zip(shape, chunks, strict=True)
    )
    lines = [f"M0 {height * y:.1f}h{width:.1f}" for y in down] + [
        f"M{width * x:.1f} 0v{height:.1f}" for x in across
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width + 2:.0f}" height="{height + 2:.0f}">'
        f'<g transform="translate(1 1)" stroke="#357"><rect width="{width:.1f}" height="{height:.1f}" fill="#cde"/>'
        f'<path d="{" ".join(lines)}"/></g></svg>'
    )
