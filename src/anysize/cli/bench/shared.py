"""The options that both benchmarks have."""

from pathlib import Path
from typing import Annotated

import typer

from anysize.cli.measured import only, picked
from anysize.runtime.opencl.probes.bench import WIDTHS

_WIDTH_NAMES = [str(width) for width in WIDTHS]
WidthOption = Annotated[list[str] | None, only("width", _WIDTH_NAMES)]
PlotOption = Annotated[
    Path | None,
    typer.Option(
        "--plot", metavar="FILE", readable=False, help="Draw the results: .png, .svg, .pdf or .jpg."
    ),
]


def picked_widths(given: list[str] | None) -> list[int]:
    return [int(name) for name in picked("--width", given, _WIDTH_NAMES)]
