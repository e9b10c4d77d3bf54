"""What the user has asked of `anysize filter`, for each of its files."""

from dataclasses import dataclass
from pathlib import Path

from anysize.array.axes import Role
from anysize.cli.filter_names import Filter


@dataclass(frozen=True, slots=True)
class Settings:
    chain: tuple[Filter, ...]
    axes: str
    layout: str | None
    array: str | None
    gray: bool
    resume: bool
    overwrite: bool

    @property
    def files(self) -> list[Path]:
        """Those that the filters take as arguments."""
        values = (value for each in self.chain for value in each.arguments.values())
        return list(dict.fromkeys(value for value in values if isinstance(value, Path)))

    @property
    def roles(self) -> list[Role]:
        """Of the axes to filter along, in one order however they were written, since it affects the rounding."""
        return [role for role in Role if role.value in self.axes]
