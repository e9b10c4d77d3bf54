"""Watersheds, reconstruction, peaks and thresholds."""

from anysize.ndimage.segmentation.thresholds import threshold_otsu

__all__ = ["threshold_otsu"]
