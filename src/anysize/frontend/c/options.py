"""The build options of clBuildProgram."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from anysize.errors import KernelError

_WITH_VALUE = ("-D", "-U", "-I")
_FOR_THE_PARSER = ("-cl-single-precision-constant", "-cl-fast-relaxed-math", "-cl-finite-math-only")
_FAST = ("-cl-fast-relaxed-math", "-cl-mad-enable", "-cl-unsafe-math-optimizations")
# These permit something, or tune the driver's compiler or its messages. None changes what a kernel means.
_IGNORED = ("-cl-", "-w", "-W", "-g", "-O", "-nv-")


@dataclass(frozen=True, slots=True)
class Options:
    words: tuple[str, ...]  # for the driver
    parser_flags: tuple[str, ...]
    standard: str | None
    fastmath: bool


def read_options(options: str | Sequence[str]) -> Options:
    # As in PyOpenCL, a list is joined first, so that one item may be "-I inc".
    text = options if isinstance(options, str) else " ".join(options)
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
