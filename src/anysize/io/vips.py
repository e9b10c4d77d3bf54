"""What JPEG and PNG share: libvips.

It is given descriptors, never names, since it would read the end of "scan[2]" as options.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyvips

from anysize.io.errors import complaints
from anysize.io.layout import Colour, Layout, Picture
from anysize.io.orientation import upright, upright_size

T = TypeVar("T")

_DTYPES: dict[str, np.dtype] = {"uchar": np.dtype(np.uint8), "ushort": np.dtype(np.uint16)}
_INTERPRETATIONS = {
    (Colour.GREY, "uchar"): "b-w",
    (Colour.GREY, "ushort"): "grey16",
    (Colour.RGB, "uchar"): "srgb",
    (Colour.RGB, "ushort"): "rgb16",
    (Colour.CMYK, "uchar"): "cmyk",
}
_COLOURS = {name: colour for (colour, _), name in _INTERPRETATIONS.items()}


def load(file: BinaryIO, loader: str, is_damage: Callable[[str], bool]) -> Picture:
    """The file's picture. `is_damage` picks out the decoder's warnings that mean wrong pixels."""
    image = _open(file, loader)
    orientation = _field(image, "orientation", 1)
    colour = _COLOURS[image.interpretation]
    alpha = colour.channels if image.bands > colour.channels else None
    size = upright_size(image.height, image.width, orientation)
    layout = Layout(*size, image.bands, _DTYPES[image.format], colour, alpha)

    def read() -> np.ndarray:
        with complaints("pyvips", logging.WARNING) as warnings:
            pixels = _decode(file, loader)
        if damage := next(filter(is_damage, warnings), None):
            raise ValueError(damage.removeprefix("VIPS: "))
        return upright(pixels, orientation)

    # Progressive JPEG holds two bytes for every sample until its last scan; interlaced PNG holds less.
    return Picture(layout, read, scratch_bytes=2 * layout.nbytes if _field(image, "interlaced", 0) else 0)


def _open(file: BinaryIO, loader: str) -> pyvips.Image:
    pyvips.vips_lib.vips_error_clear()  # or an earlier file's warnings would be quoted with this one's
    file.seek(0)
    source = pyvips.Source.new_from_descriptor(file.fileno())
    # Sequential access decodes straight into the result; random access would keep a second copy.
    with _giving_detail():
        return pyvips.Operation.call(loader, source, access="sequential", fail_on="error", unlimited=True)


def _decode(file: BinaryIO, loader: str) -> np.ndarray:
    """Decode through an image that ends with this call: only then does libvips log libjpeg's warnings."""
    image = _open(file, loader)
    with _giving_detail():
        memory = _interruptibly(image, image.write_to_memory)
    return np.frombuffer(memory, _DTYPES[image.format]).reshape(1, image.height, image.width, image.bands)


def save(file: BinaryIO, layout: Layout, pixels: np.ndarray, saver: str, **options: Any) -> None:
    band_format = next(name for name, dtype in _DTYPES.items() if dtype == layout.dtype)
    memory = np.ascontiguousarray(pixels).data
    image = pyvips.Image.new_from_memory(memory, layout.columns, layout.rows, layout.channels, band_format)
    image = image.copy(interpretation=_INTERPRETATIONS[layout.colour, band_format])
    target = pyvips.Target.new_to_descriptor(file.fileno())
    with _giving_detail():
        _interruptibly(image, lambda: pyvips.Operation.call(saver, image, target, keep="none", **options))


@contextmanager
def _giving_detail() -> Iterator[None]:
    """Report the codec's own words. pyvips leads with "unable to write to memory", even for a cut file."""
    try:
        yield
    except pyvips.Error as error:
        lines = dict.fromkeys(error.detail.splitlines())
        raise ValueError("; ".join(lines) or "libvips gives no reason") from error


def _field(image: pyvips.Image, name: str, default: int) -> int:
    return int(image.get(name)) if image.get_typeof(name) else default


def _interruptibly(image: pyvips.Image, work: Callable[[], T]) -> T:
    """Work on another thread: Python sees Ctrl-C only between C calls, and this one can take a minute."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(work).result()
        except KeyboardInterrupt:
            image.set_kill(True)
            raise
