"""The filter that calls a function of the user's on each line along one axis."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.ndimage.filtering.callbacks import sample, with_extras
from anysize.ndimage.filtering.one_axis import check_window
from anysize.opkit import hardware, like_input, op
from anysize.opkit.arguments import boundary_mode, real_cval
from anysize.opkit.arrays import chain, laid_out_like, new_temporary
from anysize.opkit.missing import values_of
from anysize.ops.filters.access import Access, operands, store
from anysize.ops.filters.copying import apart
from anysize.ops.filters.passes import moved
from anysize.ops.filters.samples import widest_float

# A CPU keeps a row and its results in its cache, as private arrays, whose lengths are compiled in.
_ROOM_STEP, _MOST_PRIVATE = 2**10, 2**15


@op("input", result=like_input(), missing="handled")
def generic_filter1d(
    input: Any,
    function: Callable[..., Any],
    filter_size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
) -> Any:
    """Call `function(line, results, *extra_arguments, **extra_keywords)` to fill each line along one axis.

    Both are float64 arrays, and `line` is extended by `filter_size - 1` elements. The function is compiled, as in
    `generic_filter`.

    Examples
    --------
    >>> def slope(line, results):
    ...     results[:] = line[2:] - line[:-2]
    >>> ndimage.generic_filter1d(np.array([0, 1, 4, 9]), slope, 3)
    array([1, 4, 8, 5])
    """
    along, start = normalize_axis_index(axis, len(input.shape)), check_window(filter_size, origin)
    mode, work = boundary_mode(mode), widest_float(input.dtype, output.dtype)
    outside, callback = work(real_cval(cval)), with_extras(function, extra_arguments, extra_keywords)
    if not math.prod(input.shape):
        return
    access, arrays = operands(input, output)
    kernels, values = _kernels(access, along, mode, work), values_of(input)
    longer = moved(tuple(input.shape), along, input.shape[along] + filter_size - 1)
    room = -(-longer[along] // _ROOM_STEP) * _ROOM_STEP
    if along == len(longer) - 1 and room <= _MOST_PRIVATE and not hardware.is_gpu():
        with apart(input, output) as source:
            launch = kernels.privately[longer[:-1] or 1].with_group((1,) * max(along, 1))
            launch(tuple(operands(source, output)[1]), outside, start, longer[along], room, *callback)
        return
    with chain(values):
        lines, filled = (laid_out_like(new_temporary, values, each, work) for each in (longer, input.shape))
        kernels.extend[longer](*arrays[:2], lines, outside, start)
        order = [*(k for k in range(len(longer)) if k != along), along]
        rows = [each.transpose(order) if each.ndim > 1 else each[np.newaxis] for each in (lines, filled)]
        _call_on_lines[rows[0].shape[:-1]](*rows, *callback)
        kernels.finish[input.shape](tuple(arrays), filled)


class _Kernels(NamedTuple):
    privately: Any  # does it all
    extend: Any  # the launches before and after `_call_on_lines`
    finish: Any


@lru_cache(maxsize=64)
def _kernels(access: Access, axis: int, mode: str, work: type) -> _Kernels:
    def give(target: Any, position: Any, value: Any) -> None:
        store(target, position, target[0].dtype.type(value), value, access.input.is_plain or value == value)

    @az.kernel
    def call_on_rows(
        arrays: Any, cval: Any, start: int, count: int, room: int, function: Any, extras: Any
    ) -> None:
        (source, target), row = access.ends(*arrays), (*az.group_index(),)[:axis]
        line, results, length = (
            az.private_array(room, work),
            az.private_array(room, work),
            source[0].shape[axis],
        )
        for x in range(length):
            line[x - start] = sample(source, (*row, x), mode, cval, work)
        for k in range(count - length):  # the margins
            x = k if k < -start else k + length
            line[x] = sample(source, (*row, x + start), mode, cval, work)
        function(line[:count], results[:length], *extras)
        for x in range(length):
            give(target, (*row, x), results[x])

    @az.kernel
    def extend_lines(values: Any, mask: Any, lines: Any, cval: Any, start: int) -> None:
        source, position = access.ends(values, mask, None, None, None)[0], (*az.index(),)
        lines[position] = sample(source, moved(position, axis, position[axis] + start), mode, cval, work)

    @az.kernel
    def finish_lines(arrays: Any, filled: Any) -> None:
        give(access.ends(*arrays)[1], az.index(), filled[az.index()])

    return _Kernels(call_on_rows, extend_lines, finish_lines)


@az.kernel
def _call_on_lines(lines: Any, results: Any, function: Any, extras: Any) -> None:
    results[az.index()][:] = 0
    function(lines[az.index()], results[az.index()], *extras)
