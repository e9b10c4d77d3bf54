"""Streaming one file through a chain of filters into another. Large and small files take the same path."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.valid import stored_nodata, usual_nodata
from anysize.cli.channels import filter_channels
from anysize.cli.filter_settings import Settings
from anysize.cli.gray import gray_model, needs_gray
from anysize.cli.resuming import fingerprint_of, resume_notes
from anysize.cli.terminal import Bar, note
from anysize.files.errors import Unsuitable, failing_to
from anysize.io.blueprint import Blueprint
from anysize.io.composed import redescribed
from anysize.io.files import in_order_of, open_arrays
from anysize.io.formats import MRC, NPY, TIFF, ZARR, Format, format_of_content, format_of_name
from anysize.io.layout import Layout
from anysize.io.like import chunks_like
from anysize.io.output import Output
from anysize.io.picture import as_picture
from anysize.opkit import Kind


def filter_file(settings: Settings, source: Path, target: Path, bar: Bar) -> tuple[list[Layout], list[str]]:
    """Returns what was written, and what the user should be told about it."""
    with open_arrays(source, settings.array) as arrays:
        format = _format_of_output(settings, target, arrays)
        pictures = [_with_axes(as_picture(array, settings.layout), settings.roles) for array in arrays]
        is_same = format is format_of_content(source)
        blueprints = [_blueprint(settings, picture, format, len(pictures) > 1) for picture in pictures]
        ordered = [
            in_order_of(format, each) if _is_reordered(format, is_same) else (each, None)
            for each in blueprints
        ]
        can_resume = format.is_resumable and len(pictures) == 1
        fingerprint = fingerprint_of(settings, source, pictures[0]) if can_resume else None
        output = Output(
            target,
            format,
            [each for each, _ in ordered],
            fingerprint,
            settings.resume,
            is_filled=True,
            replaces_group=True,
        )
        try:
            with output:
                for picture, array, (_, back) in zip(pictures, output.arrays, ordered, strict=True):
                    bar.begin("Filtering")
                    result = array.transpose(back) if back else array
                    is_greyed = settings.gray and needs_gray(picture)
                    filter_channels(settings.chain.steps, picture, result, settings.roles, is_greyed)
                for array in arrays:
                    array.close()  # before the renaming, which Windows needs if the two are one file
                bar.begin("Writing")
        finally:
            if output.is_kept:
                note(f"what is finished of {target} is kept: run the same command with --resume to carry on")
    remarks = [*_notes(pictures, format, target), *output.notes, *resume_notes(settings, can_resume, output)]
    return [Layout.of(each.shape, each.dtype, each.metadata) for each, _ in ordered], list(
        dict.fromkeys(remarks)
    )


def _is_reordered(format: Format, is_same: bool) -> bool:
    return not is_same or format.is_picture


def _format_of_output(settings: Settings, target: Path, arrays: Sequence[Array]) -> Format:
    with failing_to("write", target):
        format = format_of_name(target)
        if os.path.lexists(target) and not settings.overwrite:
            raise Unsuitable("it exists. Give --overwrite to replace it")
        if len(arrays) > 1 and not format.holds_several:
            names = ", ".join(array._description.name for array in arrays[:12])
            raise Unsuitable(
                f"{format.name} holds one array, and the input has {len(arrays)}: {names}. "
                "Choose one with --array NAME, or write TIFF (.tif) instead"
            )
    return format


def _with_axes(picture: Array, roles: Sequence[Role]) -> Array:
    """With an axis for each role. The pages of a stack that the file does not explain can be the one it lacks."""
    metadata = picture._metadata
    lacking = [role for role in roles if metadata.find(role) is None]
    unknown = [k for k, axis in enumerate(metadata.axes) if axis.role is None]
    if not lacking:
        return picture
    if len(lacking) == len(unknown) == 1:
        return redescribed(picture, metadata.with_axis(unknown[0], role=lacking[0]))
    own = "".join(axis.role.value.replace("s", "c") if axis.role else "?" for axis in metadata.axes)
    raise az.Error(
        f"cannot filter {picture._store.name} along {lacking[0].value}: the axes of {picture.shape} are {own}. "
        "Change --axes, or say what they are with --layout"
    )


def _blueprint(settings: Settings, picture: Array, format: Format, has_others: bool) -> Blueprint:
    """A result is in the units of its source, so a scale and no-data hold for it even in another dtype."""
    model = gray_model(picture) if settings.gray and needs_gray(picture) else picture
    metadata, dtype = model._metadata, model.dtype
    cannot_mark = picture._declares_missing and not (format.holds_nodata or format.is_picture)
    is_too_wide = format is MRC and dtype.itemsize > 2
    if format in (NPY, ZARR) or is_too_wide or (cannot_mark and dtype.kind != "f"):
        dtype = np.dtype(np.float32)
    if any(step.kind is Kind.EDGES for step in settings.chain.steps):
        metadata = metadata.with_bands(lambda band: replace(band, scale=abs(band.scale), offset=0.0))
    nodata = stored_nodata(metadata.nodata, dtype) if format.holds_nodata else None
    if nodata is None and format is TIFF and has_others and picture._declares_missing:
        nodata = usual_nodata(dtype)  # only a TIFF's first page can have a mask, or be told of no-data later
    return Blueprint(
        model.shape,
        dtype,
        replace(metadata, nodata=nodata),
        like=model,
        like_chunks=chunks_like(model, model.shape),
        name=picture._description.name,
        keeps_rest=settings.array is None,
    )


def _notes(pictures: Sequence[Array], format: Format, target: Path) -> Iterator[str]:
    for picture in pictures:
        yield from picture._description.notes
        metadata = picture._metadata
        if format is NPY and (
            metadata.place or metadata.sensor or any(band.is_packed for band in metadata.bands)
        ):
            yield f".npy holds only numbers, so {target} has no place and no scale. GeoTIFF and Zarr keep them"


def describe(layouts: Sequence[Layout]) -> str:
    if len(layouts) == 1:
        return str(layouts[0])
    largest = max(layouts, key=lambda layout: layout.rows * layout.columns)
    return f"{sum(layout.pages for layout in layouts)} pages of up to {largest.columns}×{largest.rows} pixels"
