"""Labelling the objects of an image."""

import math
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.bitmap import WORD, layout_for, lowest_bit, packed, run_starts, word_grid
from anysize.ndimage.measurements.components import components_of, working_bytes
from anysize.ndimage.measurements.results import with_axes, writing
from anysize.ndimage.morphology.structures import generate_binary_structure
from anysize.opkit import hardware, like_input, op
from anysize.opkit.arguments import BadArgument
from anysize.opkit.arrays import is_array, require_room, without_tensor
from anysize.opkit.missing import values_of

_FEW_RUNS = 4


class AsymmetricStructure(BadArgument, AssertionError):
    """SciPy asserts this."""


def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    """Number the connected groups of elements that are not zero, in the order in which they first appear.

    A missing element connects nothing, and stays missing.

    Parameters
    ----------
    input : array
        An array of any kind and size.
    structure : array_like, optional
        Which neighbours are connected: a symmetric array with sides of 3. By default, those that share a face.
    output : array or dtype, optional
        An array to fill, which may be `input`, or the type of a new one. By default that is int32, or int64 for an
        image with 2**31 - 2 elements or more. If the labels do not fit, RuntimeError is raised and nothing is written.

    Returns
    -------
    labels : array
        It is left out if `output` is an array.
    count : int
        The number of objects. It is computed at once, even for a Dask array.

    Examples
    --------
    >>> ndimage.label(np.array([1, 1, 0, 1, 0, 1]))
    (array([1, 1, 0, 2, 0, 3], dtype=int32), 3)
    """
    counts: list[int] = []
    is_filled = is_array(given := without_tensor(output))
    labels = _label(
        input, structure, output, np.dtype(given.dtype if is_filled else given) == np.float16, counts
    )
    return counts[0] if is_filled else (labels, counts[0])


def _default_dtype(arguments: dict[str, Any]) -> Any:
    return np.int32 if math.prod(arguments["input"].shape) < 2**31 - 2 else np.int64


@op("input", result=like_input(_default_dtype), missing="handled")
def _label(input: Any, structure: Any, output: Any, is_half: bool, counts: list[int]) -> Any:
    """The number of objects is appended to `counts`. If `is_half`, `output` will be rounded to float16."""
    offsets = _offsets(structure, len(input.shape))
    input, output = with_axes(input, output)
    if 0 in input.shape:
        counts.append(0)
        return
    layout = layout_for(input, offsets)
    require_room(values_of(input), 8 * layout.size, *working_bytes(layout))
    found = components_of(packed(input, layout), layout)
    _check_fits(
        found.total, np.dtype(np.float16 if is_half else output.dtype), getattr(output, "nodata", None)
    )
    with writing(output, input) as values:
        paint = _paint_pixels[values.shape] if hardware.is_gpu() else _paint_words[word_grid(values.shape)]
        paint(found.bitmap, found.labels, layout.joins_runs, found.slots, values)
    counts.append(found.total)


def _offsets(structure: Any, rank: int) -> np.ndarray:
    structure = generate_binary_structure(rank, 1) if structure is None else np.asarray(structure, bool)
    if structure.ndim != rank:
        raise BadArgument(f"structure and input must have equal rank, and have {structure.ndim} and {rank}")
    if structure.shape != (3,) * rank:
        raise BadArgument(f"structure dimensions must be equal to 3, and are {structure.shape}")
    if not np.array_equal(structure, np.flip(structure)):
        raise AsymmetricStructure("structure must be symmetric about its centre: use s | np.flip(s)")
    return np.argwhere(np.atleast_1d(structure)) - min(rank, 1)


def _check_fits(count: int, dtype: np.dtype, nodata: Any) -> None:
    whole = 1 if dtype.kind == "b" else 2 ** (8 * dtype.itemsize - (dtype.kind == "i")) - 1
    most = 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else whole
    if count > most:
        raise BadArgument(
            f"insufficient bit-depth in requested output type: there are {count} objects, and {dtype} can "
            f"number {most}. Use {'int32' if count < 2**31 else 'int64'}."
        )
    if nodata is not None and 0 < nodata <= count:
        raise BadArgument(
            f"the output's no-data value, {nodata}, is among the labels of the {count} objects: "
            "create it with a wider type, or with nodata=0"
        )


@az.kernel
def _paint_pixels(bitmap: Any, labels: Any, joins_runs: bool, slots: int, output: Any) -> None:
    *row, x = az.index()
    word, bit = bitmap[(*row, x // WORD)], x % WORD
    run = (run_starts(word, joins_runs) << WORD - 1 - bit).bit_count() - 1
    label = labels[(*row, x // WORD * slots + min(max(run, 0), slots - 1))]
    output[az.index()] = output.dtype.type(label if word >> bit & 1 else 0)


@az.kernel
def _paint_words(bitmap: Any, labels: Any, joins_runs: bool, slots: int, output: Any) -> None:
    """Most words of most images have few runs, and those take vector instructions."""
    *row, column = az.index()
    word, own, pixels = bitmap[az.index()], labels[(*row,)], output[(*row,)]
    starts, count = run_starts(word, joins_runs), min(len(pixels) - column * WORD, WORD)
    if starts.bit_count() <= _FEW_RUNS:
        runs: Any = ()
        for k in range(_FEW_RUNS):
            runs += ((az.int32(lowest_bit(starts)), own[column * slots + min(k, slots - 1)]),)
            starts &= starts - 1
        for bit in range(count):
            label = runs[0][1]
            for start, other in runs[1:]:
                label = other if bit >= start else label
            pixels[column * WORD + bit] = output.dtype.type(label if word >> bit & 1 else 0)
    else:
        run, starts = 0, starts & starts - 1
        for bit in range(count):
            run += int(starts & 1)
            label = own[column * slots + min(run, slots - 1)]
            pixels[column * WORD + bit] = output.dtype.type(label & -int(word & 1))
            starts, word = starts >> 1, word >> 1
