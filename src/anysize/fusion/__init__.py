"""Running the launches of a fused block tile by tile, as far as they allow it."""

from anysize.fusion.block import Fused, fuse

__all__ = ["Fused", "fuse"]
