"""`@az.kernel`: a Python function that can be launched on a grid."""

import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, overload

import numpy as np

from anysize.compiler.frontend.python import pickling, source
from anysize.compiler.frontend.python.arguments import ArgumentTypeError, ArgumentValueError
from anysize.compiler.frontend.python.binder import Binder
from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.ir.types import FLOATS, Type
from anysize.kernels.base import Kernel
from anysize.runtime.devices import Device

Group = int | Sequence[int]


class PythonKernel(Kernel):
    """A kernel written in Python. Launch it as `f[grid](*args)`."""

    def __init__(
        self, function: FunctionType, floats: Type | None, fastmath: bool, groups: tuple[Shape, ...]
    ) -> None:
        super().__init__()
        functools.update_wrapper(self, function)
        self._function = function
        self._options = floats, fastmath, groups
        self._binder = Binder(function, *self._options)

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, since a worker may lack the module, and a script or a notebook has none."""
        return _unpickled, (pickling.dumps((self._function, *self._options)),)

    def _bind(
        self, grid: Shape, args: tuple[Any, ...], kwargs: dict[str, Any], device: Device, reducing: bool
    ) -> Call:
        return self._binder.bind(grid, args, kwargs, reducing)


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
) -> Callable[[Callable[..., Any]], PythonKernel]: ...


def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    floats: Any = None,
    fastmath: bool = False,
    group: Group | list[Group] | None = None,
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

    def decorate(function: Callable[..., Any]) -> PythonKernel:
        if not isinstance(function, FunctionType):
            raise ArgumentTypeError(f"az.kernel needs a plain Python function, not {function!r}")
        return PythonKernel(function, default_float, bool(fastmath), groups)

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
