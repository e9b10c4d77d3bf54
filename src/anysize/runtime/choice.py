"""Which device a launch uses: the innermost `using`, else ANYSIZE_DEVICE, else the best."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from anysize.runtime.devices import Device, select
from anysize.sizes import parse_size

# Every launch looks for a change in these. `os.environ` takes microseconds to say that a name is absent.
_ENVIRONMENT: dict[object, object] = os.environ._data  # type: ignore[attr-defined]
_DEVICE_KEY, _LIMITS_KEY = map(os.environ.encodekey, ("ANYSIZE_DEVICE", "ANYSIZE_LIMITS"))

Progress: TypeAlias = Callable[[int, int], object]


@dataclass(frozen=True, slots=True)
class Choice:
    device: Device | None = None
    progress: Progress | None = None
    host_memory: int | None = None


CHOICE: ContextVar[Choice] = ContextVar("anysize choice", default=Choice())  # noqa: B039 (it is frozen)


def device(selector: str | Device | None = None) -> Device:
    """The device that `selector` names, or with none the one that a launch would use now.

    A selector is "gpu", "cpu", "accelerator", "python", "platform:device" by number, or part of a name.
    Several, separated by commas, give the first that is present.
    """
    if selector is None:
        return current()[0]
    if isinstance(selector, Device):
        return selector
    if not isinstance(selector, str):
        raise TypeError(f'a device is a string such as "gpu", or one of az.devices(); not {selector!r}')
    return _selected(selector, os.environ.get("ANYSIZE_LIMITS"))


def current() -> tuple[Device, bool]:
    """The device, and whether the user chose it, in which case a launch never leaves it for another."""
    if chosen := CHOICE.get().device:
        return chosen, True
    return _default(_ENVIRONMENT.get(_DEVICE_KEY), _ENVIRONMENT.get(_LIMITS_KEY))


@lru_cache(maxsize=64)
def _default(_selector: object, _limits: object) -> tuple[Device, bool]:
    selector = os.environ.get("ANYSIZE_DEVICE", "")
    return select(selector), bool(selector.strip())


@lru_cache(maxsize=64)
def _selected(selector: str, _limits: str | None) -> Device:
    return select(selector)


_resolve = device


@contextmanager
def using(
    device: str | Device | None = None,
    *,
    progress: Progress | None = None,
    host_memory: int | str | None = None,
) -> Iterator[Device | None]:
    """Run this thread's or task's launches on `device`, calling `progress(done, total)` as they advance.

    `done` and `total` count work items. `host_memory` bounds what streaming files holds in the host's memory.
    What is left out stays as it was.
    """
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (done, total), not {progress!r}")
    outer = CHOICE.get()
    choice = Choice(
        outer.device if device is None else _resolve(device),
        progress or outer.progress,
        outer.host_memory if host_memory is None else parse_size(host_memory),
    )
    token = CHOICE.set(choice)
    try:
        yield choice.device
    finally:
        CHOICE.reset(token)
