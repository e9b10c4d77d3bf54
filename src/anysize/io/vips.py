"""Reading JPEG, PNG and WebP through libvips.

It is given descriptors, never the user's names, since it would read the end of "scan[2]" as options.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyvips

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.metadata import Colours, Display, Metadata, picture_metadata
from anysize.files.sidecars import has_sidecar
from anysize.io.handle import Handle
from anysize.io.orientation import keeps_row_order, upright
from anysize.io.origin import Origin
from anysize.io.rows import RowStore
from anysize.runtime.host import require_memory

_DTYPES: dict[str, np.dtype] = {"uchar": np.dtype(np.uint8), "ushort": np.dtype(np.uint16)}
_COLOURS = {
    "b-w": Colours.GREY,
    "grey16": Colours.GREY,
    "srgb": Colours.RGB,
    "rgb16": Colours.RGB,
    "cmyk": Colours.CMYK,
}

# Opens the picture, given the least that makes the decoder fail: "warning" or "error".
Opener = Callable[[str], pyvips.Image]


def load(
    origin: Origin,
    handle: Handle,
    loader: str,
    is_harmless: Callable[[str], bool] | None = None,
    states_resolution: bool = False,
) -> Array:
    """The file's picture, upright. With `is_harmless`, the decoder's other warnings mean wrong pixels."""
    image = open_image(handle, loader)
    metadata, dtype = _metadata(image, states_resolution), _DTYPES[image.format]
    shape = image.height, image.width, image.bands
    # Damage may show only at the end, so only a caller that reads every row is given rows before then.
    in_order = origin.reads_all and keeps_row_order(metadata.display.orientation)
    decoder = partial(_bands, partial(open_image, handle, loader), is_harmless)
    pixels = Array(RowStore(handle, shape, dtype, decoder, in_order))
    # Progressive JPEG holds two bytes for every sample until its last scan. Interlaced PNG and WebP hold less.
    if field(image, "interlaced", 0) or loader.startswith("webp"):
        require_memory(2 * pixels.nbytes, f"{origin.name}, which can be decoded only whole,")
    array = (pixels if image.bands > 1 else pixels[..., 0])._described(metadata)
    if has_sidecar(origin.path):
        from anysize.io.gdal.read import with_gdal_metadata

        array = with_gdal_metadata(array, origin.path, loader.removesuffix("load_source").upper())
    return upright(array)


def _metadata(image: pyvips.Image, states_resolution: bool) -> Metadata:
    colours = _COLOURS[image.interpretation]
    alpha = len(colours.value) if image.bands > len(colours.value) else None
    icc = image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else None
    display = Display(icc=icc, orientation=field(image, "orientation", 1))
    metadata = picture_metadata(image.bands, colours, alpha, display)
    # Where a file gives no resolution, libvips makes one up.
    stated = image.get("resolution-unit") if image.get_typeof("resolution-unit") else None
    millimetres, unit = (10, "cm") if stated == "cm" else (25.4, "in")
    down, across = (round(each * millimetres, 4) for each in (image.yres, image.xres))
    if not ((stated or states_resolution) and down and across):
        return metadata
    return metadata.with_role(Role.Y, step=1 / down, unit=unit).with_role(Role.X, step=1 / across, unit=unit)


def open_image(handle: Handle, loader: str, fail_on: str = "error") -> pyvips.Image:
    pyvips.vips_lib.vips_error_clear()  # or an earlier file's warnings would be quoted with this one's
    handle.file.seek(0)
    source = pyvips.Source.new_from_descriptor(handle.file.fileno())
    limits = {} if loader.startswith("webp") else {"unlimited": True}
    # Sequential access decodes only what is asked for; random access would keep a copy of it all.
    with giving_detail():
        return pyvips.Operation.call(loader, source, access="sequential", fail_on=fail_on, **limits)


def _bands(
    opener: Opener, is_harmless: Callable[[str], bool] | None, height: int
) -> Generator[np.ndarray, None, None]:
    """A decoder that fails on warnings cannot go on after a harmless one. One that does not then takes over."""
    done = 0
    if is_harmless:
        try:
            for band in _bands_from(opener("warning"), 0, height):
                yield band
                done += len(band)
            return
        except ValueError as error:
            if not is_harmless(str(error)):
                raise
    yield from _bands_from(opener("error"), done, height)


def _bands_from(image: pyvips.Image, first: int, height: int) -> Iterator[np.ndarray]:
    region = pyvips.Region.new(image)
    for top in range(first, image.height, height):
        with giving_detail():
            memory = region.fetch(0, top, image.width, min(height, image.height - top))
        yield np.frombuffer(memory, _DTYPES[image.format]).reshape(-1, image.width, image.bands)


@contextmanager
def giving_detail() -> Iterator[None]:
    """Report the codec's own words. pyvips leads with "unable to write to memory", even for a cut file."""
    try:
        yield
    except pyvips.Error as error:
        lines = dict.fromkeys(error.detail.splitlines())
        raise ValueError("; ".join(lines) or "libvips gives no reason") from error


def field(image: pyvips.Image, name: str, default: int) -> int:
    return int(image.get(name)) if image.get_typeof(name) else default
