"""Ready-made operations. Each is an ordinary kernel, so it takes arrays of any size."""

from anysize.ops.sobel import sobel_magnitude

__all__ = ["sobel_magnitude"]
