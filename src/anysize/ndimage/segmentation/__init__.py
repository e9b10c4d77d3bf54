"""Watersheds, reconstruction, peaks and thresholds."""

from anysize.ndimage.segmentation.peaks import peak_local_max
from anysize.ndimage.segmentation.reconstructing import reconstruction
from anysize.ndimage.segmentation.thresholds import threshold_otsu
from anysize.ndimage.segmentation.watersheds import watershed, watershed_ift

__all__ = ["peak_local_max", "reconstruction", "threshold_otsu", "watershed", "watershed_ift"]
