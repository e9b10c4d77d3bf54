"""NIfTI 1 and 2. nibabel reads and writes the header, and the voxels follow it with the first axis running fastest."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import nibabel
import numpy as np
from nibabel.volumeutils import apply_read_scaling

from anysize.array.array import Array
from anysize.array.axes import SPATIAL, Axis, Band, Role
from anysize.array.metadata import Colours, Metadata, Place
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.decoded import Decoded
from anysize.io.gzipped import check_plain, compress_if_named_so, content_of, elements_of
from anysize.io.handle import Handle
from anysize.io.origin import Origin
from anysize.io.units import converted, symbol_of
from anysize.runtime.store import Store

_NIFTI = "NIfTI"  # in `Metadata.native`
_NAMES = ("x", "y", "z", "t", "c", "v", "w")
_LENGTH_UNITS = {"m": "meter", "mm": "mm", "µm": "micron"}
_TIME_UNITS = {"s": "sec", "ms": "msec", "µs": "usec", "hz": "hz", "ppm": "ppm", "rads": "rads"}
_MOST_SIDE_OF_VERSION_1 = 2**15 - 1
_OF_SLICES = ("dim_info", "slice_code", "slice_start", "slice_end", "slice_duration")
_OF_VALUES = ("cal_min", "cal_max", "intent_code", "intent_p1", "intent_p2", "intent_p3")


@dataclass(frozen=True, slots=True, eq=False)
class _Native:
    header: Any
    dtype: np.dtype  # as the array was read


def open_array(origin: Origin) -> Array:
    is_voxels = origin.path.suffix == ".img" and origin.path.with_suffix(".hdr").is_file()
    handle = Handle(
        origin.path.with_suffix(".hdr") if is_voxels else origin.path, origin.name, origin.writable
    )
    header = _read_header(handle)
    if not header.is_single:
        handle = Handle(origin.path.with_suffix(".img"), origin.name.with_suffix(".img"))
    shape, stored = header.get_data_shape(), header.get_data_dtype()
    samples = (len(stored.names),) if stored.names else ()  # red, green, blue and perhaps alpha
    offset = max(header.get_data_offset(), header.single_vox_offset if header.is_single else 0)
    store: Store = elements_of(
        handle, offset, (*shape[::-1], *samples), np.dtype(np.uint8) if samples else stored
    )
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0) and not samples and not origin.writable:
        store = Decoded(
            store, partial(apply_read_scaling, slope=np.float64(slope), inter=np.float64(intercept))
        )
    array = Array(store).transpose(*reversed(range(len(shape))), *range(len(shape), len(store.shape)))
    return array._described(_metadata_of(header, array))


def _read_header(handle: Handle) -> Any:
    start = content_of(handle).read(nibabel.Nifti2Header.sizeof_hdr)
    if nibabel.Nifti2Header.may_contain_header(start):
        kind = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.nifti2.Nifti2PairHeader
    else:
        kind = nibabel.Nifti1Header if start[344:347] == b"n+1" else nibabel.nifti1.Nifti1PairHeader
    return kind.from_fileobj(content_of(handle))


def _units_of(header: Any) -> tuple[str | None, str | None]:
    codes = nibabel.nifti1.unit_codes.label
    space, time = (codes.get(int(header["xyzt_units"]) & bits, "unknown") for bits in (0o07, 0o70))
    return symbol_of(None if space == "unknown" else space), symbol_of(None if time == "unknown" else time)


def _metadata_of(header: Any, array: Array) -> Metadata:
    zooms, (space, time) = [float(str(each)) for each in header.get_zooms()], _units_of(header)
    axes = [Axis.named(name) for name in _NAMES[: len(zooms)]]
    if array.ndim > len(zooms):
        count = array.shape[-1]
        axes.append(Axis.named("s", bands=Colours.RGB.bands(count, 3 if count == 4 else None)))
    metadata = Metadata(tuple(axes), native={_NIFTI: _Native(header, array.dtype)})
    spatial = min(len(zooms), 3)
    if header["sform_code"] or header["qform_code"]:
        matrix = np.zeros((3, array.ndim + 1))
        matrix[:, [*range(spatial), -1]] = header.get_best_affine()[:3, [*range(spatial), -1]]
        metadata = metadata.placed(Place(matrix), space)
    for k, zoom in enumerate(zooms[:spatial]):
        # A registration may have scaled the affine, and the voxels still have the size that was scanned.
        axis = metadata.axes[k]
        origin = axis.origin if math.isclose(zoom, axis.spacing or 0, rel_tol=1e-5) else None
        metadata = metadata.with_axis(
            k, origin=origin, step=math.copysign(zoom, axis.step or 1) or None, unit=space
        )
    if len(zooms) > 3 and zooms[3]:
        metadata = metadata.with_axis(3, origin=float(header["toffset"]), step=zooms[3], unit=time)
    return metadata


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    (blueprint,) = blueprints
    check_plain(blueprint, "NIfTI", ".nii")
    order = _stored_order(blueprint)
    header = _header_of(blueprint, order)
    with staging.path.open("wb") as file:
        header.write_to(content := io.BytesIO())
        file.write(content.getvalue())
        file.truncate(header.get_data_offset() + blueprint.nbytes)
    stored = Origin(staging.path, staging.name, None).open()
    own = [k for k in order if k is not None] + list(range(len(blueprint.shape)))[
        len(order) - order.count(None) :
    ]
    array = stored.reshape([blueprint.shape[k] for k in own]).transpose(np.argsort(own))
    return Unfinished([array], lambda _: compress_if_named_so(staging), _notes(blueprint.metadata))


def _is_rgb(blueprint: Blueprint) -> bool:
    axes, metadata = blueprint.metadata.axes, blueprint.metadata
    is_last = len(axes) > 1 and axes[-1].role is Role.SAMPLE and blueprint.shape[-1] in (3, 4)
    return is_last and blueprint.dtype == np.uint8 and metadata.colours is Colours.RGB


def _stored_order(blueprint: Blueprint) -> list[int | None]:
    """Which axis is each of NIfTI's: three of space, then time, then others. None is one of length 1."""
    roles = [axis.role for axis in blueprint.metadata.axes][: -1 if _is_rgb(blueprint) else None]
    is_named = any(role in SPATIAL for role in roles)
    space = [k for k, role in enumerate(roles) if role in SPATIAL or (role is None and not is_named)][:3]
    space = sorted(
        space + [k for k, role in enumerate(roles) if role is None and k not in space][: 3 - len(space)]
    )
    others = [k for k in range(len(roles)) if k not in space]
    time = [k for k in others if roles[k] is Role.TIME][:1] or [k for k in others if roles[k] is None][:1]
    order: list[int | None] = [*space, None, None, None][:3]
    order.append(time[0] if time else None)
    order += [k for k in others if k not in time]
    while order and order[-1] is None:
        order.pop()
    if not 1 <= len(order) <= len(_NAMES):
        raise Unsuitable(
            f"NIfTI holds 1 to 7 axes, with space and time first, and this needs {len(order)}. Write Zarr"
        )
    return order


def _header_of(blueprint: Blueprint, order: Sequence[int | None]) -> Any:
    metadata = blueprint.metadata
    shape = tuple(1 if k is None else blueprint.shape[k] for k in order)
    native: _Native | None = metadata.native.get(_NIFTI)
    is_second = max(shape) > _MOST_SIDE_OF_VERSION_1 or (
        native and isinstance(native.header, nibabel.Nifti2Header)
    )
    kind = nibabel.Nifti2Header if is_second else nibabel.Nifti1Header
    header = _copy_of(native.header, kind) if native else kind()
    if _is_rgb(blueprint):
        header.set_data_dtype("RGB" if blueprint.shape[-1] == 3 else "RGBA")
    elif blueprint.dtype.kind == "b" or blueprint.dtype == np.float16:
        raise Unsuitable(
            f"NIfTI cannot hold {blueprint.dtype}. Choose another dtype, such as uint8 or float32"
        )
    else:
        header.set_data_dtype(blueprint.dtype)
    header.set_data_shape(shape)
    band = metadata.bands[0] if _has_one_scale(metadata) else Band()
    header.set_slope_inter(band.scale, band.offset)
    is_moved = _set_geometry(header, metadata, order)
    if native and (is_moved or shape[:3] != native.header.get_data_shape()[:3]):
        _clear(header, _OF_SLICES)
    if native and blueprint.dtype != native.dtype:
        _clear(header, _OF_VALUES)
        header["intent_name"] = b""
    return header


def _copy_of(header: Any, kind: Any) -> Any:
    """For a single file in this machine's byte order, with the voxels straight after the header."""
    copy = kind.from_header(
        header.as_byteswapped("=") if header.endianness != kind().endianness else header, False
    )
    copy.extensions[:] = list(header.extensions)
    copy["sizeof_hdr"], copy["magic"], copy["vox_offset"] = kind.sizeof_hdr, kind.single_magic, 0
    return copy


def _clear(header: Any, fields: Sequence[str]) -> None:
    for name in fields:
        header[name] = 0


def _has_one_scale(metadata: Metadata) -> bool:
    return len({(band.scale, band.offset) for band in metadata.bands}) == 1


def _set_geometry(header: Any, metadata: Metadata, order: Sequence[int | None]) -> bool:
    """Returns whether the affine differs from the one that the header had."""
    axes = [Axis() if k is None else metadata.axes[k] for k in order]
    old_unit = _units_of(header)[0]
    unit = next((axis.unit for axis in axes[:3] if converted(1, axis.unit, "m")), None)
    if unit and unit not in _LENGTH_UNITS:
        unit = "µm" if (converted(1, unit, "mm") or 0) < 1 else "mm"
    steps = [(unit and converted(axis.spacing, axis.unit, unit)) or axis.spacing or 1.0 for axis in axes[:3]]
    time = axes[3] if len(axes) > 3 else Axis()
    time_unit = time.unit if time.unit in _TIME_UNITS else "s" if converted(1, time.unit, "s") else None
    factor = (time_unit and converted(1, time.unit, time_unit)) or 1.0
    affine = _affine_of(
        metadata, order, steps, header.get_best_affine() if _NIFTI in metadata.native else None
    )
    if affine is not None and unit and old_unit:
        affine[:3] *= converted(1, old_unit, unit)
    is_moved = _set_affine(header, affine)
    header.set_zooms([*steps, (time.spacing or 1.0) * factor, *[1.0] * len(axes)][: len(axes)])
    header.set_xyzt_units(_LENGTH_UNITS.get(unit or ""), _TIME_UNITS.get(time_unit or ""))
    header["toffset"] = (time.origin or 0.0) * factor
    return is_moved


def _affine_of(
    metadata: Metadata, order: Sequence[int | None], steps: Sequence[float], old: np.ndarray | None
) -> np.ndarray | None:
    place, affine = metadata.place, np.eye(4)
    if place is None or place.is_map:
        if old is not None or not any(axis.step for axis in metadata.axes):
            return None
        # Without an affine, readers would mirror the first axis.
        affine[range(len(steps)), range(len(steps))] = steps
        return affine
    columns = [place.matrix[:, k] for k in order[:3] if k is not None and place.matrix[:, k].any()]
    # A slice has lost a direction. It is the one of its scan that leaves the slice, or else is at right angles.
    normals = np.linalg.svd(np.array([*columns, np.zeros(3)]))[2][len(columns) :]
    if old is not None:
        normals = old[:3, :3].T[np.argsort(-np.linalg.norm(normals @ old[:3, :3], axis=0))]
    lost = iter(normals)
    for position, k in enumerate([*order, None, None][:3]):
        is_known = k is not None and place.matrix[:, k].any()
        affine[:3, position] = place.matrix[:, k] if is_known else next(lost)
    affine[:3, 3] = place.matrix[:, -1]
    return affine


def _set_affine(header: Any, affine: np.ndarray | None) -> bool:
    """The two transforms may lead to different spaces, such as the scanner's and an atlas's. Each keeps its own."""
    sform, qform, old = int(header["sform_code"]), int(header["qform_code"]), header.get_best_affine()
    if affine is None:
        _clear(header, ("sform_code", "qform_code"))
        return bool(sform or qform)
    if (sform or qform) and np.array_equal(affine, old):
        return False
    if qform:
        header.set_qform(header.get_qform() @ np.linalg.pinv(old) @ affine, qform)
    if sform or not qform:
        header.set_sform(affine, sform or "aligned")
    return True


def _notes(metadata: Metadata) -> tuple[str, ...]:
    lost = {
        "NIfTI has no place on a map, so only the spacing is kept": metadata.place and metadata.place.is_map,
        "NIfTI has one scale and offset, so those of the bands are left out": not _has_one_scale(metadata),
    }
    return tuple(note for note, is_lost in lost.items() if is_lost)
