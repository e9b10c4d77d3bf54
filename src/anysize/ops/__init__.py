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

# Each with what takes it over for a Dask array, and with the labels that it gives an xarray DataArray.
convolve = extended(filters.convolve, "launched.filtered", labels.same)
correlate = extended(filters.correlate, "launched.filtered", labels.same)
gaussian_filter = extended(filters.gaussian_filter, "launched.filtered", labels.same)
maximum_filter = extended(filters.maximum_filter, "launched.filtered", labels.same)
median_filter = extended(filters.median_filter, "launched.filtered", labels.same)
minimum_filter = extended(filters.minimum_filter, "launched.filtered", labels.same)
sobel = extended(filters.sobel, "launched.filtered", labels.same)
sobel_magnitude = extended(gradient.sobel_magnitude, "launched.filtered", labels.same)
uniform_filter = extended(filters.uniform_filter, "launched.filtered", labels.same)
cumsum = extended(scan.cumsum, "launched.accumulated", labels.same)
max = extended(reductions.max, "launched.reduced", labels.reduced)
min = extended(reductions.min, "launched.reduced", labels.reduced)
sum = extended(reductions.sum, "launched.reduced", labels.reduced)
bincount = extended(histograms.bincount, "counts.bincount", labels.unlabelled)
histogram = extended(histograms.histogram, "counts.histogram", labels.unlabelled)
transpose = extended(transposition.transpose, "blocks.transposed", labels.transposed)
overlay = extended(overlay, "blocks.blended", labels.broadcast)
binomial_option = extended(options.binomial_option, "blocks.priced", labels.broadcast)
eigvalsh_tridiagonal = extended(eigenvalues.eigvalsh_tridiagonal, "blocks.eigenvalues", labels.batched)
floyd_warshall = extended(shortest_paths.floyd_warshall, "blocks.paths", labels.same)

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
