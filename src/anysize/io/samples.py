"""Sample types that files have and kernels do not."""

import numpy as np

from anysize.files.errors import Unsuitable


def working_dtype(stored: np.dtype) -> np.dtype:
    """The nearest type that a kernel can read."""
    match stored.kind:
        case "b":
            return np.dtype(np.uint8)
        case "i" | "u":
            return stored.newbyteorder("=")
        case "f":
            return np.dtype(np.float32 if stored.itemsize <= 4 else np.float64)
    raise Unsuitable(f"its values are {stored}, and a picture needs real numbers")


def to_working_dtype(samples: np.ndarray) -> np.ndarray:
    """Convert in place where the width allows. True becomes 255."""
    if samples.dtype.kind == "b":
        return stretch(samples.view(np.uint8), bits=1)
    if not samples.dtype.isnative:
        samples = samples.byteswap(inplace=True).view(samples.dtype.newbyteorder("="))
    return samples.astype(working_dtype(samples.dtype), copy=False)


def stretch(samples: np.ndarray, bits: int) -> np.ndarray:
    """Spread unsigned samples of so many bits over their whole type, in place: 4-bit 0xA becomes 0xAA."""
    width = samples.dtype.itemsize * 8
    if width % bits == 0:
        samples *= (2**width - 1) // (2**bits - 1)
        return samples
    samples <<= width - bits
    while bits < width:
        samples |= samples >> bits
        bits *= 2
    return samples
