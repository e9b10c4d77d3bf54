"""The decorator that declares an op, and so makes it take every kind of array.

A call goes inwards through these steps, and its result comes back through them:

1. `axis_names` turns the names of axes into numbers.
2. `labels` pairs xarrays by their axes' names, and labels the result.
3. `nodata` finds what each array declares to be missing, and gives the result the caller's way of saying so.
4. `graphs` makes Dask's tasks, if an array is Dask's. Neither Dask nor xarray is imported until one is met.
5. `Op.run` calls the op's own function, and delivers its result.

NumPy arrays and resident arrays need only the last.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, TypeVar, cast

import numpy as np

from anysize.opkit import axis_names, labels, nodata
from anysize.opkit.arrays import (
    handed_back,
    is_bare,
    is_dask,
    is_fusing,
    is_ours,
    lock_views,
    run_writers_of,
)
from anysize.opkit.commands import Command
from anysize.opkit.halves import in_float32
from anysize.opkit.labels import Arguments
from anysize.opkit.marks import marked, missing_mask, store_result
from anysize.opkit.missing import PLAIN, Incomplete, mapped, marking_of, values_of
from anysize.opkit.results import Result

Function = TypeVar("Function", bound=Callable[..., Any])
Missing = Literal["refused", "elementwise", "handled"]

_PLAIN = frozenset(
    (np.ndarray, int, float, bool, str, tuple, list, type, type(None), *np.sctypeDict.values())
)


def op(
    *arrays: str,
    result: Result,
    missing: Missing = "refused",
    on_dask: str | None = None,
    command: Command | None = None,
) -> Callable[[Function], Function]:
    """Declare a function that launches kernels to be an op.

    Parameters
    ----------
    *arrays
        The names of the parameters that are arrays. The function gets each as something that a kernel takes.
    result
        What the result looks like: `like_input()`, or one of the constants beside it.
    missing
        What a missing element of those arrays does. If "refused", it raises ValueError. If "elementwise", the result
        is missing at the same place, which suits only `like_input`. If "handled", the function gets an `Incomplete`.
    on_dask
        By default, the function's own launches make the graph. An op that looks at its data on the host cannot do
        that, and names here the "module:function" that makes its graph from the `Op` and the arguments.
    command
        Its entry in `anysize filter`, if it is to have one.
    """

    def declare(function: Function) -> Function:
        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> Any:
            return declared(args, kwargs)

        declared = Op(function, public, arrays, result, missing, on_dask, command)
        public.declaration = declared  # type: ignore[attr-defined]
        return cast(Function, public)

    return declare


@dataclass(eq=False)
class Op:
    function: Callable[..., Any]
    public: Callable[..., Any]
    arrays: tuple[str, ...]
    result: Result
    missing: Missing
    on_dask: str | None
    command: Command | None

    def __post_init__(self) -> None:
        self.signature = inspect.signature(self.function)
        parameters = self.signature.parameters
        self.output = next((name for name in ("output", "out") if name in parameters), None)
        paired = [name for name in self.result.paired if name in parameters]
        self.paired = (*paired, *(self.arrays[1:] if self.result.pairs_arrays else ()))
        needed = {*self.arrays, *(["output"] if self.result.prepare else [])}
        if not needed <= parameters.keys() or self.arrays[:1] != (next(iter(parameters)),):
            raise TypeError(
                f"{self.function.__name__} must begin with its first array, and take {sorted(needed)}"
            )
        if self.missing == "elementwise" and not self.result.prepare:
            raise TypeError('missing="elementwise" needs result=like_input()')
        if self.command and "axes" not in parameters and self.missing != "elementwise":
            raise TypeError(
                f"the command would run {self.function.__name__} across a picture's channels: give it a parameter "
                '`axes`, or say missing="elementwise" if it looks at no neighbour'
            )
        named = {name: each for name, each in parameters.items() if each.kind is not each.VAR_KEYWORD}
        self._takes_any_keyword = len(named) < len(parameters)
        self._defaults = {name: each.default for name, each in named.items()}
        self._required = {name for name, each in named.items() if each.default is each.empty}
        self._positions = [name for name, each in named.items() if each.kind is not each.KEYWORD_ONLY]

    def __call__(self, args: tuple, kwargs: Arguments) -> Any:
        arguments = self._bound(args, kwargs)
        if in_block := is_fusing():
            run_writers_of(self._read_by_host(arguments))
        if all(type(value) in _PLAIN or is_bare(value) for value in (*args, *kwargs.values())):
            result = self.run(arguments)
        else:
            may_lack = () if self.missing == "refused" else self.arrays
            keeps_axes = self.result.label in (labels.same, labels.resized)
            run = functools.partial(nodata.keeping, may_lack, self.output, keeps_axes, self._run_or_defer)
            result = labels.keeping(self.result.label, self.paired, run, axis_names.numbered(arguments))
        if in_block:
            lock_views([*args, *kwargs.values(), result])
        return result

    def run(self, arguments: Arguments) -> Any:
        """On arrays that kernels take, any of which may be an `Incomplete`."""
        if self.result.prepare is None:
            # An empty list stays one, since it has no dtype of its own.
            listed = [
                name for name in self.arrays if type(arguments[name]) in (list, tuple) and arguments[name]
            ]
            arguments = arguments | {name: np.asarray(arguments[name]) for name in listed}
            return self._delivered(self._call(arguments), arguments)
        arguments = self.result.prepare(self.arrays, dict(arguments))
        output = arguments["output"]
        if self.missing == "handled" or marking_of(output) is PLAIN:
            in_float32(
                self._call, self.arrays, arguments if self.missing == "handled" else _values_of(arguments)
            )
            return output
        # Before the launch, since the output may be one of the inputs.
        missing = missing_mask(*(arguments[name] for name in self.arrays))
        in_float32(self._call, self.arrays, _values_of(arguments))
        return marked(output.values, missing, None, output)

    def _bound(self, args: tuple, kwargs: Arguments) -> Arguments:
        """`inspect` alone would take as long as a small launch."""
        given = dict(zip(self._positions, args, strict=False)) | kwargs
        are_known = self._takes_any_keyword or given.keys() <= self._defaults.keys()
        if len(given) < len(args) + len(kwargs) or not (are_known and self._required <= given.keys()):
            self.function(*args, **kwargs)  # which raises Python's own TypeError
        return self._defaults | given

    def _call(self, arguments: Arguments) -> Any:
        """The first parameter may be one that has no keyword."""
        rest = dict(arguments)
        return self.function(rest.pop(self.arrays[0]), **rest)

    def _run_or_defer(self, arguments: Arguments) -> Any:
        if not any(is_dask(values_of(value)) for value in arguments.values()):
            return self.run(arguments)
        return import_module("anysize.opkit.graphs").run(self, arguments)

    def _delivered(self, result: Any, arguments: Arguments) -> Any:
        """The function may give working arrays. They go to `out`, or become the kind of array that the caller gave."""
        given = [values_of(arguments[name]) for name in self.arrays]
        like = given[0] if self.result.label else next(filter(is_ours, given), None)
        results = list(result) if isinstance(result, tuple) else [result]
        out = arguments.get(self.output or "")
        for k, each in enumerate(results):
            if k or out is None:
                results[k] = mapped(each, lambda part: handed_back(part, like))
            elif each is not out:
                results[k] = store_result(out, each)
        return tuple(results) if isinstance(result, tuple) else results[0]

    def _read_by_host(self, arguments: Arguments) -> list[Any]:
        """Weights, sizes and the like; and the input, if the op may have to convert it or to look at its mask."""
        first, *others = [value for name, value in arguments.items() if name != self.output]
        is_plain = type(first) is np.ndarray and first.flags.c_contiguous
        return others if is_plain or type(first).__module__.startswith("anysize.") else [first, *others]


def _values_of(arguments: Arguments) -> Arguments:
    return {
        name: value.values if isinstance(value, Incomplete) else value for name, value in arguments.items()
    }
