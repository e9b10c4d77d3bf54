"""Image and array files: JPEG, PNG, TIFF, .npy and Zarr, read and written a part at a time.

A file is an array, or a sequence of pictures. Each picture's layout is known from the header, so a caller
can refuse a job before a pixel is decoded. Imaging libraries are imported only when a file needs them.
"""

from anysize.io.array import FileArray
from anysize.io.errors import FileError
from anysize.io.files import create_output, create_pictures, open_pictures, written_layouts
from anysize.io.layout import Colour, Layout
from anysize.io.picture import Picture
from anysize.io.public import create, open
from anysize.runtime.host import require_memory

__all__ = [
    "Colour",
    "FileArray",
    "FileError",
    "Layout",
    "Picture",
    "create",
    "create_output",
    "create_pictures",
    "open",
    "open_pictures",
    "require_memory",
    "written_layouts",
]
