"""The filters that only the command has, since in Python each is an expression."""

from typing import Any

import numpy as np

from anysize import ndimage


def threshold(image: Any, level: float | str = "otsu") -> Any:
    """True above a number, or above Otsu's threshold."""
    if isinstance(level, str) and level.lower() == "otsu":
        return image > (ndimage.threshold_otsu(image) if image.size else 0)
    if not isinstance(level, int | float):
        raise ValueError(f"the level must be a number or otsu, not {level!r}")
    return image > level


def negative(image: Any) -> Any:
    """Upside down, as a watershed needs a distance. Unsigned integers count down from their greatest."""
    return ~image if image.dtype.kind in "bu" else -image


def as_shades(mask: Any) -> Any:
    """A mask as a picture shows it, in white on black."""
    return mask.astype(np.uint8) * np.uint8(255)


EXTRAS = {"threshold": threshold, "negative": negative}
