"""The files that programs for maps keep beside a picture."""

import os
from pathlib import Path

# GDAL makes these from the picture, and takes them to be true of it: overviews, statistics, its place and its mask.
DERIVED = (".ovr", ".ovr.aux.xml", ".aux.xml", ".msk", ".msk.ovr")


def has_sidecar(path: Path) -> bool:
    """Whether GDAL must be asked about the picture. It is slow to import, and an extra."""
    kind = path.suffix[1:]
    world_files = (".wld", ".tab", ".rpb", "_rpc.txt", f".{kind}w", f".{kind[:1]}{kind[-1:]}w")
    names = [(path.name, ending) for ending in DERIVED] + [(path.stem, ending) for ending in world_files]
    return any(
        os.path.isfile(path.parent / f"{start}{spelt}")
        for start, end in names
        for spelt in {end.lower(), end.upper()}
    )
