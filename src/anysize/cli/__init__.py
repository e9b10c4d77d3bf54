"""The `anysize` command. It exits with 0, with 1 for a failure, or with 2 for wrong usage."""

import io
import logging
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from anysize import __version__
from anysize.cli import bench, compile, conformance, demo, devices, doctor, filter, info, measure
from anysize.cli.terminal import fail
from anysize.errors import Error

_COMMANDS: dict[str, Callable[..., None]] = {
    "filter": filter.run,
    "measure": measure.run,
    "info": info.run,
    "demo": demo.run,
    "devices": devices.run,
    "doctor": doctor.run,
    "compile": compile.run,
}
_NO_LOG = logging.NullHandler()
# Commands that have commands of their own, with their help.
_FAMILIES: dict[str, tuple[str, tuple[Callable[..., None], ...]]] = {
    "bench": ("Measure what a device can do.", (bench.bandwidth, bench.math)),
    "conformance": ("Check a driver against the OpenCL specification.", (conformance.images,)),
}


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file's name may hold anything
    # Without a handler, Python would print what libraries log, beside our own message for the same thing.
    logging.getLogger().addHandler(_NO_LOG)
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_anysize)
    for name, command in _COMMANDS.items():
        app.command(name)(_reporting_failures()(command))
    for name, (summary, commands) in _FAMILIES.items():
        family = typer.Typer(no_args_is_help=True, help=summary)
        for command in commands:
            family.command()(_reporting_failures()(command))
        app.add_typer(family, name=name)
    app(arguments, prog_name="anysize")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"anysize {__version__}")
        raise typer.Exit


def _anysize(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Filter and measure images of any size, on any OpenCL device."""


@contextmanager
def _reporting_failures() -> Iterator[None]:
    """One message for what the user can put right. A fault of ours keeps its traceback."""
    # Left alone, `kill` would end the process with its temporary file still there.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except Error as error:
        fail(str(error))
    except MemoryError as error:
        fail(f"out of memory. {error}".strip())
    except KeyboardInterrupt:
        fail("interrupted")
    finally:
        signal.signal(signal.SIGTERM, previous)
