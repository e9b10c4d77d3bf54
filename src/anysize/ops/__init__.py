"""Ready-made operations. Each is made of ordinary kernels, so it takes arrays of any size and of every kind."""

from anysize.ops.eigenvalues import eigvalsh_tridiagonal as eigvalsh_tridiagonal
from anysize.ops.filters.correlation import convolve as convolve
from anysize.ops.filters.correlation import correlate as correlate
from anysize.ops.filters.linear import gaussian_filter as gaussian_filter
from anysize.ops.filters.linear import sobel as sobel
from anysize.ops.filters.linear import uniform_filter as uniform_filter
from anysize.ops.filters.order import maximum_filter as maximum_filter
from anysize.ops.filters.order import median_filter as median_filter
from anysize.ops.filters.order import minimum_filter as minimum_filter
from anysize.ops.fluid import LatticeBoltzmann as LatticeBoltzmann
from anysize.ops.gradient import sobel_magnitude as sobel_magnitude
from anysize.ops.graphs import path as path
from anysize.ops.histograms import bincount as bincount
from anysize.ops.histograms import histogram as histogram
from anysize.ops.options import binomial_option as binomial_option
from anysize.ops.overlay import overlay as overlay
from anysize.ops.reductions import max as max
from anysize.ops.reductions import min as min
from anysize.ops.reductions import sum as sum
from anysize.ops.scan import cumsum as cumsum
from anysize.ops.shortest_paths import floyd_warshall as floyd_warshall
from anysize.ops.transposition import transpose as transpose

__all__ = sorted(name for name, value in globals().items() if callable(value) and not name.startswith("_"))
