"""Blending one picture over another."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import BROADCAST, op
from anysize.opkit.arguments import input_array
from anysize.opkit.arrays import broadcast, is_ours, new_result, new_working, on_host, with_views
from anysize.opkit.assignment import read_as
from anysize.opkit.missing import PLAIN, Incomplete, Marking, mapped, marking_of, mask_of, values_of
from anysize.opkit.nodata import complete
from anysize.opkit.numpy_arguments import checked_out


@op("base", "top", "alpha", result=BROADCAST, missing="handled")
def overlay(base: Any, top: Any, alpha: Any, *, out: Any = None) -> Any:
    """Blend one picture over another: `(1 - alpha) * base + alpha * top`, in every channel.

    Parameters
    ----------
    base, top : array or Image
        Two arrays, which broadcast, or two images of one size.
    alpha : float or array
        How much of `top` to take, from 0 to 1. An array has one value for each pixel or for each element.
    out : array, optional
        An array of any kind to fill, such as a file from `az.create`. Images take none.

    Returns
    -------
    array or Image
        `out`, a new array of the common type of the two, or a new image in the format of `base`. Integers
        are rounded to nearest, ties to even.

    Examples
    --------
    >>> ops.overlay(np.array([0.0, 100]), np.array([100.0, 100]), 0.25)
    array([ 25., 100.])
    """
    if isinstance(base, az.Image) or isinstance(top, az.Image):
        if out is not None:
            raise TypeError("two images give a new image, so leave `out` out, or blend their arrays")
        return _overlay_images(base, top, alpha)
    base, top = input_array(base), input_array(top)
    shape, dtype = np.broadcast_shapes(base.shape, top.shape), np.result_type(base.dtype, top.dtype)
    if dtype.kind == "b":
        raise TypeError("bools cannot be blended: convert them with .astype(np.float32)")
    is_wide = dtype.itemsize > (4 if dtype.kind == "f" else 2)
    alpha, one = _weights(alpha, shape, is_wide)
    inputs = _spread(base, shape), _spread(top, shape), alpha
    like = values_of(base if is_ours(values_of(base)) else top)
    incomplete = [each for each in inputs if isinstance(each, Incomplete)]
    checked_out(values_of(out), shape)
    if out is not None and out.dtype == dtype and (marking_of(out) is not PLAIN or not incomplete):
        result = out
    else:
        result = (new_result if out is None else new_working)(like, shape, dtype)
        if incomplete:
            result = next(
                (each for each in incomplete if marking_of(each) is not PLAIN), incomplete[0]
            ).result(result)
    arrays = (*inputs, result)
    _blender(*map(marking_of, arrays), one.dtype)[shape or 1](
        *map(values_of, arrays), *map(mask_of, arrays), one
    )
    return result


def _overlay_images(base: Any, top: Any, alpha: Any) -> az.Image:
    if not (isinstance(base, az.Image) and isinstance(top, az.Image)):
        raise TypeError("base and top must both be images, or both arrays: wrap the array in az.Image")
    if base.shape != top.shape:
        raise ValueError(f"base has {base.shape} pixels and top has {top.shape}: they must be the same")
    info, types = base.info, (base.info.type, top.info.type)
    if len({"signed" in type for type in types}) > 1:
        raise TypeError(
            f"{types[0]} and {types[1]} have no common scale: only one of them holds plain integers"
        )
    weights = _weights(
        complete(alpha, "alpha"), base.shape, is_wide=any(type.endswith("signed_int32") for type in types)
    )
    result = az.Image(base.numpy(), info.kind, info.order, info.type, copy=False)
    _image_blender(weights[1].dtype)[base.shape](base, top, *weights, result)
    return result


def _spread(array: Any, shape: tuple[int, ...]) -> Any:
    return (
        array
        if tuple(array.shape) == shape
        else mapped(array, lambda part: broadcast(with_views(part), shape))
    )


def _weights(alpha: Any, shape: tuple[int, ...], is_wide: bool) -> tuple[Any, np.floating]:
    """`alpha` as the kernels take it, and a 1 of the type to blend in."""
    real = np.float64 if is_wide else np.float32
    alpha = input_array(alpha)
    if not alpha.shape:
        alpha = on_host(complete(alpha, "alpha"))
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1, not {alpha}")
        return real(alpha), real(1)
    if alpha.dtype.char == "d" and not (az.device().fp64 or isinstance(alpha, Incomplete)):
        alpha = read_as(alpha, real)
    if len(shape) > 2 and tuple(alpha.shape) == shape[:-1]:
        return alpha, real(1)
    try:
        return _spread(alpha, shape), real(1)
    except ValueError:
        raise ValueError(
            f"alpha has the shape {alpha.shape}, which does not suit pictures of {shape}"
        ) from None


def _mixed(base: Any, top: Any, alpha: Any, one: Any, real: Any, is_valid: Any = True) -> Any:
    if isinstance(alpha, np.ndarray):
        weight = real.type(alpha[az.index()[: alpha.ndim]])
        if is_valid and not 0 <= weight <= 1:
            raise ValueError("alpha must be from 0 to 1 everywhere: divide an 8-bit mask by 255")
    else:
        weight = alpha
    return (one - weight) * base + weight * top


@lru_cache(maxsize=64)
def _blender(of_base: Marking, of_top: Marking, of_alpha: Marking, of_result: Marking, real: np.dtype) -> Any:
    @az.kernel
    def blend(
        base: Any,
        top: Any,
        alpha: Any,
        result: Any,
        base_mask: Any,
        top_mask: Any,
        alpha_mask: Any,
        mask: Any,
        one: Any,
    ) -> None:
        p = az.index()[: result.ndim]
        is_valid = of_base.is_valid(base, base_mask, p) & of_top.is_valid(top, top_mask, p)
        if not of_alpha.is_plain:
            is_valid &= of_alpha.is_valid(alpha, alpha_mask, p[: alpha.ndim])
        value = _mixed(base[p], top[p], alpha, one, real, is_valid)
        stored = az.saturate(value, result.dtype) if np.issubdtype(result.dtype, np.integer) else value
        of_result.store(result, mask, p, stored, value, is_valid)

    return blend


@cache
def _image_blender(real: np.dtype) -> Any:
    @az.kernel
    def blend_images(base: Any, top: Any, alpha: Any, one: Any, result: Any) -> None:
        p = az.index()
        az.write(result, p, _mixed(az.read(base, p), az.read(top, p), alpha, one, real))

    return blend_images
