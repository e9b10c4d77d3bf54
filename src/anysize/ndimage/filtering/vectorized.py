"""The filter whose function reduces its window along the axes that it is told."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from anysize.ndimage.filtering.callbacks import window_kernel
from anysize.opkit import labels, op
from anysize.opkit.arguments import BadArgument, boundary_mode, checked_input, filtered_axes, output_array
from anysize.opkit.arrays import with_views
from anysize.opkit.missing import PLAIN, mapped, marking_of
from anysize.opkit.results import Result
from anysize.ops.filters.samples import widest_float
from anysize.ops.filters.windows import launch_windows, window_starts

_MODES = (
    "reflect",
    "constant",
    "nearest",
    "mirror",
    "wrap",
    "grid-mirror",
    "grid-constant",
    "grid-wrap",
    "valid",
)


class _Window(NamedTuple):
    axes: tuple[int, ...]
    mask: np.ndarray  # with an axis for each of `axes`, in their order
    starts: tuple[int, ...]
    is_flat: bool  # as the function sees it

    @property
    def shape(self) -> tuple[int, ...]:
        return (int(self.mask.sum()),) if self.is_flat else self.mask.shape

    @property
    def axis(self) -> int | tuple[int, ...]:
        return -1 if self.is_flat else tuple(range(-self.mask.ndim, 0))


def _prepare(names: tuple[str, ...], arguments: dict[str, Any]) -> dict[str, Any]:
    image = arguments["input"] = checked_input(arguments["input"], allow_complex=True)
    if not callable(arguments["function"]):
        raise BadArgument("`function` must be a callable, such as np.mean")
    _check_settings(*(arguments[name] for name in ("mode", "cval", "origin", "batch_memory")))
    window = _window(len(image.shape), *(arguments[name] for name in ("size", "footprint", "origin", "axes")))
    if arguments["batch_memory"] < window.mask.size * image.dtype.itemsize:
        raise BadArgument("`batch_memory` is insufficient for minimum chunk size, which is one window")
    shape = _valid_shape(image.shape, window) if arguments["mode"] == "valid" else None
    dtype = getattr(arguments["output"], "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = _result_type(arguments["function"], window, _window_type(image))
    arguments["output"] = output_array(arguments["output"], image, dtype, shape)
    return arguments


def _valid_shape(shape: tuple[int, ...], window: _Window) -> tuple[int, ...]:
    sizes = dict(zip(window.axes, window.mask.shape, strict=True))
    if any(size > shape[axis] for axis, size in sizes.items()):
        raise BadArgument(f"no window of {window.mask.shape} fits the array: use a mode other than 'valid'")
    return tuple(length + 1 - sizes.get(axis, 1) for axis, length in enumerate(shape))


@op("input", result=Result(labels.resized, ("output",), prepare=_prepare), missing="handled")
def vectorized_filter(
    input: Any,
    function: Callable[..., Any],
    *,
    size: int | Iterable[int] | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: complex | None = None,
    origin: int | Iterable[int] | None = None,
    axes: int | Iterable[int] | None = None,
    batch_memory: float = 2**30,
) -> Any:
    """Replace each element by `function(window, axis=...)`, which reduces the window along those axes.

    The function is compiled as in `generic_filter`, and is given one window at a time. That has the input's type, and
    the shape `size`, or one axis if there is a `footprint`. With the mode "valid", the result has only the windows that
    lie within the array. No batches are made, so `batch_memory` need only hold one window.

    Examples
    --------
    >>> ndimage.vectorized_filter(np.array([1, 2, 6, 1]), np.mean, size=2, mode="valid")
    array([1.5, 4. , 3.5])
    """
    rank = len(input.shape)
    window, work = _window(rank, size, footprint, origin, axes), _window_type(input)
    axes = window.axes
    if list(axes) != sorted(axes):
        order = [*(axis for axis in range(rank) if axis not in axes), *axes]
        input, output = (
            mapped(mapped(each, with_views), methodcaller("transpose", order)) for each in (input, output)
        )
        axes = tuple(range(rank - len(axes), rank))
    mask = np.expand_dims(window.mask, tuple(axis for axis in range(rank) if axis not in axes))
    by_axis = dict(zip(axes, window.starts, strict=True))
    starts, centre = tuple(by_axis.get(axis, 0) for axis in range(rank)), (0,) * rank
    if mode == "valid":
        mode, starts, centre = "nearest", centre, tuple(-start for start in starts)
    kernel = partial(window_kernel, boundary_mode(mode), work, window.shape, window.axis, centre)
    launch_windows(kernel, input, output, mask, starts, np.asarray(cval or 0).astype(work)[()], function, ())


def _window_type(image: Any) -> Any:
    """A missing element is NaN, which takes a float."""
    is_kept = image.dtype.kind in "fc" or marking_of(image) is PLAIN
    return image.dtype.type if is_kept else widest_float(image.dtype)


def _result_type(function: Callable[..., Any], window: _Window, dtype: type) -> np.dtype:
    """What NumPy makes of one window."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.asarray(function(np.ones(window.shape, dtype), axis=window.axis)).dtype


def _window(rank: int, size: Any, footprint: Any, origin: Any, axes: Any) -> _Window:
    if (size is None) == (footprint is None):
        how = "must be provided." if size is None else "may be provided, not both."
        raise BadArgument(f"Either `size` or `footprint` {how}")
    if np.size(axes) > max(rank, 1):
        raise BadArgument(f"The length of `axes` may not exceed the array's {rank} dimensions")
    filtered = filtered_axes(axes, rank)
    if footprint is None:
        sizes = _listed(size, len(filtered))
        if not all(isinstance(each, int | np.integer) and each > 0 for each in sizes):
            raise BadArgument(f"All elements of `size` must be positive integers, and it is {size}")
        footprint = np.ones(sizes, bool)
    mask, origins = np.asarray(footprint, bool), _listed(0 if origin is None else origin, len(filtered))
    if mask.ndim != len(filtered):
        raise BadArgument(
            f"`axes` must be compatible with the dimensionality of the window, which is {mask.ndim}"
        )
    if not mask.any():
        raise BadArgument("All-zero footprint is not supported: a window needs an element")
    if not all(isinstance(each, int | np.integer) for each in origins):
        raise BadArgument(f"All elements of `origin` must be integers, and it is {origin}")
    if len(origins) != mask.ndim:
        raise BadArgument(
            f"`origin` must be an integer or tuple of integers with length {mask.ndim}, as the window has"
        )
    return _Window(filtered, mask, window_starts(mask.shape, origins), size is None or not filtered)


def _listed(value: Any, count: int) -> list[Any]:
    return list(value) if np.iterable(value) else [value] * count


def _check_settings(mode: Any, cval: Any, origin: Any, memory: Any) -> None:
    if mode not in _MODES:
        raise BadArgument(f"`mode` must be one of {', '.join(_MODES)}, and is {mode!r}")
    if mode == "valid" and np.any(origin):
        raise BadArgument("`mode='valid'` is incompatible with use of `origin`: leave that out")
    if cval is not None and mode not in ("constant", "grid-constant"):
        raise BadArgument("Use of `cval` is compatible only with `mode='constant'`: leave it out")
    if cval is not None and (np.ndim(cval) or np.asarray(cval).dtype.kind not in "biufc"):
        raise BadArgument(f"`cval` must include only numbers, and only one, but is {cval!r}")
    if not isinstance(memory, int | float | np.integer | np.floating) or not memory > 0:
        raise BadArgument(f"`batch_memory` must be positive number of bytes, and is {memory!r}")
