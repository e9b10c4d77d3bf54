"""The arrays of a call on a cluster: whether tasks can write them, and the `Deferred` that stands for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from anysize.array.foreign import is_read_only
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Access, Load, Store
from anysize.distribute.cluster.chunking import as_dask, source_of
from anysize.distribute.cluster.deferred import Deferred
from anysize.distribute.cluster.outputs import REREAD_CURE, is_shared, stored_chunks, zarr_of
from anysize.distribute.cluster.views import dask_view
from anysize.errors import KernelError
from anysize.job.overlap import changes, may_overlap
from anysize.runtime.store import own_store

LAZY_CURE = "Write to a Zarr array, or get a new Dask array from f[grid].lazy(x, az.temporary(shape, dtype))."


class BadOutput(KernelError, TypeError, ValueError):
    pass


@dataclass(eq=False, slots=True)
class Operand:
    array: Any
    is_resident: bool
    is_read: bool
    write: Access | None  # the kernel's first

    @property
    def deferred(self) -> Deferred | None:
        return store if isinstance(store := own_store(self.array), Deferred) else None

    def refusal(self, problem: str, cure: str) -> KernelError:
        assert self.write
        return BadOutput(self.write.at.describe(f"'{self.write.array.name}' is written, {problem}", cure))


def operands_of(call: Call) -> list[Operand]:
    accesses, found = list(walk.accesses(call.program.body)), []
    for k, parameter in enumerate(call.program.arrays):
        own = [stmt for stmt in accesses if stmt.array == parameter]
        write = next((stmt for stmt in own if not isinstance(stmt, Load)), None)
        is_read = any(not isinstance(stmt, Store) for stmt in own)
        found.append(Operand(call.arrays[k], k in call.allocations, is_read, write))
    return found


def tasks_can_write(operands: Sequence[Operand]) -> bool:
    """False if only this process can write the outputs. It raises for one that nothing may write."""
    used = [each for each in operands if each.is_read or each.write]
    verdicts = [_suits_tasks(each, [o.array for o in used if o is not each]) for each in used if each.write]
    return all(verdicts)


def _suits_tasks(output: Operand, others: Sequence[Any]) -> bool:
    array = output.array
    if isinstance(source_of(array), da.Array):
        raise output.refusal("and a Dask array cannot be changed", LAZY_CURE)
    if isinstance(array, np.ndarray):
        is_apart = not any(isinstance(other, np.ndarray) and may_overlap(other, array) for other in others)
        return is_apart and not (output.is_resident or is_read_only(array))
    if (target := zarr_of(array)) is None:
        return output.deferred is not None
    if target.read_only:
        raise output.refusal("and is read-only", 'Open it with mode="r+".')
    if any(changes(array, other) for other in others):
        raise output.refusal("and another argument is the same Zarr array, or reads it", REREAD_CURE)
    return is_shared(target)


def as_deferred(operands: Sequence[Operand]) -> list[tuple[Deferred, Deferred]]:
    """For each: the array as its user has it, and the view of that which the kernel takes."""
    given = {
        k: Deferred.of(s) for k, each in enumerate(operands) if (s := _dask_array(each.array)) is not None
    }
    # What has no chunks of its own gets those of a Dask array of its shape.
    beside = [
        each.contents for k, whole in given.items() for each in (whole, _seen_as(whole, operands[k].array))
    ]
    wholes = [given.get(k) or each.deferred or _deferred_for(each, beside) for k, each in enumerate(operands)]
    # A task has an array for each argument, so one that is also an output must be read as an array of its own.
    written = {id(whole) for whole, each in zip(wholes, operands, strict=True) if each.write}
    wholes = [
        Deferred.of(whole.contents) if id(whole) in written and not each.write else whole
        for whole, each in zip(wholes, operands, strict=True)
    ]
    return [(whole, _seen_as(whole, each.array)) for whole, each in zip(wholes, operands, strict=True)]


def _dask_array(array: Any) -> Any:
    """The one that it is the whole of, in whatever shape, or else the view that it is of one."""
    if isinstance(source := source_of(array), da.Array):
        return source
    return dask_view(store) if (store := own_store(array)) else None


def _deferred_for(operand: Operand, beside: Sequence[Any]) -> Deferred:
    array = operand.array
    if not (operand.is_read or operand.write):
        return Deferred(array.shape, array.dtype)
    if not operand.write or (target := zarr_of(array)) is None:
        source = source_of(array)
        return Deferred.of(as_dask(array if source is None else source, beside))
    deferred = Deferred(target.shape, target.dtype, np.array(target.fill_value or 0, target.dtype).item())
    deferred.required_chunks = stored_chunks(target, beside)
    if target.nchunks_initialized:
        if operand.is_read:
            raise operand.refusal("and read too, and its Zarr array holds data already", REREAD_CURE)
        # Only for the elements that the kernel leaves alone, which a second try finds the same.
        deferred.contents = da.from_zarr(target, chunks=deferred.required_chunks)
    return deferred


def _seen_as(whole: Deferred, array: Any) -> Deferred:
    """A complex array is seen as pairs of floats, and a pointer sees a flat one, in units of its own."""
    if (whole.shape, whole.dtype) == (array.shape, array.dtype.newbyteorder("=")):
        return whole
    if array.shape[:-1] == whole.shape:
        return whole[..., np.newaxis].view(array.dtype)
    return whole.reshape(-1).view(array.dtype).reshape(array.shape)
