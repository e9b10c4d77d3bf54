"""Which device a task uses: the client's choice, as it applies to the machine that the task finds itself on."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from anysize.errors import DeviceError
from anysize.launch import deferral
from anysize.runtime.choice import CHOICE, Choice, current, current_team
from anysize.runtime.devices import INTERPRETER, Device, devices
from anysize.runtime.host import host_memory_limit

# Workers come and go, so each asks the scheduler again after this long.
_CENSUS_SECONDS = 30


@dataclass(frozen=True, slots=True)
class WorkerDevice:
    kind: str | None  # None if the client chose no device
    name: str  # preferred among the devices of that kind
    limits: tuple[tuple[str, Any], ...]
    host_memory: int | None
    # For tasks that stay in the client's process, where the very device is at hand.
    original: Choice | None = field(default=None, compare=False)

    @classmethod
    def now(cls) -> "WorkerDevice":
        (device, chosen), choice = current(), CHOICE.get()
        limits = tuple(device._lowered.items()) if device.kind != "python" else ()
        kind, name = (device.kind, device.name) if chosen else (None, "")
        return cls(kind, name, limits, choice.host_memory, choice)

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerDevice, self.__dask_tokenize__()

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return self.kind, self.name, self.limits, self.host_memory

    @contextmanager
    def applied(self) -> Iterator[tuple[Device, bool]]:
        """Launch on the task's device. Also gives whether anyone chose it."""
        if self.original and self.original.device:
            choice, chosen = self.original, True
        else:
            choice, chosen = self._choice_here()
        token = CHOICE.set(
            replace(choice, progress=None, host_memory=self.host_memory or host_memory_limit())
        )
        try:
            with deferral.suspended():  # Dask's threads inherit the client's context
                yield current()[0], chosen
        finally:
            CHOICE.reset(token)

    def _choice_here(self) -> tuple[Choice, bool]:
        if self.kind == INTERPRETER.kind:
            return Choice(INTERPRETER), True
        own, is_own_choice = current()
        keeps_own = is_own_choice and self.kind in (None, own.kind)
        alike = [own] if keeps_own else self._suitable(own)
        rank, count = _place_on_host()
        # The workers of one machine take its equal devices in turn.
        device = alike[rank % len(alike)].limited(**dict(self.limits))
        sharers = len(range(rank % len(alike), count, len(alike)))
        if sharers > 1 and device.kind != "python":
            device = device.limited(memory=device._budget.stated[1] // sharers)
        team = current_team() if keeps_own and device == own else None
        return replace(CHOICE.get(), device=device, team=team), is_own_choice or self.kind is not None

    def _suitable(self, best: Device) -> list[Device]:
        found = [device for device in devices() if device.kind == (self.kind or best.kind)]
        if not found:
            raise DeviceError(
                f"the client chose a {self.kind}, and this worker has only {', '.join(d.name for d in devices())}."
                "\nLaunch outside az.using(...), so that each worker takes its best device."
            )
        first = next((device for device in found if device.name == self.name), found[0])
        return [device for device in found if (device.name, device.platform) == (first.name, first.platform)]


def placed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` for a task to call, which then launches as the tasks of a launch made now would."""
    return partial(_call_placed, WorkerDevice.now(), function)


def _call_placed(where: WorkerDevice, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with where.applied():
        return function(*args, **kwargs)


def _place_on_host() -> tuple[int, int]:
    """This worker's number among the worker processes of its machine, and their count."""
    if "distributed" not in sys.modules:
        return 0, 1
    try:
        worker = sys.modules["distributed"].get_worker()
    except ValueError:
        return 0, 1
    # Workers that are threads of one process wait for each other at its budget.
    if worker.address.startswith("inproc:"):
        return 0, 1
    return _census(worker, time.monotonic() // _CENSUS_SECONDS)


@lru_cache(maxsize=1)
def _census(worker: Any, _period: float) -> tuple[int, int]:
    from distributed.comm import get_address_host
    from distributed.utils import sync

    host, everyone = get_address_host(worker.address), sync(worker.loop, worker.scheduler.ncores)
    neighbours = sorted({worker.address, *(other for other in everyone if get_address_host(other) == host)})
    return neighbours.index(worker.address), len(neighbours)
