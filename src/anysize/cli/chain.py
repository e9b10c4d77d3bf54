"""Running the stages of a chain in turn, and keeping what lies between them so that a killed run can carry on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.metadata import Metadata
from anysize.cli.channels import filter_channels
from anysize.cli.filter_calls import Call
from anysize.cli.pages import cuts_chunks, filter_pages
from anysize.cli.stages import Product, Stage
from anysize.cli.steps import Step, copy_rounded
from anysize.cli.terminal import Bar
from anysize.files.errors import failing_to
from anysize.io.blueprint import Blueprint
from anysize.io.formats import NPY
from anysize.io.journal import Fingerprint
from anysize.io.output import Output
from anysize.opkit import Kind

_COPY = Step(copy_rounded, Kind.RANK)


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """A folder with the result of the latest stage, as a file that has its name only once it is complete."""

    folder: Path
    fingerprint: Fingerprint

    def path(self, number: int) -> Path:
        return self.folder / f"{number}.npy"

    def latest(self) -> int:
        """0 if no stage has been finished."""
        return max((int(path.stem) for path in self.folder.glob("[0-9]*.npy")), default=0)

    def make(self, number: int, stage: Stage, fill: Callable[[Array], None]) -> Array:
        with failing_to("write", self.folder):
            self.folder.mkdir(exist_ok=True)
        product = stage.product
        blueprint = Blueprint(product.shape, product.dtype, Metadata.blank(len(product.shape)))
        fingerprint = self.fingerprint if stage.is_streamed else None
        with Output(self.path(number), NPY, [blueprint], fingerprint, resume=True, is_filled=True) as output:
            fill(_as_product(output.arrays[0], product))
        return _as_product(az.open(self.path(number)), product)

    def forget(self, number: int) -> None:
        with failing_to("remove", self.path(number)):
            self.path(number).unlink(missing_ok=True)


def run_chain(
    stages: Sequence[Stage],
    picture: Array,
    output: Array,
    roles: Sequence[Role],
    is_greyed: bool,
    checkpoints: Checkpoints | None,
    bar: Bar,
) -> None:
    """Without checkpoints, the results between stages are working arrays."""
    done, values = checkpoints.latest() if checkpoints else 0, picture
    if done == len(stages) or (not stages[-1].is_streamed and cuts_chunks(output, roles)):
        stages = [*stages, Stage((), True, stages[-1].product)]
    if checkpoints and done:
        values = _as_product(az.open(checkpoints.path(done)), stages[done - 1].product)
    try:
        for number, stage in enumerate(stages[done:], done + 1):
            bar.begin(_title(stage, number, len(stages)))
            fill = partial(_run_stage, stage, values, roles, is_greyed and number == 1)
            if number == len(stages):
                fill(output)
                return
            if checkpoints:
                result = checkpoints.make(number, stage, fill)
            else:
                fill(result := _as_product(az.empty(stage.product.shape, stage.product.dtype), stage.product))
            if values is not picture:
                values.close()
            values = result
            if checkpoints:
                checkpoints.forget(number - 1)
    finally:
        if values is not picture:
            values.close()


def _run_stage(stage: Stage, values: Array, roles: Sequence[Role], is_greyed: bool, output: Array) -> None:
    if stage.is_streamed:
        filter_channels(_steps(stage.calls), values, output, roles, is_greyed)
        return
    if journal := output._store.journal:
        journal.pause()  # such a filter may write an element more than once
    filter_pages(stage.calls[0], values, output, roles)


def _steps(calls: Sequence[Call]) -> list[Step]:
    """A tile that is written counts as finished, and only a declared command is known to write each once."""
    steps = [
        Step(partial(_apply, call), call.filter.command.kind if call.filter.command else Kind.RANK)
        for call in calls
    ]
    return steps if calls and calls[-1].filter.command else [*steps, _COPY]


def _apply(call: Call, picture: Any, output: Any, axes: tuple[int, ...]) -> None:
    """An op that looks at no neighbour has no axes."""
    call(picture, output=output, **({"axes": axes} if call.filter.takes("axes") else {}))


def _as_product(array: Array, product: Product) -> Array:
    return array._described(product.metadata.with_nodata(np.nan if product.has_missing else None))


def _title(stage: Stage, number: int, count: int) -> str:
    names = ", ".join(call.filter.name for call in stage.calls) or "copying"
    return "Filtering" if count == 1 else f"{number} of {count}: {names}"
