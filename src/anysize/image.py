"""`az.Image`: pixels in one of OpenCL's formats, for kernels in either language."""

import numbers
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize import language
from anysize.array.foreign import as_argument, is_read_only
from anysize.compiler.frontend.images.code import ImageArgument
from anysize.compiler.ir.call import Shape
from anysize.compiler.ir.image_formats import KINDS, TYPES, Form, form_of
from anysize.compiler.ir.types import I64, LIMITS
from anysize.kernels.python import kernel
from anysize.launch.deferral import run_writers_of
from anysize.launch.write_locks import past_lock

_NO_COLOUR = (0, 0, 0, 1)


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """As `clGetImageInfo` answers: sizes in bytes, and 0 for what the kind does not have."""

    kind: str
    order: str
    type: str
    element_size: int
    row_pitch: int
    slice_pitch: int
    width: int
    height: int = 0
    depth: int = 0
    array_size: int = 0


class Image(ImageArgument):
    """An image of any size. Kernels use it through `az.read`, `az.write` and `az.sample`, or as an `image2d_t`.

    Parameters
    ----------
    array : array
        The pixels, as stored: an axis for each of the kind's, then one for the channels. That one may be left out if
        a pixel is one number.
    kind : str
        "1d", "1d_buffer", "1d_array", "2d", "2d_array" or "3d".
    order, type : str
        OpenCL's channel order and channel type, such as "BGRA" and "half_float".
    row_pitch, slice_pitch : int, optional
        The bytes from one row, and one slice or layer, to the next. By default they are those of the array if it has
        padded rows, and otherwise the least.
    copy : bool
        If false, the image is the array's own memory, which may be a memory map.
    """

    def __init__(
        self,
        array: Any,
        kind: str = "2d",
        order: str = "RGBA",
        type: str = "unorm_int8",
        *,
        row_pitch: int | None = None,
        slice_pitch: int | None = None,
        copy: bool = True,
    ) -> None:
        self._form = form = form_of(kind, order, type)
        if copy:
            run_writers_of([array])
        array = np.asarray(as_argument(array, "the array"), copy=None if copy else False)
        pixels = _with_channels(array, form)
        self._has_channel_axis = pixels.ndim == array.ndim
        own = _own_pitches(pixels, form)
        self._row_pitch, self._slice_pitch = _pitches(pixels.shape[:-1], form, row_pitch, slice_pitch, own)
        if copy:
            self._pixels = self._allocate(pixels.shape)
            self._pixels[...] = pixels
        elif own == (self._row_pitch, self._slice_pitch):
            self._pixels = pixels
        else:
            raise ValueError(
                "copy=False needs an array whose pixels lie side by side in each row, in native byte order, "
                "with the pitches that are asked for. Leave it out, and the image will be a copy."
            )
        self._words = self._pixels.view(form.word)

    def _allocate(self, shape: Shape) -> np.ndarray:
        form, dtype = self._form, self._form.channel_type.dtype
        pitches = {"array_size": self._slice_pitch, "depth": self._slice_pitch, "height": self._row_pitch}
        strides = [pitches.get(axis, form.element_size) for axis in KINDS[form.kind]]
        return np.ndarray(
            shape, dtype, np.empty(shape[0] * strides[0], np.uint8), 0, (*strides, dtype.itemsize)
        )

    @property
    def shape(self) -> Shape:
        """The pixels along each axis, without the channels: the grid that visits each once."""
        return self._pixels.shape[:-1]

    @property
    def info(self) -> ImageInfo:
        form = self._form
        sizes = dict(zip(KINDS[form.kind], self.shape, strict=True))
        pitches = self._row_pitch, self._slice_pitch
        return ImageInfo(form.kind, form.order, form.type, form.element_size, *pitches, **sizes)

    def numpy(self) -> np.ndarray:
        """A copy of the pixels as they are stored, in the shape of the array that the image was made from."""
        run_writers_of([self._pixels])
        return (self._pixels if self._has_channel_axis else self._pixels[..., 0]).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an image gives only copies of its pixels")
        return np.asarray(self.numpy(), dtype)

    def fill(self, color: Any, region: Any = None) -> None:
        """Set pixels to `color`, converted as by `az.write`. `region` is a slice or an index for each axis."""
        lanes, box = _lanes(color, self._form), _box(region, self.shape)
        form = self._form
        if is_read_only(self._pixels):
            raise ValueError("the image is the memory of a read-only array: make it without copy=False")
        if all(part.start < part.stop for part in box):
            part = Image(past_lock(self._pixels)[box], form.kind, form.order, form.type, copy=False)
            _fill[part.shape](part, *lanes)

    def __reduce__(self) -> tuple[Any, ...]:
        form = self._form
        return _restore, (self.numpy(), form.kind, form.order, form.type, self._row_pitch, self._slice_pitch)

    def __repr__(self) -> str:
        form = self._form
        return f"<Image {form.kind} {'×'.join(map(str, self.shape))} {form.order} {form.type}>"


def _restore(array: np.ndarray, kind: str, order: str, type: str, row_pitch: int, slice_pitch: int) -> Image:
    return Image(array, kind, order, type, row_pitch=row_pitch, slice_pitch=slice_pitch)


@kernel
def _fill(image: Any, red: Any, green: Any, blue: Any, alpha: Any) -> None:
    language.write(image, language.index(), (red, green, blue, alpha))


def _with_channels(array: np.ndarray, form: Form) -> np.ndarray:
    dtype = form.channel_type.dtype
    if array.dtype.newbyteorder("=") != dtype:
        suiting = [
            repr(name) for name, type in TYPES.items() if type.dtype == array.dtype and not type.packing
        ]
        raise TypeError(
            f"the type {form.type!r} is stored as {dtype}, but the array holds {array.dtype}. "
            + (f"Pass type={' or '.join(suiting)}." if suiting else "Convert it with .astype().")
        )
    pixels = array[..., np.newaxis] if array.ndim == form.rank and form.numbers == 1 else array
    if pixels.shape[form.rank :] != (form.numbers,):
        axes = ", ".join([*KINDS[form.kind], *[str(form.numbers)] * (form.numbers > 1)])
        raise ValueError(
            f"a {form.kind} image of {form.order} {form.type} needs an array of the shape ({axes}), "
            f"not {array.shape}. Pass the kind= and order= that suit it, such as 'R' for one channel."
        )
    if not pixels.size:
        raise ValueError(f"an image needs at least one pixel, and the array has the shape {array.shape}")
    return pixels


def _own_pitches(pixels: np.ndarray, form: Form) -> tuple[int, int] | None:
    """The array's row and slice pitch, if it lies in memory as an image can."""
    *outer, width, _ = pixels.shape
    if not (pixels.dtype.isnative and pixels[(0,) * len(outer)].flags.c_contiguous):
        return None
    # The stride of an axis of length 1 is arbitrary.
    strides = {
        axis: step for axis, n, step in zip(KINDS[form.kind], outer, pixels.strides, strict=False) if n > 1
    }
    layers = strides.get("array_size", strides.get("depth"))
    row = strides.get("height", layers if form.kind == "1d_array" else None)
    if 0 in strides.values():
        return None
    try:
        return _pitches((*outer, width), form, row, layers, None)
    except ValueError:
        return None


def _pitches(shape: Shape, form: Form, row: Any, layer: Any, own: tuple[int, int] | None) -> tuple[int, int]:
    """The pitches that are given, checked by the rules of `clCreateImage`. None or 0 takes the default."""
    if own and not row and not layer:
        return own
    row = _pitch("row_pitch", row or (own and own[0]), shape[-1] * form.element_size, form.element_size)
    if form.rank == 3 or form.is_layered:
        return row, _pitch("slice_pitch", layer, row * (shape[1] if form.rank == 3 else 1), form.element_size)
    if layer:
        raise ValueError(f"a {form.kind} image has no slices, so it cannot have a slice_pitch")
    return row, 0


def _pitch(name: str, given: Any, least: int, unit: int) -> int:
    pitch = operator.index(given or least)
    if pitch < least or pitch % unit:
        raise ValueError(f"{name} counts bytes: it must be a multiple of {unit} from {least} up, not {pitch}")
    return pitch


def _lanes(color: Any, form: Form) -> list[Any]:
    given = list(color) if np.iterable(color) else [color] * 4
    if not (form.least_lanes <= len(given) <= 4 and all(isinstance(lane, numbers.Real) for lane in given)):
        raise ValueError(
            f"{color!r} is not a colour for an image of {form.order}. "
            "Give (red, green, blue, alpha), or one number for all."
        )
    lanes = [*given, *_NO_COLOUR[len(given) :]]
    if not form.is_integer:
        return [float(lane) for lane in lanes]
    return [round(min(max(lane, LIMITS[I64][0]), LIMITS[I64][1])) for lane in lanes]


def _box(region: Any, shape: Shape) -> tuple[slice, ...]:
    parts = () if region is None else region if isinstance(region, tuple) else (region,)
    if len(parts) > len(shape):
        raise IndexError(f"the region has {len(parts)} axes, but the image has {len(shape)}")
    parts += (slice(None),) * (len(shape) - len(parts))
    return tuple(_span(part, length) for part, length in zip(parts, shape, strict=True))


def _span(part: Any, length: int) -> slice:
    if isinstance(part, numbers.Integral):
        if not -length <= int(part) < length:
            raise IndexError(
                f"the region has the index {part}, which is out of range for a length of {length}"
            )
        return slice(int(part) % length, int(part) % length + 1)
    if not isinstance(part, slice | range) or part.step not in (None, 1):
        raise TypeError(
            f"a region is a slice without a step, or an index, for each axis, as in np.s_[10:20, 30:50]; "
            f"not {part!r}"
        )
    return slice(*slice(part.start, part.stop).indices(length)[:2])
