"""Two passes of van Herk's method over a patch, across and then down. The sums are those of `running`."""

from typing import Any

import numpy as np

from anysize.ops.filters.passes import Stage
from anysize.ops.filters.patches import Patch, even_share
from anysize.ops.filters.running import neutral

_MOST_PRIVATE_BYTES = 3 * 2**19
_COLUMNS = 1024
_ROWS = 256


def running_patch(shape: tuple[int, ...], stage: Stage) -> Patch | None:
    """Whole blocks, and enough of them down that few rows are read by two work items."""
    down, across = stage.passes
    room = _MOST_PRIVATE_BYTES // np.dtype(stage.work).itemsize // (down.size + 2)
    if room < across.size:
        return None
    columns = even_share(shape[across.axis], min(_COLUMNS, room - across.size + 1), across.size)
    return Patch(even_share(shape[down.axis], max(_ROWS, 8 * down.size), down.size), columns)


def run_running_patches(source: Any, target: np.ndarray, stage: Stage, patch: Patch) -> None:
    down, across = stage.passes
    kernel = _kernel(down.kind, (down.axis, across.axis), down.mode, stage.work)
    windows = down.start, down.size, across.start, across.size
    blocks = patch.rows // down.size, patch.columns // across.size
    grid = patch.grid(target.shape, stage)
    kernel[grid](source, target, *windows, *blocks, stage.cvals, *stage.scaling, neutral(stage))
