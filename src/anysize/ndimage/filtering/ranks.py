"""The filters that pick the value of a given rank from each window."""

import operator
from collections.abc import Iterable
from typing import Any

from anysize.opkit import like_input, op
from anysize.opkit.arguments import BadArgument
from anysize.ops.filters.order import filter_by_rank


@op("input", result=like_input(), missing="handled")
def rank_filter(
    input: Any,
    rank: int,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Replace each element by the one that has the index `rank` once its window is sorted.

    A negative rank counts from the greatest. The other arguments are those of `median_filter`.

    Examples
    --------
    >>> ndimage.rank_filter(np.array([5, 1, 4, 2, 3]), -2, size=4)
    array([5, 5, 4, 3, 3])
    """
    index = operator.index(rank)
    filter_by_rank(lambda _: index, input, size, footprint, output, mode, cval, origin, axes)


@op("input", result=like_input(), missing="handled")
def percentile_filter(
    input: Any,
    percentile: float,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Iterable[int] = 0,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Replace each element by a percentile of its window, which is always one of the window's values.

    A negative percentile counts down from 100. The other arguments are those of `median_filter`.

    Examples
    --------
    >>> ndimage.percentile_filter(np.array([5, 1, 4, 2, 3]), 25, size=4)
    array([1, 4, 2, 2, 3])
    """
    if not -100 <= percentile <= 100:
        raise BadArgument(f"invalid percentile {percentile}: it must lie between -100 and 100")
    share = percentile + 100.0 if percentile < 0 else percentile

    def rank_of(count: int) -> int:
        return min(int(float(count) * share / 100.0), count - 1)

    filter_by_rank(rank_of, input, size, footprint, output, mode, cval, origin, axes)
