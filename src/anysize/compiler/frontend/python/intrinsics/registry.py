"""The table from Python's functions to what they mean in a kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, TypeVar

from anysize.compiler.frontend.python.values import Value


@dataclass(frozen=True, slots=True)
class WrittenInPython:
    """A handler's answer when the meaning is a call of one of the functions in `prelude`."""

    function: Any
    args: Sequence[Value]
    kwargs: dict[str, Value] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert isinstance(self.function, FunctionType)


# A handler takes the emitter, then the call's arguments as values.
Handler = Callable[..., Value | WrittenInPython]
_Handler = TypeVar("_Handler", bound=Handler)

# By id(), since the user may call something that cannot be hashed.
HANDLERS: dict[int, Handler] = {}


def meaning_of(*functions: object) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        HANDLERS.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register
