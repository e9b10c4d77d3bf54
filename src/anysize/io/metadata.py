"""What a file says about its pixels, beyond their values, that a result should say too."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

# TIFF's numbers for the units, which are also the ones that tifffile takes.
NO_UNIT, INCH, CENTIMETRE = 1, 2, 3

Ratio = float | tuple[int, int]
Tag = tuple[int, int, int, Any]  # a TIFF tag's code, type, count and value


@dataclass(frozen=True, slots=True)
class Metadata:
    resolution: tuple[Ratio, Ratio] | None = None  # pixels in a unit: across, then down
    unit: int = NO_UNIT
    icc: bytes | None = None
    geotiff: tuple[Tag, ...] = ()
    orientation: int = 1
    # Zarr's own, under the names that `zarr.create_array` has for them.
    zarr: dict[str, Any] = field(default_factory=dict)

    @property
    def per_millimetre(self) -> tuple[float, float] | None:
        if self.resolution is None or self.unit == NO_UNIT:
            return None
        millimetres = 25.4 if self.unit == INCH else 10
        across, down = (each[0] / each[1] if isinstance(each, tuple) else each for each in self.resolution)
        return across / millimetres, down / millimetres

    def without_profile(self) -> Self:
        """For a result in other colours, which the profile does not describe."""
        return replace(self, icc=None)
