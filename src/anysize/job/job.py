"""A job: a list of steps over tiles, with all that can be decided before they run.

One launch is a job of one step, and the launches of a fused block are a job of several. A job holds no array, so it
serves every request like the one that it was prepared for.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from struct import Struct

from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.types import Number
from anysize.job.compile import Compiled
from anysize.plan.tiles import Tile
from anysize.report.arrangement import Arrangement
from anysize.report.reports import Plan
from anysize.runtime.devices import Device
from anysize.runtime.opencl.stage import Stage, Step
from anysize.runtime.replay import Replay, Table, Variation

Budget = tuple[int, int]  # the largest buffer, and the total
Scalars = Sequence[Sequence[Number]]  # those of each of a request's launches


@dataclass(frozen=True, slots=True)
class ScalarLayout:
    """How a launch's scalars are packed for its kernel."""

    format: Struct
    # For each of the kernel's: its position among the launch's, or None and the value that a pass gave it.
    sources: tuple[tuple[int | None, int], ...]
    launch: int = 0

    def pack(self, scalars: Scalars) -> bytes:
        own, values = scalars[self.launch], []
        for position, value in self.sources:
            values.append(value if position is None else own[position])
        return self.format.pack(*values)


@dataclass(frozen=True, slots=True)
class JobStep:
    """A built kernel, and what it runs on in each tile."""

    stage: Stage
    compiled: Compiled
    group: Shape  # in the order of the user's grid
    scalars: tuple[ScalarLayout, ...]  # several, if the kernel joins several launches
    # Where a step does not take the tile as it is: the place of each of its arrays, and its items in each tile.
    arrays: tuple[int | None, ...] | None = None
    parts: Mapping[Box, Sequence[Tile]] | None = None

    def with_scalars(self, scalars: Scalars) -> Step:
        return Step(
            self.stage, b"".join([each.pack(scalars) for each in self.scalars]), self.arrays, self.parts
        )


@dataclass(slots=True, eq=False)
class Job:
    device: Device
    budget: Budget  # that it was planned for
    arrangement: Arrangement
    steps: tuple[JobStep, ...]
    plan: Plan
    warnings: tuple[str, ...]
    fixed: Shape | None = None  # the group, if it was not ours to choose
    carried: tuple[int, ...] = ()  # the arrays that change under the tiles that read them
    is_in_place: bool = False  # whether it is one small tile in the host's own arrays
    # What its replays keep from one request to the next.
    tables: dict[int, Table] = field(default_factory=dict, init=False)
    # For a job from a template: how it runs for another grid and other steering scalars, if the template serves them.
    vary: Callable[[Shape, tuple[Number, ...]], tuple[Variation | None, Plan] | None] | None = field(
        default=None, init=False
    )
    last_replay: tuple[list[int], Replay] | None = field(default=None, init=False)

    @property
    def step(self) -> JobStep:
        """The only one."""
        (step,) = self.steps
        return step

    def packed(self, scalars: Scalars) -> bytes:
        """For a job of one launch."""
        return self.steps[0].scalars[0].pack(scalars)
