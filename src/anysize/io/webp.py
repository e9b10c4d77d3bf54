"""WebP files."""

from anysize.array.array import Array
from anysize.files.errors import Unsuitable
from anysize.io import vips
from anysize.io.handle import Handle
from anysize.io.origin import Origin

_LOADER = "webpload_source"


def open_array(origin: Origin) -> Array:
    handle = Handle(origin.path, origin.name)
    # libvips would show an animation's first frame, and say nothing of the rest.
    if (frames := vips.field(vips.open_image(handle, _LOADER), "n-pages", 1)) > 1:
        raise Unsuitable(f"it is an animated WebP of {frames} frames. Save them as the pages of a TIFF")
    return vips.load(origin, handle, _LOADER)
