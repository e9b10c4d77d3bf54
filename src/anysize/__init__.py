"""Write a kernel once; run it on arrays of any size, on any OpenCL device.

The names here and in `anysize.ndimage`, `anysize.ops` and `anysize.xp` are public. Every other module is private.
"""

from importlib import import_module as _import_module

from anysize import ops
from anysize import public as _public
from anysize.language import *  # noqa: F403
from anysize.public import *  # noqa: F403

__version__ = "0.1.0"
__all__ = ["ops"]
__all__ += _public.__all__


def __getattr__(name: str) -> object:
    """`az.ndimage` and `az.xp` are imported when first used, so that programs without them start sooner."""
    if name not in ("ndimage", "xp"):
        raise AttributeError(f"module 'anysize' has no attribute {name!r}")
    return _import_module(f"anysize.{name}")
