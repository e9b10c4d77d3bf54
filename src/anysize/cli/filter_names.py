"""The function that each name of a filter stands for, and its arguments, as its signature takes them."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import typer

from anysize import ndimage, ops
from anysize.cli.filter_extras import EXTRAS
from anysize.cli.filter_syntax import Written, parse_value, split_chain
from anysize.opkit import Command, Setting
from anysize.opkit.declaration import Op

Function = Callable[..., Any]
# The command decides these itself.
_RESERVED = ("axes", "out", "distances", "indices", "return_distances", "return_indices")


@dataclass(frozen=True, slots=True)
class Filter:
    name: str
    function: Function
    arguments: Mapping[str, Any]  # as `parse_value` gives them

    @property
    def declaration(self) -> Op | None:
        return _declaration(self.function)

    @property
    def command(self) -> Command | None:
        return _command(self.function)

    @property
    def shape_of(self) -> Callable[[dict[str, Any]], tuple[int, ...]] | None:
        """For one that resamples: the result's shape, from all its arguments."""
        return self.declaration.result.shape_of if self.declaration else None

    def takes(self, name: str) -> bool:
        return name in inspect.signature(self.function).parameters

    def __str__(self) -> str:
        """The same for every way of writing it."""
        return ":".join([self.name, *(f"{key}={value}" for key, value in sorted(self.arguments.items()))])


def choices() -> str:
    commands = filter(None, map(_command, _functions().values()))
    short = ", ".join(sorted(map(_usage, commands)))
    return f"{short}, threshold:otsu, or any function of anysize.ndimage that gives an image, such as label"


def parse_chain(text: str) -> tuple[Filter, ...]:
    return tuple(map(_parse_filter, split_chain(text)))


def _declaration(function: Function) -> Op | None:
    return getattr(function, "declaration", None)


def _command(function: Function) -> Command | None:
    declaration = _declaration(function)
    return declaration.command if declaration else None


def _functions() -> dict[str, Function]:
    exported = {name: getattr(module, name) for module in (ops, ndimage) for name in module.__all__}
    return {name: each for name, each in exported.items() if inspect.isfunction(each)} | EXTRAS


def _usage(command: Command) -> str:
    setting = command.setting
    return f"{command.name}:{setting.name}={setting.default:g}" if setting else command.name


def _parse_filter(written: Written) -> Filter:
    """Where a name has two meanings, as `sobel` has, the arguments choose."""
    name, functions = written.name, _functions()
    short = {command.name: each for each in functions.values() if (command := _command(each))}
    meanings = [short.get(name), functions.get(f"{name}_filter"), functions.get(name)]
    if not (found := list(filter(None, meanings))):
        raise typer.BadParameter(f"there is no filter {name!r}. {_advice(name, [*short | functions])}")
    keys = {key for key, _ in written.arguments if key}
    function = next((each for each in found if keys <= _settings(each).keys()), found[0])
    command = _command(function)
    return Filter(command.name if command else function.__name__, function, _arguments(written, function))


def _advice(name: str, known: list[str]) -> str:
    if name[:1].isdigit():
        return "A comma starts the next filter, so write a fraction with a point, and a value for each axis as 1x2x2."
    close = difflib.get_close_matches(name, known)
    return f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {choices()}."


def _settings(function: Function) -> dict[str, inspect.Parameter]:
    _, *others = inspect.signature(function).parameters.values()
    return {
        each.name: each for each in others if each.name not in _RESERVED and each.kind is not each.VAR_KEYWORD
    }


def _arguments(written: Written, function: Function) -> dict[str, Any]:
    name, settings, command = written.name, _settings(function), _command(function)
    listed = f"Its settings are: {', '.join(settings) or 'none'}"
    listed = f"Write it as {_usage(command)}. {listed}" if command else listed
    checked = command.setting if command else None
    arguments: dict[str, Any] = {}
    for key, text in written.arguments:
        key = key or next((each for each in settings if each not in arguments), text)
        if key not in settings and (
            key in _RESERVED or not inspect.getfullargspec(inspect.unwrap(function)).varkw
        ):
            hint = "Use --axes" if key == "axes" else listed
            raise typer.BadParameter(f"{name} has no setting {key!r}. {hint}")
        if key in arguments:
            raise typer.BadParameter(f"{name} is given {key} twice")
        arguments[key] = _checked(checked, text) if checked and key == checked.name else parse_value(text)
    if checked and "footprint" not in arguments:
        arguments.setdefault(checked.name, checked.default)
    for key, parameter in settings.items():
        if parameter.default is parameter.empty and key not in arguments:
            raise typer.BadParameter(f"{name} needs {key}: write {name}:{key}=VALUE. {listed}")
    return arguments


def _checked(setting: Setting, text: str) -> Any:
    value, kind = parse_value(text), type(setting.default)
    values = value if isinstance(value, tuple | list) else [value]
    if not all(type(each) in (int, kind) and setting.least <= each <= setting.most for each in values):
        number = "a whole number" if kind is int else "a number"
        raise typer.BadParameter(
            f"{setting.name} must be {number} from {setting.least} to {setting.most}, not {text!r}"
        )
    return tuple(map(kind, values)) if values is value else kind(value)
