"""Filtering a complex array's real and imaginary parts apart."""

from collections.abc import Callable
from typing import Any

import numpy as np

import anysize as az
from anysize.ops.arguments import real_cval
from anysize.ops.arrays import new_temporary, with_an_axis


def on_real_parts(run: Callable[[Any, Any, float], None], image: Any, result: Any, cval: Any) -> None:
    """Call `run(source, target, cval)` once for a real image, and for each part of a complex one."""
    if image.dtype.kind != "c":
        run(image, result, real_cval(cval))
        return
    outside, image, result = complex(cval), with_an_axis(image), with_an_axis(result)
    with az.fuse():
        sources, targets = _new_parts(image, image.dtype), _new_parts(image, result.dtype)
        _split[image.shape](image, *sources)
        for source, target, part in zip(sources, targets, (outside.real, outside.imag), strict=True):
            run(source, target, part)
        _join[image.shape](*targets, result)


def _new_parts(like: Any, dtype: np.dtype) -> list[Any]:
    return [new_temporary(like, like.shape, f"f{dtype.itemsize // 2}") for _ in range(2)]


@az.kernel
def _split(image: Any, real: Any, imaginary: Any) -> None:
    value = image[az.index()]
    real[az.index()], imaginary[az.index()] = value.real, value.imag


@az.kernel
def _join(real: Any, imaginary: Any, result: Any) -> None:
    result[az.index()] = complex(real[az.index()], imaginary[az.index()])
