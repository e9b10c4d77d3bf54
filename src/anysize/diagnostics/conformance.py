"""The check that a driver reports its images truthfully. Every call to the driver is made in a child process."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from anysize.diagnostics.child_process import Isolated, Lost
from anysize.diagnostics.image_cases import Sampling
from anysize.errors import DeviceError
from anysize.runtime.choice import Progress
from anysize.runtime.opencl.drivers import Driver, drivers
from anysize.runtime.opencl.probes.image_queries import ImageQueries, NotCreated
from anysize.runtime.opencl.probes.image_rules import Case, Combination, Format, required

NO_MEMORY = "the driver had no memory for them, which the specification allows"
UNKNOWN_FORMAT = "their format is not in the core specification"
LIKE_A_LOSS = "the driver crashed or hung on images like them"
# A failure to find memory for less than this is no shortage.
_LEAST_SHORTAGE = 2**20


class Mismatch(NamedTuple):
    case: Case
    query: str  # or "create"
    expected: int | str
    reported: int | str


@dataclass(frozen=True, slots=True)
class Scope:
    kinds: Sequence[str]
    accesses: Sequence[str]
    hosts: Sequence[str]
    wants: Callable[[Format], bool]


@dataclass(slots=True)
class Tally:
    """What was found for one kind of image."""

    formats: set[Format] = field(default_factory=set)
    checked: int = 0
    failed: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)  # by the reason
    mismatches: list[Mismatch] = field(default_factory=list)
    losses: list[Combination] = field(default_factory=list)

    def add(self, mismatches: Collection[Mismatch]) -> None:
        self.checked += 1
        self.failed += bool(mismatches)
        self.mismatches += mismatches


def check_images(
    driver: Driver, scope: Scope, sampling: Sampling, patience: float, progress: Progress
) -> dict[str, Tally]:
    tallies = {kind: Tally() for kind in scope.kinds}
    with closing(Isolated(partial(_Examiner, ImageQueries, driver.id), patience)) as examiner:
        limits, combinations = _listed(examiner, scope)
        for done, combination in enumerate(combinations):
            progress(done, len(combinations))
            _check(examiner, sampling.cases(combination, limits[combination.kind]), tallies[combination.kind])
    return tallies


def _listed(examiner: Isolated, scope: Scope) -> tuple[dict[str, Sequence[int]], list[Combination]]:
    """Each kind's limits, and every combination that the driver lists and the scope allows."""
    uses = list(itertools.product(scope.kinds, scope.accesses))
    try:
        limits, listed = examiner.map("limits", scope.kinds), examiner.map("formats", uses)
    except Lost as lost:
        raise DeviceError(f"asking the driver for its image formats ended in {lost}") from None
    return dict(zip(scope.kinds, limits, strict=True)), [
        Combination(kind, format, access, host)
        for (kind, access), formats in zip(uses, listed, strict=True)
        for format in filter(scope.wants, formats)
        for host in scope.hosts
    ]


def _check(examiner: Isolated, cases: list[Case], tally: Tally) -> None:
    """Check the images of one combination."""
    if not cases:
        return
    combination = cases[0].combination
    tally.formats.add(combination.format)
    if not combination.format.element_size:
        tally.unchecked[UNKNOWN_FORMAT] += len(cases)
    elif _resembles(combination, tally.losses):
        tally.unchecked[LIKE_A_LOSS] += len(cases)
    else:
        _examine(examiner, cases, tally)


def _examine(examiner: Isolated, cases: list[Case], tally: Tally) -> None:
    try:
        verdicts = examiner.map("verdict", cases)
    except Lost as lost:
        culprit = cases[lost.position]
        tally.add([Mismatch(culprit, "create", "an answer", str(lost))])
        tally.losses.append(culprit.combination)
        if later := len(cases) - lost.position - 1:
            tally.unchecked[LIKE_A_LOSS] += later
        _check(examiner, cases[: lost.position], tally)
        return
    for verdict in verdicts:
        if verdict is None:
            tally.unchecked[NO_MEMORY] += 1
        else:
            tally.add(verdict)


def _resembles(combination: Combination, losses: Sequence[Combination]) -> bool:
    """Whether it has all that two or more losses have in common. Each loss costs a process, or a long wait."""
    shared = (set(values) for values in zip(*losses, strict=True))
    return len(losses) > 1 and all(
        len(seen) > 1 or own in seen for own, seen in zip(combination, shared, strict=True)
    )


class _Examiner:
    """The child's side."""

    def __init__(self, queries: Callable[[Driver], ImageQueries], id: str) -> None:
        self._queries = queries(next(driver for driver in drivers() if driver.id == id))

    def limits(self, kind: str) -> tuple[int, ...]:
        return self._queries.limits(kind)

    def formats(self, use: tuple[str, str]) -> list[Format]:
        return self._queries.formats(*use)

    def verdict(self, case: Case) -> list[Mismatch] | None:
        """None if there was no memory for the image."""
        try:
            reported = self._queries.answers(case)
        except NotCreated as refusal:
            if refusal.for_want_of_memory and case.nbytes >= _LEAST_SHORTAGE:
                return None
            return [Mismatch(case, "create", "CL_SUCCESS", refusal.status)]
        return [
            Mismatch(case, query, expected, reported[query])
            for query, expected in required(case).items()
            if reported[query] != expected
        ]
