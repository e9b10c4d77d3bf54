"""Steps that do not depend on one another, run at once on a queue each and joined by events."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pyopencl as cl

from anysize.runtime.choice import current


def run_branches(branches: Sequence[Callable[[], object]]) -> int:
    """Run each in a thread, whose launches go to that thread's own queue. Gives the count of queues used.

    Each queue ends with an event, and the calling thread's queue takes up its next command only after all.
    """
    driver = current()[0]._hardware
    # A pool would give a second branch to a thread that had finished its first, and so to the same queue.
    all_started = threading.Barrier(len(branches))

    def run(branch: Callable[[], object]) -> cl.Event | None:
        all_started.wait()
        branch()
        if driver is None:
            return None
        event = cl.enqueue_marker(driver.channel.queue)
        driver.channel.queue.flush()  # another queue is about to wait for this one
        return event

    with ThreadPoolExecutor(len(branches), "anysize branch") as pool:
        futures = [pool.submit(copy_context().run, run, branch) for branch in branches]
        events = [event for future in futures if (event := future.result())]
    if driver:
        cl.enqueue_barrier(driver.channel.queue, wait_for=events).wait()
    return len({event.command_queue for event in events})
