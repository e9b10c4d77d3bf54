"""The arrays in one file: its variables, datasets, series or levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anysize.array.array import Array
from anysize.files.errors import Unsuitable

_MOST_LISTED = 12


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    name: str
    open: Callable[[], Array]
    # False for what goes with another array: a lower level of a pyramid, or a list of coordinates.
    is_main: bool = True
    is_default: bool = False  # where a file has several, and one is usually meant
    aliases: tuple[str, ...] = ()


def chosen(members: Sequence[Member], name: str | None) -> Member:
    main = [each for each in members if each.is_main] or list(members)
    if not main:
        raise Unsuitable("it holds no array of numbers")
    if name is None:
        if found := [each for each in members if each.is_default] or main * (len(main) == 1):
            return found[0]
        raise Unsuitable(
            f"it holds {len(main)} arrays: {_listed(main)}. Name one, as in az.open(path, {main[0].name!r})"
        )
    found = [each for each in members if each.name == name.strip("/")]
    if found := found or [each for each in members if name.strip("/") in each.aliases]:
        return found[0]
    has = f"It has {_listed(members)}" if members[0].name else "Its one array needs no name"
    raise Unsuitable(f"it has no array named {name!r}. {has}")


def _listed(members: Sequence[Member]) -> str:
    more = len(members) - _MOST_LISTED
    return ", ".join(repr(each.name) for each in members[:_MOST_LISTED]) + f" and {more} more" * (more > 0)
