"""Keeping an array's missing elements through an op."""

from collections.abc import Callable
from typing import Any

from anysize.opkit import nodata as declared
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import is_array, is_dask
from anysize.opkit.missing import Incomplete, values_of

OUTPUTS = ("output", "out")


def keeping(
    may_lack: tuple[str, ...], run: Callable[[dict[str, Any]], Any], arguments: dict[str, Any]
) -> Any:
    """Run an op with an `Incomplete` for each array that may lack elements, and give the caller's kind back.

    The result stays an `Incomplete` if the caller gave one, or an xarray, which has yet to get its labels.
    """
    found = {
        name: declared.as_input(value) if name in may_lack else declared.complete(value, name)
        for name, value in arguments.items()
        if name not in OUTPUTS
    }
    first = next((name for name in may_lack if isinstance(found[name], Incomplete)), next(iter(arguments)))
    given, source = arguments[first], found[first]
    fill, output = declared.fill_of(given, source), None
    for name in arguments.keys() & OUTPUTS:
        output = arguments[name]
        found[name] = output if is_dask(output) else declared.as_output(output, source, fill)
        if output is given and type(values_of(found[name])) is not type(values_of(source)):
            raise BadArgument(
                f"a {type(output).__name__} that masks its slices cannot be its own {name}: use another"
            )
    result = run(arguments | found)
    if is_array(output) or isinstance(output, Incomplete):
        return output
    if not isinstance(result, Incomplete) or isinstance(given, Incomplete) or not source.can_mask:
        return result
    masked = declared.as_masked(result, fill if result.dtype == source.dtype else None)
    return masked[()] if "keepdims" in arguments and not (masked.ndim or is_dask(masked)) else masked
