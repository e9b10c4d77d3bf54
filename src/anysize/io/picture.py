"""A file's array as the command filters it: with known rows and columns, upright, and in plain samples."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.metadata import Colours, Metadata
from anysize.files.errors import Unsuitable, failing_to
from anysize.io.composed import Broadcast, Converted, redescribed
from anysize.io.orientation import upright
from anysize.io.samples import stretch, to_working_dtype, working_dtype

_MOST_CHANNELS = 4
_ALPHA_NOTE = "an array of four uint8 channels is taken as RGBA: the last channel is alpha"


def as_picture(array: Array, layout: str | None = None) -> Array:
    """`layout` has a letter for the role of each axis, and overrules the file."""
    with failing_to("read", array._store.name):
        working_dtype(array.dtype)
        if array.ndim < 2 or not array.size:
            raise Unsuitable(f"its array has the shape {array.shape}, and a picture needs rows and columns")
        if space := array._metadata.display.colour_space:
            raise Unsuitable(f"its colours are stored as {space}. Convert it to grey, RGB or CMYK")
        return upright(_in_plain_samples(_with_colours(with_axes(array, layout))))


def with_axes(array: Array, layout: str | None) -> Array:
    """With known rows and columns, and its values as they are stored."""
    with failing_to("read", array._store.name):
        return redescribed(array, _with_layout(array, layout) if layout else _with_plane(array))


def _with_layout(array: Array, layout: str) -> Metadata:
    if len(layout) != array.ndim:
        raise Unsuitable(
            f"--layout {layout} has {len(layout)} letters, and its array has the shape {array.shape}"
        )
    metadata = array._metadata
    for k, (letter, axis) in enumerate(zip(layout, metadata.axes, strict=True)):
        if axis.role is not Role(letter) and (axis.role, letter) != (Role.SAMPLE, "c"):
            is_own_name = axis.name is not None and len(axis.name) > 1
            metadata = metadata.with_axis(k, role=Role(letter), name=axis.name if is_own_name else letter)
    return metadata


def _with_plane(array: Array) -> Metadata:
    metadata = array._metadata
    if metadata.find(Role.Y) is not None and metadata.find(Role.X) is not None:
        return metadata
    unknown = [k for k, axis in enumerate(metadata.axes) if axis.role in (None, Role.Y, Role.X)]
    if array.ndim == 2 or len(unknown) == 2:
        roles = dict(zip(unknown if array.ndim > 2 else (0, 1), (Role.Y, Role.X), strict=True))
    elif array.shape[-1] <= _MOST_CHANNELS and unknown[-3:] == list(range(array.ndim))[-3:]:
        roles = dict(zip(unknown[-3:], (Role.Y, Role.X, Role.SAMPLE), strict=True))
    else:
        examples = f"{'tcz'[3 - min(array.ndim - 2, 3) :]}yx or {'tz'[2 - min(array.ndim - 3, 2) :]}yxc"
        raise Unsuitable(
            f"it does not say which axes of {array.shape} are its rows and columns. Give --layout with a letter "
            f"for each axis, from t, c, z, y and x, such as {examples}"
        )
    for position, role in roles.items():
        metadata = metadata.with_axis(position, role=role)
    return metadata


def _with_colours(array: Array) -> Array:
    """A last axis of channels makes up the pixels. An array does not say what they mean: four bytes are nearly
    always RGBA, and four floats or the bands of a map are not."""
    metadata, count = array._metadata, array.shape[-1]
    last = metadata.axes[-1]
    if last.role not in (Role.CHANNEL, Role.SAMPLE) or metadata.channel_axis != array.ndim - 1:
        return array
    has_alpha = count == 4 and array.dtype == np.uint8 and not last.bands and not metadata.place
    if not last.bands and (count == 3 or has_alpha):
        bands = (replace(metadata.band, colour=each.colour) for each in Colours.RGB.bands(count, alpha=3))
        metadata = metadata.with_axis(-1, bands=tuple(bands))
    return redescribed(array, metadata.with_axis(-1, role=Role.SAMPLE), *[_ALPHA_NOTE] * has_alpha)


def channels_last(array: Array) -> Array:
    """With a pixel's samples along the last axis, which is added if there is none."""
    if (axis := array._metadata.find(Role.SAMPLE)) is None:
        return array.reshape(*array.shape, 1)
    return array.transpose(*(k for k in range(array.ndim) if k != axis), axis)


def _in_plain_samples(array: Array) -> Array:
    """With no palette, with 0 as black, and in a type that a kernel can read."""
    metadata = array._metadata
    display, dtype = metadata.display, working_dtype(array.dtype)
    is_inverted = display.min_is_white and array.dtype.kind in "ub"
    if display.palette is not None:
        return _looked_up(channels_last(array), display.palette)
    if not (is_inverted or display.bits or dtype != array.dtype):
        return array
    samples, bits = channels_last(array), display.bits or 8 * dtype.itemsize
    levels = partial(_levels, bits=bits, is_inverted=is_inverted, alpha=metadata.alpha)
    plain = samples._metadata.with_display(bits=None, min_is_white=display.min_is_white and not is_inverted)
    result = _converted(samples, levels, plain, dtype)
    if 8 < bits < 8 * dtype.itemsize:
        note = f"{bits}-bit samples keep their values in {8 * dtype.itemsize} bits, so a viewer may show them dark"
        result._description.notes += (note,)
    return result if samples.ndim == array.ndim else result[..., 0]


def _converted(
    samples: Array, convert: Callable[[np.ndarray], np.ndarray], metadata: Metadata, dtype: np.dtype
) -> Array:
    """No-data is a stored value, so what it marks is given a mask instead."""
    channels = len(metadata.axes[-1].bands) or samples.shape[-1]
    result, description = Array(Converted(samples, convert, channels, dtype)), samples._description
    valid = samples.valid if channels == samples.shape[-1] else samples[..., :1].valid
    mask = Broadcast(valid, result.shape) if samples._declares_missing else None
    return result._described(
        replace(metadata, nodata=None), mask, name=description.name, notes=description.notes
    )


def _levels(samples: np.ndarray, bits: int, is_inverted: bool, alpha: int | None) -> np.ndarray:
    """Up to 8 bits, samples are shades and fill a byte. Above, they are measurements."""
    samples = to_working_dtype(samples)
    if is_inverted:
        samples[..., 0] ^= 2**bits - 1
    if bits < 8:
        stretch(samples, bits)
    elif alpha is not None and bits < 8 * samples.itemsize:
        stretch(samples[..., alpha], bits)  # opaque must stay opaque
    return samples


def _looked_up(samples: Array, palette: np.ndarray) -> Array:
    metadata, further = samples._metadata, samples.shape[-1] - 1
    if further and (samples.dtype != np.uint8 or metadata.display.bits):
        raise Unsuitable("it has a palette and further channels that are not of 8 bits")
    # Entries have 16 bits, but some writers store 8-bit values in them; libtiff guesses the same way.
    entries = (palette >> 8 if palette.max() > 255 else palette).T.astype(np.uint8, "C")
    bands = Colours.RGB.bands(3 + further, metadata.alpha and metadata.alpha + 2)
    metadata = metadata.for_other_values().with_axis(-1, name="c", role=Role.SAMPLE, bands=bands)
    return _converted(samples, partial(_look_up, entries=entries), metadata, entries.dtype)


def _look_up(samples: np.ndarray, entries: np.ndarray) -> np.ndarray:
    indices = samples[..., 0]
    colours: np.ndarray = entries[indices.view(np.uint8) if indices.dtype == bool else indices]
    return colours if samples.shape[-1] == 1 else np.concatenate([colours, samples[..., 1:]], axis=-1)
