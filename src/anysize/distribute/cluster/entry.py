"""`f[grid](...)`, `.lazy` and `.reduce`, when a launch has Dask arrays."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from anysize.array.array import is_temporary
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Array, Grid, Load, Program, Var
from anysize.compiler.ir.types import Type
from anysize.compiler.passes.outline import outline_of
from anysize.compiler.passes.reduction import CHUNK
from anysize.distribute.cluster.chunking import as_dask
from anysize.distribute.cluster.deferred import Deferred
from anysize.distribute.cluster.graph import add_launch
from anysize.distribute.cluster.operands import Bind, Operand, Operands
from anysize.distribute.cluster.outputs import REREAD_CURE, is_shared, stored_chunks, storing, zarr_of
from anysize.errors import KernelError, Location
from anysize.job.overlap import changes
from anysize.launch import deferral
from anysize.launch import reduce as reducing
from anysize.launch.arguments import is_read_only, may_overlap
from anysize.launch.dispatch import record
from anysize.launch.write_locks import past_lock
from anysize.report.reports import Plan, Report, merged
from anysize.runtime.choice import CHOICE, current
from anysize.runtime.devices import Device

# The client combines this many partial results of `.reduce` by itself.
_MOST_GATHERED = 2**18
_LAZY_CURE = (
    "Write to a Zarr array, or get a new Dask array from f[grid].lazy(x, az.temporary(shape, dtype))."
)


def lazy(bind: Bind, args: tuple, kwargs: dict[str, Any]) -> Any:
    """A Dask array for each temporary, in the order of the arguments; for one, the array alone."""
    temporaries = [value for value in (*args, *kwargs.values()) if is_temporary(value)]
    if not temporaries:
        raise KernelError(".lazy gives a Dask array for each az.temporary(shape, dtype), and was passed none")
    results = {id(temporary): Deferred(temporary.shape, temporary.dtype) for temporary in temporaries}
    operands = Operands(
        bind,
        tuple(results.get(id(value), value) for value in args),
        {name: results.get(id(value), value) for name, value in kwargs.items()},
    )
    for operand in operands.written:
        if not isinstance(operand.given, Deferred):
            raise operand.refusal("and .lazy changes no argument", "Pass az.temporary(shape, dtype) for it.")
    add_launch(_Launch(operands).call, current()[0])
    arrays = tuple(result.contents for result in results.values())
    return arrays if len(arrays) > 1 else arrays[0]


def run(bind: Bind, args: tuple, kwargs: dict[str, Any]) -> Report | None:
    """None, with nothing done, if only this process can write the outputs."""
    started, (device, _) = time.perf_counter(), current()
    operands = Operands(bind, args, kwargs)
    if not _can_share(operands):
        return None
    launch = _Launch(operands)
    plans = add_launch(launch.call, device)
    if any(isinstance(operand.given, Deferred) for operand in operands.written):
        return _report([], launch.call, device, started)
    report = _report(list(launch.complete(plans)), launch.call, device, started)
    if progress := CHOICE.get().progress:
        progress(math.prod(launch.call.grid), math.prod(launch.call.grid))
    return record(report)


def reduce(operation: str, bind: Bind, args: tuple, kwargs: dict[str, Any]) -> Any:
    """None, with nothing done, if it must run in this process."""
    device, chosen = current()
    operands = Operands(bind, args, kwargs)
    if not _can_share(operands) or device.kind == "python":
        return None
    launch = _Launch(operands)
    return reducing.reduce(launch.call, operation, device, chosen, partial(_partials, launch))


def _partials(
    launch: "_Launch", call: Call, operation: str, axis: int, type: Type, device: Device, _chosen: bool
) -> np.ndarray:
    """Aligned blocks are subtrees of the one tree, so these levels leave the bits as they are in memory."""
    is_folded = math.prod(call.grid) > _MOST_GATHERED and not outline_of(call.program).group_user
    while True:
        storing = reducing.storing_call(call, operation, axis, CHUNK if is_folded else 1, type, Deferred)
        add_launch(storing, device)
        partials = storing.arrays[-1]
        if partials.size <= _MOST_GATHERED or partials.shape[axis] == 1:
            return np.asarray(launch.complete(partials.contents))
        call, is_folded = Call(_element_program(type, len(call.grid)), partials.shape, [partials], []), True


@lru_cache
def _element_program(type: Type, rank: int) -> Program:
    values, value, at = Array("values", type, rank), Var("value", type), Location("<reduce>", 1)
    load = Load(value, values, tuple(Grid("index", axis) for axis in range(rank)), at)
    return Program("reduce", rank, (values,), (), (load,), at, result=value)


def _can_share(operands: Operands) -> bool:
    for operand in operands.written:
        _check_output(operand, [other.given for other in operands.all if other is not operand and other.uses])
    return all(_suits_tasks(operand, operands.all) for operand in operands.written)


def _check_output(operand: Operand, others: Sequence[Any]) -> None:
    given = operand.given
    if isinstance(given, da.Array):
        raise operand.refusal("and a Dask array cannot be changed", _LAZY_CURE)
    if is_temporary(given) and not deferral.is_fusing():
        raise operand.refusal("and a temporary has no elements here", _LAZY_CURE)
    if (target := zarr_of(given)) is None:
        return
    if target.read_only:
        raise operand.refusal("and is read-only", 'Open it with mode="r+".')
    if operand.uses > 1 or any(changes(given, other) for other in others):
        raise operand.refusal("and another argument is the same Zarr array, or reads it", REREAD_CURE)


def _suits_tasks(output: Operand, everything: Sequence[Operand]) -> bool:
    given = output.given
    if isinstance(given, np.ndarray):
        others = [each.given for each in everything if each is not output]
        is_apart = not any(isinstance(a, np.ndarray) and may_overlap(a, given) for a in others)
        return is_apart and not is_read_only(given)
    return isinstance(given, Deferred) or ((target := zarr_of(given)) is not None and is_shared(target))


class _Launch:
    """A call in which a `Deferred` stands for each array."""

    def __init__(self, operands: Operands) -> None:
        self._operands = operands
        written = [k for k, operand in enumerate(operands.all) if operand.write]
        deferral.refuse_overtaking([operand.given for operand in operands.all], written)
        deferral.run_recorded()  # which may fill the arrays in memory that are copied now
        self._deferred = {operand: self._deferred_for(operand) for operand in operands.all}
        self.call = operands.call(self._deferred)

    def _deferred_for(self, operand: Operand) -> Deferred:
        given, beside = operand.given, self._operands.dask_arrays
        if isinstance(given, Deferred):
            if operand.write and operand.uses > 1:
                raise operand.refusal("and is passed twice", "Give each parameter a temporary of its own.")
            return given
        if not operand.uses:
            return Deferred.of(given) if isinstance(given, da.Array) else Deferred(given.shape, given.dtype)
        if not operand.write or (target := zarr_of(given)) is None:
            return Deferred.of(as_dask(given, beside))
        deferred = Deferred(target.shape, target.dtype, np.array(target.fill_value or 0, target.dtype).item())
        deferred.required_chunks = stored_chunks(target, beside)
        if target.nchunks_initialized:
            if operand.is_read:
                raise operand.refusal("and read too, and its Zarr array holds data already", REREAD_CURE)
            # Only for the elements that the kernel leaves alone, which a second try finds the same.
            deferred.contents = da.from_zarr(target, chunks=deferred.required_chunks)
        return deferred

    def complete(self, result: Any) -> Any:
        """Compute `result`, and fill the outputs."""
        stores, fetched = [], {}
        for operand in self._operands.written:
            contents = self._deferred[operand].contents
            if isinstance(operand.given, np.ndarray):
                fetched[operand] = contents
            elif contents.size:
                stores.append(storing(contents, zarr_of(operand.given)))
        result, values, _ = dask.compute(result, list(fetched.values()), stores)
        for operand, value in zip(fetched, values, strict=True):
            np.copyto(past_lock(operand.given), value)
        return result


def _report(plans: Sequence[Plan], call: Call, device: Device, started: float) -> Report:
    note = f"it ran as {len(plans)} Dask task{'s' * (len(plans) != 1)}"
    report = merged(
        plans or [Plan._of_nothing(device.name, len(call.grid), note)], started, _explain=[note].copy
    )
    return replace(report, strategy="tiled") if len(plans) > 1 and report.strategy == "whole" else report
