"""Which folders and zip files are Zarr's, and what they hold. This needs no library."""

import json
import os
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path

from anysize.files.errors import Unsuitable

HEADERS = ("zarr.json", ".zarray", ".zgroup")
_OWN_FILES = (*HEADERS, ".zattrs", ".zmetadata")
_MOST_NAMED = 5


def is_node(folder: Path) -> bool:
    return any((folder / name).is_file() for name in HEADERS)


def is_array(folder: Path) -> bool:
    if (folder / "zarr.json").is_file():
        return bool(json.loads((folder / "zarr.json").read_bytes()).get("node_type") == "array")
    return (folder / ".zarray").is_file()


def is_group(folder: Path) -> bool:
    return is_node(folder) and not is_array(folder)


def nodes_of(path: Path) -> list[str]:
    """The path of each group and array in a folder or a zip file, each after its parent. The root is first."""
    if path.is_dir():
        return [name for name in _entries(path) if is_node(path / name)]
    with zipfile.ZipFile(path) as archive:
        found = {
            posixpath.dirname(name) for name in archive.namelist() if posixpath.basename(name) in HEADERS
        }
    return sorted(found, key=lambda name: name.split("/"))


def _entries(folder: Path, name: str = "") -> Iterator[str]:
    """Whatever lies in a group, but not what lies in an array."""
    yield name
    if is_group(folder / name):
        for entry in sorted(os.listdir(folder / name)):
            if entry not in _OWN_FILES and not entry.startswith("."):
                yield from _entries(folder, posixpath.join(name, entry))


def check_nothing_lost(old: Path, new: Path) -> None:
    """A group is replaced only by one with the same members."""
    if not is_group(old):
        return
    lost = [name for name in _entries(old) if name and not (new / name).exists()]
    if lost or not is_group(new):
        held = f" that holds {', '.join(lost[:_MOST_NAMED])}" if lost else ""
        raise Unsuitable(
            f"it is a Zarr group{held}, which would be lost. Remove it, choose another name, or name a new array "
            f"in it, as in {old.name}/result"
        )
