"""An input that is too large for a task's memory. The task computes it a chunk at a time, into a scratch file."""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import dask
import numpy as np
import psutil
from dask.base import tokenize

from anysize.compiler.ir.call import Box
from anysize.distribute.cluster.parts import slices_of, working_block
from anysize.distribute.cluster.worker_device import placed
from anysize.runtime.choice import CHOICE
from anysize.runtime.foreign import unmasked
from anysize.runtime.scratch import copy


def task_memory() -> int:
    """What one task may hold. Unless the user says so, the workers are taken to be like this machine."""
    return CHOICE.get().host_memory or int(psutil.virtual_memory().total)


def is_persisted(array: Any) -> bool:
    """Its chunks lie on the workers, and reach a task only through the scheduler."""
    return "distributed" in sys.modules and bool(sys.modules["distributed"].futures_of(array))


def computed_here(array: Any, box: Box) -> Any:
    """A task that asked the scheduler would wait for the thread that it holds."""
    return array[slices_of(box)].compute(scheduler="synchronous")


def staged_if_large(array: Any) -> Any:
    """What to pass to a `dask.delayed` function that takes all of this Dask array."""
    if array.nbytes <= task_memory() // 2 or is_persisted(array):
        return array
    return dask.delayed(placed(partial(_whole, array)), name=f"staged-{tokenize(array)}", pure=True)()


def _whole(array: Any) -> np.ndarray:
    whole = working_block(array.shape, array.dtype, 0)
    for box in _chunk_boxes(array):
        copy(whole[slices_of(box)], unmasked(computed_here(array, box), "a chunk"))
    return whole


def _chunk_boxes(array: Any) -> Iterator[Box]:
    return itertools.product(*(itertools.pairwise(itertools.accumulate(s, initial=0)) for s in array.chunks))
