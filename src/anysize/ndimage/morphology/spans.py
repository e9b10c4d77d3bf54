"""Launches whose work items each take a span of a row. On a CPU, the places of a span are the lanes of its vectors."""

from collections.abc import Sequence
from typing import Any

import anysize.public as az
from anysize.ops.filters.passes import moved


def over_spans(kernel: Any, shape: Sequence[int], along: int, span: int) -> Any:
    launch = kernel[moved(tuple(shape), along, -(-shape[along] // span))]
    # Plain work items would themselves become the lanes.
    return launch.with_group((1,) * len(shape)) if span > 1 else launch


@az.func
def item_index(span: int) -> Any:
    return (*(az.group_index() if span > 1 else az.index()),)
