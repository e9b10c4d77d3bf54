"""What a launch would do, and what it did."""

from collections.abc import Callable
from dataclasses import dataclass, field

from anysize.ir.call import Shape
from anysize.sizes import format_size


@dataclass(slots=True)
class Plan:
    """`print(plan)` explains the choice, with each array's footprint."""

    device: str
    strategy: str  # "whole", "tiled" or "segmented"
    tiles: int
    group: Shape  # in the grid's order
    peak_bytes: int  # the most device memory in use at once
    largest_alloc: int
    bytes_in: int  # copied to the device; none where a CPU computes in the arrays themselves
    bytes_out: int
    _explain: Callable[[], list[str]] = field(repr=False, compare=False)

    def _headline(self) -> str:
        return f"{self.strategy} on {self.device}: {self.tiles} tile{'s' * (self.tiles != 1)}, groups of {self.group}"

    def __str__(self) -> str:
        memory = (
            f"memory: {format_size(self.peak_bytes)} at most, {format_size(self.largest_alloc)} in the largest "
            f"buffer; {format_size(self.bytes_in)} copied in, {format_size(self.bytes_out)} out"
        )
        return "\n  ".join([self._headline(), memory, *self._explain()])


@dataclass(slots=True)
class Report(Plan):
    seconds: float

    def _headline(self) -> str:
        return f"{Plan._headline(self)}, in {self.seconds:.3g} s"
