"""Writing an image of objects that lacks the elements which its input lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import anysize.public as az
from anysize.opkit.arrays import with_an_axis
from anysize.opkit.marks import missing_mask
from anysize.opkit.missing import PLAIN, Marking, mapped, marking_of, mask_of, values_of


def with_axes(*arrays: Any) -> list[Any]:
    """Views in which a lone number is a row of one."""
    return [each if each is None else mapped(each, with_an_axis) for each in arrays]


@contextmanager
def writing(output: Any, input: Any) -> Iterator[Any]:
    """Gives the output's values, and marks the missing ones afterwards.

    Unlike a filter's result, a label is never moved off the no-data value, since it would then be another object's.
    """
    marking, values = marking_of(output), values_of(output)
    missing = None if PLAIN in (marking, marking_of(input)) else missing_mask(input)
    yield values
    if marking is not PLAIN:
        _marker(marking)[values.shape](values, mask_of(output), missing)


@lru_cache(maxsize=64)
def _marker(marking: Marking) -> Any:
    @az.kernel
    def mark_missing(values: Any, mask: Any, missing: Any) -> None:
        p = az.index()
        if missing is not None and missing[p]:
            marking.store(values, mask, p, values[p], values[p], False)
        elif mask is not None:
            mask[p] = not marking.is_inverted

    return mark_missing
