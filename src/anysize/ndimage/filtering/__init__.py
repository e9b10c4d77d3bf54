"""Filters, those of Fourier transforms, and deconvolution."""

from anysize.ndimage.filtering.callbacks import generic_filter
from anysize.ndimage.filtering.deconvolution import richardson_lucy
from anysize.ndimage.filtering.derivatives import (
    gaussian_gradient_magnitude,
    gaussian_laplace,
    generic_gradient_magnitude,
    generic_laplace,
    laplace,
    prewitt,
)
from anysize.ndimage.filtering.fourier import (
    fourier_ellipsoid,
    fourier_gaussian,
    fourier_shift,
    fourier_uniform,
)
from anysize.ndimage.filtering.line_callbacks import generic_filter1d
from anysize.ndimage.filtering.one_axis import (
    convolve1d,
    correlate1d,
    gaussian_filter1d,
    maximum_filter1d,
    minimum_filter1d,
    uniform_filter1d,
)
from anysize.ndimage.filtering.ranks import percentile_filter, rank_filter
from anysize.ndimage.filtering.vectorized import vectorized_filter
from anysize.ops import (
    convolve,
    correlate,
    gaussian_filter,
    maximum_filter,
    median_filter,
    minimum_filter,
    sobel,
    uniform_filter,
)

__all__ = [
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "fourier_ellipsoid",
    "fourier_gaussian",
    "fourier_shift",
    "fourier_uniform",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_gradient_magnitude",
    "gaussian_laplace",
    "generic_filter",
    "generic_filter1d",
    "generic_gradient_magnitude",
    "generic_laplace",
    "laplace",
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "percentile_filter",
    "prewitt",
    "rank_filter",
    "richardson_lucy",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
    "vectorized_filter",
]
