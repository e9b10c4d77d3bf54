"""The filters of `scipy.ndimage`."""

from anysize.ops.filters.correlation import convolve, correlate
from anysize.ops.filters.linear import gaussian_filter, sobel, uniform_filter
from anysize.ops.filters.order import maximum_filter, median_filter, minimum_filter

__all__ = [
    "convolve",
    "correlate",
    "gaussian_filter",
    "maximum_filter",
    "median_filter",
    "minimum_filter",
    "sobel",
    "uniform_filter",
]
