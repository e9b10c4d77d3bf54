"""The options that several commands share."""

from typing import Annotated

import typer

import anysize as az
from anysize.runtime.devices import Device
from anysize.sizes import parse_size


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def _selector(text: str) -> str:
    if not text.strip(" ,"):  # as from a shell variable that is not set
        raise typer.BadParameter("it is empty: give gpu, cpu, an id such as 0:1, or part of a name")
    return text


DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device", parser=_selector, metavar="DEVICE", help="gpu, cpu, an id such as 0:1, or part of a name."
    ),
]
MaxAllocOption = Annotated[
    int | None,
    typer.Option("--max-alloc", parser=_size, metavar="SIZE", help="The largest buffer on the device."),
]
MemoryOption = Annotated[
    int | None,
    typer.Option("--memory", parser=_size, metavar="SIZE", help="The most device memory to use at once."),
]
HostMemoryOption = Annotated[
    int | None,
    typer.Option(
        "--host-memory", parser=_size, metavar="SIZE", help="The most of the host's memory to hold pixels in."
    ),
]
LayoutOption = Annotated[str | None, typer.Option(help="What each axis is, if the file does not say: tyx.")]


def axis_letters(option: str, text: str, needed: str = "") -> str:
    letters = text.lower().replace(",", "").replace(" ", "")
    if not letters or len(set(letters)) < len(letters) or not set(needed) <= set(letters) <= set("tczyx"):
        among = ", with y and x among them" if needed else ""
        raise typer.BadParameter(
            f"{option} takes the letters t, c, z, y and x, each once{among}, not {text!r}"
        )
    return letters


def chosen_device(selector: str | None, max_alloc: int | None, memory: int | None) -> Device | None:
    """The device that the options ask for. None leaves the library free to move a float64 kernel."""
    device = az.device(selector)  # even if it is not returned: fail before a large file is decoded
    if max_alloc or memory:
        return device.limited(max_alloc=max_alloc, memory=memory)
    return None if selector is None else device


def chosen_devices(
    selector: str | None, max_alloc: int | None, memory: int | None
) -> Device | list[Device] | None:
    """For a command whose launches can be shared: it also takes "all"."""
    if selector and selector.strip().lower() == "all":
        return [each.limited(max_alloc=max_alloc, memory=memory) for each in az.devices() or [az.device()]]
    return chosen_device(selector, max_alloc, memory)
