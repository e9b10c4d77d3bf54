"""float16 in ops that are written for float32 and wider: they compute in float32, and round once at the end."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anysize.opkit.arrays import new_working, with_views
from anysize.opkit.assignment import assign, converted
from anysize.opkit.missing import values_of, with_values


def is_half(array: Any) -> bool:
    return getattr(getattr(array, "dtype", None), "char", None) == "e"


def widened(array: Any) -> Any:
    """A working copy of one that holds float16. Any other is given as it is."""
    if not is_half(array):
        return array
    return with_values(array, converted(with_views(values_of(array)), np.float32))


def in_float32(
    function: Callable[[dict[str, Any]], Any], names: Sequence[str], arguments: dict[str, Any]
) -> None:
    """Call a function that fills `output` from the arrays of these names."""
    output = arguments["output"]
    wide = {name: widened(arguments[name]) for name in names if is_half(arguments[name])}
    if is_half(output):
        wide["output"] = with_values(
            output, new_working(values_of(arguments[names[0]]), output.shape, np.float32)
        )
    function(arguments | wide)
    if is_half(output):
        assign(with_views(values_of(output)), values_of(wide["output"]))
