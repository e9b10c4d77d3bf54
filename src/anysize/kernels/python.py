"""`@az.kernel`: a Python function that can be launched on a grid."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any, cast, overload

import numpy as np

from anysize.array.array import Array
from anysize.compiler.frontend.python import pickling, source
from anysize.compiler.frontend.python.arguments import ArgumentTypeError, ArgumentValueError
from anysize.compiler.frontend.python.binder import Binder
from anysize.compiler.frontend.python.structures import is_structure
from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.ir.types import FLOATS, Type
from anysize.kernels.base import Kernel, Launch, Origin, checked_ranges, checked_shape
from anysize.kernels.results import store_numbers
from anysize.launch.like_launches import PLAIN
from anysize.runtime.devices import Device

Group = int | Sequence[int]

_RANGES = frozenset({slice, range})
_UNSTRUCTURED = PLAIN | {Array}


class _SpreadKernel(Kernel):
    """What runs a launch that has structures among its arguments, or a grid with an origin."""

    def __init__(self, binder: Binder) -> None:
        self._binder = binder

    def _bind(
        self, grid: Shape, args: tuple[Any, ...], kwargs: dict[str, Any], device: Device, reducing: bool
    ) -> Call:
        return self._binder.bind(grid, args, kwargs, reducing)


class PythonKernel(Kernel):
    """A kernel written in Python. Launch it as `f[grid](*args)`."""

    def __init__(
        self,
        function: FunctionType,
        floats: Type | None,
        fastmath: bool,
        groups: tuple[Shape, ...],
        disjoint: tuple[str, ...],
    ) -> None:
        super().__init__()
        functools.update_wrapper(self, function)
        self._function = function
        self._options = floats, fastmath, groups, disjoint
        self._binder = Binder(function, *self._options)
        self._plain_types = frozenset() if self._binder.has_structured_defaults else _UNSTRUCTURED
        self._spreads: dict[Hashable, _SpreadKernel] = {}

    def __getitem__(self, grid: int | slice | range | tuple[int | slice | range, ...]) -> Launch:
        axes = grid if type(grid) is tuple else (grid,)
        if _RANGES.isdisjoint(map(type, axes)):
            return Launch(self, checked_shape(grid, "grid", 0), None)
        origin = checked_ranges(axes)
        return Launch(self, checked_shape(tuple(map(len, origin)), "grid", 0), None, origin)

    def _spread(self, args: tuple, kwargs: dict[str, Any], origin: Origin) -> tuple[Kernel, tuple] | None:
        values = (*args, *kwargs.values()) if kwargs else args
        is_plain = self._plain_types and (
            self._plain_types.issuperset(map(type, values)) or not any(map(is_structure, values))
        )
        if is_plain and not origin:
            return None
        layouts, leaves = self._binder.flatten(args, kwargs)
        key = layouts, tuple([axis.step for axis in origin])
        if (spread := self._spreads.get(key)) is None:
            spread = self._spreads[key] = _SpreadKernel(self._binder.spread(*key))
        return spread, (*leaves, *[axis.start for axis in origin])

    def _takes(self, name: str, args: tuple) -> bool:
        return name in self._binder.names[len(args) :]

    def _store_numbers(self, places: tuple, numbers: tuple) -> None:
        _STORE_NUMBERS[1](places, numbers)

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, since a worker may lack the module, and a script or a notebook has none."""
        return _unpickled, (pickling.dumps((self._function, *self._options)),)

    def _bind(
        self, grid: Shape, args: tuple[Any, ...], kwargs: dict[str, Any], device: Device, reducing: bool
    ) -> Call:
        return self._binder.bind(grid, args, kwargs, reducing)


_STORE_NUMBERS = PythonKernel(cast(FunctionType, store_numbers), None, False, (), ())


@functools.lru_cache(maxsize=64)
def _unpickled(data: bytes) -> PythonKernel:
    """Each task of a cluster may bring its own copy, which need not be translated again."""
    arguments, texts = pickling.loads(data)
    restored = PythonKernel(*arguments)
    for function, text in texts:
        source.adopt(function, text)
    return restored


@overload
def kernel(function: Callable[..., Any], /) -> PythonKernel: ...


@overload
def kernel(
    function: None = None,
    /,
    *,
    floats: Any = None,
    fastmath: bool = False,
    group: Group | list[Group] | None = None,
    disjoint: str | Sequence[str] = (),
) -> Callable[[Callable[..., Any]], PythonKernel]: ...


def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    floats: Any = None,
    fastmath: bool = False,
    group: Group | list[Group] | None = None,
    disjoint: str | Sequence[str] = (),
) -> PythonKernel | Callable[[Callable[..., Any]], PythonKernel]:
    """Make a function a kernel, which `f[grid](*args)` runs once for each index of the grid.

    The work items may run in any order. A read sees an array as it was when the launch began, plus the item's
    own writes. The arrays may be larger than the device's memory.

    Parameters
    ----------
    function : callable
        A function in the kernel language, defined in a file or a notebook cell so that its source can be read.
    floats : dtype, optional
        The type of a float that no operand decides, such as `i / n`. By default it is Python's: a float64 that
        takes the type of a float32 that it meets. `az.float32` is faster and less exact, and runs on a device
        without float64.
    fastmath : bool
        Let the device fuse and reorder float arithmetic. Results may then depend on the tiling.
    group : int, tuple of int or a list of those, optional
        The shape of a work-group. Of a list, the first that the device can run is used. A kernel needs one only
        if it uses barriers, local arrays, or local or group indices.
    disjoint : list of str, optional
        The names of arguments of which no two items touch one element, such as the values of a sparse matrix
        whose rows are changed in place. It is a promise, which only the interpreter checks.

    Returns
    -------
    PythonKernel
        The kernel, or a decorator that makes it if only options are given.

    Examples
    --------
    ```python
    @az.kernel
    def axpy(a, x, y):
        i = az.index()
        y[i] += a * x[i]

    x, y = np.arange(3.0), np.ones(3)
    axpy[x.size](2.0, x, y)
    assert y.tolist() == [1, 3, 5]
    ```
    """
    default_float, groups = _default_float(floats), _groups(group)
    promised = (disjoint,) if isinstance(disjoint, str) else tuple(map(str, disjoint))

    def decorate(function: Callable[..., Any]) -> PythonKernel:
        if not isinstance(function, FunctionType):
            raise ArgumentTypeError(f"az.kernel needs a plain Python function, not {function!r}")
        return PythonKernel(function, default_float, bool(fastmath), groups, promised)

    return decorate if function is None else decorate(function)


def _default_float(floats: Any) -> Type | None:
    if floats is None:
        return None
    try:
        return FLOATS[FLOATS.index(np.dtype(floats))]
    except (TypeError, ValueError):
        raise ArgumentValueError(f"floats must be az.float32 or az.float64, not {floats!r}") from None


def _groups(group: Any) -> tuple[Shape, ...]:
    if group is None:
        return ()
    candidates = group if isinstance(group, list) else [group]
    try:
        shapes = tuple(
            tuple(map(operator.index, c if isinstance(c, tuple | list) else (c,))) for c in candidates
        )
    except TypeError:
        shapes = ()
    if not shapes or not all(1 <= len(shape) <= MAX_RANK and min(shape) > 0 for shape in shapes):
        raise ArgumentValueError(
            f"group must be a positive int, a tuple of 1 to {MAX_RANK} of them, "
            f"or a list of those, not {group!r}"
        )
    return shapes
