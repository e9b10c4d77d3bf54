"""The groups that `tune` found best, kept on disk for each program, device and rough size of grid."""

import json
from functools import cache, partial

from anysize.compiler.ir.call import Shape
from anysize.runtime import disk
from anysize.symbolic.numbers import call

_KIND = "tuning"
# For a process whose cache cannot be written.
_unsaved: dict[str, Shape | None] = {}


def find(program_key: str, grid: Shape) -> Shape | None:
    # A job's template repeats this call for each new grid, and need not go to the disk each time.
    group = call(cache(partial(_read, program_key)), *_rough(grid))
    return group and tuple(map(int, group))


def _read(program_key: str, *rough_grid: int) -> Shape | None:
    name = disk.entry_name(program_key, list(rough_grid))
    if name in _unsaved:
        return _unsaved[name]
    record = disk.read(_KIND, name)
    return tuple(json.loads(record)["group"] or ()) or None if record else None


def keep(program_key: str, grid: Shape, group: Shape | None) -> None:
    """None is the default, which no group beat."""
    name = disk.entry_name(program_key, _rough(grid))
    if not disk.write(disk.folder(_KIND), name, json.dumps({"group": group}).encode()):
        _unsaved[name] = group


def _rough(grid: Shape) -> list[int]:
    """Grids whose sides are within about a factor of four share a record."""
    return [n.bit_length() // 2 for n in grid]
