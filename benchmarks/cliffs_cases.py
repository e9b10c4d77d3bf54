"""What the search for cliffs is made of: workloads, their cases, and the variations that most of them share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from harness import sized

import anysize as az

Variations = dict[str, dict[str, Any]]  # by its title, the keywords that each changes

# The lengths of the later axes. The first is as long as makes up the count of elements.
SHAPES: Variations = {
    "odd sizes": {"tail": (4093,)},
    "channels last": {"tail": (2048, 3)},
    "3-D": {"tail": (256, 256)},
    "rows of 20": {"tail": (20,)},
}
FLAT: Variations = {"1-D": {"tail": ()}}
VIEWS: Variations = {
    f"a {view} view": {"view": view} for view in ("strided", "transposed", "reversed", "cropped")
}
MODES: Variations = {f"mode {mode}": {"mode": mode} for mode in ("mirror", "nearest", "wrap", "constant")}


def types(*names: str) -> Variations:
    return {name: {"dtype": name} for name in names}


def spellings(**kernels: object) -> Variations:
    return {name.replace("_", " "): {"kernel": kernel} for name, kernel in kernels.items()}


def pick(variations: Variations, *titles: str) -> Variations:
    return {title: variations[title] for title in titles}


@dataclass(frozen=True)
class Workload:
    name: str
    case: Callable[..., "Case"]
    variations: Mapping[str, Mapping[str, Any]]


class Case:
    """`action` takes the arrays. It gives its result, or leaves that in the last of them.

    `expected` is the part `compared` of that result. On a GPU the arrays are resident.
    """

    def __init__(
        self,
        action: Callable[..., object],
        arrays: Sequence[np.ndarray],
        operations: float,
        expected: np.ndarray,
        compared: Any = ...,
        tolerance: float = 1e-5,
    ) -> None:
        self.operations, self.nbytes = operations, sum(map(_spanned, arrays))
        self._action, self._expected, self._compared, self._tolerance = action, expected, compared, tolerance
        self._arrays = [az.asarray(array) if az.device().kind == "gpu" else array for array in arrays]

    def run(self) -> object:
        result = self._action(*self._arrays)
        az.synchronize()
        return result

    def check(self) -> None:
        result = self.run()
        found = np.asarray(self._arrays[-1] if isinstance(result, az.Report) else result)[self._compared]
        error = abs(found.astype(float) - self._expected).max()
        assert error <= self._tolerance * abs(self._expected).max(), f"the result is off by {error}"


def _spanned(array: np.ndarray) -> int:
    """Memory moves in cache lines, so the gaps of a strided view cost as much as its elements."""
    low, high = np.lib.array_utils.byte_bounds(array)
    return high - low


def data(
    dtype: str = "float32", tail: tuple[int, ...] = (4096,), view: str = "", part: int = 1
) -> np.ndarray:
    """Whole numbers under 16. There are `part` times fewer than usual, for work that is heavy."""
    shape = (sized(2**24, 2**20) // part // math.prod(tail), *tail)
    return array_of(shape, dtype, view)


def array_of(shape: tuple[int, ...], dtype: str = "float32", view: str = "") -> np.ndarray:
    def filled(*lengths: int) -> np.ndarray:
        return np.resize(_numbers().astype(dtype), lengths)

    match view:
        case "strided":
            return filled(*shape[:-1], 2 * shape[-1])[..., ::2]
        case "transposed":
            return filled(*shape[::-1]).T
        case "reversed":
            return filled(*shape)[..., ::-1]
        case "cropped":
            return filled(*shape[:-1], shape[-1] + 5)[..., 2:-3]
    return filled(*shape)


@lru_cache
def _numbers() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 16, 1_000_003, np.uint8)


def blank(like: np.ndarray, dtype: Any = None) -> np.ndarray:
    return np.zeros(like.shape, dtype or like.dtype)


def corner(array: np.ndarray, reach: int) -> tuple[np.ndarray, tuple[slice, ...]]:
    """A small array whose filtered corner equals this one's, and that corner."""
    for axis, length in enumerate(array.shape):
        if length > 4 * reach + 16:
            array = array.take(np.r_[: 2 * reach + 8, -reach - 1 : 0], axis)
    return array, (slice(reach + 8),) * array.ndim
