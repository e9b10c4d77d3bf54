"""An op on Dask arrays. Importing this module imports Dask.

The op's own launches make the graph, so halos come from their footprints, and the bits are those in memory.
"""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.distribute.cluster import Placeholder, as_dask, placed, staged_if_large, write
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import is_dask, refuse_masked_chunk
from anysize.opkit.declaration import Op
from anysize.opkit.labels import Arguments
from anysize.opkit.marks import store_result
from anysize.opkit.missing import PLAIN, mapped, marking_of, mask_of, values_of
from anysize.opkit.numpy_arguments import checked_out

__all__ = ["Arguments", "Op", "as_dask", "launched", "run", "staged_if_large", "task"]


def run(op: Op, arguments: Arguments) -> Any:
    """A Dask array; or, if there is an output to fill, that output."""
    output = arguments.get(op.output or "")
    if is_dask(values_of(output)):
        raise BadArgument(
            f"{op.output} is a Dask array, which cannot be changed: leave it out, and use the result"
        )
    if not _chunked_arrays(op, arguments) and not op.on_dask:
        return op.run(arguments)  # only a window of weights is a Dask array, which is computed now
    if not op.on_dask:
        return launched(op, arguments)
    result = pkgutil.resolve_name(op.on_dask)(op, arguments)
    if result is output or not _is_filled(output):
        return result
    first, *others = result if isinstance(result, tuple) else [result]
    checked_out(values_of(output), first.shape)
    if marking_of(first) is not PLAIN or marking_of(output) is not PLAIN:
        first = _contents(store_result(_placeholder_for(output), mapped(first, _placeholder)))
    _write(first, output)
    return (output, *others) if others else output


def launched(op: Op, arguments: Arguments) -> Any:
    """Run the op on placeholders, whose launches add tasks to a graph."""
    beside, given = _chunked_arrays(op, arguments), _with_placeholders(op, arguments)
    if op.output and _is_filled(output := given[op.output]):
        _write(_contents(op.run(given | {op.output: _placeholder_for(output)})), output)
        return output
    result = _contents(op.run(given))
    return (
        mapped(result, lambda part: part.rechunk(beside[0].chunks))
        if result.shape == beside[0].shape
        else result
    )


def at_once(op: Op, arguments: Arguments) -> Any:
    """For an op that has Dask compute its working arrays, and makes its own result from them."""
    return op.run(_with_placeholders(op, arguments) if _chunked_arrays(op, arguments) else arguments)


def _with_placeholders(op: Op, arguments: Arguments) -> Arguments:
    beside, given = _chunked_arrays(op, arguments), dict(arguments)
    for name in _array_names(op):
        if name == op.arrays[0] or np.ndim(values_of(given[name])):
            given[name] = mapped(given[name], lambda part: _placeholder(as_dask(part, beside)))
    return given


def task(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of chunks, to be run by a worker on the device that `az.using` has chosen here."""
    return placed(partial(_on_plain_chunks, function))


def _on_plain_chunks(function: Callable[..., Any], *chunks: Any) -> Any:
    for chunk in chunks:
        refuse_masked_chunk(chunk)
    return function(*chunks)


def _array_names(op: Op) -> list[str]:
    return [name for name in dict.fromkeys((*op.arrays, *op.paired)) if name != op.output]


def _chunked_arrays(op: Op, arguments: Arguments) -> list[Any]:
    return [array for name in _array_names(op) if is_dask(array := values_of(arguments[name]))]


def _placeholder(array: Any) -> Array:
    return Array(Placeholder.of(array))


def _placeholder_for(output: Any) -> Any:
    return mapped(output, lambda part: Array(Placeholder(part.shape, part.dtype)))


def _contents(placeholder: Any) -> Any:
    return mapped(placeholder, lambda part: part._store.contents)


def _write(result: Any, output: Any) -> None:
    if mask_of(output) is not None:
        write(result.mask, output.mask)
    write(values_of(result), values_of(output))


def _is_filled(output: Any) -> bool:
    return hasattr(values_of(output), "__setitem__")
