"""Richardson and Lucy's deconvolution."""

import math
import operator
from typing import Any

import numpy as np

import anysize.public as az
from anysize import ops
from anysize.opkit import SAME_AXES, op
from anysize.opkit.arguments import BadArgument, BadType, input_array
from anysize.opkit.arrays import new_working, with_an_axis, with_views
from anysize.opkit.assignment import fill, operand
from anysize.ops.filters.fft.blocks import faster_blocks
from anysize.ops.filters.fft.unchecked import correlate_unchecked

# As in scikit-image: the first estimate, and what is added to the blurred estimate before the image is divided by it.
_FIRST_ESTIMATE, _EPSILON = 0.5, 1e-12


@op("image", result=SAME_AXES)
def richardson_lucy(
    image: Any, psf: Any, num_iter: int = 50, clip: bool = True, filter_epsilon: float | None = None
) -> Any:
    """Undo a known blur, as `skimage.restoration.richardson_lucy` does.

    Parameters
    ----------
    image : array
        The blurred image, of any kind and with up to five axes. Beyond its edges it is taken to be 0.
    psf : array
        The point spread function, with as many axes.
    num_iter : int
        The number of iterations.
    clip : bool
        Whether to limit the result to the range from -1 to 1.
    filter_epsilon : float, optional
        Where the blurred estimate is below this, the image's ratio to it counts as 0.

    Returns
    -------
    array
        It is float32 for an image of float16 or float32, and otherwise float64.

    Examples
    --------
    >>> ndimage.richardson_lucy(np.array([0, 0.2, 0.4, 0.2, 0]), [0.25, 0.5, 0.25], 200).round(2)
    array([0. , 0. , 0.8, 0. , 0. ])
    """
    image = with_views(image)
    real = np.float32 if image.dtype.char in "ef" else np.float64
    if image.dtype.kind == "c" or np.iscomplexobj(psf):
        raise BadType("the image and the psf must be real: take their magnitudes first")
    image, spread = input_array(operand(image, np.dtype(real))), np.asarray(psf, real)
    if spread.ndim != image.ndim or not spread.size:
        raise BadArgument(
            f"psf has the shape {spread.shape}, and must have {image.ndim} axes, none of them empty"
        )
    result = new_working(image, image.shape, real)
    image, spread, estimate = map(with_an_axis, (image, spread, result))
    fill(estimate, _FIRST_ESTIMATE)
    for _ in range(operator.index(num_iter) if math.prod(image.shape) else 0):
        ratio = _convolved(estimate, spread)
        _divide[image.shape](image, ratio, real(filter_epsilon or -math.inf))
        _multiply[image.shape](estimate, _convolved(ratio, np.flip(spread)))
    if clip:
        _clip[image.shape](estimate)
    return result


def _convolved(image: Any, weights: np.ndarray) -> Any:
    """Centred as by `scipy.signal.convolve`.

    The iteration drives most of an image towards 0, where checking each sum against its own window would be slow.
    """
    result, mirrored = new_working(image, image.shape, image.dtype), np.flip(weights)
    blocks = faster_blocks(image.shape, weights.shape, int(np.count_nonzero(weights)), image.dtype.type)
    if blocks:
        correlate_unchecked(blocks, image, mirrored, tuple(-(size // 2) for size in weights.shape), result)
    else:
        ops.correlate(image, mirrored, result, "constant")
    return result


@az.kernel
def _divide(image: Any, blurred: Any, least: Any) -> None:
    divisor = blurred[az.index()] + _EPSILON
    blurred[az.index()] = 0 if divisor < least else blurred.dtype.type(image[az.index()]) / divisor


@az.kernel
def _multiply(estimate: Any, correction: Any) -> None:
    estimate[az.index()] *= correction[az.index()]


@az.kernel
def _clip(estimate: Any) -> None:
    estimate[az.index()] = np.clip(estimate[az.index()], -1, 1)
