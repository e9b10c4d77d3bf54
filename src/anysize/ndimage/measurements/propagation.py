"""Binary propagation and the filling of holes, which keep the components that a seed reaches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.measurements.bitmap import (
    WORD,
    Layout,
    layout_for,
    lowest_bits,
    packed,
    unpack,
    word_grid,
)
from anysize.ndimage.measurements.components import working_bytes
from anysize.ndimage.measurements.flooding import components_with
from anysize.ndimage.measurements.results import with_axes, writing
from anysize.ndimage.morphology.binary import binary_dilation
from anysize.ndimage.morphology.results import of_fixed_type
from anysize.ndimage.morphology.structures import generate_binary_structure
from anysize.opkit import op
from anysize.opkit.arguments import BadArgument, filtered_axes, per_axis, window_start
from anysize.opkit.arrays import new_working, new_zeros, require_room
from anysize.opkit.missing import values_of

_RESULT = of_fixed_type(bool)


@op("input", result=_RESULT, missing="handled")
def binary_fill_holes(
    input: Any, structure: Any = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> Any:
    """Set the zeros from which no path of zeros leads out of the array.

    A missing element counts as a zero, and stays missing.

    Parameters
    ----------
    input : array
        An array of any kind and size.
    structure : array_like, optional
        The steps that a path may take. By default, those to the neighbours that share a face.
    output : array, optional
        An array to fill, which may be `input`. By default the result is a new array of bool.
    origin : int or sequence of int
        How far the structure is shifted along each axis.
    axes : sequence of int or str, optional
        The axes along which a path may run, as in `axes=(1, 2)` to fill each plane alone. By default, all.

    Returns
    -------
    array
        `output` if it is given, and otherwise a new array.

    Examples
    --------
    >>> ndimage.binary_fill_holes(np.array([0, 1, 0, 0, 1, 0])).astype(int)
    array([0, 1, 1, 1, 1, 0])
    """
    offsets = _offsets(structure, origin, axes, len(input.shape))
    input, output = with_axes(input, output)
    if 0 in input.shape:
        return
    layout = _layout(input, offsets)
    zeros, seeds = packed(input, layout, inverts=True), new_zeros(values_of(input), layout.shape, np.uint64)
    if _is_undirected(offsets):
        _add_frame(seeds, input.shape, offsets)
        outside = components_with(zeros, seeds, 1, layout)
    else:
        outside = _dilated(seeds, zeros, input.shape, layout, offsets, 1)
    with writing(output, input) as values:
        unpack[word_grid(values.shape)](outside, True, values)


@op("input", "mask", result=_RESULT, missing="handled")
def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """Dilate within a mask until nothing changes.

    A missing element counts as a zero, and one of `input` stays missing.

    Parameters
    ----------
    input : array
        The seeds, in an array of any kind and size.
    structure : array_like, optional
        The steps by which they spread. By default, those to the neighbours that share a face.
    mask : array, optional
        Where they may spread to. By default, everywhere.
    output : array, optional
        An array to fill, which may be `input`. By default the result is a new array of bool.
    border_value : int
        If it is not zero, all that lies beyond the array is a seed.
    origin : int or sequence of int
        How far the structure is shifted along each axis.
    axes : sequence of int or str, optional
        The axes along which they spread. By default, all.

    Returns
    -------
    array
        `output` if it is given, and otherwise a new array.

    Examples
    --------
    >>> ndimage.binary_propagation([1, 0, 0, 0, 0], mask=[1, 1, 0, 1, 1]).astype(int)
    array([1, 1, 0, 0, 0])
    """
    offsets = _offsets(structure, origin, axes, len(input.shape))
    input, mask, output = with_axes(input, mask, output)
    if 0 in input.shape:
        return
    layout, like = _layout(input, offsets), values_of(input)
    given = packed(input, layout)
    allowed = _everywhere(like, layout) if mask is None else packed(mask, layout)
    if _is_undirected(offsets):
        seeds = _spread(given, layout)
        if border_value:
            _add_frame(seeds, input.shape, offsets)
        reached = components_with(allowed, seeds, 1, layout)
        _include[layout.shape](given, reached)
    else:
        reached = _dilated(given, allowed, input.shape, layout, offsets, border_value)
    with writing(output, input) as values:
        unpack[word_grid(values.shape)](reached, False, values)


def _offsets(structure: Any, origin: Any, axes: Any, rank: int) -> np.ndarray:
    """A row for each step by which a dilation spreads an element."""
    axes = filtered_axes(axes, rank)
    structure = generate_binary_structure(len(axes), 1) if structure is None else np.asarray(structure, bool)
    if structure.ndim != len(axes) or not structure.size:
        raise BadArgument(
            f"structure and input must have same dimensionality: structure must have {len(axes)} axes and "
            f"must not be empty, and has the shape {structure.shape}"
        )
    # SciPy pairs the structure's axes with the array's in rising order, and the origins with `axes` as given.
    origins = dict(zip(axes, per_axis(origin, len(axes), "origin"), strict=True))
    starts = [
        window_start(size, origins[axis]) for size, axis in zip(structure.shape, sorted(axes), strict=True)
    ]
    offsets = np.zeros((np.count_nonzero(structure), max(rank, 1)), int)
    offsets[:, sorted(axes)] = np.argwhere(structure) + starts
    return offsets


def _is_undirected(offsets: np.ndarray) -> bool:
    """Whether nothing is ever cleared, and each step can be taken back."""
    return not offsets.any(axis=1).all() and np.array_equal(offsets, -offsets[::-1])


def _layout(input: Any, offsets: np.ndarray) -> Layout:
    layout = layout_for(input, offsets if _is_undirected(offsets) else offsets[:0])
    require_room(values_of(input), *[8 * layout.size] * 3, *working_bytes(layout))
    return layout


def _dilated(
    seeds: Any, mask: Any, shape: Any, layout: Layout, offsets: np.ndarray, border_value: int
) -> Any:
    """Where steps lead only one way, what is reached is no set of components, and must be found step by step."""
    images = [new_working(seeds, shape, bool) for _ in range(3)]
    for bitmap, image in zip((seeds, mask), images, strict=False):
        unpack[word_grid(shape)](bitmap, False, image)
    reach = abs(offsets).max(axis=0, initial=0)
    structure = np.zeros(2 * reach + 1, bool)
    structure[tuple((offsets + reach).T)] = True
    binary_dilation(images[0], structure, -1, images[1], images[2], border_value)
    return packed(images[2], layout)


def _everywhere(like: Any, layout: Layout) -> Any:
    bitmap = new_zeros(like, layout.shape, np.uint64)
    _add_frame(bitmap, like.shape, np.array([like.shape]))
    return bitmap


def _add_frame(bitmap: Any, shape: Sequence[int], offsets: np.ndarray) -> None:
    """Set the pixels from which some step leaves the image."""
    _frame[word_grid(shape)](np.array([offsets.max(axis=0), shape]), bitmap)


@az.kernel
def _frame(sizes: Any, bitmap: Any) -> None:
    *row, column = az.index()
    widths, lengths = sizes[0], sizes[1]
    is_inner = all(widths[axis] <= place < lengths[axis] - widths[axis] for axis, place in enumerate(row))
    inner = _before(lengths[-1] - widths[-1], column) & ~_before(widths[-1], column) if is_inner else 0
    bitmap[az.index()] |= _before(lengths[-1], column) & ~inner


def _before(x: Any, column: Any) -> Any:
    """The bits of a word for the pixels to the left of `x`."""
    return lowest_bits(min(max(x - column * WORD, 0), WORD))


def _spread(bitmap: Any, layout: Layout) -> Any:
    """After one dilation, since a seed outside the mask still spreads into it."""
    result = new_working(bitmap, (layout.size,), np.uint64)
    _dilate[layout.size](bitmap.reshape(-1), layout.links, layout.reach, layout.joins_runs, result)
    return result.reshape(layout.shape)


@az.kernel
def _dilate(words: Any, links: Any, reach: int, joins_runs: bool, result: Any) -> None:
    place = az.index()
    word = words[place]
    if joins_runs:
        word |= word << 1 | word >> 1
    for number in range(len(links)):
        back, left, right = min(max(links[number, 0], 0), reach), links[number, 1] & 63, links[number, 2] & 63
        word |= az.at(words, place - back, "constant") << left >> right
        word |= az.at(words, place + back, "constant") >> left << right
    result[place] = word


@az.kernel
def _include(other: Any, bitmap: Any) -> None:
    bitmap[az.index()] |= other[az.index()]
