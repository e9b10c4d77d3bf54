"""The filter that changes nothing but an array's type, and how its missing elements are marked."""

from functools import lru_cache
from typing import Any

import anysize.public as az
from anysize.ops.filters.access import Access, operands
from anysize.ops.filters.passes import finish


def copy(source: Any, target: Any, original: Any = None, divisor: Any = None) -> None:
    """With a `divisor`, `source` holds a box's sums."""
    access, arrays = operands(source, target, original)
    _kernel(access)[target.shape or 1](*arrays, divisor)


@lru_cache(maxsize=128)
def _kernel(access: Access) -> Any:
    @az.kernel
    def copy(values: Any, mask: Any, original: Any, results: Any, shown: Any, divisor: Any) -> None:
        _, target = access.ends(values, mask, original, results, shown)
        finish(target, az.index(), values[az.index()], "sum", values.dtype.type, divisor)

    return copy
