"""`anysize conformance images`: does the driver report its images as the specification requires?"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Any

import typer

import anysize as az
from anysize.cli.measured import JsonOption, identity, only, picked, real_device, title
from anysize.cli.options import DeviceOption, MaxAllocOption, MemoryOption
from anysize.cli.tables import figures, print_table
from anysize.cli.terminal import counted, progress_bar
from anysize.runtime.devices import Device
from anysize.runtime.host import available_memory
from anysize.runtime.opencl.probes.conformance import Mismatch, Scope, Tally, check_images
from anysize.runtime.opencl.probes.image_cases import MOST_FILLED_BYTES, Sampling
from anysize.runtime.opencl.probes.image_rules import ACCESSES, DIMENSIONS, HOSTS, Format
from anysize.sizes import format_size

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
    sampling = Sampling(sizes.value, pitch, seed, count, _most_bytes(chosen))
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
    summary = _summary(chosen, sampling, tallies)
    mismatches = [mismatch for tally in tallies.values() for mismatch in tally.mismatches]
    if as_json:
        print(json.dumps({**summary, "mismatches": [_as_record(each) for each in mismatches]}))
    else:
        _print_summary(chosen, summary, mismatches, show_all)
    raise typer.Exit(1 if mismatches else 0)


def _format_test(given: list[str] | None) -> Callable[[Format], bool]:
    names = {word.strip().lower() for text in given or () for word in text.split(",")}
    return lambda format: not names or any(name.lower() in names for name in (str(format), *format))


def _most_bytes(device: Device) -> int:
    # The host may have to hold an image twice: as the data that it gives, and as the driver's copy.
    return min(device.max_alloc // 2, device.memory // 2, available_memory() // 4)


def _summary(device: Device, sampling: Sampling, tallies: Mapping[str, Tally]) -> dict[str, Any]:
    checked, failed = (
        sum(each.checked for each in tallies.values()),
        sum(each.failed for each in tallies.values()),
    )
    unchecked = sum((each.unchecked for each in tallies.values()), Counter[str]())
    notes = [f"{counted(count, 'image')} went unchecked: {reason}" for reason, count in unchecked.items()]
    if not checked:
        notes.append("no image could be checked" if device.images else "the device has no image support")
    elif sampling.sizes == "max":
        filled = format_size(min(MOST_FILLED_BYTES, sampling.most_bytes))
        notes.append(
            f"images take at most {format_size(sampling.most_bytes)}, or {filled} with a host-pointer flag"
        )
    return {
        "device": identity(device),
        "status": "failed" if failed else "passed" if checked else "skipped",
        "sizes": sampling.sizes,
        "pitch": sampling.padded,
        "seed": sampling.seed,
        "checked": checked,
        "failed": failed,
        "unchecked": unchecked.total(),
        "kinds": {
            kind: {
                "formats": len(tally.formats),
                "checked": tally.checked,
                "failed": tally.failed,
                "unchecked": tally.unchecked.total(),
            }
            for kind, tally in tallies.items()
        },
        "notes": notes,
    }


def _as_record(mismatch: Mismatch) -> dict[str, Any]:
    case, query, expected, reported = mismatch
    kind, format, access, host = case.combination
    image = {"kind": kind, "format": str(format), "access": access, "host": host, "size": case.size}
    pitches = case.row_pitch, case.slice_pitch
    return {**image, "pitches": pitches, "query": query, "expected": expected, "reported": reported}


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
