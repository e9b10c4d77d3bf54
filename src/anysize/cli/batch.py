"""Which output each of the command's inputs goes to."""

import os
from collections.abc import Sequence
from pathlib import Path

import typer

from anysize.files.zarr_layout import is_node
from anysize.io.formats import FORMATS, TIFF, ZARR

_SUFFIXES = tuple(suffix for format in FORMATS for suffix in format.suffixes)
_WRITTEN = tuple(suffix for format in FORMATS if format.writer for suffix in format.suffixes)


def is_batch(sources: Sequence[str], target: str) -> bool:
    """A folder takes a batch, even of one file, unless its name makes it a Zarr array."""
    if len(sources) == 1 and (Path(target).suffix.lower() in ZARR.suffixes or is_node(Path(target))):
        return False
    is_named_as_file = Path(target).name.lower().endswith(_SUFFIXES)
    return (
        len(sources) > 1 or target.endswith(("/", os.sep)) or (os.path.isdir(target) and not is_named_as_file)
    )


def batch_outputs(sources: Sequence[Path], folder: Path) -> list[Path]:
    """Each keeps its name, and so its format. One whose name chooses no format to write becomes a TIFF."""
    # `filter sobel *.png`, with the folder forgotten, must not take the last picture for it.
    if folder.name.lower().endswith(_SUFFIXES) or (os.path.exists(folder) and not os.path.isdir(folder)):
        raise typer.BadParameter(f"with several inputs the output is a folder, and {folder} is a file's name")
    taken: dict[str, Path] = {}
    outputs = []
    for source in sources:
        name = source.name if source.name.lower().endswith(_WRITTEN) else source.name + TIFF.suffixes[0]
        # Many file systems take A.png and a.png for one file.
        if (other := taken.setdefault(name.casefold(), source)) is not source:
            raise typer.BadParameter(f"{other} and {source} would both be written to {folder / name}")
        outputs.append(folder / name)
    return outputs
