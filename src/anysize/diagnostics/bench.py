"""The benchmarks of a device's memory and of its built-in functions, with notes on what they find."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, Protocol, TypeVar

from anysize.diagnostics.identity import identity
from anysize.errors import DeviceError
from anysize.runtime.opencl.probes import link
from anysize.runtime.opencl.probes.bandwidth import Rate, global_rates
from anysize.runtime.opencl.probes.bench import Bench, vector_type
from anysize.runtime.opencl.probes.capacity import capacity
from anysize.runtime.opencl.probes.maths import TYPES, Score, scores
from anysize.sizes import format_size

T = TypeVar("T")

# A buffer smaller than this many caches is partly served by them.
_CACHES = 2
# The reference is itself rounded, by a thousandth of an ulp or two.
_REFERENCE_ULPS = 0.005


class Steps(Protocol):
    """What is told of a benchmark's progress."""

    def begin(self, step: str) -> None: ...

    def advance(self, done: int, total: int) -> None: ...


def measure_memory(
    bench: Bench, nbytes: int, patterns: list[str], widths: list[int], allocatable: bool, bar: Steps
) -> dict[str, Any]:
    rates = _gathered(
        bar, "Memory", global_rates(bench, nbytes, patterns, widths), len(patterns) * len(widths)
    )
    copies = _gathered(bar, "Copies", link.transfers(bench, min(nbytes, link.MOST_BYTES)), 4)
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


def measure_functions(
    bench: Bench, names: list[str], types: list[str], widths: list[int], bar: Steps
) -> tuple[list[Score], list[str]]:
    """A score for each function, type and width, and notes on them."""
    able = [type for type in types if bench.device.fp64 or type != "float64"]
    if not able:
        raise DeviceError(f"{bench.device.name} has no float64")
    found = _gathered(bar, "Timing", scores(bench, names, able, widths), len(names) * len(able) * len(widths))
    return found, ["float64 is skipped, since the device lacks it"] * (able != types) + list(_notes(found))


def _notes(found: list[Score]) -> Iterator[str]:
    if any(score.ulps is None for score in found):
        yield "errors in float64 are not measured, since NumPy has no wider type on this machine"
    for score in found:
        if score.ulps is not None and score.ulps > score.allowed_ulps + _REFERENCE_ULPS:
            yield (
                f"{score.function} of {vector_of(score)} is off by {rounded(score.ulps)} ulps at "
                f"{', '.join(map(repr, score.worst_at or ()))}, and OpenCL allows {score.allowed_ulps}"
            )


def vector_of(score: Score) -> str:
    return vector_type(TYPES[score.type][0], score.width)


def _gathered(bar: Steps, step: str, results: Iterable[T], total: int) -> list[T]:
    bar.begin(step)
    found = []
    for result in results:
        found.append(result)
        bar.advance(len(found), total)
    return found


def rounded(value: float) -> str:
    """To three figures, or to a whole number."""
    return f"{value:,.0f}" if 99.95 <= value < 1e9 else f"{value:#.3g}"
