"""The options and the manners that both benchmarks have."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from anysize.cli.measured import only, picked
from anysize.cli.terminal import Bar
from anysize.runtime.opencl.probes.bench import WIDTHS

T = TypeVar("T")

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


def gathered(bar: Bar, step: str, results: Iterable[T], total: int) -> list[T]:
    bar.begin(step)
    found = []
    for result in results:
        found.append(result)
        bar.advance(len(found), total)
    return found


def rounded(value: float) -> str:
    """To three figures, or to a whole number."""
    return f"{value:,.0f}" if 99.95 <= value < 1e9 else f"{value:#.3g}"
