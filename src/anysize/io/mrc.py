"""MRC and CCP4 maps. mrcfile reads and makes the header, and the sections follow it and its extension."""

import math
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import mrcfile
import numpy as np
from mrcfile import utils
from mrcfile.constants import IMAGE_STACK_SPACEGROUP, MAP_ID, VOLUME_SPACEGROUP, VOLUME_STACK_SPACEGROUP
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.mrcinterpreter import MrcInterpreter

from anysize.array.array import Array
from anysize.array.axes import SPATIAL, Axis
from anysize.array.metadata import Metadata
from anysize.compiler.ir.call import Shape
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.gzipped import check_plain, compress_if_named_so, content_of, elements_of
from anysize.io.handle import Handle
from anysize.io.origin import Origin
from anysize.io.units import converted
from anysize.runtime.threads import host_threads

_MRC = "MRC"  # in `Metadata.native`
_UNIT = "Å"
_STARTS = ("nxstart", "nystart", "nzstart")  # of the columns, rows and sections
_DIRECTIONS = ("mapc", "mapr", "maps")  # along which of x, y and z they run, from 1
_STEP_ELEMENTS, _STEPS_AT_ONCE = 2**17, 64


@dataclass(frozen=True, slots=True, eq=False)
class _Native:
    header: np.ndarray
    extension: bytes


def open_array(origin: Origin) -> Array:
    handle = Handle(origin.path, origin.name, origin.writable)
    # Many programs leave the machine stamp out. What matters is checked below, by the mode and the size.
    with warnings.catch_warnings(action="ignore"):
        file = MrcInterpreter(content_of(handle), permissive=True, header_only=True)
    header, file._iostream = file.header, None  # which it would flush when it is collected
    shape, stored = utils.data_shape_from_header(header), utils.data_dtype_from_header(header)
    if file.extended_header is None or min(shape) < 0:
        raise ValueError("the sizes in its header do not fit it")
    native = _Native(np.array(header).astype(HEADER_DTYPE), file.extended_header.tobytes())
    store = elements_of(handle, header.nbytes + int(header.nsymbt), shape, stored)
    return Array(store)._described(Metadata(_axes_of(native.header, len(shape)), native={_MRC: native}))


def _axes_of(header: np.ndarray, rank: int) -> tuple[Axis, ...]:
    """The origin is the header's own if it has one, and otherwise follows from the number of the first column."""
    directions = [int(header[each]) - 1 for each in _DIRECTIONS]
    names = ["xyz"[k] for k in directions] if sorted(directions) == [0, 1, 2] else list("xyz")
    axes = []
    for name, start in zip(names, _STARTS, strict=True):
        size = np.float32(header["cella"][name]) / np.float32(max(int(header[f"m{name}"]), 1))
        step = float(str(size)) if size > 0 else None
        origin = (
            float(header["origin"][name])
            if any(header["origin"].item())
            else int(header[start]) * (step or 0)
        )
        axes.append(Axis.named(name, origin=origin, step=step, unit=_UNIT) if step else Axis.named(name))
    return tuple(reversed([*axes, Axis("volume")][:rank]))


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    (blueprint,) = blueprints
    check_plain(blueprint, "MRC", ".mrc")
    shape, native = blueprint.shape, blueprint.metadata.native.get(_MRC)
    if not 2 <= len(shape) <= 4:
        raise Unsuitable(
            f"MRC holds 2 to 4 axes, and this has {len(shape)}. Write HDF5 (.h5) or Zarr instead"
        )
    with mrcfile.new(staging.path, overwrite=True) as file:
        header = np.array(native.header if native else file.header)
    _set_type(header, blueprint.dtype)
    is_moved = _set_geometry(header, shape, blueprint.metadata.axes, native is not None)
    # Only a crystal's symmetry holds for any part of it. Other extensions have a record for each section.
    extension = native.extension if native and (not is_moved or header["exttyp"] == b"CCP4") else b""
    header["nsymbt"] = len(extension)
    stored = utils.dtype_from_mode(header["mode"])
    with staging.path.open("wb") as content:
        content.write(header.tobytes() + extension)
        content.truncate(content.tell() + math.prod(shape) * stored.itemsize)
    array = Origin(staging.path, staging.name, None).open()
    array._store.dtype = blueprint.dtype  # which differs for uint8
    return Unfinished([array.reshape(shape)], partial(_finish, staging, header), _notes(blueprint.metadata))


def _set_type(header: np.ndarray, dtype: np.dtype) -> None:
    try:
        header["mode"] = utils.mode_from_dtype(dtype)
    except ValueError:
        raise Unsuitable(f"MRC cannot hold {dtype}. Choose float32, or write HDF5 (.h5) or Zarr") from None
    header["map"], header["machst"] = MAP_ID, utils.machine_stamp_from_byte_order("=")


def _set_geometry(header: np.ndarray, shape: Shape, axes: Sequence[Axis], is_copy: bool) -> bool:
    """Returns whether it differs from what the header had."""
    old = _axes_of(header, min(len(shape), 3))

    def geometry(axis: Axis) -> tuple[Any, ...]:
        return axis.role, axis.origin, axis.step, axis.unit

    is_same = list(map(geometry, old)) == list(map(geometry, axes[-3:]))
    if is_copy and is_same and utils.data_shape_from_header(header.view(np.recarray)) == shape:
        return False
    own = [*reversed(axes), Axis()][:3]  # columns, rows and sections
    names = [axis.role.value for axis in own if axis.role in SPATIAL]
    names += [name for name in "xyz" if name not in names]
    if len(set(names)) != len(names) or any(axis.role not in SPATIAL for axis in own[:2]):
        names = list("xyz")
    lengths = [*reversed(shape), 1][:3]
    has_origin = bool(any(header["origin"].item()))
    steps = [converted(axis.spacing, axis.unit or _UNIT, _UNIT) or 0.0 for axis in own]
    origins = [converted(axis.origin, axis.unit or _UNIT, _UNIT) or 0.0 for axis in own]
    starts = [origin / step if step else 0.0 for origin, step in zip(origins, steps, strict=True)]
    by_start = is_copy and not has_origin and np.allclose(starts, np.rint(starts), rtol=0, atol=1e-4)
    is_stack = len(shape) == 2 or (is_copy and header["ispg"] == IMAGE_STACK_SPACEGROUP and len(shape) == 3)
    is_crystal = VOLUME_SPACEGROUP < header["ispg"] < VOLUME_STACK_SPACEGROUP and len(shape) == 3
    old_steps = {axis.name: axis.step for axis in old}
    for k, name in enumerate(names):
        header[_DIRECTIONS[k]] = "xyz".index(name) + 1
        header[_STARTS[k]], header["origin"][name] = (round(starts[k]), 0) if by_start else (0, origins[k])
        if not (is_crystal and old_steps.get(name) == steps[k]):  # whose cell is not the part that is stored
            header[f"m{name}"] = 1 if is_stack and k == 2 else lengths[k]
            header["cella"][name] = steps[k] * header[f"m{name}"]
    header["nx"], header["ny"], header["nz"] = *lengths[:2], math.prod(shape[:-2])
    if not is_crystal:
        volume = VOLUME_STACK_SPACEGROUP if len(shape) == 4 else VOLUME_SPACEGROUP
        header["ispg"] = IMAGE_STACK_SPACEGROUP if is_stack else volume
    if len(shape) == 4 and names[2] != "z":
        raise Unsuitable(
            "a stack of volumes in MRC must have z as its second axis. Transpose it, or write Zarr"
        )
    return True


def _notes(metadata: Metadata) -> tuple[str, ...]:
    lost = {
        "MRC has no directions, so only the spacing and the origin are kept": metadata.place
        or any((axis.step or 0) < 0 for axis in metadata.axes),
        "MRC has no scale or offset, so the values are those that were stored": any(
            band.is_packed for band in metadata.bands
        ),
    }
    return tuple(note for note, is_lost in lost.items() if is_lost)


def _finish(staging: Staging, header: np.ndarray, arrays: Sequence[Array]) -> None:
    handle = Handle(staging.path, staging.name, writable=True)
    stored, offset = utils.dtype_from_mode(header["mode"]), header.nbytes + int(header["nsymbt"])
    header["dmin"], header["dmax"], header["dmean"], header["rms"] = _statistics(
        handle, offset, arrays[0].size, stored
    )
    handle.write(0, np.frombuffer(header.tobytes(), np.uint8))
    handle.close()
    compress_if_named_so(staging)


def _statistics(
    handle: Handle, offset: int, size: int, stored: np.dtype
) -> tuple[float, float, float, float]:
    """Viewers take their contrast from these. Where there are none, the format's marks for that."""
    undetermined = 0, -1, -2, -1
    if not size or stored.kind == "c":
        return undetermined

    def of_part(first: int) -> list[tuple[float, ...]]:
        found: list[tuple[float, ...]] = []
        for start in range(first, min(first + _STEPS_AT_ONCE * _STEP_ELEMENTS, size), _STEP_ELEMENTS):
            values = np.empty(min(_STEP_ELEMENTS, size - start), stored)
            handle.read_into(offset + start * stored.itemsize, values)
            with np.errstate(invalid="ignore"):
                wide = values.astype(np.float64)
                wide -= (mean := wide.mean())
                found.append((len(values), values.min(), values.max(), mean, np.einsum("i,i", wide, wide)))
        return found

    with ThreadPoolExecutor(host_threads()) as pool:
        parts = pool.map(of_part, range(0, size, _STEPS_AT_ONCE * _STEP_ELEMENTS))
        counts, lows, highs, means, squares = np.array(
            [each for part in parts for each in part], np.float64
        ).T
    if not np.isfinite(means).all():
        return undetermined
    mean = np.average(means, weights=counts)
    return lows.min(), highs.max(), mean, math.sqrt((squares + counts * (means - mean) ** 2).sum() / size)
