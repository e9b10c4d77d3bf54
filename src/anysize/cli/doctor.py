"""`anysize doctor`: does every device work, and if not, what would cure it?"""

import typer
from rich.console import Console
from rich.text import Text

from anysize.diagnostics.doctor import examine

_STYLES = {"ok": "green", "note": "cyan", "warning": "yellow", "failed": "bold red"}
_MARGIN = 9


def run() -> None:
    """Try a spread of ops on each device, and say how to fix what is wrong."""
    console = Console(soft_wrap=True)
    failed = False
    for finding in examine():
        body = f"{finding.text}\n{finding.cure}".strip().replace("\n", "\n" + " " * _MARGIN)
        console.print(Text.assemble((finding.level.ljust(_MARGIN), _STYLES[finding.level]), body))
        failed |= finding.level == "failed"
    raise typer.Exit(1 if failed else 0)
