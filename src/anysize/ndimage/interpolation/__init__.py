"""Spline interpolation: an array's values between its elements, and its geometric transforms."""

from anysize.ndimage.interpolation.affine import affine_transform, rotate, shift, zoom
from anysize.ndimage.interpolation.prefilter import spline_filter, spline_filter1d
from anysize.ndimage.interpolation.warps import geometric_transform, map_coordinates

__all__ = [
    "affine_transform",
    "geometric_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
