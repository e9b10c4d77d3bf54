"""Ready-made operations. Each is an ordinary kernel, so it takes arrays of any size."""

from anysize.ops import (
    eigenvalues,
    filters,
    gradient,
    histograms,
    options,
    reductions,
    scan,
    shortest_paths,
    transposition,
)
from anysize.ops.chunked import extended, labels
from anysize.ops.fluid import LatticeBoltzmann
from anysize.ops.graphs import path
from anysize.ops.overlay import overlay

# Each with what takes it over for a Dask array, the labels that it gives an xarray DataArray, and the parameters
# that may have missing elements.
convolve = extended(filters.convolve, "launched.filtered", labels.same, ("input",))
correlate = extended(filters.correlate, "launched.filtered", labels.same, ("input",))
gaussian_filter = extended(filters.gaussian_filter, "launched.filtered", labels.same, ("input",))
maximum_filter = extended(filters.maximum_filter, "launched.filtered", labels.same, ("input",))
median_filter = extended(filters.median_filter, "launched.filtered", labels.same, ("input",))
minimum_filter = extended(filters.minimum_filter, "launched.filtered", labels.same, ("input",))
sobel = extended(filters.sobel, "launched.filtered", labels.same, ("input",))
sobel_magnitude = extended(gradient.sobel_magnitude, "launched.filtered", labels.same, ("input",))
uniform_filter = extended(filters.uniform_filter, "launched.filtered", labels.same, ("input",))
cumsum = extended(scan.cumsum, "launched.accumulated", labels.same, ("a",))
max = extended(reductions.max, "launched.reduced", labels.reduced, ("a",))
min = extended(reductions.min, "launched.reduced", labels.reduced, ("a",))
sum = extended(reductions.sum, "launched.reduced", labels.reduced, ("a",))
bincount = extended(histograms.bincount, "counts.bincount", labels.unlabelled, ("x", "weights"))
histogram = extended(histograms.histogram, "counts.histogram", labels.unlabelled, ("a", "weights"))
transpose = extended(transposition.transpose, "blocks.transposed", labels.transposed, ("a",))
overlay = extended(overlay, "blocks.blended", labels.broadcast, ("base", "top", "alpha"))
binomial_option = extended(options.binomial_option, "blocks.priced", labels.broadcast)
eigvalsh_tridiagonal = extended(eigenvalues.eigvalsh_tridiagonal, "blocks.eigenvalues", labels.batched)
floyd_warshall = extended(shortest_paths.floyd_warshall, "blocks.paths", labels.same, ("csgraph",))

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
