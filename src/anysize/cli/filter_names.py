"""The filters that the command offers, and how one is written: `sobel`, `box:size=15,sobel`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import typer

from anysize import ops
from anysize.cli.steps import Step
from anysize.opkit import Command, Setting
from anysize.opkit.declaration import Op


def _filters() -> dict[str, tuple[Op, Command]]:
    """The ops whose declarations give them an entry here, by its name."""
    declared = (getattr(getattr(ops, name), "declaration", None) for name in ops.__all__)
    return {op.command.name: (op, op.command) for op in declared if op and op.command}


def _usage(command: Command) -> str:
    setting = command.setting
    return f"{command.name}:{setting.name}={setting.default:g}" if setting else command.name


def choices() -> str:
    return ", ".join(sorted(_usage(command) for _, command in _filters().values()))


@dataclass(frozen=True, slots=True)
class Chain:
    steps: tuple[Step, ...]
    text: str  # the same for every way of writing these filters


def parse_chain(text: str) -> Chain:
    steps, texts = zip(*(_parse_filter(each.strip()) for each in text.split(",")), strict=True)
    return Chain(steps, ",".join(texts))


def _parse_filter(text: str) -> tuple[Step, str]:
    name, colon, assignment = text.partition(":")
    if name not in (filters := _filters()):
        comma = " A comma starts the next filter, so write a fraction with a point." if name.isdigit() else ""
        raise typer.BadParameter(f"there is no filter {name!r}. Choose from: {choices()}.{comma}")
    op, command = filters[name]
    key, _, written = assignment.partition("=")
    setting = command.setting
    if colon and (setting is None or key != setting.name):
        raise typer.BadParameter(f"{name} has no setting {key!r}. Write it as {_usage(command)}")
    if setting is None:
        return Step(partial(_apply, op, {}), command.kind), name
    value = _parse_setting(setting, written) if colon else setting.default
    return Step(partial(_apply, op, {setting.name: value}), command.kind), f"{name}:{setting.name}={value}"


def _parse_setting(setting: Setting, text: str) -> int | float:
    try:
        value = type(setting.default)(text)
    except ValueError:
        value = None
    if value is None or not setting.least <= value <= setting.most:
        kind = "a whole number" if isinstance(setting.default, int) else "a number"
        raise typer.BadParameter(
            f"{setting.name} must be {kind} from {setting.least} to {setting.most}, not {text!r}"
        )
    return value


def _apply(op: Op, settings: dict[str, Any], picture: Any, output: Any, axes: tuple[int, ...]) -> None:
    """An op that looks at no neighbour has no axes."""
    along = {"axes": axes} if "axes" in op.signature.parameters else {}
    op.public(picture, output=output, **settings, **along)
