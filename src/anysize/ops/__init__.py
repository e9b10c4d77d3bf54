"""Ready-made operations. Each is an ordinary kernel, so it takes arrays of any size."""

from anysize.ops.eigenvalues import eigvalsh_tridiagonal
from anysize.ops.fluid import LatticeBoltzmann
from anysize.ops.options import binomial_option
from anysize.ops.sobel import sobel_magnitude

__all__ = ["LatticeBoltzmann", "binomial_option", "eigvalsh_tridiagonal", "sobel_magnitude"]
