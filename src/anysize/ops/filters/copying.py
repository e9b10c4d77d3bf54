"""The filter that changes nothing but an array's type, and how its missing elements are marked."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import anysize.public as az
from anysize.opkit.arrays import laid_out_like, may_overlap, new_temporary
from anysize.opkit.missing import mapped, mask_of, values_of
from anysize.ops.filters.access import Access, operands
from anysize.ops.filters.passes import finish
from anysize.sizes import CACHE_LINE


def copy(source: Any, target: Any, original: Any = None, divisor: Any = None) -> None:
    """With a `divisor`, `source` holds a box's sums."""
    access, arrays = operands(source, target, original)
    _kernel(access)[target.shape or 1](*arrays, divisor)


@contextmanager
def apart(source: Any, target: Any, along: int | None = None) -> Iterator[Any]:
    """The source, or a temporary copy that lies as the target does.

    It is copied if they overlap, since a work item that gives many results would read back those that it has written.
    It is also copied if the target's rows lie `along` an axis on which each of its own elements has a cache line.
    """
    pairs = [(part(source), part(target)) for part in (values_of, mask_of)]
    is_crossed = along is not None and _step(source, along) >= CACHE_LINE > _step(target, along)
    if not (is_crossed or any(may_overlap(a, b) for a, b in pairs if a is not None and b is not None)):
        yield source
        return
    with az.fuse():
        yield mapped(source, partial(_copied, like=values_of(target)))


def _step(array: Any, axis: int) -> int:
    strides = getattr(values_of(array), "strides", None)
    return abs(strides[axis]) if strides else 0


def _copied(array: Any, like: Any) -> Any:
    result = laid_out_like(lambda _, *rest: new_temporary(array, *rest), like, array.shape, array.dtype.type)
    copy(array, result)
    return result


@lru_cache(maxsize=128)
def _kernel(access: Access) -> Any:
    @az.kernel
    def copy(values: Any, mask: Any, original: Any, results: Any, shown: Any, divisor: Any) -> None:
        _, target = access.ends(values, mask, original, results, shown)
        finish(target, az.index(), values[az.index()], "sum", values.dtype.type, divisor)

    return copy
