"""Write a kernel once; run it on arrays of any size, on any OpenCL device.

The names here and in `anysize.ops` are public. Every other module is private.
"""

from anysize import ops
from anysize import public as _public
from anysize.language import *  # noqa: F403
from anysize.public import *  # noqa: F403

__version__ = "0.1.0"
__all__ = ["ops"]
__all__ += _public.__all__
