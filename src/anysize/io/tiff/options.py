"""The tags and the description with which tifffile writes an array's pages."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from anysize.array.axes import Role
from anysize.array.metadata import ALPHA, Colours, Metadata
from anysize.array.selection import Selection
from anysize.io.blueprint import Blueprint
from anysize.io.tiff import imagej, ome, tags
from anysize.io.tiff.pages import Pages, bands_of, is_map, native_of, pages_for

_PHOTOMETRICS = {Colours.GREY: "minisblack", Colours.RGB: "rgb", Colours.CMYK: "separated"}
_ORIENTATION = 274
_THREE_CHANNEL_SPACES = ("CIELAB", "ICCLAB", "ITULAB", "YCBCR")


def kind_for(name: Path, blueprints: Sequence[Blueprint]) -> str:
    """Whose description the file gets: "imagej", "ome", or tifffile's own, "shaped", which holds any array."""
    first, layouts = blueprints[0], [(each, pages_for(each)) for each in blueprints]
    source, is_named_ome = native_of(first.metadata).kind, ".ome." in name.name.lower()
    letters = [letters_of(pages, each.metadata) for each, pages in layouts]
    is_rgb = _colours(layouts[0][1], first.metadata) is Colours.RGB
    is_like_imagej = source == "imagej" and len(blueprints) == 1 and not is_named_ome and not first.chunks
    # Its reader, like OME's, leaves out axes of length 1.
    if is_like_imagej and imagej.can_hold(letters[0], first.dtype, is_rgb) and 1 not in first.shape:
        return "imagej"
    if not all(ome.letters_for(each, pages.dtype) for each, (_, pages) in zip(letters, layouts, strict=True)):
        return "shaped"
    is_stack = any(pages.stack for _, pages in layouts) and not any("Q" in each for each in letters)
    suits = (source == "ome" or is_stack) and not any(map(_needs_own_description, blueprints))
    is_whole_ome = source == "ome" and all(map(is_unchanged, blueprints))
    return "ome" if is_named_ome or is_whole_ome or suits else "shaped"


def _needs_own_description(blueprint: Blueprint) -> bool:
    axes = blueprint.metadata.axes
    has_own_names = any(axis.name not in (None, "c", axis.role and axis.role.value) for axis in axes)
    has_own_units = any(axis.step and not ome.can_state(axis) for axis in axes)
    return has_own_names or has_own_units or 1 in blueprint.shape or is_map(blueprint.metadata)


def letters_of(pages: Pages, metadata: Metadata) -> str:
    """tifffile's letter for each axis. Q is one of no known role."""
    letters = [axis.role.value.upper() if axis.role else "Q" for axis in metadata.axes]
    if "Y" not in letters and "X" not in letters:
        letters[pages.plane[0]], letters[pages.plane[1]] = "YX"
    if pages.samples_axis is not None and pages.samples > 1 and letters[pages.samples_axis] in "QC":
        letters[pages.samples_axis] = "S"
    return "".join(letters)


def is_unchanged(blueprint: Blueprint) -> bool:
    """Whether it is for the whole of a TIFF's series, in the same dtype."""
    like, shape = blueprint.like, native_of(blueprint.metadata).shape
    is_whole = like is not None and like._shown == Selection.whole(shape) and blueprint.shape == shape
    return is_whole and like is not None and like.dtype == blueprint.dtype


def page_options(pages: Pages, metadata: Metadata) -> dict[str, Any]:
    """What every level of the array has."""
    display, native = metadata.display, native_of(metadata)
    turned = [(_ORIENTATION, "H", 1, display.orientation, False)] * (display.orientation != 1)
    credits = [(code, "s", 0, text.encode(), False) for code, text in native.credits]
    has_samples = pages.samples > 1
    return {
        "shape": pages.shape if has_samples else (*pages.stack, *pages.stored_shape[-3:-1]),
        "dtype": pages.dtype,
        "planarconfig": ("separate" if pages.is_planar else "contig") if has_samples else None,
        "tile": pages.tile,
        "rowsperstrip": pages.segment[0],
        "compression": pages.compression,
        "predictor": pages.predictor,
        "iccprofile": display.icc,
        "extratags": turned + credits,
        "metadata": None,
        **_colour_options(pages, metadata),
    }


def description_options(kind: str, pages: Pages, blueprint: Blueprint) -> dict[str, Any]:
    """What only the full level has."""
    metadata, native = blueprint.metadata, native_of(blueprint.metadata)
    letters, name = letters_of(pages, metadata), "" if blueprint.name.isdigit() else blueprint.name
    options = (
        native.resolution
        if is_map(metadata)
        else tags.resolution_of(*(metadata.axes[k] for k in pages.plane))
    )
    if kind == "imagej":
        return {
            **options,
            **imagej.options_of(metadata, letters, native.description, is_unchanged(blueprint)),
        }
    if kind == "ome":
        named = ome.letters_for(letters, pages.dtype) or letters
        return {**options, "metadata": ome.fields_of(metadata, named, math.prod(pages.stack), name)}
    return {**options, "description": tags.description_of(pages.shape, letters, metadata, name)}


def _colours(pages: Pages, metadata: Metadata) -> Colours:
    return Colours.of(bands_of(pages, metadata))


def _colour_options(pages: Pages, metadata: Metadata) -> dict[str, Any]:
    display, colours, bands = metadata.display, _colours(pages, metadata), bands_of(pages, metadata)
    options: dict[str, Any] = {"photometric": _PHOTOMETRICS[colours]}
    count = len(colours.value)
    if display.colour_space in _THREE_CHANNEL_SPACES and pages.samples == 3:
        options, count = {"photometric": PHOTOMETRIC[display.colour_space], "subsampling": (1, 1)}, 3
    elif colours is Colours.GREY and display.palette is not None and pages.dtype.char in "BH":
        unused = 256**pages.dtype.itemsize - display.palette.shape[1]
        options = {"photometric": "palette", "colormap": np.pad(display.palette, ((0, 0), (0, unused)))}
    elif colours is Colours.GREY and display.min_is_white:
        options = {"photometric": "miniswhite"}
    alpha = "assocalpha" if display.is_premultiplied else "unassalpha"
    return options | {
        "extrasamples": [alpha if band.colour == ALPHA else "unspecified" for band in bands[count:]]
    }


def reductions_of(pages: Pages, metadata: Metadata) -> list[int]:
    """By how much each lower level is smaller. A crop may be too small for the source's last ones."""
    factors = metadata.axes[pages.plane[1]].reductions if metadata.find(Role.X) in pages.plane else ()
    return [factor for factor in factors if 1 < factor <= max(pages.shape[k] for k in pages.plane)]
