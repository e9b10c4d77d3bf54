"""An object that lives in a process of its own, so that a driver which crashes or hangs takes only that down."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from typing import Any

_START_SECONDS = 120.0
# OpenCL drivers do not survive a fork.
_PROCESSES = multiprocessing.get_context("spawn")


class Lost(Exception):
    """The process ended, or was stopped, while at the item with this position. The results before it are gone."""

    def __init__(self, position: int, how: str) -> None:
        super().__init__(how)
        self.position = position


class Isolated:
    """`make` is sent to the process, so it must pickle. After a loss, the next call starts another."""

    def __init__(self, make: Callable[[], object], patience: float) -> None:
        self._make, self._patience = make, patience
        self._position = _PROCESSES.RawValue("q")
        self._process: Any = None

    def map(self, method: str, items: Sequence[Any]) -> list[Any]:
        """The object's method applied to each item, for which it has `patience` seconds. Its errors are raised."""
        self._position.value = 0
        if self._process is None:
            self._start()
        self._pipe.send((method, items))
        return list(self._receive(self._patience))

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None

    def _start(self) -> None:
        self._pipe, theirs = _PROCESSES.Pipe()
        process = _PROCESSES.Process(target=_serve, args=(self._make, theirs, self._position), daemon=True)
        process.start()
        self._process = process
        theirs.close()
        self._receive(_START_SECONDS)

    def _receive(self, patience: float) -> Any:
        position = self._position.value
        while not self._pipe.poll(patience):
            if position == (position := self._position.value):
                raise self._lost(f"no answer in {patience:g} s")
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(patience)
            raise self._lost(f"a crash ({ending(self._process.exitcode or 0)})") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _lost(self, how: str) -> Lost:
        self.close()
        return Lost(self._position.value, how)


def ending(status: int) -> str:
    """How a process with this exit status ended."""
    return (signal.strsignal(-status) if status < 0 else None) or f"exit status {status}"


def _serve(make: Callable[[], object], pipe: Any, position: Any) -> None:
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C reaches both processes, and is the parent's to handle
    os.dup2(2, 1)  # what a driver prints must not get into the parent's result
    try:
        subject = make()
        pipe.send(None)
        while True:
            method, items = pipe.recv()
            results = []
            for position.value, item in enumerate(items):
                results.append(getattr(subject, method)(item))
            pipe.send(results)
    except (EOFError, ConnectionError):  # the parent has gone
        return
    except Exception as error:
        pipe.send(error)
