"""Image and array files: JPEG, PNG, TIFF and .npy.

A file is a sequence of pictures. Each one's layout is known from the header, so a caller can refuse a job
before a pixel is decoded. Imaging libraries are imported only when a file needs them.
"""

from anysize.io.errors import FileError
from anysize.io.files import create_output, open_pictures, written_layouts
from anysize.io.layout import Colour, Layout, Picture
from anysize.runtime.host import require_memory

__all__ = [
    "Colour",
    "FileError",
    "Layout",
    "Picture",
    "create_output",
    "open_pictures",
    "require_memory",
    "written_layouts",
]
