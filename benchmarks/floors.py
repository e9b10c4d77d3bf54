"""What no kernel can beat: a plain copy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import CORES, medians, sized

import anysize as az

_COPIES = 10  # of a GPU's, for each wait


def threaded_copy(src: np.ndarray, dst: np.ndarray) -> Callable[[], object]:
    pool = ThreadPoolExecutor(CORES)
    return lambda: list(pool.map(np.copyto, np.array_split(dst, CORES), np.array_split(src, CORES)))


def copy_bandwidth(device: az.Device) -> float:
    """The bytes read and written in a second, within the device's own memory."""
    count = sized(2**27, 2**22)
    if device.kind != "gpu":
        src = np.random.default_rng(0).random(count, np.float32)
        return 2 * src.nbytes / medians({"copy": threaded_copy(src, np.empty_like(src))})["copy"]
    import cupy

    src, dst = cupy.random.random(count, np.float32), cupy.empty(count, np.float32)

    def copies() -> None:
        for _ in range(_COPIES):
            cupy.copyto(dst, src)
        cupy.cuda.Device().synchronize()

    return 2 * src.nbytes * _COPIES / medians({"copy": copies})["copy"]
