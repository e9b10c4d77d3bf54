"""A launch on the reference interpreter. It refuses the same kernels as a device does."""

from dataclasses import replace
from typing import Any

import numpy as np

from anysize.ir.call import Call
from anysize.ir.interpret import interpret
from anysize.ir.types import Number
from anysize.launch.explain import precision
from anysize.launch.job import candidate_groups
from anysize.launch.outline import outline_of
from anysize.launch.report import Plan
from anysize.launch.specialise import specialise
from anysize.runtime.storage import storage_of


def interpreted_plan(call: Call, scalars: list[Number]) -> Plan:
    group = candidate_groups(call)[0]
    specialise(call, scalars, group if outline_of(call.program).group_user else None)
    shown = group or (1,) * len(call.grid)
    bodies = [outline_of(call.program).simplified.body]
    explanation = [
        "the interpreter runs each work item in turn, in the arrays themselves",
        precision(bodies, bodies),
    ]
    return Plan(
        "python", "whole", 1, shown if call.program.isolated else shown[::-1], 0, 0, 0, 0, explanation.copy
    )


def run_interpreted(call: Call) -> None:
    group = candidate_groups(call)[0] if outline_of(call.program).group_user else None
    arrays = [array if isinstance(array, np.ndarray) else _loaded(array) for array in call.arrays]
    interpret(replace(call, arrays=arrays), group)
    for k in outline_of(call.program).written:
        if arrays[k] is not call.arrays[k]:
            storage_of(call.arrays[k]).write(tuple(slice(0, n) for n in arrays[k].shape), arrays[k])


def _loaded(array: Any) -> np.ndarray:
    storage = storage_of(array)
    copy = np.empty(array.shape, storage.dtype)
    storage.read(tuple(slice(0, n) for n in copy.shape), copy)
    return copy
