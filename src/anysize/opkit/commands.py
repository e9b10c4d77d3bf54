"""An op's entry in `anysize filter`."""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    """What a filter does with its window, which decides what a picture's alpha and offset mean for it."""

    MEAN = auto()  # it averages, so each pixel counts as much as it is opaque
    RANK = auto()  # it picks or maps values, so only transparent pixels are left out
    EDGES = auto()  # it takes differences, so an offset of the values cancels


@dataclass(frozen=True, slots=True)
class Setting:
    """A parameter of the op that the command can set, as in `box:size=15`. It has the type of its default."""

    name: str
    default: int | float
    least: int | float
    most: int | float


@dataclass(frozen=True, slots=True)
class Command:
    """The op is called with the picture, `output=`, the setting, and `axes=` if it has that parameter."""

    name: str
    kind: Kind
    setting: Setting | None = None
