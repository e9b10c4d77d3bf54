"""Grey reconstruction."""

from typing import Any

import numpy as np

from anysize import xp
from anysize.ndimage.segmentation.arguments import ALIGNED, float_for, neighbours, real_array
from anysize.ndimage.segmentation.flooding import Flood
from anysize.ndimage.segmentation.rules import Reconstruction
from anysize.opkit import op
from anysize.opkit.arrays import new_result, with_an_axis
from anysize.opkit.marks import marked, missing_mask
from anysize.opkit.missing import Incomplete, values_of

_SIGNS = {"dilation": -1, "erosion": 1}


@op(
    "seed",
    "mask",
    result=ALIGNED,
    missing="handled",
    on_dask="anysize.ndimage.segmentation.chunked:in_one_task",
)
def reconstruction(
    seed: Any, mask: Any, method: str = "dilation", footprint: Any = None, offset: Any = None
) -> Any:
    """Dilate or erode `seed` again and again, as far as `mask` allows.

    Nothing passes through an element that is NaN or missing in either array, and its result is NaN or missing too.

    Parameters
    ----------
    seed, mask : array
        The values that spread, and their limit. A seed is at most the mask for a dilation, and at least for an erosion.
    method : {"dilation", "erosion"}
    footprint : array of bool, optional
        The neighbours to which a value spreads. By default it is a box of side 3.
    offset : sequence of int, optional
        The place of the centre in the footprint.

    Returns
    -------
    array
        Its type is float32 if the mask's is that or float16, and otherwise float64.

    Examples
    --------
    >>> ndimage.reconstruction(np.array([0, 4, 0, 0, 0]), np.array([3, 5, 2, 7, 1]))
    array([3., 4., 2., 2., 1.])
    """
    if method not in _SIGNS:
        raise ValueError(f"method must be 'dilation' or 'erosion', and not {method!r}")
    if (shape := np.shape(values_of(seed))) != np.shape(values_of(mask)):
        raise ValueError(f"seed has the shape {shape}, and mask has {np.shape(values_of(mask))}")
    seeds, limits = real_array(seed), real_array(mask)
    steps = neighbours(np.ones((3,) * seeds.ndim) if footprint is None else footprint, offset, seeds.ndim)
    dtype = np.float32 if limits.dtype.char == "f" else np.float64
    lacking = [each for each in (seed, mask) if isinstance(each, Incomplete)]
    if lacking:
        missing = missing_mask(*lacking)
        seeds = xp.where(missing, np.nan, seeds.astype(float_for(seeds.dtype)))
    output = new_result(values_of(seed), shape, dtype)
    if seeds.size:
        if xp.any(seeds > limits if method == "dilation" else seeds < limits):
            bound = "at most" if method == "dilation" else "at least"
            raise ValueError(
                f"for a reconstruction by {method}, the seed must be {bound} the mask everywhere"
            )
        reconstruct(seeds, limits, method, steps, with_an_axis(output))
    return marked(output, missing, lacking[0], None) if lacking else output


def reconstruct(seeds: Any, limits: Any, method: str, steps: np.ndarray, output: Any) -> None:
    floats = np.float32 if output.dtype == np.float32 else float_for(seeds.dtype, limits.dtype)
    rule = Reconstruction(_SIGNS[method])
    flood = Flood(rule, (seeds, limits, None), steps, (floats, np.int32))
    flood.store(rule, output)
