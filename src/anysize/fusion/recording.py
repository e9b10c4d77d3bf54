"""What is known of a block's launches together: their arrays, and the lives of their temporaries.

Launches that share a call are looked at once.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from anysize.array.resident import OUTSIDE
from anysize.compiler.passes.outline import outline_of
from anysize.fusion import cost
from anysize.fusion.members import member_for
from anysize.fusion.roots import find_roots
from anysize.fusion.spec import Entry
from anysize.job.memory_maps import mapping_of
from anysize.job.overlap import forget_chunks
from anysize.launch.deferral import Recorded
from anysize.runtime.host import host_memory_limit
from anysize.runtime.resident.allocation import Allocation

_EASY_SHARE = 4  # of a device's memory

Kind = tuple[int, tuple]  # the identity of a launch's call, and its steering scalars


class Life(NamedTuple):
    """The first and the last launch that use a temporary. Either lies outside the block's if others use it too."""

    first: int
    last: int


class Recording:
    def __init__(self, launches: Sequence[Recorded], kept: set[Allocation]) -> None:
        """`kept` are the temporaries that launches after these may use."""
        self.launches = launches
        self.distinct = {id(each.call): each for each in launches}
        self.roots, uses = find_roots([each.call for each in self.distinct.values()])
        self._uses, self._entries = dict(zip(self.distinct, uses, strict=True)), dict[Kind, Entry]()
        self.nbytes = sum(getattr(root.array, "nbytes", 0) for root in self.roots)
        sizes = Counter(root.family for root in self.roots)
        self.overlapping = [root.array for root in self.roots if sizes[root.family] > 1]
        self.lives: dict[Allocation, Life] = {}
        has_temporaries = any(root.allocation and root.allocation.is_temporary for root in self.roots)
        for position, each in enumerate(launches if has_temporaries else ()):
            for allocation in each.call.allocations.values():
                if allocation.is_temporary:
                    first = position if allocation.contents == "any" else -1
                    first = self.lives[allocation].first if allocation in self.lives else first
                    self.lives[allocation] = Life(first, len(launches) if allocation in kept else position)

    @cached_property
    def runs(self) -> int:
        """How many times a block like this one is expected to run, this time included."""
        calls = frozenset((each.call.program, each.call.grid) for each in self.distinct.values())
        return cost.expected_runs((len(self.launches), calls))

    @cached_property
    def kinds(self) -> list[Kind]:
        """For each launch, something that is equal for those that one analysis serves."""
        by_identity = {key: _kind(each) for key, each in {id(each): each for each in self.launches}.items()}
        return [by_identity[id(each)] for each in self.launches]

    @cached_property
    def is_tight(self) -> bool:
        """Whether the temporaries that live at once, with any memory maps, are too large to keep in memory at ease."""
        changes = Counter[int]()
        for allocation, life in self.lives.items():
            changes[life.first] += allocation.nbytes
            changes[life.last + 1] -= allocation.nbytes
        temporaries = max(accumulate(change for _, change in sorted(changes.items())), default=0)
        mapped = sum(
            root.array.nbytes for root in self.roots if not root.allocation and mapping_of(root.array)
        )
        _, memory = self.launches[0].device._budget.limits
        return temporaries + mapped > min(
            memory // _EASY_SHARE, self.launches[0].context.copy().run(host_memory_limit)
        )

    def entry(self, each: Recorded) -> Entry:
        if (key := _kind(each)) not in self._entries:
            uses = self._uses[id(each.call)]
            self._entries[key] = Entry(member_for(each, uses, self.roots), uses)
        return self._entries[key]

    def lives_from(self, position: int) -> list[Life]:
        """Those that begin with this launch."""
        return [life for life in self._lives_in(position, position + 1).values() if life.first == position]

    def release(self, start: int, stop: int) -> None:
        """Once these launches have run."""
        for array in self.overlapping:
            forget_chunks(array)
        for allocation, life in self._lives_in(start, stop).items():
            if life.last < stop:
                allocation.free(OUTSIDE)

    def passing(self, start: int, stop: int) -> set[int]:
        """The roots that are temporaries, and that only these launches use."""
        lives = self._lives_in(start, stop).items()
        within = (allocation for allocation, life in lives if start <= life.first and life.last < stop)
        return {self._sole_roots[allocation] for allocation in within if allocation in self._sole_roots}

    def _lives_in(self, start: int, stop: int) -> dict[Allocation, Life]:
        launches = self.launches[start:stop] if self.lives else ()
        used = (allocation for each in launches for allocation in each.call.allocations.values())
        return {allocation: self.lives[allocation] for allocation in used if allocation in self.lives}

    @cached_property
    def _sole_roots(self) -> dict[Allocation, int]:
        """The root of each allocation that has just one."""
        counts = Counter(root.allocation for root in self.roots)
        return {own: k for k, root in enumerate(self.roots) if (own := root.allocation) and counts[own] == 1}


def _kind(launch: Recorded) -> Kind:
    return id(launch.call), outline_of(launch.call.program).steering_among(launch.scalars)
