"""What the OpenCL specification requires `clGetImageInfo` to say of an image. Nothing here asks a driver.

The rules are those of the OpenCL 3.0 API specification, under "Image Format Descriptor", "Image Descriptor" and
"Image Object Queries".
"""

import math
from typing import NamedTuple, TypeAlias

from anysize.compiler.ir.image_formats import KINDS, ORDERS, TYPES

# The dimensions that each kind of image has, in OpenCL's order. It must report 0 for the others.
DIMENSIONS = {kind: axes[::-1] for kind, axes in KINDS.items()}
ACCESSES = ("read_only", "write_only", "read_write")
HOSTS = ("none", "copy", "use", "allocate", "allocate_copy")
# A pitch describes the host's memory, so it must be 0 unless some is given.
HOSTS_WITH_DATA = ("copy", "use", "allocate_copy")

NO_BUFFER, ITS_BUFFER, ANOTHER_BUFFER = "none", "its buffer", "another object"

# PyOpenCL's own names lack some, such as ARGB.
_NAMES = {row.code: name for table in (ORDERS, TYPES) for name, row in table.items()}

Answers: TypeAlias = dict[str, int | str]


class Format(NamedTuple):
    """A vendor's own order or type goes by its number, such as "0x4076"."""

    order: str
    type: str

    @classmethod
    def of_codes(cls, order: int, type: int) -> "Format":
        return cls(_NAMES.get(order, hex(order)), _NAMES.get(type, hex(type)))

    @property
    def codes(self) -> tuple[int, int]:
        return ORDERS[self.order].code, TYPES[self.type].code

    def __str__(self) -> str:
        return f"{self.order}/{self.type}"

    @property
    def element_size(self) -> int:
        """0 for a format that is not in the core specification."""
        if self.order not in ORDERS or self.type not in TYPES:
            return 0
        type = TYPES[self.type]
        return type.dtype.itemsize * (1 if type.packing else len(ORDERS[self.order].channels))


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
