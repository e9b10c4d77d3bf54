"""Streaming one file through a chain of filters into another. Large and small files take the same path."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.valid import stored_nodata, usual_nodata
from anysize.cli.alpha import alpha_as_mask
from anysize.cli.chain import Checkpoints, run_chain
from anysize.cli.filter_calls import Call
from anysize.cli.filter_extras import as_shades
from anysize.cli.filter_names import Filter
from anysize.cli.filter_settings import Settings
from anysize.cli.gray import gray_model, needs_gray
from anysize.cli.pages import cuts_chunks, with_roles
from anysize.cli.resuming import fingerprint_of, resume_notes
from anysize.cli.stages import Product, Stage, plan_stages
from anysize.cli.terminal import Bar, note
from anysize.files.errors import Unsuitable, failing_to
from anysize.io.blueprint import Blueprint
from anysize.io.files import in_order_of, open_arrays
from anysize.io.formats import MRC, NPY, TIFF, ZARR, Format, format_of_content, format_of_name
from anysize.io.layout import Layout
from anysize.io.like import chunks_like
from anysize.io.output import Output
from anysize.io.picture import as_picture


@dataclass(frozen=True, slots=True)
class _Plan:
    picture: Array
    values: Array  # what the first stage reads
    is_greyed: bool
    stages: list[Stage]


def filter_file(settings: Settings, source: Path, target: Path, bar: Bar) -> tuple[list[Layout], list[str]]:
    """Returns what was written, and what the user should be told about it."""
    with open_arrays(source, settings.array) as arrays, ExitStack() as others:
        format = _format_of_output(settings, target, arrays)
        pictures = [with_roles(as_picture(array, settings.layout), settings.roles) for array in arrays]
        files = {path: others.enter_context(az.open(path)) for path in settings.files}
        calls = [Call.of(each, settings.roles, files) for each in settings.chain]
        plans = [_plan(settings, calls, picture, format) for picture in pictures]
        is_same = format is format_of_content(source)
        blueprints = [_blueprint(settings, plan, format, len(plans) > 1) for plan in plans]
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
                checkpoints = Checkpoints(output.checkpoints, fingerprint) if fingerprint else None
                for plan, array, (_, back) in zip(plans, output.arrays, ordered, strict=True):
                    result = array.transpose(back) if back else array
                    run_chain(
                        plan.stages, plan.values, result, settings.roles, plan.is_greyed, checkpoints, bar
                    )
                for array in (*arrays, *files.values()):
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


def _plan(settings: Settings, calls: Sequence[Call], picture: Array, format: Format) -> _Plan:
    is_greyed = settings.gray and needs_gray(picture)
    values = picture if all(call.keeps_units for call in calls) else alpha_as_mask(picture)
    model = gray_model(values) if is_greyed else values
    source = Product(model.shape, model.dtype, model._metadata, values._declares_missing, is_exact=True)
    stages = plan_stages(calls, source, settings.roles, is_greyed or cuts_chunks(values, settings.roles))
    if stages[-1].product.depth.kind == "b" and (format.is_picture or format is TIFF):
        shades = Call(Filter("shades", as_shades, {}), {}, len(settings.roles))
        stages += plan_stages([shades], stages[-1].product, settings.roles, copies_first=False)
    return _Plan(picture, values, is_greyed, stages)


def _blueprint(settings: Settings, plan: _Plan, format: Format, has_others: bool) -> Blueprint:
    """A result in the units of its source keeps their scale and no-data, even in another dtype."""
    picture, product = plan.picture, plan.stages[-1].product
    model = gray_model(picture) if plan.is_greyed else picture
    metadata, dtype = product.metadata, product.depth
    cannot_mark = product.has_missing and not (format.holds_nodata or format.is_picture)
    is_too_wide = format is MRC and dtype.itemsize > 2
    is_plain_numbers = format in (NPY, ZARR)
    if (is_plain_numbers and not product.is_derived) or is_too_wide or (cannot_mark and dtype.kind != "f"):
        dtype = np.dtype(np.float32)
    elif dtype.kind == "b" and not is_plain_numbers:
        dtype = np.dtype(np.uint8)
    nodata = stored_nodata(metadata.nodata, dtype) if format.holds_nodata else None
    if nodata is None and format is TIFF and has_others and product.has_missing:
        nodata = usual_nodata(dtype)  # only a TIFF's first page can have a mask, or be told of no-data later
    return Blueprint(
        product.shape,
        dtype,
        replace(metadata, nodata=nodata),
        like=model,
        like_chunks=chunks_like(model, product.shape),
        name=picture._description.name,
        keeps_rest=settings.array is None and product.shape == model.shape,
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
