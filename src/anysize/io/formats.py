"""The file formats: how each is recognised, and what it can hold.

A format is a module in this package and a row of `FORMATS`. The module is imported on first use, and has:

- `open_array(origin)`, which gives an `Array` over a `FileStore`; or, if a file may hold several arrays, a context
  manager `members(origin)`, which gives a list of `Member`.
- If it can be written, `create(staging, blueprints)`, which makes the file at `staging.path` and gives an `Unfinished`.

`npy.py` is a short example. Most stores are a `RawStore` for plain bytes, a `ChunkedStore` for encoded blocks, or a
`Sliced` for a library's own array.
"""

import gzip
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from anysize.files import zarr_layout
from anysize.files.errors import Unsuitable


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
    order="*tczyxs",
    holds_several=True,
    holds_nodata=True,
    holds_mask=True,
)
NPY = Format(".npy", "npy", "npy", (".npy",), (b"\x93NUMPY",), order="*s", is_resumable=True)
ZARR = Format(
    "Zarr",
    "zarr.read",
    "zarr.write",
    (".zarr",),
    order="*s",
    holds_several=True,
    holds_nodata=True,
    is_resumable=True,
)
NETCDF = Format(
    "NetCDF",
    "netcdf.read",
    "netcdf.write",
    (".nc", ".nc4", ".cdf"),
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"),
    order="*syx",
    holds_several=True,
    holds_nodata=True,
)
HDF5 = Format(
    "HDF5",
    "hdf5.read",
    "hdf5.write",
    (".h5", ".hdf5", ".hdf", ".he5"),
    tuple((offset, b"\x89HDF\r\n\x1a\n") for offset in (0, 512, 1024, 2048, 4096)),  # after any user block
    order="*syx",
    holds_several=True,
    holds_nodata=True,
)
NIFTI = Format(
    "NIfTI",
    "nifti",
    "nifti",
    (".nii", ".nii.gz"),
    ((344, b"n+1\0"), (344, b"ni1\0"), (4, b"n+2\0"), (4, b"ni2\0")),
    order="xyzt*s",
)
MRC = Format(
    "MRC",
    "mrc",
    "mrc",
    (".mrc", ".mrcs", ".map", ".ccp4", ".rec", ".mrc.gz", ".map.gz"),
    ((208, b"MAP "), (208, b"MAP\0")),
    order="*zyx",
)
# A file is of the first of these whose signature it has. A format that no other module names needs only its row.
FORMATS = [
    *(JPEG, PNG, TIFF),
    Format("WebP", "webp", None, (".webp",), ((8, b"WEBPVP8"),)),
    Format(
        "JPEG 2000",
        "gdal.jpeg2000",
        None,
        (".jp2", ".j2k"),
        (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51"),
    ),
    *(NPY, ZARR, NETCDF, HDF5, NIFTI, MRC),
    Format("BMP", "bmp", None, (".bmp",), (b"BM",)),
]

GZIP_SIGNATURE = b"\x1f\x8b"
_HEADER_BYTES = 8192


def format_of_content(path: Path) -> Format:
    """The name is asked last: names are often wrong."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        if not zarr_layout.is_node(path):
            raise _unknown("it is a folder, and not a Zarr array")
        return ZARR
    if not stat.S_ISREG(mode):  # opening a pipe could wait for ever
        raise Unsuitable("it is not an ordinary file")
    if not (start := _start_of(path)):
        raise Unsuitable("it is empty")
    format = _marked(start, FORMATS)
    if format is HDF5 and (path.name.lower().endswith(NETCDF.suffixes) or HDF5.load().is_netcdf(path)):
        return NETCDF
    if format := format or _unmarked(path, start):
        return format
    raise _unknown("its format is not known")


def _start_of(path: Path, open: Callable[[Path, str], Any] = open) -> bytes:
    with open(path, "rb") as file:
        return bytes(file.read(_HEADER_BYTES))


def _marked(start: bytes, formats: Sequence[Format]) -> Format | None:
    for format in formats:
        marks = (each if isinstance(each, tuple) else (0, each) for each in format.signatures)
        if any(start.startswith(mark, offset) for offset, mark in marks):
            return format
    return None


def _unmarked(path: Path, start: bytes) -> Format | None:
    """For a file that does not begin with its format's signature."""
    if start.startswith(GZIP_SIGNATURE) and (format := _marked(_start_of(path, gzip.open), (NIFTI, MRC))):
        return format
    if start.startswith(b"PK\x03\x04"):
        return ZARR if zarr_layout.nodes_of(path) else None
    if path.suffix == ".img" and path.with_suffix(".hdr").is_file():
        return _marked(_start_of(path.with_suffix(".hdr")), (NIFTI,))
    if path.suffix.lower() in (".mrc", ".mrcs", ".rec"):  # from before it had one
        return MRC
    unsigned = (each for each in FORMATS if not each.signatures and each is not ZARR)
    return next((each for each in unsigned if path.name.lower().endswith(each.suffixes)), None)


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
    if zarr_layout.is_node(path.parent) and not path.suffix:  # an array in a group
        return ZARR
    *others, last = (each.suffixes[0] for each in written)
    raise Unsuitable(f"its name must end in {', '.join(others)} or {last}, which chooses the format")
