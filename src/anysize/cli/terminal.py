"""Messages and the progress bar. Both go to standard error, which leaves standard output to the result."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def report_error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)


def fail(message: str) -> NoReturn:
    report_error(message)
    raise typer.Exit(1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Bar:
    """One line that follows a job through its steps."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", visible=False)

    def begin(self, step: str) -> None:
        """Start a step. The bar pulses until `advance` says how long the step is."""
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(step, total=None)

    def advance(self, done: int, total: int) -> None:
        self._progress.update(self._task, completed=done, total=total)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    """A bar that shows only on a terminal, and leaves nothing behind."""
    columns = TextColumn("{task.description:9}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    if not sys.stderr.isatty():
        yield Bar(progress)
        return
    with progress:
        yield Bar(progress)
