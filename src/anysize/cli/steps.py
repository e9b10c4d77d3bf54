"""The steps of a chain of filters, and the arrays between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import anysize as az
from anysize import ops
from anysize.opkit import Kind
from anysize.opkit.missing import Incomplete

Operation = Callable[..., object]  # called like those of anysize.ops: (input, output=, axes=)


@dataclass(frozen=True, slots=True)
class Step:
    operation: Operation
    kind: Kind


def between(shape: tuple[int, ...], dtype: np.dtype) -> Any:
    """For what passes between steps. Nothing is rounded to the picture's depth until the end."""
    return az.temporary(shape, np.promote_types(dtype, np.float32))


def marked(values: Any, has_missing: bool) -> Any:
    """Between steps, a missing element is NaN."""
    return Incomplete(values, np.nan) if has_missing else values


def copy_rounded(values: Any, output: Any, axes: object = None) -> None:
    """A window of one element rounds, saturates and marks missing elements as every filter does."""
    ops.uniform_filter(values, 1, output=output, axes=())
