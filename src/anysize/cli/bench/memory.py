"""`anysize bench bandwidth`."""

import json
from typing import Annotated, Any

import typer

from anysize.cli.bench.shared import PlotOption, WidthOption, picked_widths
from anysize.cli.measured import JsonOption, only, picked, real_device
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption
from anysize.cli.plots import Panel, plotting
from anysize.cli.tables import figures, print_table
from anysize.cli.terminal import progress_bar
from anysize.diagnostics.bench import measure_memory, rounded
from anysize.diagnostics.identity import title
from anysize.runtime.devices import Device
from anysize.runtime.opencl.probes.bandwidth import LEAST_BYTES, PATTERNS, buffer_bytes
from anysize.runtime.opencl.probes.bench import bench_on, vector_type
from anysize.sizes import format_size, parse_size

_STOPS = {
    "driver": "the driver refused more",
    "reported memory": "that is all that it reports",
    "host": "the probe stopped there, to leave the host half of its free memory",
    "number of buffers": "the probe stopped there, with thousands of buffers",
}


def bandwidth(
    patterns: Annotated[list[str] | None, only("pattern", PATTERNS)] = None,
    widths: WidthOption = None,
    size: Annotated[
        int | None,
        typer.Option(
            "--size", parser=parse_size, metavar="SIZE", help="Each buffer: a power of two, from 1MiB."
        ),
    ] = None,
    allocatable: Annotated[
        bool, typer.Option("--allocatable", help="Also find how much memory can really be allocated.")
    ] = False,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
    as_json: JsonOption = False,
    plot: PlotOption = None,
) -> None:
    """Measure the device's memory, copies to and from it, and the cost of a launch."""
    wanted = picked("--pattern", patterns, PATTERNS), picked_widths(widths)
    if size and (size < LEAST_BYTES or size.bit_count() != 1):
        raise typer.BadParameter("give a power of two from 1MiB, such as 64MiB", param_hint="--size")
    chosen, _ = real_device(device, max_alloc, memory)
    with plotting(plot, title(chosen)) as panels:
        with bench_on(chosen) as bench, progress_bar() as bar:
            results = measure_memory(bench, buffer_bytes(bench, size), *wanted, allocatable, bar)
        if as_json:
            print(json.dumps(results))
        else:
            _print(chosen, results)
        panels += _panels(results)


def _print(device: Device, results: dict[str, Any]) -> None:
    print(f"{title(device)}\nGB/s, in buffers of {format_size(results['buffer_bytes'])}")
    for panel in _panels(results):
        print()
        columns = ([rounded(value) for value in values] for values in panel.series.values())
        print_table([panel.title, *figures(*panel.series)], zip(panel.labels, *columns, strict=True))
    wait, trip = (rounded(seconds * 1e6) for seconds in results["latency_seconds"].values())
    print(f"\nLaunch latency: {wait} µs from queued to started, {trip} µs to launch and wait")
    if found := results["allocatable"]:
        print(
            f"Allocatable: {format_size(found['largest_buffer'])} in one buffer, of {format_size(device.max_alloc)} "
            f"reported; {format_size(found['total'])} in all, of {format_size(device.memory)}: "
            f"{_STOPS[found['stopped_by']]}"
        )
    for text in results["notes"]:
        print(f"note: {text}")


def _panels(results: dict[str, Any]) -> list[Panel]:
    by_width = [
        (each["pattern"], vector_type("float", each["width"]), each["gb_per_second"])
        for each in results["global"]
    ]
    by_memory = [(each["direction"], each["memory"], each["gb_per_second"]) for each in results["transfers"]]
    return [
        Panel.of("Global memory", "GB/s", by_width),
        Panel.of("Copies", "GB/s", by_memory, logarithmic=False),
    ]
