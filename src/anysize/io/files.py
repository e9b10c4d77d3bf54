"""Opening and creating a file of any format."""

import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from anysize.io.atomic import replacing
from anysize.io.errors import FileError, Unsuitable, failing_to
from anysize.io.formats import NPY, SIGNATURE_BYTES, check_holds, format_of_content, format_of_name
from anysize.io.layout import Layout, Picture


@contextmanager
def open_pictures(path: Path) -> Iterator[list[Picture]]:
    """Every picture in the file, in order. Only headers are read until a picture's `read` is called."""
    with ExitStack() as stack:
        with failing_to("read", path):
            _check_ordinary(path)
            # Unbuffered, so that libvips, which is given the descriptor, finds it where `seek` left it.
            file = stack.enter_context(path.open("rb", buffering=0))
            format = format_of_content(file.read(SIGNATURE_BYTES))
            file.seek(0)
            pictures = import_module(format.module).open_pictures(file)
        yield [replace(picture, read=failing_to("read", path)(picture.read)) for picture in pictures]


def _check_ordinary(path: Path) -> None:
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):  # opening a pipe could wait for ever
        raise Unsuitable("it is a folder" if stat.S_ISDIR(mode) else "it is not an ordinary file")


def written_layouts(path: Path, layouts: Sequence[Layout]) -> list[Layout]:
    """What a file of this name gets for results of these layouts: .npy gets float32, whatever came in."""
    with failing_to("write", path):
        as_float = format_of_name(path) is NPY
    return [replace(layout, dtype=np.dtype(np.float32)) if as_float else layout for layout in layouts]


@contextmanager
def create_output(path: Path, layouts: Sequence[Layout]) -> Iterator[Callable[[Sequence[np.ndarray]], None]]:
    """A function that writes one array for each layout. The file gets its name on a clean exit.

    Whatever can be known to stop the writing is refused on entry, before any work is spent.
    """
    with failing_to("write", path):
        format = format_of_name(path)
        check_holds(format, layouts)

    def write(arrays: Sequence[np.ndarray]) -> None:
        for layout, array in zip(layouts, arrays, strict=True):
            if (array.shape, array.dtype) != (layout.shape, layout.dtype):
                raise ValueError(f"an array of {array.shape} {array.dtype} is not {layout}")
        with failing_to("write", path):
            with temporary.open("wb") as file:
                import_module(format.module).write(file, layouts, arrays)
            _check_complete(temporary)

    with replacing(path) as temporary:
        yield write


def _check_complete(written: Path) -> None:
    """Read the headers back: NumPy's `tofile` reports no error if the disk fills during its last block."""
    try:
        with open_pictures(written):
            pass
    except FileError as error:
        raise Unsuitable("it came out incomplete. Is the disk full?") from error
