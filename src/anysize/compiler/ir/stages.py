"""Watching the compiler's stages: ANYSIZE_VERIFY=1 verifies the IR after each, and ANYSIZE_DUMP=folder writes it."""

import itertools
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anysize.compiler.ir.nodes import Program
from anysize.compiler.ir.printer import program_text
from anysize.compiler.ir.verifier import InvalidIR, verify
from anysize.errors import Error

_LONGEST_NAME = 60


def checkpoint(stage: str, program: Program) -> Program:
    """Gives `program` back. It is dumped first, so that one which fails to verify can be read."""
    dump(program.name, f"{stage}.ir", lambda: program_text(program))
    if os.environ.get("ANYSIZE_VERIFY", "") not in ("", "0"):
        try:
            verify(program)
        except InvalidIR as error:
            error.add_note(f"The stage was '{stage}'.")
            raise
    return program


def dump(kernel: str, stage: str, text: Callable[[], str]) -> None:
    """Write a file such as `0007-blur-simplify.ir`. The numbers follow those that the folder has already."""
    if not (setting := os.environ.get("ANYSIZE_DUMP")):
        return
    folder, name, contents = Path(setting).expanduser(), re.sub(r"\W+", "_", kernel)[:_LONGEST_NAME], text()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        heads = (path.name.partition("-")[0] for path in folder.glob("[0-9]*-*-*"))
        for number in itertools.count(max((int(head) for head in heads if head.isdecimal()), default=0) + 1):
            path = folder / f"{number:04}-{name}-{stage}"
            with suppress(FileExistsError), path.open("x", encoding="utf-8", errors="replace") as file:
                file.write(contents)
                return
    except OSError as error:
        raise Error(
            f"cannot write to {folder}, which ANYSIZE_DUMP names: {error.strerror}.\nName another folder, or unset it."
        ) from None
