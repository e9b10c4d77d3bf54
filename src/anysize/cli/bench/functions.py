"""`anysize bench math`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from anysize.cli.bench.shared import PlotOption, WidthOption, picked_widths
from anysize.cli.measured import JsonOption, only, picked, real_device
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption
from anysize.cli.plots import Panel, plotting
from anysize.cli.tables import figures, print_table
from anysize.cli.terminal import progress_bar
from anysize.diagnostics.bench import measure_functions, rounded, vector_of
from anysize.diagnostics.identity import identity, title
from anysize.runtime.devices import Device
from anysize.runtime.opencl.probes.bench import bench_on
from anysize.runtime.opencl.probes.functions import FUNCTIONS, USUAL
from anysize.runtime.opencl.probes.maths import TYPES, Score

_MOST_DRAWN = 20  # ulps: more than OpenCL allows any of the functions


def math(
    functions: Annotated[
        list[str] | None,
        typer.Option(
            "--function",
            metavar="NAME",
            help=f"all, or some of: {', '.join(FUNCTIONS)}. Else the first nine.",
        ),
    ] = None,
    types: Annotated[list[str] | None, only("type", TYPES)] = None,
    widths: WidthOption = None,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
    as_json: JsonOption = False,
    plot: PlotOption = None,
) -> None:
    """Measure the speed and the worst error of the driver's built-in functions."""
    names, lanes = picked("--function", functions or USUAL, FUNCTIONS), picked_widths(widths)
    asked = picked("--type", types, TYPES)
    chosen, _ = real_device(device, max_alloc, memory)
    with plotting(plot, title(chosen)) as panels:
        with bench_on(chosen) as bench, progress_bar() as bar:
            found, notes = measure_functions(bench, names, asked, lanes, bar)
        if as_json:
            print(
                json.dumps({"device": identity(chosen), "results": list(map(asdict, found)), "notes": notes})
            )
        else:
            _print(chosen, found, notes)
        panels += _panels(found)


def _grouped(found: list[Score], field: str) -> dict[str, list[Score]]:
    groups = defaultdict(list)
    for score in found:
        groups[getattr(score, field)].append(score)
    return groups


def _print(device: Device, found: list[Score], notes: list[str]) -> None:
    print(f"{title(device)}\nMillions of results a second, and the worst error in ulps")
    for type, of_type in _grouped(found, "type").items():
        print()
        by_function = _grouped(of_type, "function").values()
        headings = figures(*dict.fromkeys(map(vector_of, of_type)))
        print_table([type, "", *headings], (row for widths in by_function for row in _rows(widths)))
    for text in notes:
        print(f"note: {text}")


def _rows(widths: list[Score]) -> Iterator[list[str]]:
    yield [widths[0].function, "independent", *(rounded(each.independent / 1e6) for each in widths)]
    yield ["", "dependent", *(rounded(each.dependent / 1e6) for each in widths)]
    yield ["", "ulps, ordinary", *(_ulps(each.ordinary_ulps) for each in widths)]
    yield ["", f"ulps (≤ {widths[0].allowed_ulps})", *(_ulps(each.ulps) for each in widths)]


def _ulps(error: float | None) -> str:
    return "?" if error is None else rounded(error)


def _panels(found: list[Score]) -> Iterator[Panel]:
    by_type = _grouped(found, "type")
    for mode in ("independent", "dependent"):
        for type, some in by_type.items():
            rates = [(each.function, vector_of(each), getattr(each, mode) / 1e6) for each in some]
            yield Panel.of(f"{type}, {mode} calls", "millions of results a second", rates)
    for type, some in by_type.items():
        errors = [(each.function, vector_of(each), min(each.ulps, _MOST_DRAWN)) for each in some if each.ulps]
        if errors:
            yield Panel.of(
                f"{type}, worst error", f"ulps, cut off at {_MOST_DRAWN}", errors, logarithmic=False
            )
