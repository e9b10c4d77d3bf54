"""Filtering a complex array's real and imaginary parts apart."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit.arguments import real_cval
from anysize.opkit.arrays import new_temporary, with_an_axis
from anysize.opkit.missing import PLAIN, Incomplete, Marking, mapped, marking_of, mask_of, values_of


def on_real_parts(run: Callable[[Any, Any, float], None], image: Any, result: Any, cval: Any) -> None:
    """Call `run(source, target, cval)` once for a real image, and for each part of a complex one."""
    if image.dtype.kind != "c":
        run(image, result, real_cval(cval))
        return
    outside, image, result = complex(cval), mapped(image, with_an_axis), mapped(result, with_an_axis)
    like, marking = values_of(image), marking_of(image)
    split, join = _kernels(marking, marking_of(result))
    with az.fuse():
        sources, targets = _new_parts(like, image.dtype), _new_parts(like, result.dtype)
        valid, *shown = (
            None if marking is PLAIN else new_temporary(like, like.shape, bool) for _ in range(3)
        )
        split[image.shape](like, mask_of(image), *sources, valid)
        for source, target, mask, part in zip(
            sources, targets, shown, (outside.real, outside.imag), strict=True
        ):
            run(_masked(source, valid), _masked(target, mask), part)
        join[image.shape](*targets, shown[0], values_of(result), mask_of(result))


def _new_parts(like: Any, dtype: np.dtype) -> list[Any]:
    return [new_temporary(like, like.shape, f"f{dtype.itemsize // 2}") for _ in range(2)]


def _masked(values: Any, mask: Any) -> Any:
    return values if mask is None else Incomplete(values, mask=mask)


@lru_cache(maxsize=64)
def _kernels(source: Marking, target: Marking) -> tuple[Any, Any]:
    @az.kernel
    def split(image: Any, mask: Any, real: Any, imaginary: Any, valid: Any) -> None:
        value = image[az.index()]
        real[az.index()], imaginary[az.index()] = value.real, value.imag
        if valid is not None:
            valid[az.index()] = source.is_valid(image, mask, az.index())

    @az.kernel
    def join(real: Any, imaginary: Any, valid: Any, result: Any, mask: Any) -> None:
        value = result.dtype.type(complex(real[az.index()], imaginary[az.index()]))
        target.store(result, mask, az.index(), value, value, valid is None or valid[az.index()])

    return split, join
