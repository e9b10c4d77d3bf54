"""The compiler's pipeline on a launch's real arguments, with a cache of its results."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.ir.call import Call, Shape
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.binding import Binding
from anysize.compiler.passes.pipeline import run_passes
from anysize.job.argument_memory import memories_of


@lru_cache(maxsize=64)
def analyses_for(_key: Hashable) -> dict[Hashable, tuple[Binding, Findings]]:
    """What `Call.analyses` is for all calls with this key."""
    return {}


def specialise(
    call: Call, scalars: Sequence[Number], group: Shape | None, device_kind: str = "cpu"
) -> tuple[Binding, Findings]:
    """`group` is given only to a kernel whose meaning depends on it."""
    analyses: dict[Hashable, tuple[Binding, Findings]] = {} if call.analyses is None else call.analyses
    # One item at a time would be thousands of times slower on a GPU, and cannot pass a barrier.
    may_serialise = device_kind in ("cpu", "python") and not group
    if (group, may_serialise) not in analyses:
        analyses[group, may_serialise] = run_passes(
            call, scalars, memories_of(call.arrays), group, may_serialise
        )
    return analyses[group, may_serialise]
