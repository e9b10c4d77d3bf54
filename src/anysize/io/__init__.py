"""Files as arrays, read and written a part at a time, with what their numbers mean.

An array's shape and metadata are known from the header, so a caller can refuse a job before an element is decoded.
Each format's library is imported only when a file needs it.
"""

from anysize.files.errors import FileError
from anysize.io.public import create, open, save
from anysize.runtime.host import require_memory

__all__ = ["FileError", "create", "open", "require_memory", "save"]
