"""OME-TIFF's description, which is XML. tifffile arranges the pages by it, and writes a plain one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from anysize.array.axes import Axis, Band, Role
from anysize.array.metadata import Metadata
from anysize.compiler.ir.call import Shape
from anysize.files.errors import Unsuitable
from anysize.io.units import converted, is_length, is_time, symbol_of

_STEPS = {
    Role.X: "PhysicalSizeX",
    Role.Y: "PhysicalSizeY",
    Role.Z: "PhysicalSizeZ",
    Role.TIME: "TimeIncrement",
}
_ORIGINS = {Role.X: "PositionX", Role.Y: "PositionY", Role.Z: "PositionZ"}
_DTYPES = (
    "int8",
    "int16",
    "int32",
    "uint8",
    "uint16",
    "uint32",
    "float32",
    "float64",
    "complex64",
    "complex128",
)
# Of a channel. The others are references to parts of the source's description.
_CHANNEL_FIELDS = [
    "AcquisitionMode",
    "Color",
    "ContrastMethod",
    "EmissionWavelength",
    "EmissionWavelengthUnit",
    "ExcitationWavelength",
    "ExcitationWavelengthUnit",
    "Fluor",
    "IlluminationType",
    "NDFilter",
    "PinholeSize",
    "PinholeSizeUnit",
    "PockelCellSetting",
]
_ARRANGEMENT = ("ID", "DimensionOrder", "SizeC", "SizeT", "SizeZ")
_STORAGE_FIELDS = ("BigEndian", "Interleaved", "SignificantBits")


@dataclass(frozen=True, slots=True)
class Description:
    xml: str
    image: int  # which of its images the array is


def description_elsewhere(tiff: tifffile.TiffFile, path: Path) -> str | None:
    """In a set of files, all but one may only name the file that has the description."""
    if not tiff.is_ome or "BinaryOnly" not in tiff.ome_metadata:
        return None
    pointer = ElementTree.fromstring(tiff.ome_metadata).find("{*}BinaryOnly")
    if pointer is None:
        return None
    master = path.with_name(Path(pointer.attrib["MetadataFile"]).name)
    if not master.is_file():
        raise Unsuitable(f"it is one file of an OME-TIFF whose description, {master.name}, is not beside it")
    is_tiff = master.suffix.lower() in (".tif", ".tiff", ".tf2", ".tf8", ".btf")
    return str(tifffile.tiffcomment(master)) if is_tiff else master.read_text("utf-8-sig")


def images_in(xml: str) -> list[Element]:
    """Those that have pages, of which tifffile makes a series each."""
    images = ElementTree.fromstring(xml).findall("{*}Image")
    return [image for image in images if image.find("{*}Pixels/{*}TiffData") is not None]


def with_ome(metadata: Metadata, shape: Shape, image: Element) -> Metadata:
    pixels = _pixels(image)
    plane = next(iter(pixels.findall("{*}Plane")), Element("Plane"))
    for role, key in _STEPS.items():
        if step := float(pixels.get(key, 0)):
            unit = symbol_of(pixels.get(f"{key}Unit", "s" if role is Role.TIME else "µm"))
            position = _ORIGINS.get(role, "")
            origin = converted(
                float(plane.get(position, 0)), symbol_of(plane.get(f"{position}Unit")), unit or ""
            )
            metadata = metadata.with_role(role, origin=origin, step=step, unit=unit)
    bands = tuple(_band(channel) for channel in pixels.findall("{*}Channel"))
    channels = metadata.find(Role.CHANNEL)
    if channels is not None and shape[channels] == len(bands):
        return metadata.with_axis(channels, bands=bands)
    return replace(metadata, band=bands[0]) if len(bands) == 1 else metadata


def _pixels(image: Element) -> Element:
    (pixels,) = image.findall("{*}Pixels")
    return pixels


def _band(channel: Element) -> Band:
    return Band(channel.get("Name"), attributes=_channel_fields(channel.attrib))


def _channel_fields(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(attributes[key]) for key in _CHANNEL_FIELDS if key in attributes}


def letters_for(letters: str, dtype: np.dtype) -> str | None:
    """The axes as OME names them, if it can hold the array. Those of no known role take a letter that is free."""
    free = [letter for letter in "TCZ" if letter not in letters]
    if letters.count("Q") > len(free) or dtype.name not in _DTYPES:
        return None
    named = "".join(free.pop() if letter == "Q" else letter for letter in reversed(letters))[::-1]
    fits = named.endswith(("YX", "YXS")) and len(set(named)) == len(named)
    return named if fits and ("S" not in named or named.endswith(("SYX", "YXS"))) else None


def can_state(axis: Axis) -> bool:
    """Whether OME has a field for the axis's step, and its unit."""
    return axis.role in _STEPS and (is_time if axis.role is Role.TIME else is_length)(axis.unit)


def fields_of(metadata: Metadata, letters: str, pages: int, name: str) -> dict[str, Any]:
    """As tifffile takes them."""
    fields: dict[str, Any] = {"axes": letters, **({"Name": name} if name else {})}
    plane: dict[str, Any] = {}
    for letter, axis in zip(letters, metadata.axes, strict=True):
        role = Role(letter.lower())
        if axis.spacing and can_state(replace(axis, role=role)):
            unit = "\u212b" if axis.unit == "Å" else axis.unit  # OME's is the sign, not the letter
            fields |= {_STEPS[role]: axis.spacing, f"{_STEPS[role]}Unit": unit}
            if role in (Role.X, Role.Y) and axis.origin is not None:
                plane |= {_ORIGINS[role]: [axis.origin] * pages, f"{_ORIGINS[role]}Unit": [unit] * pages}
    bands = metadata.axes[letters.index("C")].bands if "C" in letters else (metadata.band,)
    channels = [
        _channel_fields(band.attributes) | ({"Name": band.name} if band.name else {}) for band in bands
    ]
    if any(channels):
        fields["Channel"] = channels
    return fields | ({"Plane": plane} if plane else {})


def merged(source: str, written: str, descriptions: Sequence[Description]) -> str | None:
    """The source's description, with its instruments, planes and annotations, for the pages as they are written.

    None unless the new file has just the source's images.
    """
    root = ElementTree.fromstring(source)
    images, new_images = root.findall("{*}Image"), images_in(written)
    if [each.image for each in descriptions] != list(range(len(images))):
        return None
    namespace = root.tag.removesuffix("OME")
    for old, new in zip(map(_pixels, images), map(_pixels, new_images), strict=True):
        kept = {key: value for key, value in old.attrib.items() if key not in _STORAGE_FIELDS}
        # The source may have axes that the plain description cannot name, such as wavelengths along its channels.
        old.attrib = kept | {key: value for key, value in new.attrib.items() if key not in _ARRANGEMENT}
        places = old.findall("{*}TiffData")
        start = list(old).index(places[0])
        old[start : start + len(places)] = [
            Element(f"{namespace}TiffData", new.findall("{*}TiffData")[0].attrib)
        ]
    root.attrib.pop("UUID", None)
    # Readers look for the tag OME without a prefix.
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace)
    root.set("xmlns", namespace.strip("{}"))
    return '<?xml version="1.0" encoding="UTF-8"?>' + str(ElementTree.tostring(root, "us-ascii"), "ascii")
