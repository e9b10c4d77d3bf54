"""The launches that an open `with az.fuse():` block has recorded and not yet run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import NamedTuple

from anysize.ir.call import Call
from anysize.launch.report import Report
from anysize.runtime.choice import Progress
from anysize.runtime.devices import Device
from anysize.runtime.resident.allocation import Allocation


class Recorded(NamedTuple):
    call: Call
    device: Device
    chosen: bool
    progress: Progress | None
    context: Context  # with the rest of what `using` had set


# It is given the launches, and the temporaries that later ones may still use.
Runner = Callable[[Sequence[Recorded], set[Allocation]], list[Report]]


@dataclass(slots=True)
class Block:
    run: Runner
    launches: list[Recorded] = field(default_factory=list)
    # The temporaries of this block, and of each that is open inside it.
    scopes: list[list[Allocation]] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    is_open: bool = True


BLOCK: ContextVar[Block | None] = ContextVar("anysize fused block", default=None)


def open_block() -> Block | None:
    """A task that was started in a block inherits it, and may outlive it."""
    block = BLOCK.get()
    return block if block and block.is_open else None


def is_fusing() -> bool:
    return open_block() is not None


def defer(block: Block, call: Call, device: Device, chosen: bool, progress: Progress | None) -> Report:
    context = copy_context()
    context.run(BLOCK.set, None)
    block.launches.append(Recorded(call, device, chosen, progress, context))
    note = ["it runs when its `with az.fuse() as run:` block ends: see run.report"]
    return Report(device.name, "tiled", 0, (1,) * len(call.grid), 0, 0, 0, 0, note.copy, 0.0)


def run_recorded() -> None:
    """Before the host looks at an array. Temporaries that may be used again must then be made whole."""
    if (block := open_block()) and block.launches:
        launches, block.launches = block.launches, []
        with suspended():
            block.reports += block.run(launches, {each for scope in block.scopes for each in scope})


@contextmanager
def suspended() -> Iterator[None]:
    """Launches in here run at once."""
    token = BLOCK.set(None)
    try:
        yield
    finally:
        BLOCK.reset(token)
