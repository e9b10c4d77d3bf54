"""`anysize bench bandwidth`."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

from anysize.cli.bench.shared import PlotOption, WidthOption, gathered, picked_widths, rounded
from anysize.cli.measured import JsonOption, identity, only, picked, real_device, title
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption
from anysize.cli.plots import Panel, plotting
from anysize.cli.tables import figures, print_table
from anysize.cli.terminal import progress_bar
from anysize.runtime.devices import Device
from anysize.runtime.opencl.probes import link
from anysize.runtime.opencl.probes.bandwidth import LEAST_BYTES, PATTERNS, Rate, buffer_bytes, global_rates
from anysize.runtime.opencl.probes.bench import Bench, bench_on, vector_type
from anysize.runtime.opencl.probes.capacity import capacity
from anysize.sizes import format_size, parse_size

# A buffer smaller than this many caches is partly served by them.
_CACHES = 2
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
        with bench_on(chosen) as bench:
            results = _measure(bench, buffer_bytes(bench, size), *wanted, allocatable)
        if as_json:
            print(json.dumps(results))
        else:
            _print(chosen, results)
        panels += _panels(results)


def _measure(
    bench: Bench, nbytes: int, patterns: list[str], widths: list[int], allocatable: bool
) -> dict[str, Any]:
    with progress_bar() as bar:
        rates = gathered(
            bar, "Memory", global_rates(bench, nbytes, patterns, widths), len(patterns) * len(widths)
        )
        copies = gathered(bar, "Copies", link.transfers(bench, min(nbytes, link.MOST_BYTES)), 4)
        latency = link.latency(bench)
        bar.begin("Capacity")
        found = asdict(capacity(bench)) if allocatable else None
    cache = bench.driver.device.global_mem_cache_size
    note = (
        f"the buffers are small beside the cache of {format_size(cache)}, so memory seems faster than it is"
    )
    return {
        "device": identity(bench.device),
        "buffer_bytes": nbytes,
        "global": [_record(each) for each in rates],
        "transfers": [_record(each) for each in copies],
        "latency_seconds": asdict(latency),
        "allocatable": found,
        "notes": [note] * (nbytes < _CACHES * cache),
    }


def _record(result: Rate | link.Transfer) -> dict[str, Any]:
    return {**asdict(result), "gb_per_second": result.nbytes / result.seconds / 1e9}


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
