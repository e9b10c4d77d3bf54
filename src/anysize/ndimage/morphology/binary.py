"""Binary morphology."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.ndimage.morphology.packed_steps import Step, Steps, clear, step_of
from anysize.ndimage.morphology.packing import packed, packing_of, unpack
from anysize.ndimage.morphology.results import of_fixed_type
from anysize.ndimage.morphology.structures import generate_binary_structure, reflected_origins
from anysize.opkit import op
from anysize.opkit.arguments import BadArgument, filtered_axes, input_array
from anysize.opkit.arrays import new_working, with_an_axis
from anysize.opkit.marks import marked, missing_mask
from anysize.opkit.missing import PLAIN, mapped, marking_of, values_of
from anysize.ops.filters.windows import Footprint, spread_window, window_starts

_BINARY = of_fixed_type(bool, "mask")
_cross = lru_cache(lambda rank: generate_binary_structure(rank, 1))


class BadOrigin(BadArgument, IndexError):
    """SciPy's binary morphology raises IndexError for it."""


@op("input", result=_BINARY, missing="handled")
def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: int | Iterable[int] = 0,
    brute_force: bool = False,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Keep the elements at which `structure` lies wholly on elements that are not zero.

    Parameters
    ----------
    input : array
        An array of any kind. Elements that are not zero are true, and missing ones are passed over.
    structure : array of bool, optional
        The structuring element. By default it is an element and its two neighbours along each axis.
    iterations : int
        How many times to erode. Below 1, it is until nothing changes.
    mask : array, optional
        Only the elements at which it is true may change.
    output : array, optional
        An array to fill, which may be a file or the input itself.
    border_value : int
        The value past the edges.
    origin : int or sequence of int
        Shifts the structure. A positive value moves it towards the lower indices.
    brute_force : bool
        It has no effect.
    axes : int, str or a sequence of them, optional
        The axes that the structure lies along, by number or by name. By default they all are.

    Returns
    -------
    array
        `output` if that is an array, and otherwise a new array of bool.

    Examples
    --------
    >>> ndimage.binary_erosion(np.array([0, 1, 1, 1, 0])).astype(int)
    array([0, 0, 1, 0, 0])
    """
    _morph([False], input, structure, iterations, mask, output, border_value, origin, axes)


@op("input", result=_BINARY, missing="handled")
def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: int | Iterable[int] = 0,
    brute_force: bool = False,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Put a copy of `structure` on each element that is not zero. The arguments are those of `binary_erosion`.

    Examples
    --------
    >>> ndimage.binary_dilation(np.array([0, 0, 1, 0, 0])).astype(int)
    array([0, 1, 1, 1, 0])
    """
    _morph([True], input, structure, iterations, mask, output, border_value, origin, axes)


@op("input", result=_BINARY, missing="handled")
def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: int | Iterable[int] = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Erode and then dilate, which removes what is too thin to hold `structure`. See `binary_erosion`.

    Examples
    --------
    >>> ndimage.binary_opening(np.array([0, 1, 0, 1, 1, 1, 0])).astype(int)
    array([0, 0, 0, 1, 1, 1, 0])
    """
    _morph([False, True], input, structure, iterations, mask, output, border_value, origin, axes)


@op("input", result=_BINARY, missing="handled")
def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: int | Iterable[int] = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Dilate and then erode, which fills the gaps that are too thin to hold `structure`. See `binary_erosion`.

    Examples
    --------
    >>> ndimage.binary_closing(np.array([0, 0, 1, 0, 1, 0, 0])).astype(int)
    array([0, 0, 1, 1, 1, 0, 0])
    """
    _morph([True, False], input, structure, iterations, mask, output, border_value, origin, axes)


@op("input", result=_BINARY, missing="handled")
def binary_hit_or_miss(
    input: Any,
    structure1: Any = None,
    structure2: Any = None,
    output: Any = None,
    origin1: int | Iterable[int] = 0,
    origin2: int | Iterable[int] | None = None,
    *,
    axes: int | Iterable[int] | None = None,
) -> Any:
    """Find where `structure1` lies wholly on true elements, and `structure2` wholly on false ones.

    By default `structure2` is the complement of `structure1`, and `origin2` is `origin1`. Past the edges, elements
    are false. See `binary_erosion` for the other arguments.

    Examples
    --------
    >>> ndimage.binary_hit_or_miss(np.array([0, 1, 0, 1, 1]), [0, 1, 0]).astype(int)
    array([0, 1, 0, 0, 0])
    """
    filtered = filtered_axes(axes, len(input.shape))
    hits = _structure(structure1, filtered)
    misses = ~hits if structure2 is None else _structure(structure2, filtered)
    hit = _step(False, hits, origin1, filtered, input.shape)
    miss = _step(True, misses, origin1 if origin2 is None else origin2, filtered, input.shape)

    def match(steps: Steps, words: Any) -> Any:
        result = steps.take(hit, words)
        clear[words.shape](result, steps.take(miss, words))
        return result

    _on_bits(match, [hit, miss], input, None, output, border=False)


def _morph(
    dilates: list[bool],
    input: Any,
    structure: Any,
    iterations: int,
    mask: Any,
    output: Any,
    border: int,
    origin: Any,
    axes: Any,
) -> None:
    """For each of `dilates` in turn, `iterations` dilations or erosions."""
    try:
        iterations = operator.index(iterations)
    except TypeError:
        raise TypeError(f"iterations must be an integer, and is {iterations!r}") from None
    filtered = filtered_axes(axes, len(input.shape))
    window = _structure(structure, filtered)
    sequence = [
        _step(True, np.flip(window), reflected_origins(origin, window.shape), filtered, input.shape)
        if is_dilation
        else _step(False, window, origin, filtered, input.shape)
        for is_dilation in dilates
    ]
    if mask is not None and tuple((mask := input_array(mask)).shape) != tuple(input.shape):
        raise BadArgument(f"mask has the shape {mask.shape}, and must have the input's, {input.shape}")
    if iterations < 1 and sequence[0].undirected is not None and marking_of(input) is PLAIN and input.shape:
        _propagate(sequence, values_of(input), mask, output, border)
        return

    def run(steps: Steps, words: Any) -> Any:
        for step in sequence:
            words = steps.repeat(step, words, iterations)
        return words

    _on_bits(run, sequence, input, mask, output, border)


def _propagate(sequence: list[Step], image: Any, mask: Any, output: Any, border: Any) -> None:
    """Each step until nothing changes, by labelling, whose time does not grow with the length of a path."""
    from anysize.ndimage.measurements import binary_propagation  # which imports this module

    spread = new_working(image, image.shape, bool)
    for step in sequence:
        is_erosion = not step.is_dilation  # in which the false elements spread
        _flip[image.shape](image, is_erosion, spread)
        binary_propagation(spread, step.undirected, mask, spread, bool(border) != is_erosion)
        image = values_of(output) if step is sequence[-1] else spread
        _flip[image.shape](spread, is_erosion, image)
    marked(image, None, None, output)


@az.kernel
def _flip(source: Any, inverts: bool, target: Any) -> None:
    target[az.index()] = (source[az.index()] != 0) != inverts


def _structure(structure: Any, axes: tuple[int, ...]) -> np.ndarray:
    window = _cross(len(axes)) if structure is None else np.asarray(structure, bool)
    if window.ndim != len(axes):
        raise BadArgument(f"structure.ndim ({window.ndim}) must match len(axes) ({len(axes)})")
    return window


def _step(is_dilation: bool, window: np.ndarray, origin: Any, axes: tuple[int, ...], shape: Any) -> Step:
    window, origins = spread_window(window, origin, axes, len(shape), "structure")
    try:
        starts = window_starts(window.shape, origins)
    except ValueError as error:
        raise BadOrigin(*error.args) from None
    return step_of(is_dilation, Footprint.of(with_an_axis(window)), starts or (0,), tuple(shape) or (1,))


def _on_bits(
    run: Callable[[Steps, Any], Any], taken: list[Step], input: Any, mask: Any, output: Any, border: Any
) -> None:
    """Pack the input, give its words to `run`, which takes these steps, and unpack what that returns."""
    if not math.prod(input.shape):
        return
    input, output = mapped(input, with_an_axis), mapped(output, with_an_axis)
    packing = packing_of(values_of(input), tuple(map(max, taken[0].reach, taken[-1].reach)))
    missing = None if marking_of(input) is PLAIN else missing_mask(input)
    extras = (
        None if each is None else packed(with_an_axis(each), packing, False) for each in (mask, missing)
    )
    words = run(Steps(packing, *extras), packed(values_of(input), packing, border))
    unpack(words, packing, values_of(output))
    marked(values_of(output), missing, None, output)
