"""Which device a launch uses: the innermost `using`, else ANYSIZE_DEVICE, else the best."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from anysize.runtime.devices import Device, devices, select
from anysize.runtime.team import Team, assemble
from anysize.sizes import parse_size

# Every launch looks for a change in two variables. `os.environ` takes half a microsecond to say that one is absent,
# and passes each change on to the C library, which takes a fifth of that. With the GIL held, no change is under way.
if os.name == "posix":
    _getenv: Callable[[bytes], object] = ctypes.PYFUNCTYPE(ctypes.c_char_p)(("getenv", ctypes.PyDLL(None)))
else:

    def _getenv(name: bytes, /) -> object:
        return os.environ.get(name.decode())


Selector: TypeAlias = str | Device
Progress: TypeAlias = Callable[[int, int], object]


@dataclass(frozen=True, slots=True)
class Choice:
    device: Device | None = None
    progress: Progress | None = None
    host_memory: int | None = None
    team: Team | None = None  # of which `device` is the first
    scratch: str | None = None


CHOICE: ContextVar[Choice] = ContextVar("anysize choice", default=Choice())  # noqa: B039 (it is frozen)


def device(selector: str | Device | None = None) -> Device:
    """Find a device.

    Parameters
    ----------
    selector : str, optional
        "gpu", "cpu", "accelerator", "python" for the interpreter, an id such as "0:1", or part of a name. Several,
        separated by commas, give the first that is present. The default is the device that a launch would use now.

    Raises
    ------
    az.DeviceError
        If no device matches. The message lists those that there are.

    Examples
    --------
    ```python
    print(az.device("gpu,cpu").name)
    ```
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
    return _default(_getenv(b"ANYSIZE_DEVICE"), _getenv(b"ANYSIZE_LIMITS"))


def current_team() -> Team | None:
    """The devices that share launches now, if there are several. `current` gives the first."""
    choice = CHOICE.get()
    if choice.device:
        return choice.team
    return _default_team(_getenv(b"ANYSIZE_DEVICE"), _getenv(b"ANYSIZE_LIMITS"))[1]


@lru_cache(maxsize=64)
def _default(selector: object, limits: object) -> tuple[Device, bool]:
    return _default_team(selector, limits)[0], bool(os.environ.get("ANYSIZE_DEVICE", "").strip())


@lru_cache(maxsize=64)
def _default_team(_selector: object, _limits: object) -> tuple[Device, Team | None]:
    return _resolve(os.environ.get("ANYSIZE_DEVICE", ""))


@lru_cache(maxsize=64)
def _selected(selector: str, _limits: str | None) -> Device:
    return select(selector)


def _resolve(wanted: Selector | Sequence[Selector]) -> tuple[Device, Team | None]:
    listed: list[Device] = []
    for selector in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if not isinstance(selector, str | Device):
            raise TypeError(
                f'a device is a string such as "gpu", one of az.devices(), or a list of them; not {selector!r}'
            )
        is_all = isinstance(selector, str) and selector.strip().lower() == "all"
        # With no device at all, asking for the best one says what to install.
        listed += (devices() or [device("")]) if is_all else [device(selector)]
    return assemble(listed)


def _existing_folder(path: str | os.PathLike[str]) -> str:
    folder = os.path.abspath(os.path.expanduser(path))
    if not os.path.isdir(folder):
        raise NotADirectoryError(f"scratch must be a folder that exists, and {folder} is not: make it first")
    return folder


@contextmanager
def using(
    device: Selector | Sequence[Selector] | None = None,
    *,
    progress: Progress | None = None,
    host_memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> Iterator[Device | None]:
    """Choose, for a `with` block, where launches run and how much of the host they may use.

    The choice holds for this thread or asyncio task. What you leave out stays as it was.

    Parameters
    ----------
    device : Device, str or list, optional
        A device, or a selector as for `az.device`. With a list of those, or "all", each launch is shared among them,
        and the block is given the first.
    progress : callable, optional
        It is called as `progress(done, total)` while a launch advances. Both count work items.
    host_memory : int or str, optional
        The most that streaming may hold in the host's memory, in bytes or as in "1GiB". Working arrays that pass it
        go to scratch files.
    scratch : str or path, optional
        The folder for scratch files. The default is the system's temporary folder.

    Examples
    --------
    ```python
    with az.using("cpu", host_memory="1GiB") as device:
        print(device.name)
    ```
    """
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (done, total), not {progress!r}")
    outer = CHOICE.get()
    first, team = (outer.device, outer.team) if device is None else _resolve(device)
    choice = Choice(
        first,
        progress or outer.progress,
        outer.host_memory if host_memory is None else parse_size(host_memory),
        team,
        outer.scratch if scratch is None else _existing_folder(scratch),
    )
    token = CHOICE.set(choice)
    try:
        yield choice.device
    finally:
        CHOICE.reset(token)
