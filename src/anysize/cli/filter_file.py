"""Streaming one file through a chain of filters into another. Large and small files take the same path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anysize as az
from anysize.cli.channels import filter_channels
from anysize.cli.filter_names import Chain
from anysize.cli.gray import gray_layout
from anysize.cli.terminal import Bar, note
from anysize.io import Layout, Picture, create_pictures, open_pictures, require_memory, written_layouts
from anysize.io.formats import TIFF, format_of_name
from anysize.io.journal import Fingerprint
from anysize.io.origin import content_stamp


@dataclass(frozen=True, slots=True)
class Settings:
    chain: Chain
    gray: bool
    resume: bool


def filter_file(settings: Settings, source: Path, target: Path, bar: Bar) -> tuple[list[Layout], list[str]]:
    """Returns what was written, and what the user should be told about it."""
    with open_pictures(source) as pictures:
        layouts = [picture.layout for picture in pictures]
        results = written_layouts(
            target, [gray_layout(each) for each in layouts] if settings.gray else layouts
        )
        require_memory(max(each.scratch_bytes for each in pictures), f"{source} ({describe(layouts)})")
        can_resume = format_of_name(target).is_array
        fingerprint = _fingerprint(settings, source) if can_resume else None
        output = create_pictures(target, results, fingerprint, settings.resume)
        try:
            with output:
                for picture, array, result in zip(pictures, output.arrays, results, strict=True):
                    bar.begin("Filtering")
                    filter_channels(settings.chain.operations, picture, array, result)
                for picture in pictures:
                    picture.pixels.close()  # before the renaming, which Windows needs if the two are one file
                bar.begin("Writing")
        finally:
            if output.is_kept:
                note(f"what is finished of {target} is kept: run the same command with --resume to carry on")
    remarks = [*_notes(pictures, target), *_resume_notes(settings, can_resume, output.is_resumed)]
    return results, list(dict.fromkeys(remarks))


def _fingerprint(settings: Settings, source: Path) -> Fingerprint:
    """All that the result's bits depend on. Limits only change how it is cut."""
    return {
        "the input": content_stamp(source),
        "the filter": settings.chain.text,
        "the setting of --gray": str(settings.gray),
        "the device": az.device().name,
    }


def _notes(pictures: Sequence[Picture], target: Path) -> Iterator[str]:
    for picture in pictures:
        yield from picture.notes
        if picture.layout.metadata.geotiff and format_of_name(target) is not TIFF:
            yield f"only a TIFF can hold GeoTIFF tags, so {target} has no place on the map"


def _resume_notes(settings: Settings, can_resume: bool, is_resumed: bool) -> Iterator[str]:
    if is_resumed:
        yield "this carried on from an unfinished run"
    elif settings.resume:
        reason = (
            "no earlier run left any finished tiles" if can_resume else "only .npy and Zarr can be resumed"
        )
        yield f"{reason}, so this run did them all"


def describe(layouts: Sequence[Layout]) -> str:
    if len(layouts) == 1:
        return str(layouts[0])
    largest = max(layouts, key=lambda layout: layout.rows * layout.columns)
    return f"{sum(layout.pages for layout in layouts)} pages of up to {largest.columns}×{largest.rows} pixels"
