"""Otsu's threshold. Kernels count the values, and the host chooses among the few bins."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops, xp
from anysize.opkit import COUNTS, op
from anysize.opkit.arrays import is_array, is_dask, on_host, with_views
from anysize.opkit.assignment import kernel_dtype
from anysize.opkit.marks import missing_mask
from anysize.opkit.missing import PLAIN, mapped, marking_of, values_of
from anysize.warning import warn

# Integers that span more are sorted, and not counted in a bin each.
_MOST_BINS = 2**24


@op("image", result=COUNTS, missing="handled", on_dask="anysize.opkit.declaration:Op.run")
def threshold_otsu(image: Any = None, nbins: int = 256, *, hist: Any = None) -> Any:
    """The value that best parts an image into two classes, of which the foreground is `image > threshold`.

    Parameters
    ----------
    image : array, optional
        The values, of any shape. Missing ones are passed over.
    nbins : int
        The number of bins for floats. Integers have one for each value.
    hist : array, or pair of arrays, optional
        The counts to use in place of the image's, and perhaps the centres of their bins.

    Examples
    --------
    >>> print(ndimage.threshold_otsu(np.array([1, 2, 3, 10, 11, 12])))
    3
    """
    if image is None and hist is None:
        raise ValueError("threshold_otsu needs an image, or its histogram as hist")
    if image is not None:
        image = mapped(image, lambda part: part if is_array(part) else with_views(part))
        if len(image.shape) > 2 and image.shape[-1] in (3, 4):
            warn(f"threshold_otsu is for grey images, and the shape {image.shape} looks like an RGB image's")
        least, most = _extremes(image)
        if least == most:
            return least
    counts, centres = _histogram(image, nbins, least, most) if hist is None else _given(hist)
    if not (is_used := counts > 0).any():
        raise ValueError("hist has no count above zero")
    return _best_split(counts[is_used], centres[is_used])


def _extremes(image: Any) -> tuple[Any, Any]:
    if kernel_dtype(image.dtype).kind == "c":
        raise TypeError("complex values have no threshold: pass their real parts or magnitudes")
    if not math.prod(image.shape):
        raise ValueError("an empty image has no threshold")
    found = [reduce(image, keepdims=True) for reduce in (ops.min, ops.max)]
    if marking_of(found[0]) is not PLAIN and missing_mask(mapped(found[0], on_host)).any():
        raise ValueError("an image whose elements are all missing has no threshold")
    least, most = (on_host(values_of(each)).ravel()[0] for each in found)
    if least != most and not np.isfinite([least, most]).all():
        raise ValueError(f"the image's range, {least} to {most}, is not finite: mask its NaNs and infinities")
    return least, most


def _histogram(image: Any, nbins: int, least: Any, most: Any) -> tuple[np.ndarray, np.ndarray]:
    """The counts, and the centres of their bins."""
    if image.dtype.kind in "bf":
        image = mapped(image, lambda part: _as_bytes(part) if part.dtype == bool else part)
        edges = np.histogram_bin_edges(np.array([least, most], image.dtype), nbins)
        return on_host(ops.histogram(image, edges)[0]), (edges[:-1] + edges[1:]) / 2.0
    if int(most) - int(least) < _MOST_BINS and max(-int(least), int(most)) < 2**52:
        centres = np.arange(int(least), int(most) + 1)
        # Even edges of floats need no search, and float32 holds those of the narrow types.
        edges = np.append(centres, centres[-1] + 1).astype(np.promote_types(image.dtype, np.float32))
        return on_host(ops.histogram(image, edges)[0]), centres
    image = mapped(image, az.asarray)
    present = image if marking_of(image) is PLAIN else image.values[~missing_mask(image)]
    values, counts = xp.unique_counts(values_of(present))
    return on_host(counts), on_host(values)


def _as_bytes(flags: Any) -> Any:
    return (flags if is_dask(flags) else with_views(flags)).view(np.uint8)


def _given(hist: Any) -> tuple[np.ndarray, np.ndarray]:
    is_pair = isinstance(hist, tuple | list) and len(hist) == 2 and np.ndim(hist[0]) > 0
    counts = on_host(hist[0] if is_pair else hist)
    centres = on_host(hist[1]) if is_pair else np.arange(counts.size)
    if counts.ndim != 1 or counts.shape != centres.shape:
        raise ValueError(
            f"hist must be a line of counts, or that and as many bin centres: got {counts.shape} and {centres.shape}"
        )
    return counts, centres


def _best_split(counts: np.ndarray, centres: np.ndarray) -> Any:
    """The last bin of the lower class, where the variance between the two classes is greatest."""
    if len(counts) == 1:
        return centres[0]
    # The variance is flat at its top, so only sums that are rounded as scikit-image's choose its bin.
    weights = counts.astype(np.float32)
    (below, above), (sum_below, sum_above) = (
        (np.cumsum(each)[:-1], np.cumsum(each[::-1])[-2::-1]) for each in (weights, weights * centres)
    )
    return centres[np.argmax(below * above * (sum_below / below - sum_above / above) ** 2)]
