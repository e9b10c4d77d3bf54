"""What a program's `az` stands for when the very same text runs under Numba.

A kernel's body becomes a function of its index, which a `prange` loop calls. Numba has no atomics on a CPU, so a kernel
whose items update one element gets a plain loop. Random numbers come from Numba's own generator.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numba
import numpy as np

_SERIAL = "fill_cells", "add_up", "to_grid"
_njit = numba.njit(fastmath=True, error_model="numpy")

_LOOPS = """
def loop(grid, {names}):
    first = second = 0.0
    for outer in numba.prange(grid[0]):
        index0 = np.int64(outer)
        for index1 in range({lengths[1]}):
            for index2 in range({lengths[2]}):
                result = item({index}, {names})
                {total}
    return first, second
"""
_TOTALS = "pass", "first += result", "first += result[0]; second += result[1]"


class Kernel:
    def __init__(self, function: Any) -> None:
        self._function, self._loop = function, None
        self._text = textwrap.dedent(inspect.getsource(function))
        returned = re.search(r"return (.*)", self._text)
        self._results = 1 + (", " in returned[1]) if returned else 0

    def _compiled(self, rank: int) -> Callable:
        name = self._function.__name__
        scope = self._function.__globals__ | {"numba": numba, "np": np}
        body = self._text[self._text.index("def ") :].replace(f"def {name}(", "def item(index, ")
        exec(body.replace("az.index()", "index"), scope)
        scope["item"] = _njit(scope["item"])
        names, lengths = ", ".join(inspect.signature(self._function).parameters), ["1"] * 3
        lengths[:rank] = (f"grid[{axis}]" for axis in range(rank))
        index = f"({', '.join(f'index{axis}' for axis in range(rank))})"
        exec(_LOOPS.format(names=names, lengths=lengths, index=index, total=_TOTALS[self._results]), scope)
        return numba.njit(scope["loop"], parallel=name not in _SERIAL, fastmath=True, error_model="numpy")

    def __getitem__(self, grid: Any) -> "Launch":
        grid = grid if isinstance(grid, tuple) else (grid,)
        self._loop = self._loop or self._compiled(len(grid))
        return Launch(self._loop, grid, self._results)


class Launch:
    def __init__(self, loop: Callable, grid: tuple, results: int) -> None:
        self._loop, self._grid, self._results = loop, grid, results

    def __call__(self, *args: Any) -> Any:
        return self._loop(self._grid, *args)[: self._results]

    def reduce(self, operation: str, *args: Any, out: Any = None) -> Any:
        assert operation == "sum"
        totals = self(*args)
        if out is not None:
            out[:] = totals
        return totals


@_njit
def _atomic_add(array, index, value):
    old = array[index]
    array[index] += value
    return old


@_njit
def _random_normal(seed, index, draw):
    return np.random.standard_normal()


# Numba finds a function in a module, but not in any other object.
az: Any = ModuleType("az")
az.kernel = lambda function=None, **options: Kernel(function) if function else Kernel
az.func, az.zeros, az.empty = _njit, np.zeros, np.empty
az.atomic_add, az.random_normal = _atomic_add, _random_normal
