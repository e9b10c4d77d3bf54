"""Keeping some components of a bitmap: those that hold enough of the pixels of another."""

from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.bitmap import Layout, first_run
from anysize.ndimage.measurements.components import components_of
from anysize.opkit.arrays import new_working, new_zeros


def components_with(bitmap: Any, pixels: Any, least: int, layout: Layout) -> Any:
    """The bitmap of the components that have at least so many of `pixels`."""
    _, labels, slots, total = components_of(bitmap, layout)
    counts, result = new_zeros(bitmap, (total + 1,), np.int64), new_working(bitmap, layout.shape, np.uint64)
    _count[layout.shape](bitmap, pixels, labels, layout.joins_runs, slots, counts)
    _keep[layout.shape](bitmap, labels, layout.joins_runs, slots, counts, least, result)
    return result


@az.kernel
def _count(bitmap: Any, pixels: Any, labels: Any, joins_runs: bool, slots: int, counts: Any) -> None:
    *row, column = az.index()
    rest, wanted = bitmap[az.index()], pixels[az.index()]
    for k in range(slots):
        if rest & wanted == 0:
            break
        run = first_run(rest, joins_runs)
        if run & wanted:
            counts[labels[(*row, column * slots + k)]] += (run & wanted).bit_count()
        rest ^= run


@az.kernel
def _keep(
    bitmap: Any, labels: Any, joins_runs: bool, slots: int, counts: Any, least: int, result: Any
) -> None:
    *row, column = az.index()
    rest, chosen = bitmap[az.index()], az.uint64(0)
    for k in range(slots):
        if rest == 0:
            break
        run = first_run(rest, joins_runs)
        chosen |= run if counts[labels[(*row, column * slots + k)]] >= least else 0
        rest ^= run
    result[az.index()] = chosen
