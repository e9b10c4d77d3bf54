"""The properties of labelled objects, as scikit-image defines them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from anysize import xp
from anysize.ndimage.measurements import statistics
from anysize.ndimage.measurements.boxes import slices_from
from anysize.ndimage.measurements.distributions import medians
from anysize.ndimage.measurements.ellipsoids import angles, eigenvalues, roots
from anysize.ndimage.measurements.objects import Objects
from anysize.ndimage.measurements.statistics import kind_of_sum
from anysize.ndimage.measurements.sums import quotient
from anysize.ndimage.measurements.tables import Statistic, tabulated
from anysize.opkit.arrays import on_host

# The sums and extremes that each property is made from, by the names in `Regions._first` and `Regions._second`.
_INERTIA, _WEIGHTED = ("places", "products"), ("total", "weighted")
NEEDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("label", "num_pixels", "area", "equivalent_diameter_area"), ()),
    **dict.fromkeys(("bbox", "slice", "area_bbox", "extent"), ("margins",)),
    "centroid": ("places",),
    "centroid_local": ("places", "margins"),
    **dict.fromkeys(("inertia_tensor", "inertia_tensor_eigvals", "eccentricity", "orientation"), _INERTIA),
    **dict.fromkeys(("axis_major_length", "axis_minor_length"), _INERTIA),
    "centroid_weighted": _WEIGHTED,
    "centroid_weighted_local": (*_WEIGHTED, "margins"),
    "intensity_mean": ("total",),
    "intensity_std": ("total", "squares"),
    "intensity_min": ("least", "greatest"),
    "intensity_max": ("greatest",),
    "intensity_median": ("greatest",),
}


class Regions:
    """Each property is a column with an entry for every slot, or a list of them, or a list of such lists.

    All that `properties` need is accumulated in two passes at most.
    """

    def __init__(self, objects: Objects, properties: Iterable[str], spacing: Sequence[float]) -> None:
        self._objects, self._spacing, self._rank = objects, spacing, len(spacing)
        self._needs = {"count", *(need for name in properties for need in NEEDS[name])}
        self._pairs = list(combinations_with_replacement(range(self._rank), 2))

    def _tabulated(
        self, wanted: dict[str, Sequence[Statistic]], given: Sequence[Any] = ()
    ) -> dict[str, list[Any]]:
        wanted = {name: each for name, each in wanted.items() if name in self._needs}
        columns = iter(tabulated(self._objects, [one for each in wanted.values() for one in each], given))
        return {name: [next(columns) for _ in each] for name, each in wanted.items()}

    @cached_property
    def _first(self) -> dict[str, list[Any]]:
        objects, dtype = self._objects, self._objects.image.dtype
        weighted = kind_of_sum(objects, "weighted" in self._needs)
        return self._tabulated(
            {
                "count": [statistics.COUNT],
                "margins": statistics.margins(self._rank),
                "places": [statistics.places(kind_of_sum(objects, 1, False), k) for k in range(self._rank)],
                "total": [statistics.total(weighted)],
                "weighted": statistics.weighted_places(weighted, self._rank),
                "least": [statistics.extreme_key(dtype, True)],
                "greatest": [statistics.extreme_key(dtype, False)],
            }
        )

    @cached_property
    def _second(self) -> dict[str, list[Any]]:
        """Sums of deviations, in which nothing cancels."""
        kind = kind_of_sum(self._objects, 2, False)
        given = list(self._centres) if "products" in self._needs else []
        given += [self.intensity_mean()] if "squares" in self._needs else []
        products = [statistics.products(kind, *pair) for pair in self._pairs]
        return self._tabulated({"products": products, "squares": [statistics.SQUARES]}, given)

    @cached_property
    def _centres(self) -> list[Any]:
        """The element nearest to each centroid."""
        return [np.rint(quotient(sums, np.maximum(self.num_pixels(), 1))) for sums in self._first["places"]]

    def _scaled(self, places: Iterable[Any]) -> list[Any]:
        return [each * step for each, step in zip(places, self._spacing, strict=True)]

    def _local(self, sums: Sequence[Any], weight: Any) -> list[Any]:
        return self._scaled(
            quotient(each, weight) - start for each, start in zip(sums, self.bbox(), strict=False)
        )

    def _box_size(self) -> Any:
        bounds = self.bbox()
        return math.prod(bounds[self._rank + axis] - bounds[axis] for axis in range(self._rank))

    def _require_rank(self, name: str, ranks: Sequence[int]) -> None:
        if self._rank not in ranks:
            raise NotImplementedError(f"Property {name} is not implemented for {self._rank}D images")

    def label(self) -> Any:
        count_up = np.arange if type(self.num_pixels()) is np.ndarray else xp.arange
        return self._objects.labels_of(count_up(self._objects.count)).astype(np.int64)

    def num_pixels(self) -> Any:
        return self._first["count"][0]

    def area(self) -> Any:
        return self.num_pixels() * math.prod(self._spacing)

    def equivalent_diameter_area(self) -> Any:
        return roots(self.area() * (2 * self._rank) / math.pi, self._rank)

    def bbox(self) -> list[Any]:
        return statistics.bounds_from(self._first["margins"], self._objects.shape)

    def slice(self) -> Any:
        return np.fromiter(slices_from([on_host(each) for each in self.bbox()]), object, self._objects.count)

    def area_bbox(self) -> Any:
        return self._box_size() * math.prod(self._spacing)

    def extent(self) -> Any:
        return quotient(self.num_pixels(), self._box_size())

    def centroid(self) -> list[Any]:
        return self._scaled(quotient(sums, self.num_pixels()) for sums in self._first["places"])

    def centroid_local(self) -> list[Any]:
        return self._local(self._first["places"], self.num_pixels())

    @cached_property
    def _covariances(self) -> dict[tuple[int, int], Any]:
        count, steps = self.num_pixels(), self._spacing
        offsets = [
            sums - count * centres.astype(sums.dtype)
            for sums, centres in zip(self._first["places"], self._centres, strict=True)
        ]
        return {
            (a, b): quotient(sums - quotient(offsets[a], count) * offsets[b], count) * (steps[a] * steps[b])
            for (a, b), sums in zip(self._pairs, self._second["products"], strict=True)
        }

    def inertia_tensor(self) -> list[list[Any]]:
        def entry(a: int, b: int) -> Any:
            if a != b:
                return -self._covariances[min(a, b), max(a, b)]
            return sum(self._covariances[k, k] for k in range(self._rank) if k != a)

        return [[entry(a, b) for b in range(self._rank)] for a in range(self._rank)]

    @cached_property
    def _variances(self) -> list[Any]:
        """Along the principal axes, from the longest to the shortest."""
        return eigenvalues([self._covariances[pair] for pair in self._pairs], self._rank)

    def inertia_tensor_eigvals(self) -> list[Any]:
        ranks = range(self._rank)
        return [sum(self._variances[k] for k in ranks if k != axis) for axis in reversed(ranks)]

    def axis_major_length(self) -> Any:
        """That of the ellipsoid with the same variances."""
        return np.sqrt(self._variances[0] * (4 * (self._rank + 2)))

    def axis_minor_length(self) -> Any:
        return np.sqrt(self._variances[-1] * (4 * (self._rank + 2)))

    def eccentricity(self) -> Any:
        self._require_rank("eccentricity", [2])
        longer, shorter = self._variances
        return np.where(longer > 0, np.sqrt(1 - quotient(shorter, longer)), 0)

    def orientation(self) -> Any:
        self._require_rank("orientation", [2])
        return angles(*(self._covariances[pair] for pair in self._pairs))

    def centroid_weighted(self) -> list[Any]:
        return self._scaled(quotient(sums, self._first["total"][0]) for sums in self._first["weighted"])

    def centroid_weighted_local(self) -> list[Any]:
        return self._local(self._first["weighted"], self._first["total"][0])

    def intensity_mean(self) -> Any:
        return quotient(self._first["total"][0], self.num_pixels())

    def intensity_std(self) -> Any:
        return np.sqrt(quotient(self._second["squares"][0], self.num_pixels()))

    def intensity_min(self) -> Any:
        return self._with_nan(statistics.values_from(~self._first["least"][0], self._objects.values.dtype))

    def intensity_max(self) -> Any:
        return self._with_nan(statistics.values_from(self._first["greatest"][0], self._objects.values.dtype))

    def intensity_median(self) -> Any:
        return self._with_nan(medians(replace(self._objects, index_shape=(self._objects.count,))))

    def _with_nan(self, column: Any) -> Any:
        """NaN for an object that has a NaN, or only missing intensities."""
        greatest = statistics.values_from(self._first["greatest"][0], self._objects.values.dtype)
        return np.where((greatest == greatest) & (self.num_pixels() > 0), column.astype(np.float64), np.nan)
