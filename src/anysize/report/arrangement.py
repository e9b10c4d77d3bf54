"""A launch as it has been analysed and cut into tiles."""

from dataclasses import dataclass

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.passes.binding import Binding
from anysize.plan.problem import Problem
from anysize.plan.tiles import Tiling


@dataclass(frozen=True, slots=True)
class Arrangement:
    binding: Binding
    findings: Findings
    problem: Problem
    tiling: Tiling
