"""Pickling functions together with their source, from which a kernel is compiled."""

import contextlib
import io
import pickle
from types import FunctionType
from typing import Any

from anysize.compiler.frontend.python import source
from anysize.errors import KernelError


def dumps(value: object) -> bytes:
    import cloudpickle  # which most programs never need

    texts: list[tuple[FunctionType, str]] = []
    files: dict[str, str] = {}  # one object for each text, so that it is written once

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, each: object) -> Any:
            reduced = super().reducer_override(each)
            # One that goes by its name is imported with its file. One without source may never be called.
            if isinstance(each, FunctionType) and reduced is not NotImplemented:
                with contextlib.suppress(KernelError):
                    text = "\n".join(source.find(each).lines)
                    texts.append((each, files.setdefault(text, text)))
            return reduced

    stream = io.BytesIO()
    # By the time that the list is reached, it has been filled.
    Pickler(stream).dump((value, texts))
    return stream.getvalue()


def loads(data: bytes) -> tuple[Any, list[tuple[FunctionType, str]]]:
    """The value, and the text of the file of each function in it."""
    value, texts = pickle.loads(data)
    return value, texts
