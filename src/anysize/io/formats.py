"""The file formats: how each is recognised, and what it can hold.

A format's `reader` is a module with a context manager `members(origin)`, which gives a list of `Member`. Its
`writer` is a module with `create(staging, blueprints)`, which gives an `Unfinished`. Each is imported on first use.
"""

import json
import stat
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from anysize.io.errors import Unsuitable


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    reader: str
    writer: str | None
    suffixes: tuple[str, ...]
    signatures: tuple[bytes | tuple[int, bytes], ...] = ()  # at the start of the file, or at an offset
    # The order in which the command stores axes that come from another format, by their roles. * is all others.
    order: str = "*"
    holds_several: bool = False  # arrays that differ in shape or type
    holds_nodata: bool = False
    holds_mask: bool = False
    is_picture: bool = False  # one page, which is encoded once it is complete
    is_resumable: bool = False  # given a staged file, `create` opens it and leaves its values alone

    def load(self, writing: bool = False) -> ModuleType:
        return import_module(f"anysize.io.{self.writer if writing else self.reader}")


JPEG = Format(
    "JPEG",
    "jpeg",
    "jpeg",
    (".jpg", ".jpeg", ".jpe", ".jfif"),
    (b"\xff\xd8\xff",),
    order="*yxs",
    holds_mask=True,  # and it is refused if it marks a pixel
    is_picture=True,
)
PNG = Format(
    "PNG", "png", "png", (".png",), (b"\x89PNG\r\n\x1a\n",), order="*yxs", holds_mask=True, is_picture=True
)
TIFF = Format(
    "TIFF",
    "tiff.read",
    "tiff.write",
    (".tif", ".tiff"),
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    order="*yxs",
    holds_several=True,
    holds_nodata=True,
    holds_mask=True,
)
WEBP = Format("WebP", "webp", None, (".webp",), ((8, b"WEBPVP8"),))
BMP = Format("BMP", "bmp", None, (".bmp",), (b"BM",))
JPEG_2000 = Format(
    "JPEG 2000", "gdal.jpeg2000", None, (".jp2", ".j2k"), (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51")
)
NPY = Format(".npy", "npy", "npy", (".npy",), (b"\x93NUMPY",), order="*s", is_resumable=True)
ZARR = Format(
    "Zarr", "zarr_folder", "zarr_folder", (".zarr",), order="*s", holds_nodata=True, is_resumable=True
)
FORMATS = (JPEG, PNG, TIFF, WEBP, JPEG_2000, NPY, ZARR, BMP)

ZARR_HEADERS = ("zarr.json", ".zarray", ".zgroup")
_HEADER_BYTES = 1024


def is_zarr_array(folder: Path) -> bool:
    """Not a group, which holds other arrays."""
    if (folder / "zarr.json").is_file():
        return bool(json.loads((folder / "zarr.json").read_bytes()).get("node_type") == "array")
    return (folder / ".zarray").is_file()


def format_of_content(path: Path) -> Format:
    """The name is not asked: names are often wrong."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        if not any((path / name).is_file() for name in ZARR_HEADERS):
            raise _unknown("it is a folder, and not a Zarr array")
        return ZARR
    if not stat.S_ISREG(mode):  # opening a pipe could wait for ever
        raise Unsuitable("it is not an ordinary file")
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    for format in FORMATS:
        marks = (each if isinstance(each, tuple) else (0, each) for each in format.signatures)
        if any(start.startswith(mark, offset) for offset, mark in marks):
            return format
    raise _unknown("its format is not known") if start else Unsuitable("it is empty")


def _unknown(cause: str) -> Unsuitable:
    return Unsuitable(
        f"{cause}. anysize reads {', '.join(sorted((each.name for each in FORMATS), key=str.lower))}. For another "
        "format, open the file with its own library and pass the array to a kernel or an op: any object with "
        "shape, dtype and slicing will do"
    )


def format_of_name(path: Path, for_arrays: bool = False) -> Format:
    """The format in which a file of this name is written."""
    written = [each for each in FORMATS if each.writer and not (for_arrays and each.is_picture)]
    for format in written:
        if path.name.lower().endswith(format.suffixes):
            return format
    *others, last = (each.suffixes[0] for each in written)
    raise Unsuitable(f"its name must end in {', '.join(others)} or {last}, which chooses the format")
