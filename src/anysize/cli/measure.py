"""`anysize measure`: a table of the objects in an image of labels, as a CSV file."""

import csv
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import anysize as az
from anysize.cli.csv_cells import inert
from anysize.cli.objects import Columns, Measurement
from anysize.cli.options import (
    DeviceOption,
    HostMemoryOption,
    LayoutOption,
    MaxAllocOption,
    MemoryOption,
    axis_letters,
    chosen_device,
)
from anysize.cli.terminal import counted, note, progress_bar
from anysize.files.atomic import replacing
from anysize.files.errors import Unsuitable, failing_to

_ROWS_AT_ONCE = 2**14


def run(
    labels: Annotated[
        Path,
        typer.Argument(metavar="LABELS", readable=False, help="Whole numbers, with 0 for the background."),
    ],
    others: Annotated[
        list[Path],
        typer.Argument(
            metavar="[IMAGE] OUT.csv", readable=False, help="IMAGE has the intensities to measure."
        ),
    ],
    properties: Annotated[
        str | None, typer.Option(help="Those of regionprops_table, with commas between them: area,centroid.")
    ] = None,
    axes: Annotated[
        str | None, typer.Option(help="Those that an object spans: yx measures each plane alone.")
    ] = None,
    layout: LayoutOption = None,
    spacing: Annotated[
        str | None, typer.Option(help="In place of the file's, for z, y and x: 2x0.5x0.5.")
    ] = None,
    array: Annotated[str | None, typer.Option(help="The variable, dataset or series of LABELS.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")] = False,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
    host_memory: HostMemoryOption = None,
) -> None:
    """Measure each labelled object, in the file's physical units, and write one row for each."""
    *images, target = others
    # With OUT forgotten, the image must not be taken for it.
    if len(images) > 1 or target.suffix.lower() != ".csv":
        raise typer.BadParameter(
            "give LABELS, then an IMAGE if there is one, and last a name that ends in .csv"
        )
    axes, layout = axes and axis_letters("--axes", axes), layout and axis_letters("--layout", layout, "yx")
    with failing_to("write", target):
        if os.path.lexists(target) and not overwrite:
            raise Unsuitable("it exists. Give --overwrite to replace it")
    started = time.perf_counter()
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar())
        chosen = chosen_device(device, max_alloc, memory)
        stack.enter_context(az.using(chosen, host_memory=host_memory, progress=bar.advance))
        arrays = [stack.enter_context(each) for each in _opened(labels, array, images)]
        measurement = Measurement.of(arrays[0], arrays[1] if images else None, axes, layout, spacing)
        bar.begin("Measuring")
        count = _write(target, measurement.tables(_listed(properties)), measurement.unit)
    for remark in measurement.notes:
        note(remark)
    seconds = time.perf_counter() - started
    print(f"Wrote {target}: {counted(count, 'object')}, with lengths in {measurement.unit}, {seconds:.2f} s")


def _opened(labels: Path, name: str | None, images: Sequence[Path]) -> Iterator[az.Array]:
    yield az.open(labels, name)
    yield from map(az.open, images)


def _listed(properties: str | None) -> list[str] | None:
    return [word.strip().lower() for word in properties.split(",") if word.strip()] if properties else None


def _write(path: Path, tables: Iterator[Columns], unit: str) -> int:
    """Gives the number of rows."""
    count = 0
    with (
        replacing(path) as temporary,
        failing_to("write", path),
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        for number, table in enumerate(tables):
            if not number:
                writer.writerow(map(inert, [*table, "unit"]))
            length = len(table["label"])
            for start in range(0, length, _ROWS_AT_ONCE):
                columns = [_cells(each[start : start + _ROWS_AT_ONCE]) for each in table.values()]
                writer.writerows(zip(*columns, [inert(unit)] * len(columns[0]), strict=True))
            count += length
    return count


def _cells(column: Any) -> list[Any]:
    """A measurement that an object lacks is an empty cell."""
    return np.ma.masked_invalid(np.ma.asarray(column)).tolist()  # type: ignore[no-any-return]
