"""A launch as it has been analysed and cut into tiles."""

from dataclasses import dataclass

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.passes.binding import Binding, View
from anysize.plan.problem import Problem
from anysize.plan.tiles import Tiling


@dataclass(frozen=True, slots=True)
class Arrangement:
    binding: Binding
    findings: Findings
    problem: Problem
    tiling: Tiling
    # The arrays of a job of several steps. Its binding and findings are then those of the last step.
    shared_views: tuple[View, ...] | None = None

    @property
    def views(self) -> tuple[View, ...]:
        """One for each of the problem's layouts."""
        return self.binding.views if self.shared_views is None else self.shared_views
