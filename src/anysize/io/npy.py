"""NumPy's .npy files."""

import math
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from anysize.array.array import Array
from anysize.compiler.ir.call import Shape
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable, truncated
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.handle import Handle
from anysize.io.origin import Origin
from anysize.io.raw import RawStore


def open_array(origin: Origin) -> Array:
    handle = Handle(origin.path, origin.name, origin.writable)
    shape, is_fortran, stored = _read_header(handle.file)
    if stored.hasobject:  # unpickling them could run anything
        raise Unsuitable("it holds Python objects, and not real numbers")
    offset, nbytes = handle.file.tell(), math.prod(shape) * stored.itemsize
    if offset + nbytes > handle.size:
        raise truncated(f"{'×'.join(map(str, shape))} {stored}", nbytes)
    array = Array(RawStore(handle, offset, shape[::-1] if is_fortran else shape, stored))
    return array.T if is_fortran else array


def _read_header(file: BinaryIO) -> tuple[Shape, bool, np.dtype]:
    # Version 3 differs from 2 only in how the names of a record's fields are encoded.
    first_version = npy_format.read_magic(file) == (1, 0)
    read_header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    return read_header(file)


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    (blueprint,) = blueprints
    if blueprint.chunks or (blueprint.compression or "none").lower() != "none":
        raise Unsuitable(".npy has neither chunks nor compression. Write Zarr (.zarr) or TIFF (.tif) instead")
    shape, dtype = blueprint.shape, blueprint.dtype
    if not staging.path.exists():
        with staging.path.open("wb") as file:
            header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
            npy_format.write_array_header_1_0(file, header)
            file.truncate(file.tell() + blueprint.nbytes)
    return Unfinished([Origin(staging.path, staging.name, None).open()])
