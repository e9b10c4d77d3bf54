"""What goes into the parser, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass

from anysize.frontend.c import syntax
from anysize.frontend.c.options import Options

# Takes a source and options, and gives the driver's log if it cannot build them.
BuildLog = Callable[[str, str], str | None]


@dataclass(frozen=True, slots=True)
class Source:
    file: str
    text: str
    options: Options
    directory: str  # searched for headers, as drivers search the current one


@dataclass(frozen=True, slots=True)
class ParsedKernel:
    function: syntax.Function
    group: tuple[int, ...] | None  # reqd_work_group_size, in C's order
    fastmath: bool
    volatile: bool
