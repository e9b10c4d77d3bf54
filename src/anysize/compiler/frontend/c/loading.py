"""Reading a program from a file, which may hold OpenCL C or a saved binary."""

import os
from pathlib import Path

from anysize.compiler.frontend.c.options import Options
from anysize.compiler.frontend.c.saved import MAGIC, Saved, read_saved
from anysize.compiler.frontend.c.source import Source, usual_directories
from anysize.compiler.frontend.c.text import decoded
from anysize.errors import KernelError

_START = 4096  # bytes: enough to tell text from machine code, without reading a large file in vain


def load(path: str | os.PathLike[str], options: Options) -> Source | Saved:
    file = os.path.abspath(path)
    with open(file, "rb") as stream:
        start = stream.read(_START)
        is_saved = start.startswith(MAGIC)
        # NVIDIA's binaries are text, so the name counts too.
        if not is_saved and (Path(file).suffix.lower() == ".bin" or "\0" in decoded(start)):
            raise KernelError(
                f"{file} is neither OpenCL C nor a binary that `anysize compile` wrote, or its start is damaged.\n"
                "Another program's binary lacks the source that anysize needs: compile the .cl file instead."
            )
        contents = start + stream.read()
    if not is_saved:
        return Source(file, decoded(contents), options, usual_directories())
    saved = read_saved(contents, file)
    if options.words and options != saved.source.options:
        raise KernelError(
            f"{file} is already built, with the options {' '.join(saved.source.options.words)!r}.\n"
            "Give the new options to `anysize compile`."
        )
    return saved
