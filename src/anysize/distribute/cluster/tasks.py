"""What runs on a worker. A task changes nothing that it is given, so it can run twice."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
from dask.base import tokenize

from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Box, Call, Shape
from anysize.compiler.ir.nodes import Program
from anysize.compiler.ir.types import Number
from anysize.distribute.cluster.parts import Block, Parts, ranges_of, working_block
from anysize.distribute.cluster.staging import computed_here
from anysize.distribute.cluster.worker_device import WorkerDevice
from anysize.errors import DeviceError, KernelError
from anysize.job.request import Request
from anysize.job.specialise import analyses_for
from anysize.launch.dispatch import launch
from anysize.plan.problem import shape_of
from anysize.report.reports import Plan
from anysize.runtime.foreign import unmasked


class Recipe:
    """What all tasks of a launch share. The program travels as IR, so a worker needs no source."""

    def __init__(self, call: Call, where: WorkerDevice) -> None:
        self.where = where
        self.arrays = [(tuple(array.shape), array.dtype) for array in call.arrays]
        self.names = [array.name for array in call.program.arrays]
        self._program, digest = _pickled(call.program)
        self._rest = call.grid, call.scalars, call.groups, call.stated, call.fold
        self.token: str = tokenize(digest, self._rest, self.arrays, where)

    def call(self, arrays: list[Parts], boxes: tuple[Box, ...]) -> Call:
        grid, scalars, groups, stated, fold = self._rest
        program, analyses = _unpickled(self._program), analyses_for(self.token)
        return Call(program, grid, arrays, scalars, groups, stated, fold, boxes, analyses=analyses)


@lru_cache(maxsize=256)
def _pickled(program: Program) -> tuple[bytes, str]:
    """Also a digest that is the same in every process, as a pickle is not."""
    tables = [stmt.array.values for stmt in walk.accesses(program.body) if stmt.array.values]
    return cloudpickle.dumps(program), tokenize(repr(program), tables)


@lru_cache(maxsize=256)
def _unpickled(data: bytes) -> Program:
    """One object for each program, by which its analysis and its builds are found again."""
    program: Program = pickle.loads(data)
    return program


@dataclass(frozen=True, slots=True)
class Holding:
    """What a task holds of one array."""

    given: tuple[Box, ...] = ()  # where each of the blocks that it is passed lies
    # For an output: the blocks that it makes, which start as `fill` wherever nothing is given.
    made: tuple[Box, ...] | None = None
    fill: Number = 0
    # If the given blocks are too large to be passed: the Dask array from which the task computes them itself.
    source: Any = None


@dataclass(frozen=True, slots=True)
class Share:
    """One task of a launch. It gives its report, and then each of the `kept` boxes of an array."""

    boxes: tuple[Box, ...]
    holdings: tuple[Holding, ...]
    kept: tuple[tuple[int, Box], ...]

    def __call__(self, recipe: Recipe, *blocks: Any) -> tuple[Any, ...]:
        given = iter(blocks)
        with recipe.where.applied() as (device, chosen):
            arrays = [
                _parts(holding, name, shape, dtype, given)
                for holding, name, (shape, dtype) in zip(
                    self.holdings, recipe.names, recipe.arrays, strict=True
                )
            ]
            if device.kind == "python" and recipe.where.kind != device.kind:
                raise DeviceError(
                    "a worker cannot run its part of a launch on the interpreter.\n"
                    'Unset its ANYSIZE_DEVICE, or launch under az.using("python"), which makes one task.'
                )
            report = launch(Request(recipe.call(arrays, self.boxes), device, chosen))
            kept = [arrays[number].taken(box) for number, box in self.kept]
        # The rest of the report would keep the job alive, and cannot be pickled.
        figures = {field.name: getattr(report, field.name) for field in fields(Plan) if field.compare}
        return np.array([Plan(**figures, _explain=list)]), *kept


def _parts(holding: Holding, name: str, shape: Shape, dtype: np.dtype, blocks: Iterator[Any]) -> Parts:
    if holding.source is not None:
        blocks = (computed_here(holding.source, box) for box in holding.given)
    given = (_checked(name, dtype, box, next(blocks)) for box in holding.given)
    if holding.made is None:
        return Parts(shape, dtype, list(given))
    parts = Parts(
        shape, dtype, [(box, working_block(shape_of(box), dtype, holding.fill)) for box in holding.made]
    )
    for box, block in given:
        parts.write(ranges_of(box), block)
    return parts


def joined(name: str, dtype: np.dtype, box: Box, given: tuple[Box, ...], *blocks: Any) -> np.ndarray:
    """One block from several."""
    checked = [_checked(name, dtype, own, block) for own, block in zip(given, blocks, strict=True)]
    return Parts(tuple(high for _, high in box), dtype, checked).taken(box)


def _checked(name: str, dtype: np.dtype, box: Box, block: Any) -> Block:
    array = np.asarray(unmasked(block, f"the Dask array for '{name}'"))
    if (array.shape, array.dtype.newbyteorder("=")) != (shape_of(box), dtype):
        raise KernelError(
            f"the Dask array for '{name}' promises {dtype} of the shape {shape_of(box)} here, and gave a "
            f"{type(block).__name__} of {array.dtype} and {array.shape}.\n"
            "Give map_blocks or from_delayed the true dtype and chunks."
        )
    return box, array
