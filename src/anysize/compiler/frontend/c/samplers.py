"""A `sampler_t`, which is a set of flags whether the source or an argument gives it."""

from typing import Any, NamedTuple

FLAGS = {
    "CLK_NORMALIZED_COORDS_FALSE": 0,
    "CLK_NORMALIZED_COORDS_TRUE": 1,
    "CLK_ADDRESS_NONE": 0,
    "CLK_ADDRESS_CLAMP_TO_EDGE": 2,
    "CLK_ADDRESS_CLAMP": 4,
    "CLK_ADDRESS_REPEAT": 6,
    "CLK_ADDRESS_MIRRORED_REPEAT": 8,
    "CLK_FILTER_NEAREST": 0x10,
    "CLK_FILTER_LINEAR": 0x20,
}
_ADDRESS_BITS = 0xE
# Under CLK_ADDRESS_NONE any colour will do outside the image, so it is the nearest pixel's.
_MODES = {4: "constant", 6: "wrap", 8: "reflect"}
# The host's CL_ADDRESS_NONE and CL_FILTER_NEAREST. The others follow in the order of the flags.
_HOST_ADDRESS, _HOST_FILTER = 0x1130, 0x1140


class Sampler(NamedTuple):
    is_normalised: bool
    mode: str  # by SciPy's name
    is_linear: bool

    @staticmethod
    def of(flags: int) -> "Sampler":
        return Sampler(
            bool(flags & FLAGS["CLK_NORMALIZED_COORDS_TRUE"]),
            _MODES.get(flags & _ADDRESS_BITS, "nearest"),
            bool(flags & FLAGS["CLK_FILTER_LINEAR"]),
        )


def flags_of(value: Any) -> int | None:
    """From text as it would stand in the source, or from PyOpenCL's `Sampler`. None if it is neither."""
    if hasattr(value, "addressing_mode"):
        address, filter = value.addressing_mode - _HOST_ADDRESS, value.filter_mode - _HOST_FILTER
        return int(bool(value.normalized_coords) | address << 1 | FLAGS["CLK_FILTER_NEAREST"] << filter)
    if not isinstance(value, str):
        return None
    names = [name.strip().upper() for name in value.split("|")]
    topics = {name.removeprefix("CLK_").partition("_")[0] for name in names}
    if len(topics) < len(names) or not all(name in FLAGS for name in names):
        return None
    return sum(FLAGS[name] for name in names)
