"""What an array's numbers mean. Every format reads into this one record, and writes from it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np

from anysize.array.axes import CHANNELS, Axis, Band, Role
from anysize.array.selection import Selection
from anysize.compiler.ir.call import Shape
from anysize.runtime.storage import HostArray
from anysize.runtime.store import Store

ALPHA = "alpha"


class Colours(Enum):
    """What a picture's first channels are. Any after them are alpha, or measurements of some other kind."""

    GREY = (None,)
    RGB = ("red", "green", "blue")
    CMYK = ("cyan", "magenta", "yellow", "black")

    @classmethod
    def of(cls, bands: Sequence[Band]) -> "Colours":
        own = tuple(band.colour for band in bands)
        return next((each for each in cls if own[: len(each.value)] == each.value), cls.GREY)

    def bands(self, count: int, alpha: int | None = None) -> tuple[Band, ...]:
        colours = dict(enumerate(self.value)) | {alpha: ALPHA}
        return tuple(Band(colour=colours.get(channel)) for channel in range(count))

    def __str__(self) -> str:
        return "grey" if self is Colours.GREY else self.name


@dataclass(frozen=True, slots=True, eq=False)
class Place:
    """Where the elements are: `matrix @ (*index, 1)` is the centre of one.

    The matrix has two rows for a map, east and then north, and three for a scan: right, anterior and superior.
    """

    matrix: np.ndarray
    crs: str | None = None  # a map's coordinate system, as WKT

    @property
    def is_map(self) -> bool:
        return len(self.matrix) == 2

    def spans(self, plane: tuple[int, int]) -> bool:
        """Whether it is a map whose rows and columns are these two axes."""
        return self.is_map and bool(np.linalg.det(self.matrix[:, plane]))

    def after(self, indices: np.ndarray) -> Self:
        """For an array whose element at (*index, 1) is this one's at `indices @ (*index, 1)`."""
        return replace(self, matrix=self.matrix @ indices)


@dataclass(frozen=True, slots=True, eq=False)
class Sensor:
    """Control points or a camera model, which place a picture that is not yet a map."""

    pixels: Place  # of each element, the column and row that they speak of
    points: tuple[dict[str, Any], ...] = ()
    camera: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Display:
    """How a viewer turns stored samples into a picture."""

    palette: np.ndarray | None = None  # 16-bit red, green and blue, in three rows
    min_is_white: bool = False
    bits: int | None = None  # where fewer are in use than the dtype has
    is_premultiplied: bool = False
    icc: bytes | None = None
    orientation: int = 1  # as EXIF and TIFF number them
    colour_space: str | None = None  # TIFF's name for one that is none of `Colours`


@dataclass(frozen=True, slots=True, eq=False)
class Metadata:
    axes: tuple[Axis, ...]
    place: Place | None = None
    sensor: Sensor | None = None
    nodata: float | None = None
    band: Band = field(default_factory=Band)  # for all values, where no axis has bands
    display: Display = field(default_factory=Display)
    # What only one format can say, under that format's name. It must hold for any view, and any dtype.
    native: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def blank(cls, rank: int) -> Self:
        return cls((Axis(),) * rank)

    def find(self, *roles: Role) -> int | None:
        """The last axis that has one of these roles."""
        return next((k for k in reversed(range(len(self.axes))) if self.axes[k].role in roles), None)

    @property
    def channel_axis(self) -> int | None:
        return self.find(Role.SAMPLE) if self.find(Role.SAMPLE) is not None else self.find(*CHANNELS)

    @property
    def bands(self) -> tuple[Band, ...]:
        """Those of the channel axis if it has any, or else the one for all values."""
        axis = self.channel_axis
        return (axis is not None and self.axes[axis].bands) or (self.band,)

    @property
    def colours(self) -> Colours:
        return Colours.of(self.bands)

    @property
    def alpha(self) -> int | None:
        """Which channel, if it goes with another."""
        return next((k for k, band in enumerate(self.bands) if k and band.colour == ALPHA), None)

    def with_axis(self, position: int, **changes: Any) -> Self:
        axes = list(self.axes)
        axes[position] = replace(axes[position], **changes)
        return replace(self, axes=tuple(axes))

    def with_role(self, role: Role, /, **changes: Any) -> Self:
        """Change the axis that has this role, if one has."""
        position = self.find(role)
        return self if position is None else self.with_axis(position, **changes)

    def with_bands(self, change: Callable[[Band], Band]) -> Self:
        axes = tuple(replace(axis, bands=tuple(map(change, axis.bands))) for axis in self.axes)
        return replace(self, axes=axes, band=change(self.band))

    def with_nodata(self, nodata: float | None) -> Self:
        return replace(self, nodata=nodata)

    def with_display(self, **changes: Any) -> Self:
        return replace(self, display=replace(self.display, **changes))

    def placed(self, place: Place, unit: str | None) -> Self:
        """With this place, and the spacing that follows from it. An axis along one of the world's gets an origin."""
        result = replace(self, place=place)
        for position, column in enumerate(place.matrix.T[:-1]):
            along = np.flatnonzero(column)
            if len(along) == 1:
                origin, step = float(place.matrix[along[0], -1]), float(column[along[0]])
                result = result.with_axis(position, origin=origin, step=step, unit=unit)
            elif len(along):
                result = result.with_axis(
                    position, origin=None, step=float(np.linalg.norm(column)), unit=unit
                )
        return result

    def for_other_values(self) -> Self:
        """Without what describes the values, such as a scale and no-data. Where they lie is still true."""
        bare = replace(self.with_bands(lambda band: Band(colour=band.colour)), nodata=None)
        return bare.with_display(palette=None, min_is_white=False, bits=None)

    def viewed(self, selection: Selection) -> Self:
        """For a view of the array."""
        taken = [axis.taken(pick) for axis, pick in zip(self.axes, selection.picks, strict=False)]
        axes = [taken[k] if k < selection.rank else Axis() for k in selection.axes]
        chosen = [axis.bands[0] for k, axis in enumerate(taken) if axis.bands and k not in selection.axes]
        indices = _index_matrix(selection.rank, selection.axes)
        indices[:-1, :-1] *= np.array([pick.step for pick in selection.picks[: selection.rank]])[:, None]
        indices[:-1, -1] = [pick.start for pick in selection.picks[: selection.rank]]
        return replace(self._rearranged(axes, indices), band=chosen[0] if chosen else self.band)

    def fitted(self, own: Shape, shape: Shape) -> Self:
        """For an array of another shape. An axis of another length may be a crop or a resampling, so it
        keeps only its name."""
        sources = _matching_axes(self, own, shape)
        kept = [k if k is not None and own[k] == n else None for k, n in zip(sources, shape, strict=True)]
        return self.along(sources, kept)

    def along(self, sources: Sequence[int | None], kept: Collection[int | None]) -> Self:
        """For an array whose axes stand for these. One that is not `kept` has other elements, under its name."""
        axes = [
            Axis() if k is None else self.axes[k] if k in kept else Axis(self.axes[k].name, self.axes[k].role)
            for k in sources
        ]
        result = self._rearranged(
            axes, _index_matrix(len(self.axes), [k if k in kept else None for k in sources])
        )
        lost = [k for k in range(len(self.axes)) if k not in kept]
        place = self.place or (self.sensor and self.sensor.pixels)
        return replace(result, place=None, sensor=None) if place and place.matrix[:, lost].any() else result

    def resampled(self, own: Shape, shape: Shape, keeps_ends: bool = False) -> Self:
        """For the same extent in another number of elements, as a level of a pyramid has.

        With `keeps_ends`, the centres of the first and last elements stay in place, rather than their outer edges.
        """
        factors = np.divide(*(np.maximum(np.subtract(each, keeps_ends), 1) for each in (own, shape)))
        indices = np.diag([*factors, 1])
        indices[:-1, -1] = 0 if keeps_ends else (factors - 1) / 2
        axes = [axis.resampled(k) for axis, k in zip(self.axes, factors.tolist(), strict=True)]
        if keeps_ends:
            axes = [replace(new, origin=old.origin) for new, old in zip(axes, self.axes, strict=True)]
        return self._rearranged(axes, indices)

    def _rearranged(self, axes: Sequence[Axis], indices: np.ndarray) -> Self:
        sensor = self.sensor and replace(self.sensor, pixels=self.sensor.pixels.after(indices))
        result = replace(
            self, axes=tuple(axes), place=self.place and self.place.after(indices), sensor=sensor
        )
        if len(result.bands) != len(self.bands):
            result = result.with_display(colour_space=None)
        return result if result.colours is self.colours else result.with_display(icc=None)


@dataclass(eq=False)
class Description:
    """What all views of one array share. For a file that is being written, an op may add to it."""

    metadata: Metadata
    mask: Store | None = None  # in the array's shape: True where an element is valid
    name: str = ""  # among the file's arrays
    notes: tuple[str, ...] = ()  # what the user should be told about how the file was understood
    # How a file that is being written can come to declare missing elements.
    takes_nodata: bool = False
    new_mask: Callable[[], Store] | None = None
    is_finished: bool = False  # a new file that has got its name, and stays readable after its `with`
    owner_of_mask: Any = (
        None  # for a mask that is an expression: the array that keeps it true to its operands
    )

    def __reduce__(self) -> tuple[Any, ...]:
        # What another process declared would never reach the file.
        mask = self.mask if self.owner_of_mask is None else HostArray(self.owner_of_mask.numpy())
        return Description, (self.metadata, mask, self.name)


def picture_metadata(
    channels: int, colours: Colours = Colours.GREY, alpha: int | None = None, display: Display | None = None
) -> Metadata:
    """For (rows, columns, channels), or for (rows, columns) if there is one channel."""
    samples = [Axis("c", Role.SAMPLE, bands=colours.bands(channels, alpha))] * (channels > 1)
    return Metadata((Axis.named("y"), Axis.named("x"), *samples), display=display or Display())


def _index_matrix(rank: int, sources: Sequence[int | None]) -> np.ndarray:
    """From an index into a new array, whose axes are these of the old one, to the old one's index."""
    indices = np.zeros((rank + 1, len(sources) + 1))
    indices[-1, -1] = 1
    for position, source in enumerate(sources):
        if source is not None and source < rank:
            indices[source, position] = 1
    return indices


def _matching_axes(metadata: Metadata, own: Shape, shape: Shape) -> list[int | None]:
    """For each axis of `shape`, the axis of `own` that it stands for.

    The rows and columns are found by their lengths, as when a band is made from (rows, columns, 3), or a stack of
    bands from (rows, columns). The axes around them pair off outwards, as far as their lengths agree.
    """
    plane = sorted(k for k in (metadata.find(Role.Y), metadata.find(Role.X)) if k is not None)
    starts = [
        start
        for start in range(len(shape) - 1)
        if len(plane) == 2 and shape[start : start + 2] == own[plane[0] : plane[1] + 1]
    ]
    if len(own) == len(shape) and (not starts or plane[0] in starts):
        return list(range(len(own)))
    if not starts:
        return [None] * len(shape)
    shift = plane[0] - starts[-1]
    return [k if 0 <= k < len(own) and own[k] == n else None for k, n in enumerate(shape, shift)]
