"""NumPy's rules for the number of bins in a histogram, such as "auto", from statistics that kernels gather."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arrays import on_host
from anysize.opkit.assignment import kernel_dtype, operand
from anysize.opkit.missing import PLAIN, Marking, marking_of, mask_of, values_of, with_values
from anysize.ops.tally import tally
from anysize.warning import warn

# In the search for the value of some rank.
_BINS_A_PASS = 2**12
# A bin of no more values is copied out and sorted, which takes one pass where splitting it would take several.
_FEW = 2**14


def bin_count(values: Any, rule: str, extremes: list[Any], limits: Any) -> int:
    """`values` is flat, and may be an `Incomplete`. `extremes` are its least and greatest, unless it has `limits`."""
    if rule not in _WIDTHS:
        raise ValueError(f"{rule!r} is not a valid estimator for `bins`: choose from {', '.join(_WIDTHS)}")
    ends = np.histogram_bin_edges(np.array(extremes, values.dtype), 1, limits)
    sample = _Sample(values, ends)
    if extremes:
        sample.extremes = np.array(extremes, sample.dtype)
    if extremes and marking_of(values) is PLAIN:
        sample.size = len(values)
    if not (sample.size and (width := _WIDTHS[rule](sample))):
        return 1
    first, last = limits if limits is not None else ends
    span = np.subtract(last, first, dtype=np.result_type(last, first, 0.0))
    return int(np.ceil(span / (max(width, 1) if values.dtype.kind in "iu" else width)))


class _Sample:
    """The valid values from one of `ends` to the other."""

    def __init__(self, values: Any, ends: np.ndarray) -> None:
        self.dtype, self._ends = values.dtype.newbyteorder("="), ends
        self._values = with_values(values, operand(values_of(values), ends.dtype))

    @cached_property
    def size(self) -> int:
        return int(self._fold("sum", _one, 0, np.int64(0)))

    def _fold(self, how: str, term: Callable[..., Any], setting: Any, nothing: Any) -> Any:
        if not (length := self._values.shape[0]):
            return nothing
        kernel, ends = (
            _term_kernel(marking_of(self._values), term),
            self._ends.astype(kernel_dtype(self._ends.dtype)),
        )
        return kernel[length].reduce(
            how, values_of(self._values), mask_of(self._values), *ends, setting, nothing
        )

    @cached_property
    def extremes(self) -> np.ndarray:
        held = self._values.dtype.type
        limits = np.finfo(held) if self.dtype.kind == "f" else np.iinfo(held)
        found = (
            self._fold("min", _itself, 0, held(limits.max)),
            self._fold("max", _itself, 0, held(limits.min)),
        )
        return np.array(found, self.dtype)

    @property
    def span(self) -> Any:
        least, greatest = self.extremes
        return greatest - least if self.dtype.kind == "f" else int(greatest) - int(least)

    def moment(self, power: int) -> float:
        """About the mean."""
        real = np.float64 if az.device().fp64 else np.float32
        mean = self._fold("sum", _POWERS[1], real(0), real(0)) / self.size
        return float(self._fold("sum", _POWERS[power], real(mean), real(0))) / self.size

    def counts(self, bins: int) -> np.ndarray:
        return self._counts_between(
            np.linspace(self._ends[0], self._ends[1], bins + 1, dtype=self._ends.dtype)
        )

    def _counts_between(self, edges: np.ndarray) -> np.ndarray:
        return on_host(tally(self._values, len(edges) - 1, edges.astype(kernel_dtype(edges.dtype)), None))

    def quartiles(self) -> np.ndarray:
        """The first and the third. Each lies between two neighbours in the sorted values."""
        places = (self.size - 1) * np.array([0.25, 0.75])
        ranks = [rank for place in places for rank in (math.floor(place), math.ceil(place))]
        neighbours = self._ranked(ranks)
        pairs = zip(neighbours.reshape(2, 2), places % 1, strict=True)
        return np.array([np.quantile(pair, [share])[0] for pair, share in pairs])

    def _ranked(self, ranks: list[int]) -> np.ndarray:
        """The values that would have these places if sorted. Each pass splits the bin that holds one."""
        least, greatest = self.extremes
        if self.size <= _FEW:
            return self._sorted_between(self.extremes, self.size)[ranks]
        # Bins of equal width are the quickest to count into, but only those of equally many keys are sure to end.
        shares = np.arange(_BINS_A_PASS) / _BINS_A_PASS
        with np.errstate(invalid="ignore"):
            even = ((1 - shares) * float(least) + shares * float(greatest)).astype(self.dtype)
        starts = np.unique(np.append(_keys(even.clip(least, greatest)), _keys(self.extremes[:1])))
        found = self._search(starts.tolist(), int(_keys(self.extremes)[1]), ranks)
        return _from_keys(found, self.dtype)

    def _search(self, starts: list[int], last: int, ranks: list[int]) -> list[int]:
        """The keys with these ranks, among the values of the bins that have these first keys."""
        below = np.append(0, np.cumsum(self._counts_between(_from_keys([*starts, last], self.dtype))))
        found: list[int] = []
        for k, group in itertools.groupby(ranks, lambda rank: np.searchsorted(below, rank, "right") - 1):
            low, high = starts[k], starts[k + 1] - 1 if k + 1 < len(starts) else last
            inner, step = [rank - below[k] for rank in group], (high - low) // _BINS_A_PASS + 1
            if low == high:
                found += [low] * len(inner)
            elif (count := int(below[k + 1] - below[k])) <= _FEW:
                found += _keys(
                    self._sorted_between(_from_keys([low, high], self.dtype), count)[inner]
                ).tolist()
            else:
                found += self._search([*range(low, high + 1, step)], high, inner)
        return found

    def _sorted_between(self, ends: np.ndarray, count: int) -> np.ndarray:
        """The values from one end to the other, of which there are `count`."""
        held = kernel_dtype(self.dtype)
        found, cursor = np.empty(count, held), np.zeros(1, np.int32)
        collect = _collecting_kernel(marking_of(self._values))[self._values.shape[0]]
        collect(values_of(self._values), mask_of(self._values), *ends.astype(held), found, cursor)
        return np.sort(on_host(found)).astype(self.dtype)


def _keys(values: np.ndarray) -> np.ndarray:
    """Integers that count the values of a type in their order."""
    if values.dtype.kind != "f":
        return values
    sizes: np.ndarray = np.abs(values).view(f"i{values.itemsize}")
    return np.asarray(np.where(values < 0, -sizes, sizes))


def _from_keys(keys: list[int], dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        return np.array(keys, dtype)
    sizes = np.abs(keys).astype(f"u{dtype.itemsize}").view(dtype)
    return np.where(np.less(keys, 0), -sizes, sizes)


def _one(value: Any, _: Any) -> Any:
    return 1


def _itself(value: Any, _: Any) -> Any:
    return value


def _power(power: int) -> Callable[[Any, Any], Any]:
    def deviation(value: Any, mean: Any) -> Any:
        return (value - mean) ** power

    return deviation


_POWERS = {power: _power(power) for power in (1, 2, 3)}


@lru_cache(maxsize=64)
def _term_kernel(marking: Marking, term: Callable[[Any, Any], Any]) -> Any:
    @az.kernel
    def terms(values: Any, mask: Any, low: Any, high: Any, setting: Any, nothing: Any) -> Any:
        value = values[az.index()]
        counts = (low <= value) & (value <= high) & marking.is_valid(values, mask, az.index())
        return term(value, setting) if counts else nothing

    return terms


@lru_cache(maxsize=64)
def _collecting_kernel(marking: Marking) -> Any:
    @az.kernel
    def collect(values: Any, mask: Any, low: Any, high: Any, found: Any, cursor: Any) -> None:
        value = values[az.index()]
        if (low <= value) & (value <= high) & marking.is_valid(values, mask, az.index()):
            found[az.atomic_add(cursor, 0, 1)] = value

    return collect


def _sturges(sample: _Sample) -> Any:
    return sample.span / (np.log2(sample.size) + 1)


def _square_root(sample: _Sample) -> Any:
    return sample.span / np.sqrt(sample.size)


def _rice(sample: _Sample) -> Any:
    return sample.span / (2 * sample.size ** (1 / 3))


def _scott(sample: _Sample) -> Any:
    return (
        (24 * math.sqrt(math.pi) / sample.size) ** (1 / 3) * math.sqrt(sample.moment(2)) if sample.span else 0
    )


def _freedman_diaconis(sample: _Sample) -> Any:
    first, third = sample.quartiles()
    return 2 * (third - first) * sample.size ** (-1 / 3)


def _doane(sample: _Sample) -> Any:
    n = sample.size
    if n <= 2 or not sample.span or not (variance := sample.moment(2)):
        return 0
    skewness, error = sample.moment(3) / variance**1.5, math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return sample.span / (1 + np.log2(n) + np.log2(1 + abs(skewness) / error))


def _stone(sample: _Sample) -> Any:
    """The width whose error is least by cross-validation."""
    if sample.size <= 1 or not sample.span:
        return 0

    def risk(bins: int) -> Any:
        shares = sample.counts(bins) / sample.size
        return (2 - (sample.size + 1) * shares.dot(shares)) / (sample.span / bins)

    most = max(100, math.isqrt(sample.size))
    if (best := min(range(1, most + 1), key=risk)) == most:
        warn("The number of bins estimated may be suboptimal.", RuntimeWarning)
    return sample.span / best


def _auto(sample: _Sample) -> Any:
    width = _freedman_diaconis(sample)
    if np.lib.NumpyVersion(np.__version__) >= "2.3.0":  # which bounds the bins that outliers can cause
        width = max(width, _square_root(sample) / 2)
    return min(width or math.inf, _sturges(sample))


_WIDTHS = {
    "auto": _auto,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": _rice,
    "scott": _scott,
    "sqrt": _square_root,
    "stone": _stone,
    "sturges": _sturges,
}
