"""What the OpenCL specification requires `clGetImageInfo` to say of an image. Nothing here asks a driver.

The rules are those of the OpenCL 3.0 API specification, under "Image Format Descriptor", "Image Descriptor" and
"Image Object Queries".
"""

import math
from typing import NamedTuple, TypeAlias

# The dimensions that each kind of image has. It must report 0 for the others.
DIMENSIONS = {
    "1d": ("width",),
    "1d_buffer": ("width",),
    "1d_array": ("width", "array_size"),
    "2d": ("width", "height"),
    "2d_array": ("width", "height", "array_size"),
    "3d": ("width", "height", "depth"),
}
ACCESSES = ("read_only", "write_only", "read_write")
HOSTS = ("none", "copy", "use", "allocate", "allocate_copy")
# A pitch describes the host's memory, so it must be 0 unless some is given.
HOSTS_WITH_DATA = ("copy", "use", "allocate_copy")

NO_BUFFER, ITS_BUFFER, ANOTHER_BUFFER = "none", "its buffer", "another object"

# Each order with its channels, and each type with its bytes, in the order of their codes in cl.h.
_CHANNELS = {
    **{"R": 1, "A": 1, "RG": 2, "RA": 2, "RGB": 3, "RGBA": 4, "BGRA": 4, "ARGB": 4, "INTENSITY": 1},
    **{"LUMINANCE": 1, "Rx": 2, "RGx": 3, "RGBx": 4, "DEPTH": 1, "DEPTH_STENCIL": 0},
    **{"sRGB": 3, "sRGBx": 4, "sRGBA": 4, "sBGRA": 4, "ABGR": 4},
}
_BYTES = {
    **{"snorm_int8": 1, "snorm_int16": 2, "unorm_int8": 1, "unorm_int16": 2},
    **{"unorm_short_565": 2, "unorm_short_555": 2, "unorm_int_101010": 4},
    **{"signed_int8": 1, "signed_int16": 2, "signed_int32": 4},
    **{"unsigned_int8": 1, "unsigned_int16": 2, "unsigned_int32": 4},
    **{"half_float": 2, "float": 4, "unorm_int24": 0, "unorm_int_101010_2": 4},
}
_PACKED = ("unorm_short_565", "unorm_short_555", "unorm_int_101010", "unorm_int_101010_2")
# PyOpenCL's own tables lack some, such as ARGB.
_ORDERS, _TYPES = dict(enumerate(_CHANNELS, 0x10B0)), dict(enumerate(_BYTES, 0x10D0))
_CODES = {name: code for code, name in (_ORDERS | _TYPES).items()}

Answers: TypeAlias = dict[str, int | str]


class Format(NamedTuple):
    """A vendor's own order or type goes by its number, such as "0x4076"."""

    order: str
    type: str

    @classmethod
    def of_codes(cls, order: int, type: int) -> "Format":
        return cls(_ORDERS.get(order, hex(order)), _TYPES.get(type, hex(type)))

    @property
    def codes(self) -> tuple[int, int]:
        return _CODES[self.order], _CODES[self.type]

    def __str__(self) -> str:
        return f"{self.order}/{self.type}"

    @property
    def element_size(self) -> int:
        """0 for a format that the core specification does not define."""
        channels = _CHANNELS.get(self.order, 0)
        return channels and _BYTES.get(self.type, 0) * (1 if self.type in _PACKED else channels)


class Combination(NamedTuple):
    kind: str
    format: Format
    access: str
    host: str


class Case(NamedTuple):
    """One image to create. A pitch of 0 is left to the driver to compute."""

    combination: Combination
    size: tuple[int, ...]  # one number for each of the kind's dimensions
    row_pitch: int = 0
    slice_pitch: int = 0

    @property
    def dimensions(self) -> dict[str, int]:
        given = dict(zip(DIMENSIONS[self.combination.kind], self.size, strict=True))
        return {"width": 0, "height": 0, "depth": 0, "array_size": 0} | given

    @property
    def pitches(self) -> tuple[int, int]:
        """Bytes from one row to the next, and from one slice or layer to the next if there are any."""
        row = self.row_pitch or self.size[0] * self.combination.format.element_size
        if not has_slices(self.combination.kind):
            return row, 0
        return row, self.slice_pitch or row * math.prod(self.size[1:-1])

    @property
    def nbytes(self) -> int:
        row, layer = self.pitches
        return layer * self.size[-1] if layer else row * math.prod(self.size[1:])


def has_slices(kind: str) -> bool:
    return DIMENSIONS[kind][-1] in ("depth", "array_size")


def required(case: Case) -> Answers:
    kind, format, _, _ = case.combination
    row_pitch, slice_pitch = case.pitches
    return {
        "format": str(format),
        "element_size": format.element_size,
        "row_pitch": row_pitch,
        "slice_pitch": slice_pitch,
        **case.dimensions,
        "buffer": ITS_BUFFER if kind == "1d_buffer" else NO_BUFFER,
        "num_mip_levels": 0,
        "num_samples": 0,
    }
