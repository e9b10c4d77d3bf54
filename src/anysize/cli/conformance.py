"""`anysize conformance images`: does the driver report its images as the specification requires?"""

import json
from collections import defaultdict
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

import anysize as az
from anysize.cli.measured import JsonOption, only, picked, real_device
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption
from anysize.cli.tables import figures, print_table
from anysize.cli.terminal import counted, progress_bar
from anysize.diagnostics.conformance import Mismatch, Scope, Tally, check_images
from anysize.diagnostics.conformance_summary import as_record, summary_of
from anysize.diagnostics.identity import title
from anysize.diagnostics.image_cases import Sampling, most_image_bytes
from anysize.runtime.devices import Device
from anysize.runtime.opencl.probes.image_rules import ACCESSES, DIMENSIONS, HOSTS, Format

_MOST_SHOWN = 5  # mismatches of one query on one kind


class Sizes(StrEnum):
    small = "small"
    max = "max"
    random = "random"


def images(
    sizes: Annotated[
        Sizes, typer.Option(help="Every small size, the extremes of each dimension, or random sizes.")
    ] = Sizes.small,
    pitch: Annotated[
        bool, typer.Option("--pitch", help="Pad the rows and slices of the host's data.")
    ] = False,
    seed: Annotated[int, typer.Option(help="For random sizes and padding.")] = 0,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Random sizes for each combination.")] = 4,
    kinds: Annotated[list[str] | None, only("kind", DIMENSIONS)] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="FORMAT", help="Only these, such as RGBA/float, RGBA or float."),
    ] = None,
    accesses: Annotated[list[str] | None, only("access", ACCESSES)] = None,
    hosts: Annotated[list[str] | None, only("host", HOSTS)] = None,
    timeout: Annotated[
        float, typer.Option(min=0.1, max=86_400, help="Seconds that the driver may take over one image.")
    ] = 30,
    show_all: Annotated[bool, typer.Option("--all", help="List every mismatch in the table.")] = False,
    device: DeviceOption = None,
    max_alloc: MaxAllocOption = None,
    memory: MemoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create images of every kind and format, and compare what the driver says of them with the specification."""
    scope = Scope(
        picked("--kind", kinds, DIMENSIONS),
        picked("--access", accesses, ACCESSES),
        picked("--host", hosts, HOSTS),
        _format_test(formats),
    )
    chosen, driver = real_device(device, max_alloc, memory)
    sampling = Sampling(sizes.value, pitch, seed, count, most_image_bytes(chosen))
    tallies: dict[str, Tally] = {}
    if chosen.images:
        with progress_bar() as bar:
            bar.begin("Checking")
            tallies = check_images(driver, scope, sampling, timeout, bar.advance)
        if formats and not any(tally.formats for tally in tallies.values()):
            raise az.DeviceError(
                f"{chosen.name} lists no format {', '.join(formats)} for these kinds. "
                "`anysize devices --verbose` shows those that it has."
            )
    summary = summary_of(chosen, sampling, tallies)
    mismatches = [mismatch for tally in tallies.values() for mismatch in tally.mismatches]
    if as_json:
        print(json.dumps({**summary, "mismatches": [as_record(each) for each in mismatches]}))
    else:
        _print_summary(chosen, summary, mismatches, show_all)
    raise typer.Exit(1 if mismatches else 0)


def _format_test(given: list[str] | None) -> Callable[[Format], bool]:
    names = {word.strip().lower() for text in given or () for word in text.split(",")}
    return lambda format: not names or any(name.lower() in names for name in (str(format), *format))


def _print_summary(
    device: Device, summary: dict[str, Any], mismatches: list[Mismatch], show_all: bool
) -> None:
    print(
        f"{title(device)}\n{summary['sizes']} sizes{', padded' * summary['pitch']}, seed {summary['seed']}\n"
    )
    if summary["kinds"]:
        rows = ([kind, *(f"{n:,}" for n in counts.values())] for kind, counts in summary["kinds"].items())
        print_table(["Kind", *figures("Formats", "Checked", "Failed", "Unchecked")], rows)
        print()
    if mismatches:
        _print_mismatches(mismatches, None if show_all else _MOST_SHOWN)
        print()
    for text in summary["notes"]:
        print(f"note: {text}")
    outcome = f": {summary['failed']:,} of {counted(summary['checked'], 'image')} had a mismatch"
    print(summary["status"] + outcome * bool(summary["checked"]))


def _print_mismatches(mismatches: list[Mismatch], most: int | None) -> None:
    alike = defaultdict(list)
    for mismatch in mismatches:
        alike[mismatch.case.combination.kind, mismatch.query].append(mismatch)
    headings = "Kind", "Format", "Access", "Host", "Size", "Pitches", "Query"
    shown = (each for group in alike.values() for each in group[:most])
    print_table([*headings, *figures("Expected", "Reported")], map(_as_row, shown))
    for (kind, query), group in alike.items():
        if most and len(group) > most:
            print(f"and {len(group) - most:,} more of {query} on {kind} images, which --all or --json lists")


def _as_row(mismatch: Mismatch) -> list[object]:
    case, query, expected, reported = mismatch
    pitches = f"{case.row_pitch}, {case.slice_pitch}" if case.row_pitch else ""
    return [*case.combination, "×".join(map(str, case.size)), pitches, query, expected, reported]
