"""What the result of an op looks like, as its declaration says it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anysize.opkit import labels
from anysize.opkit.arguments import BadArgument, checked_input, output_array
from anysize.opkit.labels import Arguments
from anysize.opkit.missing import Incomplete


@dataclass(frozen=True, slots=True)
class Result:
    # Gives it the labels of an xarray. None where the arrays broadcast, so that any of them may give its labels.
    label: labels.Rule | None
    # The parameters that go with the first array element by element, beside the op's other arrays if `pairs_arrays`.
    paired: tuple[str, ...] = ()
    pairs_arrays: bool = False
    # Checks the arrays with these names, and makes the output. Without it, the op makes its own result.
    prepare: Callable[[tuple[str, ...], Arguments], Arguments] | None = None
    # Gives its shape from the arguments, if that is not the first array's.
    shape_of: Callable[[Arguments], tuple[int, ...]] | None = None


SAME_AXES = Result(labels.same, ("out",))
REDUCED = Result(labels.reduced, ("where",))
TRANSPOSED = Result(labels.transposed)
BATCHED = Result(labels.batched)  # the last axis is new, and the others are the input's
BROADCAST = Result(None)
COUNTS = Result(labels.unlabelled, pairs_arrays=True)


def like_input(dtype: Any = None, allow_complex: bool = False) -> Result:
    """A result with the shape of the op's arrays, as a filter has. The op is given it as `output`, to fill.

    The caller's `output` may be an array, a dtype or None, as in SciPy. For None, the result has this `dtype`, which
    may be a function of the arguments, and by default that of the first array.
    """

    def prepare(names: tuple[str, ...], arguments: Arguments) -> Arguments:
        like = None
        for name in names:
            if like is not None and arguments[name] is None:  # an optional array, such as a mask
                continue
            array = arguments[name] = checked_input(arguments[name], allow_complex)
            if like is not None and tuple(array.shape) != tuple(like.shape):
                raise BadArgument(f"{name} has the shape {array.shape}, and {names[0]} has {like.shape}")
            if like is None or (isinstance(array, Incomplete) and not isinstance(like, Incomplete)):
                like = array
        default = dtype(arguments) if inspect.isfunction(dtype) else dtype or arguments[names[0]].dtype
        arguments["output"] = output_array(arguments["output"], like, default)
        return arguments

    return Result(labels.same, ("output",), True, prepare)


def resampled(shape_of: Callable[[Arguments], tuple[int, ...]]) -> Result:
    """As `like_input`, for values of the first array on a grid of another shape, which the arguments decide."""

    def prepare(names: tuple[str, ...], arguments: Arguments) -> Arguments:
        like = arguments[names[0]] = checked_input(arguments[names[0]], allow_complex=True)
        arguments["output"] = output_array(arguments["output"], like, like.dtype, shape_of(arguments))
        return arguments

    return Result(labels.resized, prepare=prepare, shape_of=shape_of)
