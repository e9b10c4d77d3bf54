"""A request: a kernel with its grid and arguments, and where the user wants it run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from anysize.compiler.ir.call import Box, Call
from anysize.compiler.passes.binding import View
from anysize.compiler.passes.outline import outline_of
from anysize.errors import Error
from anysize.job.cache import job_key
from anysize.job.job import Budget, Job, Scalars
from anysize.job.prepare import prepare
from anysize.job.views import realise
from anysize.runtime.choice import Progress
from anysize.runtime.devices import Device
from anysize.runtime.replay import Replay
from anysize.runtime.storage import store_of
from anysize.runtime.store import Store


class Request:
    """It also gathers what must last from one attempt at it to the next, on whichever devices."""

    __slots__ = (
        "call", "device", "errors", "is_chosen", "is_repeatable", "outline", "progress", "queued", "scalars",
        "snapshots", "started", "stores",
    )  # fmt: skip
    is_fused = False

    def __init__(
        self,
        call: Call,
        device: Device,
        is_chosen: bool,
        progress: Progress | None = None,
        started: float | None = None,
    ) -> None:
        """A device that the user has chosen is never left for another."""
        self.call, self.device, self.is_chosen, self.progress = call, device, is_chosen, progress
        self.started = started or time.perf_counter()
        self.is_repeatable = True  # False if its caller's key turns out not to describe it
        self.outline = outline_of(call.program)
        self.scalars: Scalars = (self.outline.all_scalars(call),)
        self.snapshots: dict[View, Any] = {}  # taken once, before any result lands
        self.stores: dict[View, Store] = {}  # one for all devices, so that its lock keeps them in turn
        self.errors: dict[Device, Error] = {}  # why a device dropped out
        self.queued: tuple[Job, Replay] | None = (
            None  # set if it was only enqueued, and can be again as it is
        )

    def key(self, device: Device) -> Hashable | None:
        """Equal for the requests that one job serves. None if no other may have its job."""
        # The user's functions may answer differently next time, and so may the data.
        if self.call.stated or self.call.inspection:
            return None
        return job_key(self.call, self.outline, self.scalars[0], device)

    def prepare(self, device: Device, budget: Budget, boxes: Sequence[Box] | None = None) -> Job:
        """`boxes` are the work items to run, if not all of them."""
        return prepare(self.call, self.scalars[0], device, budget, boxes)

    def stores_for(self, job: Job) -> list[Store]:
        arrangement, found = job.arrangement, []
        for view, layout in zip(arrangement.views, arrangement.problem.layouts, strict=True):
            # The host's copy of an array that is on a GPU is never read, so it needs no snapshot.
            view = replace(view, copied=None) if layout.pages else view
            if (store := self.stores.get(view)) is None:
                store = self.stores.setdefault(
                    view, store_of(realise(view, self.call.arrays, self.snapshots))
                )
            found.append(store)
        return found

    def counter(self, job: Job) -> Callable[[int], None] | None:
        """Takes the job's units as they are done, and tells the user of work items. Some may be run twice."""
        if not (progress := self.progress):
            return None
        items, units, done = math.prod(self.call.grid), math.prod(job.arrangement.binding.setting.units), 0

        def advance(count: int) -> None:
            nonlocal done
            if done < units:
                done = min(done + count, units)
                progress(done * items // units, items)

        return advance
