"""The arguments that filters share with `scipy.ndimage`, checked as it checks them."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from anysize.compiler.ir.call import MAX_RANK as MAX_RANK
from anysize.opkit.arrays import is_array, is_read_only, new_result, with_views, without_tensor
from anysize.opkit.halves import widened
from anysize.opkit.marks import check_can_mark
from anysize.opkit.missing import Incomplete, values_of
from anysize.warning import warn

_MODES = {mode: mode for mode in ("reflect", "constant", "nearest", "mirror", "wrap")}
_MODES |= {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}


class BadArgument(ValueError, RuntimeError):
    """SciPy raises RuntimeError for these, where most people would look for ValueError."""


class BadType(TypeError, BadArgument):
    """For a type that it cannot take, SciPy raises TypeError, ValueError or RuntimeError, by function."""


def input_array(input: Any, allow_complex: bool = False) -> Any:
    """An array, or anything that can be sliced like one, which is then read only a tile at a time."""
    return widened(checked_input(input, allow_complex))


def checked_input(input: Any, allow_complex: bool) -> Any:
    """The same, but float16 stays as it is."""
    if isinstance(input, Incomplete):
        checked_input(input.values, allow_complex)
        return input if input.shape else input.map(with_views)
    input = without_tensor(input)
    stays = is_array(input) and input.shape and not isinstance(input, np.ndarray)
    array = input if stays else with_views(input)
    _check_dtype(array.dtype, "input", allow_complex)
    if len(array.shape) > MAX_RANK:
        raise BadArgument(f"input has {len(array.shape)} dimensions, and the most is {MAX_RANK}: reshape it")
    return array


def output_array(output: Any, input: Any, default: Any, shape: tuple[int, ...] | None = None) -> Any:
    """`output` is an array to fill, a dtype, or None. It must be complex if `default` is, and only then."""
    shape = tuple(input.shape) if shape is None else shape
    if isinstance(output, Incomplete):
        if output.mask is not None:
            _checked_output(output.mask, values_of(input), bool, shape)
        return replace(output, values=_checked_output(output.values, values_of(input), default, shape))
    result = _checked_output(output, values_of(input), default, shape)
    if isinstance(input, Incomplete):
        if not is_array(without_tensor(output)):
            return input.result(result)
        check_can_mark(result, input)
    return result


def _checked_output(output: Any, input: Any, default: Any, shape: tuple[int, ...]) -> Any:
    is_complex = np.dtype(default).kind == "c"
    if is_array(output := without_tensor(output)):
        if tuple(output.shape) != shape:
            raise BadArgument(f"output has the shape {output.shape}, and must have {shape}")
        if is_read_only(output):
            raise BadArgument("output is read-only")
        _check_output_dtype(output.dtype, is_complex)
        return output
    dtype = np.dtype(default).newbyteorder("=") if output is None else np.dtype(output)
    if is_complex and dtype.kind != "c" and not isinstance(output, str):
        warn("promoting specified output dtype to complex")
        dtype = np.promote_types(dtype, np.complex64)
    _check_output_dtype(dtype, is_complex)
    is_fortran = isinstance(input, np.ndarray) and input.flags.fnc
    return np.empty(shape, dtype, "F") if is_fortran else new_result(input, shape, dtype)


def filtered_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(rank))
    listed = _listed(axes, 1)
    if any(isinstance(axis, str) for axis in listed):
        raise BadType(f"axes has names, {listed}, and this array names no axis: give their numbers")
    given = [operator.index(axis) for axis in listed]
    for axis in given:
        if not -rank <= axis < rank:
            raise np.exceptions.AxisError(axis, rank, "a value of axes is out of range")
    if len({axis % rank for axis in given}) < len(given):
        raise ValueError(f"axes must be unique, and {tuple(given)} has a repeated axis")
    return tuple(axis % rank for axis in given)


def per_axis(value: Any, count: int, name: str) -> list[Any]:
    """One value for each filtered axis, from a sequence of them or from one for all."""
    values = _listed(value, count)
    if len(values) != count:
        raise BadArgument(
            f"{name} must be one value, or one for each of the {count} filtered axes: "
            "a sequence argument must have length equal to input rank"
        )
    return values


def boundary_modes(mode: str | Iterable[str], count: int) -> tuple[str, ...]:
    if isinstance(mode, str):
        return (boundary_mode(mode),) * count
    return tuple(boundary_mode(name) for name in per_axis(mode, count, "mode"))


def boundary_mode(mode: Any) -> str:
    if not isinstance(mode, str) and np.iterable(mode):
        raise BadArgument("A sequence of modes is not supported here: give one mode for all axes")
    if mode not in _MODES:
        raise BadArgument(f"boundary mode {mode!r} is not one of {', '.join(_MODES)}")
    return _MODES[mode]


def real_cval(cval: Any) -> float:
    if np.iscomplexobj(cval):
        raise BadType("Cannot provide a complex-valued cval when the input is real")
    return float(cval)


def window_start(size: int, origin: Any) -> int:
    """Where a window begins, counted from the element whose result it gives."""
    least, most = -(size // 2), (size - 1) // 2
    if not least <= operator.index(origin) <= most:
        raise ValueError(f"invalid origin {origin}: a window of {size} allows {least} to {most}")
    return least - operator.index(origin)


def _listed(value: Any, count: int) -> list[Any]:
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value] * count


def _check_output_dtype(dtype: np.dtype, is_complex: bool) -> None:
    if is_complex and dtype.kind != "c":
        raise BadType(f"output must have complex dtype, and has {dtype}")
    _check_dtype(dtype, "output", is_complex)


def _check_dtype(dtype: np.dtype, what: str, allow_complex: bool) -> None:
    if dtype.kind not in "biu" and dtype.char not in ("efdFD" if allow_complex else "efd"):
        floats = "float16 to float64, complex64 or complex128" if allow_complex else "or float16 to float64"
        raise BadType(f"{what} has the dtype {dtype}: use bool, an integer type, {floats}")
