"""What ops are written with. `op` declares one, and the rest of these names describe it."""

from anysize.opkit.commands import Command, Kind, Setting
from anysize.opkit.declaration import op
from anysize.opkit.results import (
    BATCHED,
    BROADCAST,
    COUNTS,
    REDUCED,
    SAME_AXES,
    TRANSPOSED,
    like_input,
    resampled,
)

__all__ = [
    "BATCHED",
    "BROADCAST",
    "COUNTS",
    "REDUCED",
    "SAME_AXES",
    "TRANSPOSED",
    "Command",
    "Kind",
    "Setting",
    "like_input",
    "op",
    "resampled",
]
