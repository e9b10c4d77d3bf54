"""The placement of a launch that has Dask arrays, and the stores that ask for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from anysize.array.array import Array, is_temporary
from anysize.compiler.ir.call import Call, Fold
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import CHUNK
from anysize.distribute.cluster.deferred import Deferred, refuse_unknown_chunks
from anysize.distribute.cluster.graph import add_launch
from anysize.distribute.cluster.operands import as_deferred, operands_of, tasks_can_write
from anysize.distribute.cluster.outputs import storing, zarr_of
from anysize.errors import KernelError
from anysize.job.placement import Placement
from anysize.job.request import Request
from anysize.job.resident import without_resident_arrays
from anysize.launch import deferral
from anysize.launch.dispatch import launch
from anysize.launch.reduce import Tree, element_program, storing_call
from anysize.launch.write_locks import past_lock
from anysize.report.reports import Plan, Report, merged
from anysize.runtime.foreign import Sliceable

# The client combines this many partial results of `.reduce` by itself.
_MOST_GATHERED = 2**18


class OnCluster(Placement):
    """As tasks. They run now, unless the outputs are placeholders."""

    is_remote = True

    def run(self, request: Request) -> Report:
        tasks, items = _Tasks(request.call), math.prod(request.call.grid)
        plans = add_launch(tasks.call, request.device)
        if any(operand.write and operand.deferred for operand in tasks.operands):
            return _report([], request)
        report = _report(list(tasks.complete(plans)), request)
        if request.progress:
            request.progress(items, items)
        return report

    @staticmethod
    def partials(call: Call, tree: Tree) -> list[np.ndarray]:
        """Aligned blocks are subtrees of the one tree, so these levels leave the bits as they are in memory."""
        tasks = _Tasks(call)
        call = tasks.call
        is_folded = math.prod(call.grid) > _MOST_GATHERED and not outline_of(call.program).group_user
        types = tuple(var.type for var in call.program.results)
        while True:
            storing = storing_call(
                call, Fold(tree.operations, tree.axis), CHUNK if is_folded else 1, Deferred
            )
            add_launch(storing, tree.device)
            partials = storing.arrays[-len(types) :]
            shape = partials[0].shape
            if math.prod(shape) <= _MOST_GATHERED or shape[tree.axis] == 1:
                return list(map(np.asarray, tasks.complete([each.contents for each in partials])))
            call, is_folded = Call(element_program(types, len(shape)), shape, partials, []), True


_ON_CLUSTER = OnCluster()


class DaskArray(Sliceable):
    """One that the user gave. If only this process can write a launch's outputs, it computes a tile at a time."""

    is_remote = True

    def __init__(self, source: Any) -> None:
        refuse_unknown_chunks(source)
        super().__init__(source)
        self.writable = False

    def placement(self, call: Call) -> Placement | None:
        return _ON_CLUSTER if tasks_can_write(operands_of(call)) else None


class Placeholder(Deferred):
    """The store of an `az.Array` whose launches only add tasks to a graph."""

    is_remote = True

    def placement(self, call: Call) -> Placement:
        return _ON_CLUSTER


def lazy(request_for: Callable[[tuple, dict[str, Any]], Request], args: tuple, kwargs: dict[str, Any]) -> Any:
    """A Dask array for each temporary, in the order of the arguments; for one, the array alone."""
    temporaries = [value for value in (*args, *kwargs.values()) if is_temporary(value)]
    if not temporaries:
        raise KernelError(".lazy gives a Dask array for each az.temporary(shape, dtype), and was passed none")
    stores = {id(each): Placeholder(each.shape, each.dtype) for each in temporaries}
    arrays = {key: Array(store) for key, store in stores.items()}
    request = request_for(
        tuple(arrays.get(id(value), value) for value in args),
        {name: arrays.get(id(value), value) for name, value in kwargs.items()},
    )
    used = [each for each in operands_of(request.call) if each.is_read or each.write]
    roots = [each.deferred and each.deferred.root for each in used]
    for operand, root in zip(used, roots, strict=True):
        if operand.write and not root:
            raise operand.refusal("and .lazy changes no argument", "Pass az.temporary(shape, dtype) for it.")
        if operand.write and roots.count(root) > 1:
            raise operand.refusal("and is passed twice", "Give each parameter a temporary of its own.")
    if any(operand.write for operand in used):
        launch(request)
    results = tuple(store.contents for store in stores.values())
    return results if len(results) > 1 else results[0]


class _Tasks:
    """A call in which a `Deferred` stands for each array."""

    def __init__(self, call: Call) -> None:
        deferral.refuse_overtaking(call.arrays, outline_of(call.program).written)
        deferral.run_recorded()  # which may fill the arrays in memory that are copied now
        call = without_resident_arrays(call)
        self.operands = operands_of(call)
        self._deferred = as_deferred(self.operands)
        self.call = replace(call, arrays=[seen for _, seen in self._deferred])

    def complete(self, result: Any) -> Any:
        """Compute `result`, and fill the outputs."""
        stores, fetched = [], {}
        for operand, (whole, _) in zip(self.operands, self._deferred, strict=True):
            if operand.write and isinstance(operand.array, np.ndarray):
                fetched[operand] = whole.contents
            elif operand.write and whole.size:
                stores.append(storing(whole.contents, zarr_of(operand.array)))
        result, values, _ = dask.compute(result, list(fetched.values()), stores)
        for operand, value in zip(fetched, values, strict=True):
            np.copyto(past_lock(operand.array), value)
        return result


def _report(plans: Sequence[Plan], request: Request) -> Report:
    note = f"it ran as {len(plans)} Dask task{'s' * (len(plans) != 1)}"
    plans = plans or [Plan._of_nothing(request.device.name, len(request.call.grid), note)]
    report = merged(plans, request.started, _explain=[note].copy)
    return replace(report, strategy="tiled") if len(plans) > 1 and report.strategy == "whole" else report
