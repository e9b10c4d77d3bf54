"""The spread of real work with which the doctor tries a device. Each kind leans on another part of a driver."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anysize import ndimage, ops
from anysize import public as az
from anysize.runtime.devices import Device

# The interpreter takes about a millisecond for each element.
_PICTURE = np.random.default_rng(0).random((13, 37), np.float32)


@az.kernel(group=[16, 1])
def _reverse_groups(values: Any, gain: Any, out: Any) -> None:
    held = az.local_array(16, az.float32)
    held[az.local_index()] = values[az.index()] * gain
    az.barrier()
    out[az.index()] = held[az.group_shape()[0] - 1 - az.local_index()]


def _with_barrier() -> Any:
    _reverse_groups[64](_PICTURE.ravel(), np.float32(3), out := np.zeros(64, np.float32))
    return np.sort(out)  # whose order depends on the group


def _in_tiles() -> Any:
    with az.using(az.device().limited(max_alloc=1024)):
        return ops.sobel_magnitude(_PICTURE)


TRIALS: dict[str, Callable[[], Any]] = {
    "barriers": _with_barrier,
    "tiles": _in_tiles,
    "expressions": lambda: np.exp(az.asarray(_PICTURE)[1:] * 2).numpy(),
    "gaussian_filter": lambda: ops.gaussian_filter(_PICTURE, 0.5),
    "median_filter": lambda: ops.median_filter(_PICTURE, 3),
    "sum": lambda: ops.sum(_PICTURE),
    "cumsum": lambda: ops.cumsum(_PICTURE),
    "histogram": lambda: ops.histogram(_PICTURE, 7, (0, 1))[0],
    "zoom": lambda: ndimage.zoom(_PICTURE, 0.5, order=1),
}


def problem_with(name: str, device: Device) -> str:
    """Why the trial fails on the device, or nothing. Functions such as `exp` may differ in their last places."""
    with az.using("python"):
        expected = TRIALS[name]()
    try:
        with az.using(device):
            found = TRIALS[name]()
    except Exception as error:  # a driver's own errors too
        return str(error)
    return "" if np.allclose(found, expected, rtol=1e-5, atol=1e-6) else "its answer is not the interpreter's"
