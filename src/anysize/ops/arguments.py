"""The arguments that filters share with `scipy.ndimage`, checked as it checks them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

MAX_RANK = 5
_MODES = {mode: mode for mode in ("reflect", "constant", "nearest", "mirror", "wrap")}
_MODES |= {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}


class BadArgument(ValueError, RuntimeError):
    """SciPy raises RuntimeError for these, where most people would look for ValueError."""


def input_array(input: Any) -> Any:
    """An array, or anything that can be sliced like one, which is then read only a tile at a time."""
    is_sliceable = all(hasattr(input, name) for name in ("shape", "dtype", "__getitem__"))
    array = input if is_sliceable and isinstance(input.dtype, np.dtype) else np.asarray(input)
    _check_dtype(array.dtype, "input")
    if len(array.shape) > MAX_RANK:
        raise BadArgument(f"input has {len(array.shape)} dimensions, and the most is {MAX_RANK}: reshape it")
    return array


def output_array(output: Any, input: Any, default: type) -> np.ndarray:
    """`output` is an array to fill, a dtype, or None."""
    if isinstance(output, np.ndarray):
        if output.shape != input.shape:
            raise BadArgument(
                f"output has the shape {output.shape}, and must have the input's, {input.shape}"
            )
        _check_dtype(output.dtype, "output")
        return output
    dtype = np.dtype(default if output is None else output)
    _check_dtype(dtype, "output")
    is_fortran = isinstance(input, np.ndarray) and input.flags.fnc
    return np.empty(input.shape, dtype, "F" if is_fortran else "C")


def filtered_axes(axes: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axes is None else normalize_axis_tuple(axes, rank, "axes")


def boundary_modes(mode: str | Sequence[str], count: int) -> tuple[str, ...]:
    modes: list[Any] = list(mode) if isinstance(mode, list | tuple) else [mode] * max(count, 1)
    for name in modes:
        if not isinstance(name, str) or name not in _MODES:
            raise BadArgument(f"boundary mode {name!r} is not one of {', '.join(_MODES)}")
    if len(modes) != max(count, 1):
        raise BadArgument(f"mode must be one name, or one for each of the {count} filtered axes")
    return tuple(_MODES[name] for name in modes[:count])


def _check_dtype(dtype: np.dtype, what: str) -> None:
    if dtype.kind not in "biu" and not (dtype.kind == "f" and dtype.itemsize in (4, 8)):
        raise TypeError(f"{what} has the dtype {dtype}: use bool, an integer type, float32 or float64")
