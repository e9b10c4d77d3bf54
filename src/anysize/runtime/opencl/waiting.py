"""Waiting for a device in a way that hears Ctrl-C, which a thread that waits in the driver does not.

OpenCL cannot stop a kernel, and one that runs on may write to the host's memory. So a launch that is interrupted
waits for its kernel all the same, and if that never ends, the only safe way out is to end the process.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection
from concurrent import futures

import pyopencl as cl

# The slices of a long launch take a quarter of a second, so only a single work item outlasts this.
_PATIENCE_SECONDS = 2.0
_POLL_SECONDS = 0.01
# Starting a thread and waking it can take 0.2 ms, which would show in a wait as short as this.
_SOON_SECONDS = 0.005
_COMPLETE = cl.command_execution_status.COMPLETE
_STILL_RUNNING = (
    "anysize: waiting for a kernel, which OpenCL cannot stop. It may have a loop that never ends.\n"
    "Press Ctrl-C to end the process."
)


def finish(queue: cl.CommandQueue, polls: bool = False) -> None:
    """Ctrl-C raises at once, while the kernels run on. `polls` suits a device that needs none of the host's cores."""
    if not _hears_signals() or (polls and _ends_soon(queue)):
        queue.finish()
        return
    outcome = futures.Future[None]()

    def wait() -> None:
        try:
            queue.finish()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    try:
        # Not a pool's thread, for which Python would wait as it exits.
        threading.Thread(target=wait, name="anysize wait", daemon=True).start()
    except RuntimeError:  # Python is exiting already
        wait()
    outcome.result()


def _ends_soon(queue: cl.CommandQueue) -> bool:
    marker = cl.enqueue_marker(queue)
    queue.flush()
    return has_ended_by(marker, time.perf_counter() + _SOON_SECONDS)


def has_ended_by(event: cl.Event, deadline: float) -> bool:
    """Poll until then, by `time.perf_counter`."""
    while (status := event.command_execution_status) > _COMPLETE and time.perf_counter() < deadline:
        pass
    return status <= _COMPLETE


def outlast_queue(queue: cl.CommandQueue) -> None:
    """Return only once the queue is empty, or has failed."""
    with contextlib.suppress(cl.Error):
        marker = cl.enqueue_marker(queue)
        queue.flush()

        def is_done() -> bool:
            if marker.command_execution_status > _COMPLETE:
                time.sleep(_POLL_SECONDS / 10)
            return marker.command_execution_status <= _COMPLETE

        _outlast(is_done)
        queue.finish()


def outlast_threads(tasks: Collection[futures.Future]) -> None:
    """Return only once the tasks, which may wait for devices, have ended."""
    _outlast(lambda: not futures.wait(tasks, _POLL_SECONDS).not_done)


def _outlast(is_done: Callable[[], bool]) -> None:
    """`is_done` waits a little. An interruption is held back, and ends the process if the wait is a long one."""
    deadline, has_told = time.monotonic() + _PATIENCE_SECONDS, not _hears_signals()
    interruption: BaseException | None = None
    while True:
        try:
            while not is_done():
                if time.monotonic() < deadline:
                    continue
                if interruption:
                    _end_process()
                if not has_told:
                    has_told = True
                    print(_STILL_RUNNING, file=sys.stderr, flush=True)
            break
        except (KeyboardInterrupt, SystemExit) as error:
            interruption = error
    if interruption:
        raise interruption


def _hears_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


def _end_process() -> None:
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
    os._exit(128 + signal.SIGINT)  # process 1 of a container is not ended by its own signals
