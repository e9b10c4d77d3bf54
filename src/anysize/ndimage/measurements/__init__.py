"""Labelling and measuring objects."""

from anysize.ndimage.measurements.labelling import label
from anysize.ndimage.measurements.propagation import binary_fill_holes, binary_propagation

__all__ = ["binary_fill_holes", "binary_propagation", "label"]
