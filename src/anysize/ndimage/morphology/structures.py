"""Structuring elements. They are small, so they are NumPy's arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from anysize.opkit.arguments import per_axis


def generate_binary_structure(rank: int, connectivity: int) -> np.ndarray:
    """The centre of a box of side 3, and its neighbours that differ from it along at most `connectivity` axes.

    Examples
    --------
    >>> ndimage.generate_binary_structure(2, 1).astype(int)
    array([[0, 1, 0],
           [1, 1, 1],
           [0, 1, 0]])
    """
    differing = (np.indices((3,) * max(rank, 0)) != 1).sum(0)
    return np.asarray(differing <= max(connectivity, 1))


def iterate_structure(structure: Any, iterations: int, origin: int | Iterable[int] | None = None) -> Any:
    """The structure that does in one dilation what `structure` does in `iterations` of them.

    With an `origin`, the result is a pair: that structure, and the origin that goes with it.

    Examples
    --------
    >>> ndimage.iterate_structure([1, 0, 1], 2).astype(int)
    array([1, 0, 1, 0, 1])
    """
    structure = np.asarray(structure)
    if iterations < 2:
        return structure.copy()
    grown = structure != 0
    for _ in range(iterations - 1):
        before, grown = grown, np.zeros(np.add(grown.shape, structure.shape).astype(int) - 1, bool)
        for corner in np.argwhere(structure):
            grown[tuple(map(slice, corner, corner + before.shape))] |= before
    if origin is None:
        return grown
    return grown, [iterations * each for each in per_axis(origin, structure.ndim, "origin")]


def reflected_origins(origin: Any, shape: Sequence[int]) -> list[int]:
    """The origins that keep a window of this shape on the same element once it is flipped, as for a dilation."""
    origins = per_axis(origin, len(shape), "origin")
    return [-each - (size % 2 == 0) for each, size in zip(origins, shape, strict=True)]
