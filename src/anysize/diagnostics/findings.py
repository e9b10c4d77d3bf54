"""What the doctor finds, and the child processes that it finds it out in."""

import subprocess
import sys
from dataclasses import dataclass
from typing import Literal

from anysize.diagnostics.child_process import ending

TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Finding:
    """A warning leaves anysize usable; a failure does not, at least on one device."""

    level: Literal["ok", "note", "warning", "failed"]
    text: str
    cure: str = ""


class ChildFailed(Exception):
    """The child's own account of why, or else how it ended."""


def run_python(*arguments: str) -> str:
    """The last line that a child interpreter prints. A broken driver may abort or hang it, but not us."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ChildFailed(f"no answer in {TIMEOUT_SECONDS:g} s") from None
    if child.returncode == 0:
        return child.stdout.strip().rpartition("\n")[2]  # drivers may print before it
    last_words = child.stderr.strip().splitlines()[-8:]
    if child.returncode != 1 or not last_words:
        last_words.insert(0, f"the process crashed ({ending(child.returncode)})")
    raise ChildFailed("\n".join(last_words))
