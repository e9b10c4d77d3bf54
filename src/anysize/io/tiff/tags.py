"""What the tags of a TIFF page, and tifffile's own description of a series, say of an array."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from anysize.array.axes import Axis, Role, role_of
from anysize.array.metadata import Colours, Display, Metadata
from anysize.compiler.ir.call import Shape
from anysize.io.tiff.series import Page, Series
from anysize.io.units import converted

NATIVE = "TIFF"
_OWN_KEY = "anysize"  # in tifffile's description, for what its letters for the axes cannot say
_OWN_FIELDS = ("name", "origin", "step", "unit")

_COLOURS = {
    PHOTOMETRIC.MINISWHITE: Colours.GREY,
    PHOTOMETRIC.MINISBLACK: Colours.GREY,
    PHOTOMETRIC.MASK: Colours.GREY,
    PHOTOMETRIC.PALETTE: Colours.GREY,
    PHOTOMETRIC.RGB: Colours.RGB,
    PHOTOMETRIC.SEPARATED: Colours.CMYK,
}
_UNITS = {RESUNIT.INCH: "in", RESUNIT.CENTIMETER: "cm"}
_CREDITS = ("DocumentName", "Artist", "Copyright")
_LARGEST_RATIO = 2**32 - 1


@dataclass(frozen=True, slots=True)
class Native:
    """How a TIFF was written, which one that is made like it follows."""

    kind: str = ""  # "ome", "imagej" or another of tifffile's words
    shape: Shape = ()
    compression: int = COMPRESSION.NONE
    predictor: int = 1
    is_paged: bool = False
    is_thumbnail: bool = False
    resolution: Mapping[str, Any] = field(default_factory=dict)  # for a map, whose spacing is another thing
    credits: tuple[tuple[int, str], ...] = ()
    description: Any = None  # OME's or ImageJ's


def metadata_of(series: Series) -> Metadata:
    page = series.keyframe
    axes = [_axis(letter, series) for letter in series.axes]
    metadata = Metadata(tuple(axes), display=_display(page), native={NATIVE: _native(series)})
    samples = metadata.find(Role.SAMPLE)
    if samples is not None and series.shape[samples] == page.samplesperpixel:
        metadata = metadata.with_axis(
            samples, bands=colours_of(page).bands(page.samplesperpixel, alpha_of(page))
        )
    unit = _UNITS.get(page.tags.valueof("ResolutionUnit", RESUNIT.INCH))
    if (steps := pixel_size(page)) and (unit or steps != (1, 1)):
        for role, step in zip((Role.Y, Role.X), steps, strict=True):
            metadata = metadata.with_role(role, step=step, unit=unit)
    return _with_own_axes(metadata, page) if series.kind == "shaped" else metadata


def _axis(letter: str, series: Series) -> Axis:
    """A pixel's samples are the channels, unless the pages are channels too."""
    name = "c" if letter == "S" and "C" not in series.axes else letter.lower()
    return Axis(name, role_of(letter))


def pixel_size(page: Page) -> tuple[float, float] | None:
    """Down and across, in whatever unit the page has."""
    down, across = (page.tags.valueof(name) for name in ("YResolution", "XResolution"))
    is_stated = all(isinstance(each, tuple) and len(each) == 2 and all(each) for each in (down, across))
    return (down[1] / down[0], across[1] / across[0]) if is_stated else None


def _native(series: Series) -> Native:
    page, resolution = series.keyframe, {}
    if steps := pixel_size(page):
        unit = page.tags.valueof("ResolutionUnit", RESUNIT.INCH)
        resolution = {"resolution": (1 / steps[1], 1 / steps[0]), "resolutionunit": int(unit)}
    credits = [
        (tag.code, tag.value) for tag in map(page.tags.get, _CREDITS) if tag and isinstance(tag.value, str)
    ]
    return Native(
        series.kind,
        series.shape,
        int(page.compression),
        int(page.predictor),
        is_paged=len(series.shape) > len(page.shape),
        is_thumbnail=bool(page.is_reduced),
        resolution=resolution,
        credits=tuple(credits),
    )


def _display(page: Page) -> Display:
    is_palette = page.photometric == PHOTOMETRIC.PALETTE
    if is_palette and page.colormap is None:
        raise ValueError("its palette is missing")
    # RGB 5-6-5 has a tuple of depths, and is widened as it is decoded.
    is_narrow = page.dtype.kind == "u" and page.bitspersample in range(8 * page.dtype.itemsize)
    is_known = page.photometric in _COLOURS or _is_decoded_to_rgb(page)
    return Display(
        palette=page.colormap if is_palette else None,
        # tifffile reports a missing tag as min-is-white too.
        min_is_white=page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE,
        bits=page.bitspersample if is_narrow else None,
        is_premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        icc=page.tags.valueof("InterColorProfile"),
        orientation=int(page.tags.valueof("Orientation", 1)),
        colour_space=None if is_known else str(getattr(page.photometric, "name", page.photometric)),
    )


def _is_decoded_to_rgb(page: Page) -> bool:
    """The JPEG decoder turns YCbCr into RGB, provided that it sees the three channels together."""
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return bool(page.photometric == PHOTOMETRIC.YCBCR and is_jpeg and page.shaped[-1] == 3)


def colours_of(page: Page) -> Colours:
    colours = Colours.RGB if _is_decoded_to_rgb(page) else _COLOURS.get(page.photometric, Colours.GREY)
    return colours if page.samplesperpixel >= len(colours.value) else Colours.GREY


def alpha_of(page: Page) -> int | None:
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return 3  # old writers leave the tag out
    for channel, meaning in enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)):
        if channel > 0 and meaning in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return channel
    return None


def _with_own_axes(metadata: Metadata, page: Page) -> Metadata:
    description = page.shaped_description or ""
    own = json.loads(description).get(_OWN_KEY, ()) if description.startswith("{") else ()
    if len(own) != len(metadata.axes):
        return metadata
    axes = (
        replace(
            axis, **{key: stated.get(key) for key in _OWN_FIELDS} | {"name": stated.get("name", axis.name)}
        )
        if stated
        else axis
        for axis, stated in zip(metadata.axes, own, strict=True)
    )
    return replace(metadata, axes=tuple(axes))


def description_of(shape: Shape, letters: str, metadata: Metadata, name: str) -> str:
    """tifffile's own kind of description, which can hold any shape."""
    description: dict[str, Any] = {"shape": shape}
    if any(axis.name or axis.step for axis in metadata.axes):
        fields = ({key: getattr(axis, key) for key in _OWN_FIELDS} for axis in metadata.axes)
        own = [{key: value for key, value in each.items() if value is not None} for each in fields]
        description |= {"axes": letters, _OWN_KEY: own}
    return json.dumps(description | ({"name": name} if name else {}))


def resolution_of(down: Axis, across: Axis) -> dict[str, Any]:
    """As tifffile takes it. TIFF has only inches and centimetres."""
    unit = "in" if down.unit == across.unit == "in" else "cm"
    sizes = [converted(axis.spacing, axis.unit, unit) for axis in (across, down)]
    code = next(code for code, name in _UNITS.items() if name == unit)
    if None in sizes and down.unit == across.unit:
        sizes, code = [across.spacing, down.spacing], RESUNIT.NONE
    if not all(size and 1 / _LARGEST_RATIO < size < _LARGEST_RATIO for size in sizes):
        return {}
    return {"resolution": tuple(1 / size for size in sizes if size), "resolutionunit": code}
