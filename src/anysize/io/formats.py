"""The file formats: how each is recognised, and what it can hold."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anysize.io.errors import Unsuitable
from anysize.io.layout import Colour, Layout


@dataclass(frozen=True, slots=True)
class Format:
    """One format. A limit of None is no limit."""

    name: str
    module: str  # has open_array and open_pictures; imported on first use
    writer: str  # has create_array, create_pictures or both
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    longest_side: int | None = None
    dtypes: tuple[str, ...] | None = None
    colours: tuple[Colour, ...] = tuple(Colour)
    alpha: bool = True
    other_channels: bool = True
    most_channels: int | None = None
    pages: bool = True
    unlike_pages: bool = False
    is_array: bool = False  # it holds any one array, and says nothing of what the values mean


JPEG = Format(
    "JPEG",
    "anysize.io.jpeg",
    "anysize.io.jpeg",
    (".jpg", ".jpeg", ".jpe", ".jfif"),
    (b"\xff\xd8\xff",),
    longest_side=65500,  # libjpeg's limit, a little under the format's 65535
    dtypes=("uint8",),
    alpha=False,
    other_channels=False,
    pages=False,
)
PNG = Format(
    "PNG",
    "anysize.io.png",
    "anysize.io.png",
    (".png",),
    (b"\x89PNG\r\n\x1a\n",),
    longest_side=10_000_000,  # libvips's limit
    dtypes=("uint8", "uint16"),
    colours=(Colour.GREY, Colour.RGB),
    other_channels=False,
    pages=False,
)
TIFF = Format(
    "TIFF",
    "anysize.io.tiff",
    "anysize.io.tiff_write",
    (".tif", ".tiff"),
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    longest_side=2**32 - 1,
    most_channels=65535,
    unlike_pages=True,
)
NPY = Format(".npy", "anysize.io.npy", "anysize.io.npy", (".npy",), (b"\x93NUMPY",), is_array=True)
ZARR = Format("Zarr", "anysize.io.zarr_folder", "anysize.io.zarr_folder", (".zarr",), (), is_array=True)
FORMATS = (JPEG, PNG, TIFF, NPY, ZARR)

ZARR_HEADERS = ("zarr.json", ".zarray", ".zgroup")
SIGNATURE_BYTES = max(len(signature) for format in FORMATS for signature in format.signatures)


def is_zarr_array(folder: Path) -> bool:
    """Not a group, which holds other arrays."""
    if (folder / "zarr.json").is_file():
        return bool(json.loads((folder / "zarr.json").read_bytes()).get("node_type") == "array")
    return (folder / ".zarray").is_file()


def format_of_content(start: bytes) -> Format:
    """The format of a file that starts so. Its name is not asked: names are often wrong."""
    for format in FORMATS:
        if start.startswith(format.signatures):
            return format
    raise Unsuitable("it is not a JPEG, PNG, TIFF or .npy file" if start else "it is empty")


def format_of_name(path: Path) -> Format:
    for format in FORMATS:
        if path.suffix.lower() in format.suffixes:
            return format
    raise Unsuitable("its name must end in .jpg, .png, .tif, .npy or .zarr, which chooses the format")


def check_holds(format: Format, layouts: Sequence[Layout]) -> None:
    if not (limit := _limit_passed(format, layouts)):
        return
    for roomier in (TIFF, NPY):
        if not _limit_passed(roomier, layouts):
            raise Unsuitable(f"{format.name} {limit}. Write {roomier.name} ({roomier.suffixes[0]}) instead")
    raise Unsuitable(f"{format.name} {limit}")


def _limit_passed(format: Format, layouts: Sequence[Layout]) -> str | None:
    pages = sum(layout.pages for layout in layouts)
    if pages > 1 and not format.pages:
        return f"holds one page, and the result has {pages} pages"
    if len(layouts) > 1 and not format.unlike_pages:
        return f"holds one array, and the result has {pages} pages that differ in size or kind"
    for layout in layouts:
        if limit := _page_limit_passed(format, layout):
            return f"{limit}, and the result is {layout}"
    return None


def _page_limit_passed(format: Format, layout: Layout) -> str | None:
    if format.longest_side and max(layout.rows, layout.columns) > format.longest_side:
        return f"holds at most {format.longest_side} pixels on a side"
    if layout.other_channels and not format.other_channels:
        return "holds no channels beyond those of a colour"
    if format.most_channels and layout.channels > format.most_channels:
        return f"holds at most {format.most_channels} channels"
    if format.dtypes and layout.dtype.name not in format.dtypes:
        depths = " or ".join(f"{name.removeprefix('uint')}-bit" for name in format.dtypes)
        return f"holds only unsigned {depths} samples"
    if layout.colour not in format.colours:
        return f"cannot hold {layout.colour.value}"
    if layout.alpha is not None and not format.alpha:
        return "cannot hold alpha"
    return None
