"""One error, with the file's name and the cause, for all the ways in which decoders and encoders fail."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anysize.errors import Error
from anysize.sizes import format_size


class FileError(Error):
    """A file cannot be read or written."""


class Unsuitable(Exception):
    """The reason alone, from code that does not know the file's name. `failing_to` adds it."""


def truncated(content: object, nbytes: int) -> Unsuitable:
    claim = f"{content} ({format_size(nbytes)})"
    return Unsuitable(f"it is truncated: its header claims {claim}, and the file ends too soon")


@contextmanager
def failing_to(verb: str, path: Path) -> Iterator[None]:
    """Turn a failure in the block into "cannot <verb> <path>: <cause>"."""
    try:
        yield
    except Error:
        raise
    # A decoder that meets damaged bytes may raise anything, from struct.error to ZeroDivisionError.
    except Exception as error:
        raise failure(verb, path, error) from error


def failure(verb: str, path: Path, error: Exception, place: str = "") -> Error:
    if isinstance(error, Error):
        return error
    return FileError(f"cannot {verb} {path}: {_cause(error, verb)}{place and ', '}{place}")


def _cause(error: Exception, verb: str) -> str:
    match error:
        case Unsuitable():
            return str(error)
        case OSError(strerror=str(reason)):
            return reason[0].lower() + reason[1:]
        case MemoryError():
            return "out of memory"
        case ImportError(name="zarr"):
            return "Zarr needs a package that is missing. Install it with: pip install 'anysize[zarr]'"
        case ImportError():
            return f"it needs a library that is missing ({error}); install anysize with its dependencies"
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"it is truncated, damaged or of an unsupported kind ({detail})" if verb == "read" else detail


class _Collector(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def complaints(library: str, level: int) -> Iterator[list[str]]:
    """What a library logs in the block. Decoders log some damage, and then carry on with made-up pixels."""
    collector = _Collector(level)
    logger = logging.getLogger(library)
    logger.addHandler(collector)
    try:
        yield collector.messages
    finally:
        logger.removeHandler(collector)
