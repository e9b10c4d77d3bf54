"""The build options of clBuildProgram."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from anysize.compiler.frontend.c.text import decoded
from anysize.errors import KernelError

_WITH_VALUE = ("-D", "-U", "-I")
_FOR_THE_PARSER = ("-cl-single-precision-constant", "-cl-fast-relaxed-math", "-cl-finite-math-only")
_FAST = ("-cl-fast-relaxed-math", "-cl-mad-enable", "-cl-unsafe-math-optimizations")
# These permit something, or tune the driver's compiler or its messages. None changes what a kernel means.
_IGNORED = ("-cl-", "-w", "-W", "-g", "-O", "-nv-")
_COMMENT_OR_CONTINUATION = re.compile(r"(?:^|\s)#.*|\\[ \t]*$", re.MULTILINE)

# A path is a file of options.
GivenOptions: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True, slots=True)
class Options:
    words: tuple[str, ...]  # for the driver
    parser_flags: tuple[str, ...]
    standard: str | None
    fastmath: bool


def read_options(options: GivenOptions) -> Options:
    # As in PyOpenCL, a list is joined first, so that one item may be "-I inc".
    parts = [options] if isinstance(options, str | os.PathLike) else options
    text = " ".join(part if isinstance(part, str) else _in_file(Path(part)) for part in parts)
    try:
        pending = iter(shlex.split(text.replace("\\", "/") if os.name == "nt" else text))
    except ValueError as error:
        raise KernelError(f"cannot read the options {text!r}: {error}") from None
    words: list[str] = []
    for word in pending:
        if word in _WITH_VALUE:
            word += next(pending, "")
        if word in _WITH_VALUE or not word.startswith(_WITH_VALUE + _IGNORED):
            raise KernelError(
                f"{word!r} is not a build option of OpenCL\n"
                "Use -D name=value, -I directory and -cl-... options."
            )
        # The file is parsed again for each device, perhaps after the process has changed directory.
        words.append("-I" + os.path.abspath(word[2:]) if word.startswith("-I") else word)
    standards = [word.removeprefix("-cl-std=") for word in words if word.startswith("-cl-std=")]
    return Options(
        tuple(words),
        tuple(word for word in words if word.startswith(_WITH_VALUE) or word in _FOR_THE_PARSER),
        standards[-1] if standards else None,
        any(word in _FAST for word in words),
    )


def _in_file(path: Path) -> str:
    return " ".join(_COMMENT_OR_CONTINUATION.sub(" ", decoded(path.read_bytes())).splitlines())
