"""A job for views that lie elsewhere in their resident arrays than those that it was planned for."""

import copy
from dataclasses import replace

from anysize.compiler.ir.call import Call
from anysize.job.job import Job
from anysize.plan.tiles import Tile
from anysize.plan.windows import Window


def shifted_to(job: Job, call: Call) -> Job:
    arrangement = job.arrangement
    layouts = list(arrangement.problem.layouts)
    shifts = {}
    for k, view in enumerate(arrangement.binding.views):
        if layouts[k].pages:
            address = (
                call.arrays[view.argument].ctypes.data - call.allocations[view.argument].address + view.offset
            )
            if address != layouts[k].address:
                shifts[k], layouts[k] = address - layouts[k].address, replace(layouts[k], address=address)
    if not shifts:
        return job

    def shifted(k: int, window: Window) -> Window:
        if k not in shifts or window.region is None:
            return window
        return window._replace(
            offset=window.offset + shifts[k] // layouts[k].itemsize, start=window.start - shifts[k]
        )

    problem = copy.copy(arrangement.problem)
    problem.layouts = layouts
    tiles = [
        Tile(box, tuple([shifted(*pair) for pair in enumerate(windows)]))
        for box, windows in arrangement.tiling.tiles
    ]
    arrangement = replace(arrangement, problem=problem, tiling=replace(arrangement.tiling, tiles=tiles))
    step = replace(job.step, stage=replace(job.step.stage, _prepared={}))
    shifted_job = replace(job, arrangement=arrangement, steps=(step,))
    shifted_job.tables = job.tables
    return shifted_job
