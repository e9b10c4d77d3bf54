"""The groups that `tune` found best, kept on disk for each program, device and rough size of grid."""

import json

from anysize.compiler.ir.call import Shape
from anysize.runtime import disk

_KIND = "tuning"
# For a process whose cache cannot be written.
_unsaved: dict[str, Shape | None] = {}


def find(program_key: str, grid: Shape) -> Shape | None:
    name = _name(program_key, grid)
    if name in _unsaved:
        return _unsaved[name]
    record = disk.read(_KIND, name)
    return tuple(json.loads(record)["group"] or ()) or None if record else None


def keep(program_key: str, grid: Shape, group: Shape | None) -> None:
    """None is the default, which no group beat."""
    name = _name(program_key, grid)
    if not disk.write(disk.folder(_KIND), name, json.dumps({"group": group}).encode()):
        _unsaved[name] = group


def _name(program_key: str, grid: Shape) -> str:
    """Grids whose sides are within about a factor of four share a record."""
    return disk.entry_name(program_key, [n.bit_length() // 2 for n in grid])
