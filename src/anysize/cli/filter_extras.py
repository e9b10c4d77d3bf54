"""The filters that only the command has, since in Python each is an expression."""

from typing import Any

import numpy as np

import anysize as az
from anysize import ndimage


def threshold(image: Any, level: float | str = "otsu") -> Any:
    """True above a number, or above Otsu's threshold."""
    if isinstance(level, str) and level.lower() == "otsu":
        return image > (ndimage.threshold_otsu(image) if image.size else 0)
    if not isinstance(level, int | float):
        raise ValueError(f"the level must be a number or otsu, not {level!r}")
    return image > level


def negative(image: Any) -> Any:
    """Upside down, as a watershed needs a distance. A mask is inverted."""
    return ~image if image.dtype.kind == "b" else -image.astype(np.promote_types(image.dtype, np.float32))


def peaks(
    image: Any, min_distance: int = 1, threshold_abs: float | None = None, exclude_border: Any = True
) -> Any:
    """True at the places that `peak_local_max` lists."""
    if not image.size:
        return np.zeros(image.shape, bool)
    found = az.zeros(image.shape, bool)
    places = ndimage.peak_local_max(image, min_distance, threshold_abs, exclude_border=exclude_border)
    found[tuple(np.asarray(places).T)] = True
    return found


def as_shades(mask: Any) -> Any:
    """A mask as a picture shows it, in white on black."""
    return mask.astype(np.uint8) * np.uint8(255)


EXTRAS = {"threshold": threshold, "negative": negative, "peak_local_max": peaks}
