"""Labelling and measuring objects."""

from anysize.ndimage.measurements.boxes import find_objects
from anysize.ndimage.measurements.distributions import histogram, median
from anysize.ndimage.measurements.extremes import (
    extrema,
    maximum,
    maximum_position,
    minimum,
    minimum_position,
)
from anysize.ndimage.measurements.grouping import labeled_comprehension, value_indices
from anysize.ndimage.measurements.labelling import label
from anysize.ndimage.measurements.propagation import binary_fill_holes, binary_propagation
from anysize.ndimage.measurements.region_table import regionprops_table
from anysize.ndimage.measurements.small_objects import remove_small_objects
from anysize.ndimage.measurements.sums import (
    center_of_mass,
    mean,
    standard_deviation,
    sum,
    sum_labels,
    variance,
)

__all__ = [
    "binary_fill_holes",
    "binary_propagation",
    "center_of_mass",
    "extrema",
    "find_objects",
    "histogram",
    "label",
    "labeled_comprehension",
    "maximum",
    "maximum_position",
    "mean",
    "median",
    "minimum",
    "minimum_position",
    "regionprops_table",
    "remove_small_objects",
    "standard_deviation",
    "sum",
    "sum_labels",
    "value_indices",
    "variance",
]
