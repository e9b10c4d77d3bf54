"""The filters that multiply a Fourier transform."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import anysize.public as az
from anysize.ndimage.filtering.bessel import jinc
from anysize.opkit import like_input, op
from anysize.opkit.arguments import MAX_RANK, BadType, per_axis
from anysize.opkit.arrays import new_working
from anysize.opkit.missing import values_of
from anysize.ops.filters.samples import widest_float

# Below exp(-50), SciPy's Gaussian is 0.
_LEAST_EXPONENT = -50
# Below this radius, a ball's closed form loses digits that its series keeps.
_SMALL_RADIUS = 0.05


def _given_type(output: Any) -> np.dtype | None:
    is_array = hasattr(values_of(output), "shape") and not isinstance(output, type | np.dtype)
    return None if output is None else np.dtype(output.dtype if is_array else output)


def _result_type(arguments: dict[str, Any], real: type = np.float64) -> Any:
    dtype, given = arguments["input"].dtype, _given_type(arguments["output"])
    kinds = "c" if dtype.kind == "c" or real is np.complex128 else "fc"
    if given is not None and given.kind not in kinds:
        raise BadType(f"output type {given} not supported: use a {'float or ' * ('f' in kinds)}complex type")
    is_kept = dtype.kind == "c" or (dtype.type is np.float32 and "f" in kinds)
    return given or (dtype if is_kept else real)


_SCALED = like_input(_result_type, allow_complex=True)
_TURNED = like_input(lambda arguments: _result_type(arguments, np.complex128), allow_complex=True)


@op("input", result=_SCALED, missing="elementwise")
def fourier_gaussian(
    input: Any, sigma: float | Iterable[float], n: int = -1, axis: int = -1, output: Any = None
) -> Any:
    """Multiply a Fourier transform by that of a Gaussian.

    If `n` is not negative, `input` is the transform of a real array, which had the length `n` along `axis`.

    Examples
    --------
    >>> spectrum = ndimage.fourier_gaussian(np.fft.fft([0, 0, 0, 1, 0, 0, 0]), 1)
    >>> np.fft.ifft(spectrum).real.round(2)
    array([0.  , 0.05, 0.24, 0.4 , 0.24, 0.05, 0.  ])
    """
    _multiply(_gaussian, input, _frequencies(input, sigma, "sigma", n, axis), output)


@op("input", result=_SCALED, missing="elementwise")
def fourier_uniform(
    input: Any, size: float | Iterable[float], n: int = -1, axis: int = -1, output: Any = None
) -> Any:
    """Multiply a Fourier transform by that of a box. `n` and `axis` are as in `fourier_gaussian`.

    Examples
    --------
    >>> ndimage.fourier_uniform(np.ones(4), 2).round(2)
    array([1.  , 0.64, 0.  , 0.64])
    """
    _multiply(_box, input, _frequencies(input, size, "size", n, axis), output)


@op("input", result=_TURNED, missing="elementwise")
def fourier_shift(
    input: Any, shift: float | Iterable[float], n: int = -1, axis: int = -1, output: Any = None
) -> Any:
    """Multiply a Fourier transform by that of a shift. `n` and `axis` are as in `fourier_gaussian`.

    Examples
    --------
    >>> spectrum = ndimage.fourier_shift(np.fft.fft([1, 2, 3, 4]), 1)
    >>> np.fft.ifft(spectrum).real.round(2)
    array([4., 1., 2., 3.])
    """
    _multiply(_phase, input, _frequencies(input, shift, "shift", n, axis), output)


@op("input", result=_SCALED, missing="elementwise")
def fourier_ellipsoid(
    input: Any, size: float | Iterable[float], n: int = -1, axis: int = -1, output: Any = None
) -> Any:
    """Multiply a Fourier transform of up to three axes by that of an ellipsoid, whose diameters are `size`.

    `n` and `axis` are as in `fourier_gaussian`.

    Examples
    --------
    >>> ndimage.fourier_ellipsoid(np.ones((1, 4)), 2).round(2)
    array([[1.  , 0.72, 0.18, 0.72]])
    """
    if len(input.shape) > 3:
        raise NotImplementedError("Only 1d, 2d and 3d inputs are supported: filter each volume apart")
    if math.prod(input.shape):
        squares = _tables(_square, input, _frequencies(input, size, "size", n, axis), output)
        _times_ball[input.shape](input, output, *squares[:3])


class _Frequencies(NamedTuple):
    """Those along one axis: the index `k` has `k * step`, or `(k - length) * step` from `negative` on."""

    length: int
    negative: int
    step: float


def _frequencies(image: Any, widths: Any, name: str, n: int, axis: int) -> list[_Frequencies]:
    """In radians across half of each axis's width."""
    halved, found = normalize_axis_index(axis, len(image.shape)), []
    for k, width in enumerate(per_axis(widths, len(image.shape), name)):
        length, is_half = image.shape[k], k == halved and operator.index(n) >= 0
        with np.errstate(all="ignore"):
            step = np.float64(width) * math.pi / (n if is_half else length) if length > 1 else 0.0
        found.append(_Frequencies(length, length if is_half else (length + 1) // 2, float(step)))
    return found


def _multiply(factor: Callable[..., Any], image: Any, axes: list[_Frequencies], result: Any) -> None:
    _times_factors[image.shape](image, result, *_tables(factor, image, axes, result))


def _tables(factor: Callable[..., Any], image: Any, axes: list[_Frequencies], result: Any) -> list[Any]:
    """For each axis, the factor at each of its frequencies; and None for each axis that the image lacks."""
    real, tables = widest_float(image.dtype, result.dtype), []
    for length, negative, step in axes:
        tables.append(new_working(image, (length,), np.result_type(real, 1j) if factor is _phase else real))
        _table_kernel(factor)[length](tables[-1], negative, real(step))
    return tables + [None] * (MAX_RANK - len(axes))


@cache
def _table_kernel(factor: Callable[..., Any]) -> Any:
    @az.kernel
    def tabulate(table: Any, negative: int, step: Any) -> None:
        k = az.index()
        table[k] = factor((k if k < negative else k - len(table)) * step, step)

    return tabulate


def _gaussian(angle: Any, _: Any) -> Any:
    exponent = -2 * angle * angle
    return 0 if exponent < _LEAST_EXPONENT else math.exp(exponent)


def _box(angle: Any, step: Any) -> Any:
    """As in SciPy, a box whose size is not positive keeps only the mean."""
    return 1 if az.index() == 0 else math.sin(angle) / angle if step > 0 else 0


def _phase(angle: Any, _: Any) -> Any:
    return complex(math.cos(2 * angle), -math.sin(2 * angle))


def _square(angle: Any, _: Any) -> Any:
    return angle * angle


@az.func
def _scaled(value: Any, factor: Any, dtype: Any) -> Any:
    """A complex product would mix the two parts, where either is not finite."""
    return complex(value.real * factor, value.imag * factor) if dtype.kind == "c" else value * factor


@az.kernel
def _times_factors(values: Any, results: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> None:
    position = (*az.index(),)
    factor = a[position[0]]
    for axis, table in enumerate((b, c, d, e)[: values.ndim - 1]):
        factor *= table[position[axis + 1]]
    value = values[position]
    results[position] = value * factor if a.dtype.kind == "c" else _scaled(value, factor, values.dtype)


@az.kernel
def _times_ball(values: Any, results: Any, a: Any, b: Any, c: Any) -> None:
    position = (*az.index(),)
    square = sum(table[position[axis]] for axis, table in enumerate((a, b, c)[: values.ndim]))
    radius = math.sqrt(square)
    if values.ndim == 1:
        factor = math.sin(radius) / radius if radius > 0 else 1
    elif values.ndim == 2:
        factor = jinc(radius)
    elif radius < _SMALL_RADIUS:
        factor = 1 - square * (1 / 10 - square * (1 / 280 - square * (1 / 15120)))
    else:
        factor = 3 * (math.sin(radius) - radius * math.cos(radius)) / (radius * square)
    results[position] = _scaled(values[position], factor, values.dtype)
