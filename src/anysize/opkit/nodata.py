"""What each kind of array declares to be missing, as an `Incomplete`, and the way back for a result."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from anysize.array.array import Array
from anysize.errors import Error
from anysize.opkit import masked_slices
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import handed_back, is_array, is_dask, is_fusing, is_labelled
from anysize.opkit.marks import has_missing, missing_mask
from anysize.opkit.missing import PLAIN, Incomplete, marking_of, values_of

# xarray leaves these in `attrs` while the values are as stored. Decoding puts NaN there, and moves them to `encoding`.
_NODATA_NAMES = ("_FillValue", "missing_value", "nodata")


class MissingElements(Error, ValueError):
    """An argument has them, and the op can give them no meaning."""


def keeping(
    may_lack: tuple[str, ...],
    out: str | None,
    keeps_axes: bool,
    run: Callable[[dict[str, Any]], Any],
    arguments: dict[str, Any],
) -> Any:
    """Run an op with an `Incomplete` for each of the arguments that `may_lack` elements and is of a kind to.

    The result is of the caller's kind. It stays an `Incomplete` if the caller gave one, or an xarray, which has yet
    to get its labels.
    """
    output: Any = arguments.get(out or "")
    if is_labelled(output) and output.chunks is None:
        output.load()  # it is filled in memory, and may be an input too
    found = {
        name: as_input(value) if name in may_lack else complete(value, name)
        for name, value in arguments.items()
        if name != out
    }
    first = next((name for name in may_lack if isinstance(found[name], Incomplete)), next(iter(arguments)))
    given, source = arguments[first], found[first]
    fill = fill_of(given, source)
    if out:
        found[out] = output if is_dask(output) else as_output(output, source, fill)
        if output is given and _masked_dtype(output) is not None:
            raise BadArgument(
                f"a {type(output).__name__} that masks its slices cannot be its own {out}: use another"
            )
    result = run(arguments | found)
    if is_array(output) or isinstance(output, Incomplete):
        return (output, *result[1:]) if isinstance(result, tuple) else output
    if isinstance(given, Array) and isinstance(values_of(result), Array) and result.ndim:
        return _described(result, [given] if keeps_axes and given._shown else [])
    if not isinstance(result, Incomplete) or isinstance(given, Incomplete) or not source.can_mask:
        return result
    masked = as_masked(result, fill if result.dtype == source.dtype else None)
    return masked[()] if "keepdims" in arguments and not (masked.ndim or is_dask(masked)) else masked


def _described(result: Any, like: list[Array]) -> Array:
    """An `az.Array` that says itself which of its elements are missing, and has the axes of `like`."""
    from anysize.expression.elementwise import bare, with_missing  # here, so that other programs start sooner

    valid = None if marking_of(result) is PLAIN else ~missing_mask(result)
    return with_missing(bare(values_of(result)), valid, like)


def as_input(array: Any) -> Any:
    """An `Incomplete` if the array is of a kind that may lack elements, and otherwise the array, without labels."""
    if isinstance(array, np.ma.MaskedArray):
        mask = np.ma.getmask(array)
        # In a fused block, a launch that has not run yet may write the mask.
        is_empty = mask is np.ma.nomask or (mask.dtype == bool and not is_fusing() and not mask.any())
        return Incomplete(np.asarray(array), mask=None if is_empty else mask, is_inverted=True)
    if is_labelled(array):
        data = data_of(array)
        found = Incomplete(data, _labelled_nodata(array), can_mask=False)
        return as_input(data) if found.nodata is None else found
    if is_dask(array):
        if not np.ma.isMaskedArray(array._meta):
            return array
        masked = sys.modules["dask.array"].ma
        return Incomplete(masked.getdata(array), mask=masked.getmaskarray(array), is_inverted=True)
    if _has_metadata(array):
        return (
            array
            if array.nodata is None and array._mask_band is None
            else Incomplete(array, array.nodata, array._mask_band)
        )
    dtype = _masked_dtype(array)
    return array if dtype is None else masked_slices.as_input(array, dtype)


def data_of(labelled: Any) -> Any:
    """Asking for the data of a DataArray that xarray has opened without Dask would read it whole."""
    is_at_hand = labelled.chunks or getattr(labelled.variable, "_in_memory", True)
    return labelled.data if is_at_hand else labelled.variable


def as_output(output: Any, source: Any, fill: Any) -> Any:
    """An `Incomplete` if the output can say which results are missing. It is made to, if `source` may lack any."""
    if isinstance(output, np.ma.MaskedArray):
        if np.ma.getmask(output) is np.ma.nomask:
            _give_mask(output, source)
        return Incomplete(np.asarray(output), mask=np.ma.getmask(output), is_inverted=True)
    if (dtype := _masked_dtype(output)) is not None:
        return masked_slices.as_output(output, dtype)
    found = as_input(output)
    if not is_array(found) or marking_of(source) is PLAIN:
        return found
    if _has_metadata(output) and output.writable:
        nodata = None if output.dtype == bool else replace(source, nodata=fill).nodata_for(output.dtype)
        has_band = source.nodata is None and not source.is_inverted
        if output._declare_missing(nodata=nodata, by_mask=has_band or nodata is None):
            return as_input(output)
    return Incomplete(found, np.nan) if found.dtype.kind in "fc" else found


def _give_mask(output: np.ma.MaskedArray, source: Any) -> None:
    whole = output.base
    while isinstance(whole, np.ndarray) and marking_of(source) is not PLAIN:
        if whole.nbytes > output.nbytes:
            raise ValueError(
                "the output is a part of an array that has no mask yet, and so would not get that of the "
                "part: make the whole with np.ma.masked_all, or set its .mask = False first"
            )
        whole = whole.base
    output.mask = False


def as_masked(result: Incomplete, fill: Any) -> Any:
    """A masked array, or Dask's."""
    has_own = result.is_inverted and result.nodata is None
    mask = result.mask if has_own or marking_of(result) is PLAIN else missing_mask(result)
    mask = np.ma.nomask if mask is None else mask
    if is_dask(result.values):
        return sys.modules["dask.array"].ma.masked_array(result.values, mask, fill)
    return np.ma.MaskedArray(handed_back(result.values, None), handed_back(mask, None), fill_value=fill)


def fill_of(array: Any, found: Any) -> Any:
    """The value that stands for a missing element, if the user or a file has chosen one."""
    if isinstance(array, np.ma.MaskedArray) and array.ndim and array.dtype.kind in "iufc":
        # NumPy's own does not fit every type, and is sometimes cast to it all the same.
        default = np.asarray(np.ma.default_fill_value(array))
        with np.errstate(over="ignore"):
            is_chosen = array.fill_value not in (default, default.astype(array.dtype))
        return Incomplete(array, array.fill_value).nodata if is_chosen else None
    return found.nodata if isinstance(found, Incomplete) else None


def complete(array: Any, name: str) -> Any:
    """The plain values of an argument for which a missing element has no meaning."""
    found = as_input(array)
    if not isinstance(found, Incomplete):
        return found
    if is_dask(found.values):
        check = partial(_complete_block, name, found.nodata)
        return found.values.map_blocks(check, found.mask, meta=found.values._meta)
    if has_missing(found):
        raise MissingElements(
            f"{name} has missing or masked elements, which mean nothing here: give them values first, "
            "as with .filled(value) of a masked array or .fillna(value) of an xarray"
        )
    return found.values


def _complete_block(name: str, nodata: Any, values: np.ndarray, mask: np.ndarray | None) -> Any:
    return complete(Incomplete(values, nodata, mask, is_inverted=True), name)


def declare(labelled: Any, nodata: Any, like: Any) -> None:
    """Make a DataArray that has the attributes of `like` declare this no-data value, or None, as `like` does."""
    if (own := _labelled_nodata(like)) is None and nodata is None:
        return
    names = [name for name in _NODATA_NAMES if name in like.attrs]
    labelled.attrs = {name: value for name, value in labelled.attrs.items() if name not in names}
    if nodata is None:
        return
    if names or not np.isnan(nodata):
        labelled.attrs |= dict.fromkeys(names or _NODATA_NAMES[:1], nodata)
    else:
        # The stored value suits the result only if that would be stored in the same type, unpacked.
        is_alike = own is not None and like.encoding.get("dtype", like.dtype) == labelled.dtype
        labelled.encoding["_FillValue"] = like.encoding.get("_FillValue", nodata) if is_alike else nodata


def _labelled_nodata(array: Any) -> Any:
    encoded, stored = (
        [each[name] for name in _NODATA_NAMES if each.get(name) is not None]
        for each in (array.encoding, array.attrs)
    )
    if encoded and array.dtype.kind in "fc":
        encoded = [np.nan]
    if array.dtype.kind not in "biufc" or not (stored or encoded):
        return None
    given = (Incomplete(array, value).nodata for each in stored + encoded for value in np.ravel(each))
    values = np.unique([value for value in given if value is not None])
    if len(values) > 1:
        raise ValueError(
            f"this array declares several no-data values, {values}: turn them into NaN with xarray.decode_cf, "
            "or with .where(a != value), and then take that value out of its attrs"
        )
    return values[0] if len(values) else None


def _has_metadata(array: Any) -> bool:
    return isinstance(array, Array)


def _masked_dtype(array: Any) -> np.dtype | None:
    is_known = isinstance(array, np.ndarray) or is_dask(array) or is_labelled(array)
    if is_known or _has_metadata(array) or hasattr(array, "__dlpack__") or not is_array(array):
        return None
    return masked_slices.masked_dtype(array)
