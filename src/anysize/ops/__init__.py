"""Ready-made operations. Each is an ordinary kernel, so it takes arrays of any size."""

from anysize.ops.eigenvalues import eigvalsh_tridiagonal
from anysize.ops.fluid import LatticeBoltzmann
from anysize.ops.options import binomial_option
from anysize.ops.sobel import sobel_magnitude

# isort: split
# Last, so that the name `sobel` is the function and not the module above.
from anysize.ops.filters import (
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
    "LatticeBoltzmann",
    "binomial_option",
    "convolve",
    "correlate",
    "eigvalsh_tridiagonal",
    "gaussian_filter",
    "maximum_filter",
    "median_filter",
    "minimum_filter",
    "sobel",
    "sobel_magnitude",
    "uniform_filter",
]
