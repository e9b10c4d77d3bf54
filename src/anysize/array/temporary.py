"""`az.temporary`: an array between the launches of a fused block, of which only a tile exists at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anysize.array.resident import ResidentArray, Unusable
from anysize.compiler.ir.call import Shape
from anysize.launch import deferral
from anysize.runtime.choice import current
from anysize.runtime.resident.allocation import allocate

OUTSIDE = (
    "this temporary is used outside its `with az.fuse():` block, where its elements do not exist.\n"
    "Use az.empty for an array that outlives the block."
)


class Temporary(ResidentArray):
    """It belongs to the block that it is made in, or else first used in. Until then it is a shape and a dtype."""

    __slots__ = ("_dtype", "_shape")

    def __init__(self, shape: Shape, dtype: np.dtype) -> None:
        self._shape, self._dtype, self._identity = shape, dtype, None
        if deferral.is_fusing():
            self._join_block()

    shape = property(lambda self: self._shape)
    dtype = property(lambda self: self._dtype)

    def __repr__(self) -> str:
        return f"<temporary of {self.shape} {self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Temporary, (self._shape, self._dtype)

    def __getattr__(self, name: str) -> Any:
        if name not in ("_view", "_allocation"):
            raise AttributeError(f"a temporary has no attribute {name!r}")
        if not deferral.is_fusing():
            raise Unusable(OUTSIDE)
        self._join_block()
        return getattr(self, name)

    def _join_block(self) -> None:
        scope, nbytes = deferral.current_scope(), math.prod(self._shape) * self._dtype.itemsize
        assert scope
        self._allocation = allocation = allocate(nbytes, "any", current()[0], may_go_unused=True)
        self._view = allocation.whole = np.ndarray(self._shape, self._dtype, allocation.host)
        allocation.is_temporary = True
        allocation.written = None if scope.is_ours else []
        scope.temporaries.append(allocation)
