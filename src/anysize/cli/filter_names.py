"""The filters that the command offers, and how one is written: `sobel`, `box:size=15,sobel`."""

from dataclasses import dataclass
from functools import partial

import typer

from anysize import ops
from anysize.cli.steps import Kind, Operation, Step

# Wider windows would run for days, or need more memory for their weights than any picture does.
_MOST_WIDTH = 10**6
_MOST_MEDIAN_WIDTH = 1001


@dataclass(frozen=True, slots=True)
class Setting:
    name: str
    default: int | float  # its type is the setting's
    least: int
    most: int

    def parse(self, text: str) -> int | float:
        try:
            value = type(self.default)(text)
        except ValueError:
            value = None
        if value is None or not self.least <= value <= self.most:
            kind = "a whole number" if isinstance(self.default, int) else "a number"
            raise typer.BadParameter(
                f"{self.name} must be {kind} from {self.least} to {self.most}, not {text!r}"
            )
        return value


@dataclass(frozen=True, slots=True)
class Filter:
    operation: Operation
    kind: Kind
    setting: Setting | None = None


FILTERS = {
    "sobel": Filter(ops.sobel_magnitude, Kind.EDGES),
    "box": Filter(ops.uniform_filter, Kind.MEAN, Setting("size", 3, 1, _MOST_WIDTH)),
    "gaussian": Filter(ops.gaussian_filter, Kind.MEAN, Setting("sigma", 1.0, 0, _MOST_WIDTH // 8)),
    "median": Filter(ops.median_filter, Kind.RANK, Setting("size", 3, 1, _MOST_MEDIAN_WIDTH)),
}


def _usage(name: str) -> str:
    setting = FILTERS[name].setting
    return f"{name}:{setting.name}={setting.default:g}" if setting else name


CHOICES = ", ".join(map(_usage, FILTERS))


@dataclass(frozen=True, slots=True)
class Chain:
    steps: tuple[Step, ...]
    text: str  # the same for every way of writing these filters


def parse_chain(text: str) -> Chain:
    steps, texts = zip(*(_parse_filter(each.strip()) for each in text.split(",")), strict=True)
    return Chain(steps, ",".join(texts))


def _parse_filter(text: str) -> tuple[Step, str]:
    name, colon, assignment = text.partition(":")
    if name not in FILTERS:
        comma = " A comma starts the next filter, so write a fraction with a point." if name.isdigit() else ""
        raise typer.BadParameter(f"there is no filter {name!r}. Choose from: {CHOICES}.{comma}")
    operation, kind, setting = FILTERS[name].operation, FILTERS[name].kind, FILTERS[name].setting
    key, _, written = assignment.partition("=")
    if colon and (setting is None or key != setting.name):
        raise typer.BadParameter(f"{name} has no setting {key!r}. Write it as {_usage(name)}")
    if setting is None:
        return Step(operation, kind), name
    value = setting.parse(written) if colon else setting.default
    return Step(partial(operation, **{setting.name: value}), kind), f"{name}:{setting.name}={value}"
