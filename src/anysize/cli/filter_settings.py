"""What the user has asked of `anysize filter`, for each of its files."""

from dataclasses import dataclass

from anysize.array.axes import Role
from anysize.cli.filter_names import Chain


@dataclass(frozen=True, slots=True)
class Settings:
    chain: Chain
    axes: str
    layout: str | None
    array: str | None
    gray: bool
    resume: bool
    overwrite: bool

    @property
    def roles(self) -> list[Role]:
        """Of the axes to filter along, in one order however they were written, since it affects the rounding."""
        return [role for role in Role if role.value in self.axes]
