"""The outcome of the conformance check as plain records, for a table or for JSON."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from anysize.diagnostics.conformance import Mismatch, Tally
from anysize.diagnostics.identity import identity
from anysize.diagnostics.image_cases import MOST_FILLED_BYTES, Sampling
from anysize.runtime.devices import Device
from anysize.sizes import format_size


def summary_of(device: Device, sampling: Sampling, tallies: Mapping[str, Tally]) -> dict[str, Any]:
    checked, failed = (
        sum(each.checked for each in tallies.values()),
        sum(each.failed for each in tallies.values()),
    )
    unchecked = sum((each.unchecked for each in tallies.values()), Counter[str]())
    notes = [
        f"{count:,} image{'s' * (count != 1)} went unchecked: {reason}" for reason, count in unchecked.items()
    ]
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


def as_record(mismatch: Mismatch) -> dict[str, Any]:
    case, query, expected, reported = mismatch
    kind, format, access, host = case.combination
    image = {"kind": kind, "format": str(format), "access": access, "host": host, "size": case.size}
    pitches = case.row_pitch, case.slice_pitch
    return {**image, "pitches": pitches, "query": query, "expected": expected, "reported": reported}
