"""Reporting a function's refusal of what the user gave as one message."""

from collections.abc import Iterator
from contextlib import contextmanager

import anysize as az


@contextmanager
def naming_mistakes(name: str) -> Iterator[None]:
    """These are the classes that SciPy and scikit-image raise for a bad argument."""
    try:
        yield
    except (ValueError, TypeError, RuntimeError, OverflowError, AttributeError) as error:
        raise az.Error(f"{name}: {error}") from error
