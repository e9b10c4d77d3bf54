"""The arrays of one launch of a filter, which may have missing elements."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import is_fusing, is_off_host, is_placeholder, with_an_axis
from anysize.opkit.missing import PLAIN, Marking, marking_of, mask_of, values_of


@dataclass(frozen=True, eq=False, slots=True)
class Access:
    """What a kernel has compiled in about the five arrays that `operands` gives it."""

    input: Marking
    output: Marking
    is_strict: bool  # a missing element makes each result missing whose window holds it

    def ends(self, source: Any, mask: Any, original: Any, target: Any, target_mask: Any) -> Any:
        """In a kernel: the source and the target, as tuples for the functions below. Each starts with its values."""
        writer = target, target_mask, self, source if original is None else original, mask
        if original is None:
            return (source, mask, self.input, self.is_strict), writer
        return (source, None, PLAIN, self.is_strict), writer


def operands(
    source: Any, target: Any, original: Any = None, is_strict: bool = False
) -> tuple[Access, list[Any]]:
    """The last of several launches is also given the filter's `original` input, for what was missing there."""
    if marking_of(original) is PLAIN:
        original = None
    marked = source if original is None else original
    arrays = [values_of(source), mask_of(marked), values_of(original), values_of(target), mask_of(target)]
    if not target.shape:
        arrays = [each if each is None else with_an_axis(each) for each in arrays]
    return _access(marking_of(marked), marking_of(target), is_strict), arrays


_access = lru_cache(maxsize=256)(Access)


def beside(target: Any, table: np.ndarray) -> Any:
    """A small input for a launch. Kept on the GPU that holds the target, it lets the launch run without a wait."""
    device = device_for_tables(target)
    return table if device is None else _resident(device, table.tobytes(), table.shape, table.dtype)


def device_for_tables(target: Any) -> Any:
    """None if they are to stay NumPy's."""
    values = values_of(target)
    is_there = is_off_host(values) and hardware.is_gpu() and not (is_placeholder(values) or is_fusing())
    return az.device() if is_there else None


@lru_cache(maxsize=32)
def _resident(device: Any, data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    return az.asarray(np.frombuffer(data, dtype).reshape(shape))


@az.func
def is_valid(source: Any, position: Any, mode: str | None) -> Any:
    return source[2].is_valid(source[0], source[1], position, mode)


@az.func
def store(target: Any, position: Any, value: Any, exact: Any, has_result: Any) -> None:
    """As `Marking.store`. What was missing stays missing."""
    values, mask, access, original, original_mask = target
    if access.output.is_plain:
        values[position] = value
    else:
        was_valid = access.input.is_valid(original, original_mask, position)
        access.output.store(values, mask, position, value, exact, has_result & was_valid)
