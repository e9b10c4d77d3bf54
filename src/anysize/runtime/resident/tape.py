"""Tapes: notes of what a function does to resident arrays, from which `launch/taped.py` can do it again."""

from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Tape:
    made: list[tuple[Any, Any]] = field(default_factory=list)  # each allocation, and the contents asked for
    enqueued: list[tuple[Any, Collection[Any], tuple]] = field(
        default_factory=list
    )  # as `Replay.enqueue` got them
    is_whole: bool = True  # unset once the function has reached an array's elements in any other way


TAPE: ContextVar[Tape | None] = ContextVar("anysize tape", default=None)


def spoil_tape() -> None:
    if tape := TAPE.get():
        tape.is_whole = False
