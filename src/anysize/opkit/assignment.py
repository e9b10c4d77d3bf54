"""`target[...] = source` as a launch, so that it suits arrays of every kind and waits for nothing."""

from typing import Any

import anysize.public as az
from anysize.opkit.batches import batches


def assign(target: Any, source: Any) -> None:
    for to, of in batches((target, source), target.ndim, rank=3):
        _assign[to.shape](to, of)


def fill(target: Any, value: Any) -> None:
    for (to,) in batches((target,), target.ndim, rank=3):
        _fill[to.shape](to, target.dtype.type(value))


@az.kernel
def _assign(target: Any, source: Any) -> None:
    target[az.index()] = target.dtype.type(source[az.index()])


@az.kernel
def _fill(target: Any, value: Any) -> None:
    target[az.index()] = value
