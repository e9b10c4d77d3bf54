"""Sums, minima and maxima of windows, in a time that does not depend on their size.

This is van Herk's method. Cut a line into blocks as long as the window: each window is then a suffix of one
block and a prefix of the next. Nothing is ever subtracted, so nothing drifts, and a NaN or a huge value
reaches only the windows that hold it. Blocks are counted from the array's edge, whatever the tiling.
"""

from functools import lru_cache
from typing import Any

import anysize.public as az
from anysize.ops.filters.access import Access, operands
from anysize.ops.filters.passes import Stage, combined, extended, finish, moved, neutral


def run_running(source: Any, target: Any, original: Any, stage: Stage) -> None:
    """`target` holds the suffixes meanwhile, so it must be a plain array of the working type."""
    (only,) = stage.passes
    grid = moved(target.shape, only.axis, -(-target.shape[only.axis] // only.size))
    access, arrays = operands(source, target, original)
    kernel = _kernel(access, only.kind, only.axis, only.mode, stage.work)
    kernel[grid](*arrays, only.start, only.size, only.cval, *stage.scaling, neutral(only.kind, stage.work))


@lru_cache(maxsize=256)
def _kernel(access: Access, kind: str, axis: int, mode: str, work: type) -> Any:
    @az.kernel
    def running(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        start: int,
        size: int,
        cval: Any,
        scale: Any,
        divisor: Any,
        nothing: Any,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        block = (*az.index(),)
        first, length = block[axis] * size, results.shape[axis]
        suffix = prefix = nothing
        for k in range(size):
            place = first + size - 1 - k
            value = extended(source, moved(block, axis, place + start), mode, kind, work, scale, cval)
            suffix = combined(suffix, value, kind, work)
            if place < length:
                results[moved(block, axis, place)] = suffix
        for k in range(size):
            place = first + k
            if place < length:
                here = moved(block, axis, place)
                finish(target, here, combined(results[here], prefix, kind, work), kind, work, divisor)
            value = extended(source, moved(block, axis, place + start + size), mode, kind, work, scale, cval)
            prefix = combined(prefix, value, kind, work)

    return running
