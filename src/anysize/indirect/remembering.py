"""Keeping what was worked out from data, for as long as the data gives the same answers.

Planning is a pure function of a launch's key and of the extremes that it asks for. So a later launch asks the same
questions of its own data, which costs far less, and takes the earlier result only if every answer agrees.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

from anysize.caches import Cache
from anysize.compiler.ir.call import Box, Extremes
from anysize.compiler.ir.types import Number

_Result = TypeVar("_Result")
# By an array's position and a box of it, in the order in which they were asked for.
_Answers = dict[tuple[int, Box], tuple[Number, Number]]

_kept: Cache[Hashable, tuple[_Answers, Any]] = Cache(256)


def remembered(
    key: Hashable, extremes: Sequence[Extremes], work: Callable[[Sequence[Extremes]], _Result]
) -> _Result:
    """`work(extremes)`, which must depend on nothing but `key` and the answers that it gets."""
    answers, result = _kept.get(key, (None, None))
    if answers is not None and all(extremes[k](box) == was for (k, box), was in answers.items()):
        return result  # type: ignore[return-value]
    recorder = _Recorder(extremes)
    result = work([partial(recorder.answer, k) for k in range(len(extremes))])
    recorder.extremes = ()  # the result may hold on to the recorder, but must not keep the user's arrays alive
    _kept.keep(key, (recorder.answers, result))
    return result


class _Recorder:
    def __init__(self, extremes: Sequence[Extremes]) -> None:
        self.extremes = extremes
        self.answers: _Answers = {}

    def answer(self, k: int, box: Box) -> tuple[Number, Number]:
        """Once the data is gone, a new question gets the answer that says nothing."""
        if self.extremes and (k, box) not in self.answers:
            self.answers[k, box] = self.extremes[k](box)
        return self.answers.get((k, box), (math.nan, math.nan))
