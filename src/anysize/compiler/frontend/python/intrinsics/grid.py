"""A work item's place in the grid and in its group."""

from typing import Literal

from anysize import language
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics.registry import meaning_of
from anysize.compiler.frontend.python.values import NONE, Scalar, Tuple, Value
from anysize.compiler.ir.nodes import Barrier, Grid


def _register(
    function: object, what: Literal["index", "shape", "local_index", "group_index", "group_shape"]
) -> None:
    @meaning_of(function)
    def answer(emit: Emitter) -> Value:
        axes = tuple(Scalar(Grid(what, axis)) for axis in range(emit.rank))
        if what == "index" and emit.origin:
            axes = tuple(Scalar(each, is_index=True) for each in emit.index())
        return axes[0] if emit.rank == 1 else Tuple(axes)


_register(language.index, "index")
_register(language.grid_shape, "shape")
_register(language.local_index, "local_index")
_register(language.group_index, "group_index")
_register(language.group_shape, "group_shape")


@meaning_of(language.barrier)
def _barrier(emit: Emitter) -> Value:
    emit.add(Barrier(emit.at))
    return NONE
