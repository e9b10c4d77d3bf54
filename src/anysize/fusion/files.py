"""A block's arrays that overlap through files, made as easy to fuse as they can be."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.compiler.passes.outline import outline_of
from anysize.job.memory_maps import in_one_mapping, is_on_heap
from anysize.job.overlap import changes_elsewhere, identity
from anysize.job.views import everything, snapshot, view_of
from anysize.launch.deferral import Recorded
from anysize.runtime.host import host_memory_limit
from anysize.runtime.store import is_lossy


def with_files_untangled(launches: Sequence[Recorded]) -> Sequence[Recorded]:
    calls = {id(each.call): each.call for each in launches}.values()
    if all(
        k in call.allocations or is_on_heap(array) for call in calls for k, array in enumerate(call.arrays)
    ):
        return launches
    flat = iter(in_one_mapping([array for each in launches for array in each.call.arrays]))
    arrays = [[next(flat) for _ in each.call.arrays] for each in launches]
    allocations = [
        allocation
        for each in launches
        for allocation in each.call.allocations.values()
        if allocation.is_temporary
    ]
    has_files = not all(isinstance(array, np.ndarray) for own in arrays for array in own)
    # Reading a file and writing it through another handle ends a fused job, and a temporary is then held whole.
    if has_files and any(
        allocation.nbytes > launches[0].context.run(host_memory_limit) for allocation in allocations
    ):
        launches[0].context.run(_copy_inputs, launches, arrays)
    return [
        each
        if all(map(operator.is_, own, each.call.arrays))
        else each._replace(call=replace(each.call, arrays=own))
        for each, own in zip(launches, arrays, strict=True)
    ]


def _copy_inputs(launches: Sequence[Recorded], arrays: list[list[Any]]) -> None:
    """Put a copy in place of each input that is overwritten only later, and through another handle."""
    outputs = [
        (position, arrays[position][k])
        for position, each in enumerate(launches)
        for k in outline_of(each.call.program).written
    ]
    copies: dict[object, Any] = {}
    for position, own in enumerate(arrays):
        for k in set(range(len(own))) - outline_of(launches[position].call.program).written:
            array, key = own[k], identity(own[k])
            writers = [(at, output) for at, output in outputs if changes_elsewhere(output, array)]
            is_one_root = not is_lossy(array) and all(identity(each) == key for _, each in writers)
            if writers and writers[0][0] > position and not is_one_root:
                if key not in copies:
                    copies[key] = snapshot(array, view := view_of(k, array), everything(view))
                own[k] = copies[key]
