"""The launches of one command, summed up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from anysize.cli.terminal import counted
from anysize.report.reports import Report
from anysize.sizes import format_size


@dataclass(frozen=True, slots=True)
class Summary:
    device: str
    strategy: str
    group: tuple[int, ...]
    launches: int
    tiles: int
    peak_bytes: int
    largest_alloc: int
    bytes_in: int
    bytes_out: int
    launch_seconds: float

    @classmethod
    def of(cls, reports: Sequence[Report]) -> Self:
        most_cut = max(reports, key=lambda report: (report.tiles, report.peak_bytes))
        return cls(
            device=" and ".join(dict.fromkeys(report.device for report in reports)),
            strategy=most_cut.strategy,
            group=most_cut.group,
            launches=len(reports),
            tiles=sum(report.tiles for report in reports),
            peak_bytes=max(report.peak_bytes for report in reports),
            largest_alloc=max(report.largest_alloc for report in reports),
            bytes_in=sum(report.bytes_in for report in reports),
            bytes_out=sum(report.bytes_out for report in reports),
            launch_seconds=sum(report.seconds for report in reports),
        )

    def __str__(self) -> str:
        peak = format_size(self.peak_bytes)
        return f"{self.device}, {counted(self.tiles, 'tile')}, peak device memory {peak}"
