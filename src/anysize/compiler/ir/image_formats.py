"""OpenCL's kinds of image, channel orders and channel types, and where each channel lies in a pixel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from anysize.compiler.ir.nodes import Texture
from anysize.compiler.ir.types import U16, U32, Type

LANES = "rgba"
# Each kind's axes, in NumPy's order.
KINDS = {
    "1d": ("width",),
    "1d_buffer": ("width",),
    "1d_array": ("array_size", "width"),
    "2d": ("height", "width"),
    "2d_array": ("array_size", "height", "width"),
    "3d": ("depth", "height", "width"),
}


class Order(NamedTuple):
    code: int  # OpenCL's number for it
    # For each stored channel, the lanes of a colour that reading it sets. It is written from the first.
    channels: tuple[str, ...]


class ChannelType(NamedTuple):
    code: int
    meaning: Literal["unorm", "snorm", "integer", "half", "float"]
    dtype: np.dtype
    # For a type that packs a whole pixel into one number: each channel's lowest bit and its width.
    packing: tuple[tuple[int, int], ...] = ()


ORDERS = {
    "R": Order(0x10B0, ("r",)),
    "A": Order(0x10B1, ("a",)),
    "RG": Order(0x10B2, ("r", "g")),
    "RA": Order(0x10B3, ("r", "a")),
    "RGB": Order(0x10B4, ("r", "g", "b")),
    "RGBA": Order(0x10B5, ("r", "g", "b", "a")),
    "BGRA": Order(0x10B6, ("b", "g", "r", "a")),
    "ARGB": Order(0x10B7, ("a", "r", "g", "b")),
    "INTENSITY": Order(0x10B8, ("rgba",)),
    "LUMINANCE": Order(0x10B9, ("rgb",)),
    "Rx": Order(0x10BA, ("r", "")),
    "RGx": Order(0x10BB, ("r", "g", "")),
    "RGBx": Order(0x10BC, ("r", "g", "b", "")),
    "DEPTH": Order(0x10BD, ("r",)),
    "sRGB": Order(0x10BF, ("r", "g", "b")),
    "sRGBx": Order(0x10C0, ("r", "g", "b", "")),
    "sRGBA": Order(0x10C1, ("r", "g", "b", "a")),
    "sBGRA": Order(0x10C2, ("b", "g", "r", "a")),
    "ABGR": Order(0x10C3, ("a", "b", "g", "r")),
}
TYPES = {
    "snorm_int8": ChannelType(0x10D0, "snorm", np.dtype("i1")),
    "snorm_int16": ChannelType(0x10D1, "snorm", np.dtype("i2")),
    "unorm_int8": ChannelType(0x10D2, "unorm", np.dtype("u1")),
    "unorm_int16": ChannelType(0x10D3, "unorm", U16),
    "unorm_short_565": ChannelType(0x10D4, "unorm", U16, ((11, 5), (5, 6), (0, 5))),
    "unorm_short_555": ChannelType(0x10D5, "unorm", U16, ((10, 5), (5, 5), (0, 5))),
    "unorm_int_101010": ChannelType(0x10D6, "unorm", U32, ((20, 10), (10, 10), (0, 10))),
    "signed_int8": ChannelType(0x10D7, "integer", np.dtype("i1")),
    "signed_int16": ChannelType(0x10D8, "integer", np.dtype("i2")),
    "signed_int32": ChannelType(0x10D9, "integer", np.dtype("i4")),
    "unsigned_int8": ChannelType(0x10DA, "integer", np.dtype("u1")),
    "unsigned_int16": ChannelType(0x10DB, "integer", U16),
    "unsigned_int32": ChannelType(0x10DC, "integer", U32),
    "half_float": ChannelType(0x10DD, "half", np.dtype("f2")),
    "float": ChannelType(0x10DE, "float", np.dtype("f4")),
    "unorm_int24": ChannelType(0x10DF, "unorm", U32, ((0, 24),)),
    "unorm_int_101010_2": ChannelType(0x10E0, "unorm", U32, ((22, 10), (12, 10), (2, 10), (0, 2))),
}
# By the count of channels that the type packs.
_PACKED_ORDERS = {1: ("DEPTH",), 3: ("RGB", "RGBx"), 4: ("RGBA",)}


class Field(NamedTuple):
    """Where one channel lies among a pixel's words."""

    lanes: str
    word: int
    shift: int
    bits: int


@dataclass(frozen=True)
class Form:
    """All that a kernel's code depends on: everything about an image but its size and its pixels."""

    kind: str
    order: str
    type: str

    def __post_init__(self) -> None:
        packing = self.channel_type.packing
        if packing and self.order not in _PACKED_ORDERS[len(packing)]:
            orders = " or ".join(map(repr, _PACKED_ORDERS[len(packing)]))
            raise ValueError(f"the type {self.type!r} goes with the order {orders}, not {self.order!r}")
        if self.is_srgb and self.type != "unorm_int8":
            raise ValueError(f"the order {self.order!r} goes with the type 'unorm_int8', not {self.type!r}")

    @property
    def channel_type(self) -> ChannelType:
        return TYPES[self.type]

    @property
    def rank(self) -> int:
        return len(KINDS[self.kind])

    @property
    def is_layered(self) -> bool:
        return "array_size" in KINDS[self.kind]

    @property
    def is_integer(self) -> bool:
        return self.channel_type.meaning == "integer"

    @property
    def is_srgb(self) -> bool:
        return self.order.startswith("s")

    @property
    def has_clear_border(self) -> bool:
        """Whether the border's alpha is 0 rather than 1. That is all that the x of an order such as RGBx is for."""
        return any("a" in lanes or not lanes for lanes in ORDERS[self.order].channels)

    @property
    def least_lanes(self) -> int:
        """How many of red, green, blue and alpha it takes to give every channel its value."""
        return 1 + max(LANES.index(field.lanes[0]) for field in self.fields)

    @property
    def numbers(self) -> int:
        """How many elements of the user's array make one pixel."""
        return 1 if self.channel_type.packing else len(ORDERS[self.order].channels)

    @property
    def element_size(self) -> int:
        return self.numbers * self.channel_type.dtype.itemsize

    @cached_property
    def word(self) -> Type:
        """What kernels load and store. Narrow channels share a word, since one load is quicker than four."""
        dtype = self.channel_type.dtype
        if dtype.itemsize == 4:
            return dtype
        return np.dtype(f"u{next(size for size in (4, 2, 1) if self.element_size % size == 0)}")

    @property
    def words(self) -> int:
        return self.element_size // self.word.itemsize

    @property
    def texture(self) -> Texture | None:
        """None for what no sampler filters, or gives as four floats from every word of a pixel."""
        if self.is_integer or self.order == "DEPTH" or self.order.endswith("x"):
            return None
        return Texture(
            self.kind.removesuffix("_buffer"), ORDERS[self.order].code, self.channel_type.code, self.words
        )

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        channels, bits = ORDERS[self.order].channels, 8 * self.channel_type.dtype.itemsize
        places = self.channel_type.packing or [(k * bits, bits) for k in range(len(channels))]
        return tuple(
            Field(lanes, *divmod(start, 8 * self.word.itemsize), width)
            for lanes, (start, width) in zip(channels, places, strict=False)
            if lanes
        )


def form_of(kind: str, order: str, type: str) -> Form:
    """From names as people write them: in any case, and with or without OpenCL's `CL_`."""
    return Form(_name(kind, KINDS, "kind"), _name(order, ORDERS, "order"), _name(type, TYPES, "type"))


def _name(given: object, known: dict, what: str) -> str:
    for name in known:
        if isinstance(given, str) and given.lower().removeprefix("cl_") == name.lower():
            return str(name)
    raise ValueError(f"{given!r} is not an image's {what}. Choose from: {', '.join(known)}")
