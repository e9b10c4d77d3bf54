"""Ready-made operations. Each is made of ordinary kernels, so it takes arrays of any size and of every kind."""

from anysize.ops.blending import overlay
from anysize.ops.eigenvalues import eigvalsh_tridiagonal
from anysize.ops.filters.correlation import convolve, correlate
from anysize.ops.filters.linear import gaussian_filter, sobel, uniform_filter
from anysize.ops.filters.order import maximum_filter, median_filter, minimum_filter
from anysize.ops.fluid import LatticeBoltzmann
from anysize.ops.gradient import sobel_magnitude
from anysize.ops.graphs import path
from anysize.ops.histograms import bincount, histogram
from anysize.ops.options import binomial_option
from anysize.ops.reductions import max, min, sum
from anysize.ops.scan import cumsum
from anysize.ops.shortest_paths import floyd_warshall
from anysize.ops.transposition import transpose

__all__ = [
    "LatticeBoltzmann",
    "bincount",
    "binomial_option",
    "convolve",
    "correlate",
    "cumsum",
    "eigvalsh_tridiagonal",
    "floyd_warshall",
    "gaussian_filter",
    "histogram",
    "max",
    "maximum_filter",
    "median_filter",
    "min",
    "minimum_filter",
    "overlay",
    "path",
    "sobel",
    "sobel_magnitude",
    "sum",
    "transpose",
    "uniform_filter",
]
